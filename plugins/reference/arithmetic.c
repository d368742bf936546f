/* binary and unary. */
#include "reference.h"

#include <math.h>

/* The offset in an input of the element that goes with the output's number `index`. */
static int64_t broadcast_offset(const opd_call *call, int slot, int64_t index)
{
    const opd_desc *desc = call->setup->inputs[slot], *output = call->setup->outputs[0];
    int64_t offset = 0;
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        const int64_t digit = take_digit(&index, output->dims[axis + output->rank - desc->rank]);
        offset += desc->dims[axis] == 1 ? 0 : digit * desc->strides[axis];
    }
    return offset;
}

static double on_floats(opd_binary function, double a, double b)
{
    switch (function) {
    case OPD_ADD:
        return a + b;
    case OPD_SUB:
        return a - b;
    case OPD_MUL:
        return a * b;
    case OPD_DIV:
        return a / b;
    case OPD_POW:
        return pow(a, b);
    case OPD_MAX:
        return a > b || isnan(a) ? a : b;
    case OPD_MIN:
        return a < b || isnan(a) ? a : b;
    default:
        return a < 0 ? a * b : a;
    }
}

static uint64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == -1 && exponent % 2 ? (uint64_t)-1 : base == 1 || base == -1;
    uint64_t result = 1;
    for (uint64_t square = (uint64_t)base; exponent; exponent /= 2, square *= square)
        result *= exponent % 2 ? square : 1;
    return result;
}

static uint64_t on_integers(opd_binary function, int64_t a, int64_t b)
{
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (function) {
    case OPD_ADD:
        return x + y;
    case OPD_SUB:
        return x - y;
    case OPD_MUL:
        return x * y;
    case OPD_DIV:
        return b == 0 || b == -1 ? x * y : (uint64_t)(a / b);
    case OPD_POW:
        return integer_power(a, b);
    case OPD_MAX:
        return a > b ? x : y;
    case OPD_MIN:
        return a < b ? x : y;
    default:
        return a < 0 ? x * y : x;
    }
}

static void compute_float(const opd_call *call, int64_t index)
{
    const opd_binary_params *p = call->params;
    double x[] = {0, 0, -0.0};
    for (int slot = 0; slot <= OPD_BINARY_BIAS; slot++)
        if (call->inputs[slot])
            x[slot] = element_load(call->setup->key->dtype, call->inputs[slot],
                                   broadcast_offset(call, slot, index));
    write_element(call, index, activate(p->activation, on_floats(p->function, x[0], x[1]) + x[2]));
}

static void compute_integer(const opd_call *call, int64_t index)
{
    const opd_binary_params *p = call->params;
    const opd_desc *output = call->setup->outputs[0];
    int64_t x[] = {0, 0, 0};
    for (int slot = 0; slot <= OPD_BINARY_BIAS; slot++)
        if (call->inputs[slot])
            x[slot] = integer_load(output->dtype, call->inputs[slot],
                                   broadcast_offset(call, slot, index));
    integer_store(output->dtype, call->outputs[0], offset_of(output, index),
                  on_integers(p->function, x[0], x[1]) + (uint64_t)x[2]);
}

opd_status reference_binary(const opd_call *call)
{
    const opd_desc *output = call->setup->outputs[0];
    const bool floats = OPD_DTYPE_BIT(output->dtype) & FLOATS;
    for (int64_t i = 0, count = opd_element_count(output); i < count; i++)
        (floats ? compute_float : compute_integer)(call, i);
    return OPD_OK;
}

opd_status reference_unary(const opd_call *call)
{
    static double (*const functions[])(double) = {exp, erf, sqrt, floor, ceil, trunc};
    const opd_unary_params *p = call->params;
    for (int64_t i = 0, count = opd_element_count(call->setup->outputs[0]); i < count; i++)
        write_element(call, i, functions[p->function](read_element(call, 0, i)));
    return OPD_OK;
}
