/* resize by a cubic or an antialiasing filter. */
#include "reference.h"

#include <math.h>

static double weight_at(const opd_resize_params *p, double d)
{
    const double a = p->cubic_slope;
    if (p->sampling == OPD_LINEAR)
        return d < 1 ? 1 - d : 0;
    if (d >= 1)
        return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
    return (a + 2) * d * d * d - (a + 3) * d * d + 1;
}

/* Filters along the axes from `axis` down, in the slice of the input at `offset`. */
static double filter(const opd_call *call, int axis, int64_t index, int64_t offset)
{
    const opd_resize_params *p = call->params;
    const opd_desc *input = call->setup->inputs[0];
    if (axis < 0)
        return element_load(input->dtype, call->inputs[0], offset);
    const int64_t out = take_digit(&index, call->setup->outputs[0]->dims[axis]);
    const double position =
        ((double)out + p->offset[axis]) * p->numerator[axis] / p->denominator[axis] +
        p->shift[axis];
    const int64_t reach = (int64_t)ceil(2 * p->stretch[axis]);
    double sum = 0, weights = 0;
    for (int64_t step = 1 - reach; step <= reach; step++) {
        const double place = floor(position) + (double)step,
                     inside = fmin(fmax(place, 0), (double)(input->dims[axis] - 1));
        const double weight = weight_at(p, fabs(place - position) / p->stretch[axis]);
        if (weight == 0 || (p->excludes_outside && place != inside))
            continue;
        sum +=
            weight * filter(call, axis - 1, index, offset + (int64_t)inside * input->strides[axis]);
        weights += weight;
    }
    return weights != 0 ? sum / weights : sum;
}

opd_status reference_filter(const opd_call *call)
{
    const opd_desc *output = call->setup->outputs[0];
    for (int64_t i = 0, count = opd_element_count(output); i < count; i++)
        write_element(call, i, filter(call, output->rank - 1, i, 0));
    return OPD_OK;
}
