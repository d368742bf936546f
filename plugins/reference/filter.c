/* resize by a cubic or an antialiasing filter, along one axis after another. */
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

bool is_filter(const opd_setup *setup)
{
    return setup->features & (OPD_FEATURE_FUNCTION(OPD_CUBIC) | OPD_FEATURE_ANTIALIAS);
}

/* The elements of the largest tensor on the way. The scratch has doubles for two such. */
static int64_t room_of(const opd_setup *setup)
{
    const opd_desc *input = setup->inputs[0], *output = setup->outputs[0];
    int64_t count = opd_element_count(input), room = count;
    for (int axis = 0; axis < input->rank; axis++) {
        count = count / input->dims[axis] * output->dims[axis];
        room = count > room ? count : room;
    }
    return room;
}

opd_status filter_prepare(opd_setup *setup)
{
    setup->scratch_bytes = is_filter(setup) ? 2 * (size_t)room_of(setup) * sizeof(double) : 0;
    return OPD_OK;
}

/* Output number `out` along `axis`, for each of the `inner` lines that start at `from`. */
static void filter_lines(const opd_call *call, int axis, int64_t out, int64_t inner,
                         const double *from, double *to)
{
    const opd_resize_params *p = call->params;
    const double last = (double)(call->setup->inputs[0]->dims[axis] - 1);
    const double position =
        ((double)out + p->offset[axis]) * p->numerator[axis] / p->denominator[axis] +
        p->shift[axis];
    const int64_t reach = (int64_t)ceil(2 * p->stretch[axis]);
    double weights = 0;
    for (int64_t i = 0; i < inner; i++)
        to[i] = 0;
    for (int64_t step = 1 - reach; step <= reach; step++) {
        const double place = floor(position) + (double)step, inside = fmin(fmax(place, 0), last);
        const double weight = weight_at(p, fabs(place - position) / p->stretch[axis]);
        if (weight == 0 || (p->excludes_outside && place != inside))
            continue;
        for (int64_t i = 0; i < inner; i++)
            to[i] += weight * from[(int64_t)inside * inner + i];
        weights += weight;
    }
    for (int64_t i = 0; weights != 0 && i < inner; i++)
        to[i] /= weights;
}

opd_status filter_execute(const opd_call *call)
{
    const opd_desc *input = call->setup->inputs[0], *output = call->setup->outputs[0];
    double *buffers[] = {call->scratch, (double *)call->scratch + room_of(call->setup)};
    int64_t outer = 1, inner = opd_element_count(input);
    for (int64_t i = 0; i < inner; i++)
        buffers[0][i] = read_element(call, 0, i);
    for (int axis = 0; axis < input->rank; outer *= output->dims[axis++]) {
        const int64_t size = output->dims[axis];
        inner /= input->dims[axis];
        for (int64_t i = 0; i < outer * size; i++)
            filter_lines(call, axis, i % size, inner,
                         buffers[axis % 2] + i / size * input->dims[axis] * inner,
                         buffers[1 - axis % 2] + i * inner);
    }
    for (int64_t i = 0; i < outer; i++)
        write_element(call, i, buffers[input->rank % 2][i]);
    return OPD_OK;
}
