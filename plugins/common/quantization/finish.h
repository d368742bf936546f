/* What follows the sums of an int8 convolution or product, for one execution:
 *
 *     sum  = the products of the stored bytes, less the terms of the two zero points
 *     real = activation(input_scale * filter_scale * sum + bias + residual_weight * residual)
 *
 * The output is that, or that quantized, or as s32 the sum and the bias alone. Both it and the
 * residual are lists of pixels, whose channels are neighbours. finish_tile.h does the work. */
#pragma once

#include "../epilogue/epilogue.h"
#include "byte_form.h"

#define INT8_FUSED                                                                           \
    (OPD_FEATURE_BIAS | OPD_FEATURE_REAL_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_DYNAMIC | \
     OPD_FEATURE_ACTIVATIONS)

struct pixels {
    char *memory;    /* NULL if there is no such tensor. */
    ptrdiff_t pitch; /* In bytes. */
    opd_dtype dtype;
    struct byte_form form;
};

struct finish {
    const opd_desc *filter;
    const int32_t *filter_sums; /* For each channel, of its weights less their zero point. */
    struct byte_form input;
    int input_offset; /* The products were of the input as u8, less this. */
    const void *bias;
    bool real_bias;
    struct pixels residual, output;
    const opd_activation_params *activation; /* NULL if the output's range does its work. */
    void (*activate)(const struct epilogue_block *block);
    /* The output's scale divides before the activation if there is none, or else after. */
    float before, after;  /* The divisor before it, and the factor after. */
    int32_t largest_bias; /* One above this could make a sum wrap, and joins it as a float. */
    bool is_quick;        /* There are only bytes, and no activation. */
    bool is_real;         /* The output and any residual are f32, with no activation. */
};

/* The elements from each pixel to the next, or 0 if that varies. */
int64_t pixel_pitch(const opd_desc *desc, int channel_axis);
/* For `query`: the layouts of a convolution's input, bias, residual and output. */
void finish_settle_layouts(opd_setup *setup);
/* For `query`: declines if the sums of `depth` products could leave 32 bits, or their factors
 * a float's range. */
opd_status finish_check_range(const opd_setup *setup, int64_t depth);
/* The largest magnitude that a weight less its zero point could have. */
int largest_weight(const opd_desc *filter);
/* Whether any of the filter's zero points is not 0 once the filter is s8. */
bool has_zero_points(const opd_desc *filter);

/* The caller adds filter_sums and input_offset to these. */
struct finish finish_of_conv(const opd_call *call);
struct finish finish_of_matmul(const opd_call *call);
