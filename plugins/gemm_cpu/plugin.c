/* Every float convolution, as matrix products on OpenBLAS. */
#include "blas.h"
#include "forward.h"

static opd_status start(opd_backend *self)
{
    blas_describe(self->detail, sizeof self->detail);
    opd_status status = OPD_OK;
    /* depthwise_conv2d takes conv2d's kernels. */
    for (int i = 0; i < 4 && status == OPD_OK; i++) {
        const bool channels_last = i % 2, volumes = i / 2;
        const char *const names[2][2] = {{"im2col_nchw", "im2col_nhwc"},
                                         {"vol2col_ncdhw", "vol2col_ndhwc"}};
        const opd_kernel kernel = {.size = sizeof kernel,
                                   .op = volumes ? "conv3d" : "conv2d",
                                   .name = names[volumes][channels_last],
                                   .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64),
                                   .layout = channels_last ? OPD_NHWC : OPD_NCHW,
                                   .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                                   .keeps_nan = true,
                                   .query = forward_query,
                                   .prepare = forward_prepare,
                                   .execute = forward_execute};
        status = self->host->add_kernel(self, &kernel);
    }
    return status;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
