/* activation, its gradient, sum and reorder, one element at a time. */
#include "reference.h"

#include <math.h>

int64_t offset_of(const opd_desc *desc, int64_t index)
{
    int64_t offset = 0;
    for (int axis = desc->rank - 1; axis >= 0; axis--)
        offset += take_digit(&index, desc->dims[axis]) * desc->strides[axis];
    return offset;
}

double read_element(const opd_call *call, int slot, int64_t index)
{
    const opd_desc *desc = call->setup->inputs[slot];
    return element_load(desc->dtype, call->inputs[slot], offset_of(desc, index));
}

double read_optional(const opd_call *call, int slot, int64_t index, double otherwise)
{
    return slot < call->setup->input_count && call->inputs[slot] ? read_element(call, slot, index)
                                                                 : otherwise;
}

int64_t read_integer(const opd_call *call, int slot, int64_t index)
{
    const opd_desc *desc = call->setup->inputs[slot];
    return integer_load(desc->dtype, call->inputs[slot], offset_of(desc, index));
}

void write_output(const opd_call *call, int output, int64_t index, double value)
{
    const opd_desc *desc = call->setup->outputs[output];
    element_store(desc->dtype, call->outputs[output], offset_of(desc, index), value);
}

void write_element(const opd_call *call, int64_t index, double value)
{
    write_output(call, 0, index, value);
}

void write_integer(const opd_call *call, int output, int64_t index, uint64_t value)
{
    const opd_desc *desc = call->setup->outputs[output];
    integer_store(desc->dtype, call->outputs[output], offset_of(desc, index), value);
}

static void write_activation(const opd_call *call, int64_t i)
{
    write_element(call, i, activate(call->params, read_element(call, 0, i)));
}

static void write_activation_grad(const opd_call *call, int64_t i)
{
    write_element(call, i,
                  activation_gradient(call->params, read_element(call, OPD_GRAD_INPUT, i),
                                      read_element(call, OPD_GRAD_OUTPUT_GRAD, i)));
}

static void write_sum(const opd_call *call, int64_t i)
{
    const opd_sum_params *params = call->params;
    double sum = 0;
    for (int slot = 0; slot < call->setup->input_count; slot++)
        sum += params->scales[slot] * read_element(call, slot, i);
    write_element(call, i, sum);
}

/* Which of a tensor's scales an element has. */
static int64_t channel_of(const opd_desc *desc, int64_t index)
{
    for (int axis = desc->rank - 1; axis > desc->quant_axis; axis--)
        index /= desc->dims[axis];
    return desc->quant_count > 1 ? index % desc->quant_count : 0;
}

static void convert_element(const opd_call *call, int64_t index)
{
    const opd_desc *input = call->setup->inputs[0], *output = call->setup->outputs[0];
    const int64_t from = channel_of(input, index), to = channel_of(output, index);
    const double zero_point = opd_zero_point(output, to);
    const double real =
        (read_element(call, 0, index) - opd_zero_point(input, from)) * opd_scale(input, from);
    /* ONNX defines each step in f32, and among 65,536 levels that decides many ties. */
    const bool is_fine =
        (output->dtype == OPD_S16 || output->dtype == OPD_U16) && input->dtype != OPD_F64;
    const double scaled =
        is_fine ? (float)real / (float)opd_scale(output, to) : real / opd_scale(output, to);
    /* Rounding comes before the zero point, which would otherwise move the ties. */
    write_element(call, index, zero_point != 0 ? nearbyint(scaled) + zero_point : scaled);
}

void copy_element(const opd_call *call, int slot, int64_t to, int64_t from)
{
    const opd_desc *input = call->setup->inputs[slot], *output = call->setup->outputs[0];
    integer_store(output->dtype, call->outputs[0], offset_of(output, to),
                  bits_load(output->dtype, call->inputs[slot], offset_of(input, from)));
}

static void write_reordered(const opd_call *call, int64_t i)
{
    const opd_dtype from = call->setup->inputs[0]->dtype, to = call->setup->outputs[0]->dtype;
    const bool changes_sign =
        call->setup->features == OPD_FEATURE_CAST &&
        ((from == OPD_S64 && to == OPD_U64) || (from == OPD_U64 && to == OPD_S64));
    /* A double cannot hold every integer of 64 bits. */
    if (!call->setup->features || (changes_sign && read_integer(call, 0, i) >= 0))
        copy_element(call, 0, i, i);
    else
        convert_element(call, i);
}

static void write_bits(const opd_call *call, int64_t i)
{
    copy_element(call, 0, i, i);
}

const struct entry elementwise_list[] = {
    {"bit_cast", ALL_DTYPES, .element = write_bits},
    {"activation", FLOATS, OPD_FEATURE_ACTIVATIONS, .element = write_activation},
    {"activation_grad", FLOATS, OPD_FEATURE_ACTIVATIONS, .element = write_activation_grad},
    {"sum", FLOATS, .element = write_sum},
    {"reorder", ALL_DTYPES, OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION,
     .element = write_reordered},
    {0}};
