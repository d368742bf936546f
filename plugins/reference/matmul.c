#include "reference.h"

/* The row of a, or the column of b, that goes into one element of the output. */
struct factors {
    opd_dtype dtype;
    const void *memory;
    int64_t first, step;
};

static struct factors factors_of(const opd_call *call, int slot, int64_t index)
{
    const opd_desc *desc = call->setup->inputs[slot], *output = call->setup->outputs[0];
    const int summed = desc->rank - (slot == OPD_MATMUL_A ? 1 : 2);
    int64_t first = 0;
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        const int64_t digit = take_digit(&index, output->dims[axis + output->rank - desc->rank]);
        first += axis == summed || desc->dims[axis] == 1 ? 0 : digit * desc->strides[axis];
    }
    return (struct factors){desc->dtype, call->inputs[slot], first, desc->strides[summed]};
}

static void write_product(const opd_call *call, int64_t index)
{
    const opd_matmul_params *p = call->params;
    const struct factors a = factors_of(call, OPD_MATMUL_A, index);
    const struct factors b = factors_of(call, OPD_MATMUL_B, index);
    if (!opd_is_float(a.dtype) && !opd_is_int8(a.dtype)) {
        uint64_t sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += (uint64_t)integer_load(a.dtype, a.memory, a.first + k * a.step) *
                   (uint64_t)integer_load(b.dtype, b.memory, b.first + k * b.step);
        write_integer(call, 0, index, sum);
        return;
    }
    const opd_desc *residual = call->setup->inputs[OPD_MATMUL_RESIDUAL];
    const int64_t column = index % p->columns;
    const double a_zero = input_zero_point(call);
    const double b_zero = opd_zero_point(call->setup->inputs[OPD_MATMUL_B], column);
    double sum = 0;
    for (int64_t k = 0; k < p->depth; k++)
        sum += (element_load(a.dtype, a.memory, a.first + k * a.step) - a_zero) *
               (element_load(b.dtype, b.memory, b.first + k * b.step) - b_zero);
    sum = real_of_sum(call, sum, read_optional(call, OPD_MATMUL_BIAS, column, 0), column);
    if (residual)
        sum +=
            p->residual_weight * real_of(residual, read_element(call, OPD_MATMUL_RESIDUAL, index));
    write_element(call, index, stored_of(call->setup->outputs[0], activate(p->activation, sum)));
}

#define FUSED (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)

const struct entry matmul_list[] = {
    {"matmul", NUMBERS & ~BYTES, FUSED, .element = write_product},
    {"matmul", BYTES, FUSED | INT8_FEATURES, .element = write_product, .is_int8 = true},
    {0}};
