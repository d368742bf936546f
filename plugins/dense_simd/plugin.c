/* Dense and grouped convolution in NHWC and matrix products, on one register tile; and recurrent
 * layers. */
#include "../common/epilogue/bias_grad.h"
#include "../common/loops/shorts.h"

#include "int8/kernels.h"
#include "kernels.h"
#include "layer.h"
#include "matmul/wide_tile.h"

struct algorithm {
    opd_status (*query)(opd_setup *setup);
    opd_status (*prepare)(opd_setup *setup);
    opd_status (*execute)(const opd_call *call);
};

static opd_status bias_query(opd_setup *setup)
{
    setup->inputs[OPD_CONV_OUTPUT_GRAD]->layout =
        setup->key->layout == OPD_NCHW ? OPD_NCHW : OPD_NHWC;
    setup->outputs[OPD_BIAS_GRAD]->layout = OPD_ROW_MAJOR;
    keep_bf16_together(setup, bias_grad_reads_bf16(setup), 0);
    return OPD_OK;
}

static opd_status filter_prepare(opd_setup *setup)
{
    return (pointwise_filter_suits(setup) ? pointwise_filter_prepare
                                          : direct_filter_prepare)(setup);
}

static opd_status filter_execute(const opd_call *call)
{
    return (pointwise_filter_suits(call->setup) ? pointwise_filter_execute
                                                : direct_filter_execute)(call);
}

/* Each has the data, filter and bias passes. The first also runs forward and transposed layers. */
static const struct algorithm direct[] = {{direct_query, direct_prepare, direct_execute},
                                          {direct_filter_query, filter_prepare, filter_execute},
                                          {bias_query, NULL, bias_grad_execute}};
static const struct algorithm staged[] = {
    {direct_query, direct_prepare, direct_execute},
    {staged_filter_query, staged_filter_prepare, staged_filter_execute},
    {bias_query, NULL, bias_grad_execute}};
static const struct algorithm winograd[] = {
    {winograd_query, winograd_prepare, winograd_execute},
    {winograd_filter_query, winograd_filter_prepare, winograd_filter_execute},
    {bias_query, NULL, bias_grad_execute}};

static const struct algorithm *algorithm_for(const opd_setup *setup)
{
    const opd_pass pass = setup->features & OPD_FEATURE_ANY_PASS ? pass_of(setup) : 0;
    const enum number_type type = method_of(setup)->type;
    return &(method_of(setup)->winograd_tile       ? winograd
             : type == IN_BF16 || type == IN_INT16 ? staged
                                                   : direct)[pass];
}

static opd_status query(opd_setup *setup)
{
    return algorithm_for(setup)->query(setup);
}

static opd_status prepare(opd_setup *setup)
{
    const struct algorithm *algorithm = algorithm_for(setup);
    return algorithm->prepare ? algorithm->prepare(setup) : OPD_OK;
}

/* A constant filter has the same shape at every size, and so the same packing. */
static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    const bool is_gradient = setup->features & OPD_FEATURE_ANY_PASS;
    if (!setup->constant[OPD_CONV_FILTER] || (is_gradient && pass_of(setup) != OPD_INPUT_GRAD))
        return OPD_DECLINED;
    return (method_of(setup)->winograd_tile ? winograd_reshape : direct_reshape)(setup, prepared);
}

static opd_status execute(const opd_call *call)
{
    return algorithm_for(call->setup)->execute(call);
}

/* clang-format off */
#define METHODS(t) \
    {"direct", 0, t, false, IN_F32}, \
    {"winograd_2x2", 2, t, false, IN_F32}, {"winograd_4x4", 4, t, false, IN_F32}, \
    {"winograd_6x6", 6, t, false, IN_F32}, {"winograd_5x5", 5, t, false, IN_F32}, \
    {"polyphase_3x3", 3, t, true, IN_F32}, {"polyphase_4x4", 4, t, true, IN_F32}, \
    {"polyphase_5x5", 5, t, true, IN_F32}, \
    {"bf16_direct", 0, t, false, IN_BF16}, \
    {"split_direct", 0, t, false, IN_PARTS}, \
    {"int16_direct", 0, t, false, IN_INT16}, \
    {"int16_winograd_2x2", 2, t, false, IN_INT16}
/* clang-format on */
static const struct method plain[] = {METHODS(false)}, adjoint[] = {METHODS(true)};
enum { METHOD_COUNT = sizeof plain / sizeof *plain };

static uint64_t geometry_of(const struct method *method)
{
    if (method->polyphase)
        return OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING | OPD_FEATURE_ASYMMETRIC_PADDING;
    return OPD_FEATURE_ANY_GEOMETRY & ~(method->winograd_tile ? OPD_FEATURE_STRIDES : 0) &
           ~(method->type == IN_F32 || method->type == IN_BF16 ? 0 : OPD_FEATURE_GROUPS);
}

static opd_accuracy accuracy_of(const struct method *method)
{
    if (method->type == IN_PARTS)
        return OPD_ACCURACY_RELAXED;
    if (method->type != IN_F32)
        return OPD_ACCURACY_BF16;
    return method->winograd_tile ? OPD_ACCURACY_RELAXED : OPD_ACCURACY_FULL;
}

