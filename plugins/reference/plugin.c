/* Plain loops in double, for every operator: the oracle of the tests, and the last resort. */
#include "reference.h"

#define FLOATS                                                                  \
    (OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64) | OPD_DTYPE_BIT(OPD_F16) | \
     OPD_DTYPE_BIT(OPD_BF16))
#define CONV_FEATURES (OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION)

static opd_status be_reluctant(opd_setup *setup)
{
    setup->reluctance = "plain loops, written for checking and not for speed";
    return OPD_OK;
}

static opd_status start(opd_backend *self)
{
    static const opd_kernel kernels[] = {
        {.op = "conv2d", .dtypes = FLOATS, .features = CONV_FEATURES, .execute = reference_conv},
        {.op = "conv3d", .dtypes = FLOATS, .features = CONV_FEATURES, .execute = reference_conv},
        {.op = "activation",
         .dtypes = FLOATS,
         .features = OPD_FEATURE_ACTIVATIONS,
         .execute = reference_activation},
        {.op = "sum", .dtypes = FLOATS, .execute = reference_sum},
        {.op = "reorder",
         .dtypes = ALL_DTYPES,
         .features = OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION,
         .execute = reference_reorder},
    };
    opd_status status = OPD_OK;
    for (size_t i = 0; status == OPD_OK && i < sizeof kernels / sizeof *kernels; i++) {
        opd_kernel kernel = kernels[i];
        kernel.size = sizeof kernel;
        kernel.name = "loops";
        kernel.layout = OPD_STRIDED;
        kernel.keeps_nan = true;
        kernel.query = be_reluctant;
        status = self->host->add_kernel(self, &kernel);
    }
    return status;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
