/* Plain loops in double, for every operator: the oracle of the tests, and the last resort. */
#include "reference.h"

#define BYTES (OPD_DTYPE_BIT(OPD_U8) | OPD_DTYPE_BIT(OPD_S8))
#define NUMBERS (ALL_DTYPES & ~OPD_DTYPE_BIT(OPD_BOOL))
#define SCATTER                                                      \
    (OPD_FEATURE_FUNCTION(OPD_ADD) | OPD_FEATURE_FUNCTION(OPD_MUL) | \
     OPD_FEATURE_FUNCTION(OPD_MAX) | OPD_FEATURE_FUNCTION(OPD_MIN))
#define CONV (OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION)
#define MATMUL (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)
#define BINARY (OPD_FEATURE_FUNCTIONS_TO(OPD_FMOD) | OPD_FEATURE_ACTIVATIONS)
#define POOL (OPD_FEATURE_ANY_POOL | OPD_FEATURE_REQUANTIZE)
#define INT8 (OPD_FEATURE_REAL_BIAS | OPD_FEATURE_DYNAMIC)
#define CONV_GRAD (OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_PASS | OPD_FEATURE_RELU_BEFORE)

struct entry {
    const char *op;
    uint32_t dtypes;
    uint64_t features;
    opd_status (*execute)(const opd_call *call);
};

static const struct entry entries[] = {
    {"conv2d", FLOATS, CONV, reference_conv},
    {"conv3d", FLOATS, CONV, reference_conv},
    {"conv2d_transpose", FLOATS, CONV, reference_conv_transpose},
    {"conv3d_transpose", FLOATS, CONV, reference_conv_transpose},
    {"conv2d_grad", FLOATS, CONV_GRAD, reference_conv_grad},
    {"conv3d_grad", FLOATS, CONV_GRAD, reference_conv_grad},
    {"matmul", NUMBERS & ~BYTES, MATMUL, reference_matmul},
    {"pool2d", FLOATS | BYTES, POOL, reference_pool},
    {"pool3d", FLOATS | BYTES, POOL, reference_pool},
    {"pool2d_grad", FLOATS, OPD_FEATURE_ANY_POOL, reference_pool_grad},
    {"pool3d_grad", FLOATS, OPD_FEATURE_ANY_POOL, reference_pool_grad},
    {"lrn", FLOATS, 0, reference_lrn},
    {"lrn_grad", FLOATS, 0, reference_lrn_grad},
    {"batch_norm", FLOATS, OPD_FEATURE_ACTIVATIONS, reference_batch_norm},
    {"batch_norm_grad", FLOATS, OPD_FEATURE_ACTIVATIONS, reference_batch_norm_grad},
    {"activation", FLOATS, OPD_FEATURE_ACTIVATIONS, reference_activation},
    {"activation_grad", FLOATS, OPD_FEATURE_ACTIVATIONS, reference_activation_grad},
    {"sum", FLOATS, 0, reference_sum},
    {"binary", ALL_DTYPES, BINARY | OPD_FEATURE_BIAS, reference_binary},
    {"unary", FLOATS, OPD_FEATURE_FUNCTIONS_TO(OPD_ATAN), reference_unary},
    {"softmax", FLOATS, 0, reference_softmax},
    {"log_softmax", FLOATS, 0, reference_log_softmax},
    {"normalize", FLOATS, 0, reference_normalize},
    {"resize", ALL_DTYPES, OPD_FEATURE_FUNCTIONS_TO(OPD_CUBIC) | OPD_FEATURE_ANTIALIAS,
     reference_resize},
    {"gather", ALL_DTYPES, 0, reference_gather},
    {"scatter", ALL_DTYPES, SCATTER, reference_scatter},
    {"compare", ALL_DTYPES, OPD_FEATURE_FUNCTIONS_TO(OPD_LESS_OR_EQUAL), reference_compare},
    {"where", ALL_DTYPES, 0, reference_where},
    {"reduce", NUMBERS, OPD_FEATURE_FUNCTIONS_TO(OPD_SMALLEST), reference_reduce},
    {"cumsum", NUMBERS, 0, reference_cumsum},
    {"top_k", NUMBERS, 0, reference_top_k},
    {"nonzero", OPD_DTYPE_BIT(OPD_BOOL), 0, reference_nonzero},
    {"suppress", FLOATS, 0, reference_suppress},
    {"grid_sample", FLOATS, OPD_FEATURE_FUNCTIONS_TO(OPD_GRID_CUBIC), reference_grid_sample},
    {"roi_align", FLOATS, OPD_FEATURE_AVERAGE | OPD_FEATURE_MAX, reference_roi_align},
    {"recurrent", FLOATS, OPD_FEATURE_FUNCTIONS_TO(OPD_GRU_AFTER), reference_recurrent},
    {"random", OPD_DTYPE_BIT(OPD_S64), OPD_FEATURE_FUNCTIONS_TO(OPD_NORMAL), reference_random},
    {"lookup", BYTES, 0, reference_lookup},
    {"dynamic_quantize", OPD_DTYPE_BIT(OPD_F32), 0, reference_dynamic_quantize},
    {"reorder", ALL_DTYPES, OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION, reference_reorder},
};

static const struct entry int8_entries[] = {
    {"conv2d", BYTES, CONV | INT8, reference_conv_int8},
    {"conv3d", BYTES, CONV | INT8, reference_conv_int8},
    {"matmul", BYTES, MATMUL | INT8, reference_matmul},
    {"binary", BYTES, BINARY, reference_binary},
    {"softmax", BYTES, 0, reference_softmax},
};

static opd_status be_reluctant(opd_setup *setup)
{
    setup->reluctance = "plain loops, written for checking and not for speed";
    return OPD_OK;
}

static opd_status add_kernels(opd_backend *self, const struct entry *list, size_t count, bool int8)
{
    opd_status status = OPD_OK;
    for (size_t i = 0; status == OPD_OK && i < count; i++) {
        const struct entry *entry = &list[i];
        const opd_kernel kernel = {
            .size = sizeof kernel,
            .op = entry->op,
            .name = int8 ? "int8_loops" : "loops",
            .dtypes = entry->dtypes,
            .layout = OPD_STRIDED,
            .variant = int8 ? OPD_VARIANT_INT8 : OPD_VARIANT_PLAIN,
            .features = entry->features,
            .keeps_nan = true,
            .query = be_reluctant,
            .prepare = entry->execute == reference_recurrent   ? reference_recurrent_prepare
                       : entry->execute == reference_pool_grad ? reference_pool_grad_prepare
                       : entry->execute == reference_resize    ? reference_resize_prepare
                       : entry->execute == reference_top_k     ? reference_top_k_prepare
                       : entry->execute == reference_suppress  ? reference_suppress_prepare
                                                               : NULL,
            .execute = entry->execute};
        status = self->host->add_kernel(self, &kernel);
    }
    return status;
}

static opd_status start(opd_backend *self)
{
    const opd_status status = add_kernels(self, entries, sizeof entries / sizeof *entries, false);
    if (status != OPD_OK)
        return status;
    return add_kernels(self, int8_entries, sizeof int8_entries / sizeof *int8_entries, true);
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