/* Winograd is for two axes. Some methods have the data pass alone. */
static opd_status add_convolutions(opd_backend *self, const char *op, uint64_t features,
                                   const struct method *methods, int axes)
{
    opd_kernel kernel = {.size = sizeof kernel,
                         .op = op,
                         .layout = OPD_STRIDED,
                         .keeps_nan = true,
                         .query = query,
                         .prepare = prepare,
                         .reshape = reshape,
                         .execute = execute};
    const bool is_gradient = features & OPD_FEATURE_ANY_PASS;
    for (const struct method *method = methods; method < methods + METHOD_COUNT; method++) {
        if (!format_for(self, method->type))
            continue;
        const bool has_one_pass = is_gradient && method->type != IN_F32 &&
                                  (method->type == IN_PARTS || method->winograd_tile);
        kernel.name = method->name;
        kernel.features =
            geometry_of(method) | (has_one_pass ? OPD_FEATURE_PASS(OPD_INPUT_GRAD) : features);
        kernel.accuracy = accuracy_of(method);
        kernel.stored_dtypes = method->winograd_tile ? 0 : OPD_DTYPE_BIT(OPD_BF16);
        kernel.user = method;
        if (axes == 2 || !method->winograd_tile)
            TRY(self->host->add_kernel(self, &kernel));
    }
    return OPD_OK;
}

#define MATMUL                                                                            \
    .size = sizeof(opd_kernel), .op = "matmul", .layout = OPD_STRIDED, .features = FUSED, \
    .keeps_nan = true, .query = matmul_query, .prepare = matmul_prepare,                  \
    .reshape = matmul_reshape, .execute = matmul_execute
#define PANELS MATMUL, .stored_dtypes = OPD_DTYPE_BIT(OPD_BF16)
static const opd_kernel panels = {PANELS, .name = "panels"};
static const opd_kernel bf16_panels = {PANELS, .name = "bf16_panels", .accuracy = OPD_ACCURACY_BF16,
                                       .user = &(const struct method){.type = IN_BF16}};
static const opd_kernel int16_panels = {PANELS, .name = "int16_panels",
                                        .accuracy = OPD_ACCURACY_BF16,
                                        .user = &(const struct method){.type = IN_INT16}};
static const opd_kernel split_panels = {PANELS, .name = "split_panels",
                                        .accuracy = OPD_ACCURACY_RELAXED,
                                        .user = &(const struct method){.type = IN_PARTS}};
static const opd_kernel f16_panels = {MATMUL, .name = "f16_panels",
                                      .stored_dtypes = OPD_DTYPE_BIT(OPD_F16),
                                      .user = &(const struct method){.type = ON_F16}};
static const opd_kernel cells = {.size = sizeof cells,
                                 .op = "recurrent",
                                 .name = "cells",
                                 .features =
                                     OPD_FEATURE_FUNCTIONS_TO(OPD_GRU_AFTER) | OPD_FEATURE_CLIP,
                                 .keeps_nan = true,
                                 .prepare = recurrent_prepare,
                                 .execute = recurrent_execute,
                                 .reshape = recurrent_reshape};

static opd_status check_costs(const opd_backend *self)
{
    const opd_value *costs = self->options[OPTION_COSTS];
    bool are_sensible = !costs->count || costs->count == COST_COUNT;
    for (int i = 0; i < costs->count; i++)
        are_sensible &= costs->floats[i] >= 1e-6 && costs->floats[i] <= 1e6;
    return are_sensible ? OPD_OK
                        : self->host->fail(OPD_INVALID_ARGUMENT,
                                           "costs takes %d numbers from 1e-6 to 1e6", COST_COUNT);
}

static opd_status start(opd_backend *self)
{
    TRY(check_costs(self));
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(tile_kernels, self->isa)->name);
    TRY(add_convolutions(self, "conv2d", FUSED, plain, 2));
    TRY(add_convolutions(self, "conv3d", FUSED, plain, 3));
    TRY(add_convolutions(self, "conv2d_transpose", FUSED, adjoint, 2));
    TRY(add_convolutions(self, "conv3d_transpose", FUSED, adjoint, 3));
    TRY(add_convolutions(self, "conv2d_grad", OPD_FEATURE_ANY_PASS, plain, 2));
    TRY(add_convolutions(self, "conv3d_grad", OPD_FEATURE_ANY_PASS, plain, 3));
    TRY(self->host->add_kernel(self, &stem_kernel));
    TRY(self->host->add_kernel(self, &winograd_stem_kernel));
    TRY(self->host->add_kernel(self, &bf16_stem_kernel));
    if (format_for(self, IN_PARTS))
        TRY(self->host->add_kernel(self, &split_panels));
    TRY(self->host->add_kernel(self, &paired_conv2d_kernel));
    return self->host->add_kernel(self, &paired_conv2d_grad_kernel);
}

static const opd_attr *const options[] = {
    [OPTION_WINOGRAD] = OPD_ATTR(
        "winograd", OPD_ATTR_BOOL, .preset = "true",
        .help = "false keeps to direct convolution, which is slower and takes less memory"),
    [OPTION_COSTS] =
        OPD_ATTR("costs", OPD_ATTR_FLOATS,
                 .help = "the cost model's constants, as bench/costs.py fits them to a processor"),
    NULL};

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .options = options,
           .kernels = OPD_LIST(opd_kernel, &int8_conv2d_kernel, &int8_conv3d_kernel,
                               &int8_winograd_2x2_kernel, &int8_winograd_4x4_kernel,
                               &int8_matmul_kernel, &wide_matmul_kernel, &panels, &bf16_panels,
                               &int16_panels, &f16_panels, &paired_matmul_kernel, &cells,
                               &block_matmul_kernel, &deform_kernel, &attention_kernel,
                               &paired_attention_kernel, &bf16_attention_kernel,
                               &attention_grad_kernel, &bf16_attention_grad_kernel));
