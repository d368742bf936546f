/* resize and gather. */
#include "../common/lookup.h"

#include "reference.h"

/* Interpolates along the axes from `axis` down, in the slice of the input at `offset`. */
static double interpolate(const opd_call *call, int axis, int64_t index, int64_t offset)
{
    const opd_desc *input = call->setup->inputs[0];
    if (axis < 0)
        return element_load(input->dtype, call->inputs[0], offset);
    const int64_t out = take_digit(&index, call->setup->outputs[0]->dims[axis]);
    const struct sample sample = resize_sample(call->params, axis, out, input->dims[axis]);
    offset += sample.index * input->strides[axis];
    const double low = interpolate(call, axis - 1, index, offset);
    if (sample.fraction == 0)
        return low;
    return (1 - sample.fraction) * low +
           sample.fraction * interpolate(call, axis - 1, index, offset + input->strides[axis]);
}

opd_status reference_resize(const opd_call *call)
{
    const opd_desc *output = call->setup->outputs[0];
    for (int64_t i = 0, count = opd_element_count(output); i < count; i++)
        write_element(call, i, interpolate(call, output->rank - 1, i, 0));
    return OPD_OK;
}

opd_status reference_gather(const opd_call *call)
{
    const opd_gather_params *p = call->params;
    const opd_desc *indices = call->setup->inputs[OPD_GATHER_INDICES];
    for (int64_t i = 0; i < p->outer * p->indices * p->inner; i++) {
        int64_t outer = i, index = 0;
        const int64_t inner = take_digit(&outer, p->inner);
        TRY(gather_index(call, offset_of(indices, take_digit(&outer, p->indices)), &index));
        copy_element(call, i, (outer * p->length + index) * p->inner + inner);
    }
    return OPD_OK;
}
