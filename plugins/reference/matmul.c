#include "reference.h"

#include <math.h>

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

/* ---- block_matmul ---- */

static double low_bits_of(const opd_call *call, int slot, int64_t index)
{
    const double range = ldexp(1, ((const opd_block_matmul_params *)call->params)->bits);
    const double x = read_element(call, slot, index);
    const opd_dtype dtype = call->setup->inputs[slot]->dtype;
    return dtype == OPD_F32 ? x : x - range * floor(x / range + (dtype == OPD_S8 ? 0.5 : 0));
}

static double sum_block(const opd_call *call, int64_t row, int64_t block, int64_t column)
{
    const opd_block_matmul_params *p = call->params;
    const int64_t first = block * p->block,
                  end = first + p->block < p->depth ? first + p->block : p->depth;
    const double middle =
        call->setup->inputs[OPD_MATMUL_B]->dtype == OPD_U8 ? ldexp(1, p->bits - 1) : 0;
    const double zero = call->inputs[OPD_BLOCK_ZERO_POINTS]
                            ? low_bits_of(call, OPD_BLOCK_ZERO_POINTS, block * p->columns + column)
                            : middle;
    const double scale = read_element(call, OPD_BLOCK_SCALES, block * p->columns + column);
    const bool rounds = call->setup->features & OPD_FEATURE_ROUNDED_INPUT;
    float largest = 0;
    for (int64_t k = first; rounds && k < end; k++)
        largest = (float)on_floats(OPD_MAX, largest,
                                   fabs(read_element(call, OPD_MATMUL_A, row * p->depth + k)));
    double sum = isfinite(largest) ? 0 : NAN;
    for (int64_t k = first; k < end; k++) {
        float x = (float)read_element(call, OPD_MATMUL_A, row * p->depth + k);
        if (rounds)
            x = largest < 0x1p-100F ? 0 : nearbyintf(x * (127 / largest)) * (largest / 127);
        sum += x * ((low_bits_of(call, OPD_MATMUL_B, k * p->columns + column) - zero) * scale);
    }
    return sum;
}

static void write_block_product(const opd_call *call, int64_t index)
{
    const opd_block_matmul_params *p = call->params;
    double sum = read_optional(call, OPD_MATMUL_BIAS, index % p->columns, 0) +
                 p->residual_weight * read_optional(call, OPD_MATMUL_RESIDUAL, index, 0);
    for (int64_t block = 0; block < p->blocks; block++)
        sum += sum_block(call, index / p->columns, block, index % p->columns);
    write_element(call, index, activate(p->activation, sum));
}

#define FUSED (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)

const struct entry matmul_list[] = {
    {"matmul", NUMBERS & ~BYTES, FUSED, .element = write_product},
    {"matmul", BYTES, FUSED | INT8_FEATURES, .element = write_product, .is_int8 = true},
    {"block_matmul", OPD_DTYPE_BIT(OPD_F32), FUSED | OPD_FEATURE_ROUNDED_INPUT,
     .element = write_block_product},
    {0}};
