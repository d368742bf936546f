#include "reference.h"

/* Element (row, column) of the matrix in `slot` that goes with the output's number `matrix`. */
static int64_t entry_offset(const opd_call *call, int slot, int64_t matrix, int64_t row,
                            int64_t column)
{
    const opd_desc *desc = call->setup->inputs[slot], *output = call->setup->outputs[0];
    int64_t offset = row * desc->strides[desc->rank - 2] + column * desc->strides[desc->rank - 1];
    for (int axis = desc->rank - 3; axis >= 0; axis--) {
        const int64_t index = take_digit(&matrix, output->dims[axis + output->rank - desc->rank]);
        offset += desc->dims[axis] == 1 ? 0 : index * desc->strides[axis];
    }
    return offset;
}

static double read_entry(const opd_call *call, int slot, int64_t matrix, int64_t row,
                         int64_t column)
{
    return element_load(call->setup->inputs[slot]->dtype, call->inputs[slot],
                        entry_offset(call, slot, matrix, row, column));
}

static uint64_t read_integer_entry(const opd_call *call, int slot, int64_t matrix, int64_t row,
                                   int64_t column)
{
    return (uint64_t)integer_load(call->setup->inputs[slot]->dtype, call->inputs[slot],
                                  entry_offset(call, slot, matrix, row, column));
}

static opd_status multiply_integers(const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    for (int64_t i = 0; i < p->batch * p->rows * p->columns; i++) {
        int64_t matrix = i;
        const int64_t column = take_digit(&matrix, p->columns), row = take_digit(&matrix, p->rows);
        uint64_t sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += read_integer_entry(call, OPD_MATMUL_A, matrix, row, k) *
                   read_integer_entry(call, OPD_MATMUL_B, matrix, k, column);
        write_integer(call, 0, i, sum);
    }
    return OPD_OK;
}

static opd_status run_matmul(const opd_call *call)
{
    if (!opd_is_float(call->setup->key->dtype) && !opd_is_int8(call->setup->key->dtype))
        return multiply_integers(call);
    const opd_matmul_params *p = call->params;
    const opd_desc *residual = call->setup->inputs[OPD_MATMUL_RESIDUAL];
    const double a_zero = input_zero_point(call);
    for (int64_t i = 0; i < p->batch * p->rows * p->columns; i++) {
        int64_t matrix = i;
        const int64_t column = take_digit(&matrix, p->columns), row = take_digit(&matrix, p->rows);
        const double b_zero = opd_zero_point(call->setup->inputs[OPD_MATMUL_B], column);
        double sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += (read_entry(call, OPD_MATMUL_A, matrix, row, k) - a_zero) *
                   (read_entry(call, OPD_MATMUL_B, matrix, k, column) - b_zero);
        sum = real_of_sum(call, sum, read_optional(call, OPD_MATMUL_BIAS, column, 0), column);
        if (residual)
            sum +=
                p->residual_weight * real_of(residual, read_element(call, OPD_MATMUL_RESIDUAL, i));
        write_element(call, i, stored_of(call->setup->outputs[0], activate(p->activation, sum)));
    }
    return OPD_OK;
}

#define FUSED (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)

const struct entry matmul_list[] = {
    {"matmul", NUMBERS & ~BYTES, FUSED, .execute = run_matmul},
    {"matmul", BYTES, FUSED | INT8_FEATURES, .execute = run_matmul, .is_int8 = true},
    {0}};
