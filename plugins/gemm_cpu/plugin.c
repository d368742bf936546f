/* Every float convolution and gradient, as matrix products on OpenBLAS. */
#include "../common/epilogue/bias_grad.h"
#include "passes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* In every operator here, the filter and its gradient are slot 1. */
static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t channels = max64(p->in_channels, p->out_channels);
    const int64_t longest = max64(channels / p->groups * volume(p->kernel),
                                  max64(channels, p->batch * max64(volume(p->in), volume(p->out))));
    if (longest > BLAS_MAX_SIZE)
        return setup->host->fail(
            OPD_DECLINED, "a matrix side of %" PRId64 " is past OpenBLAS's limit of 2^31 - 1",
            longest);
    /* Channels last takes the filter as [out][tap][in], which is the same permutation. */
    opd_desc *filter = setup->features & OPD_FEATURE_PASS(OPD_FILTER_GRAD)
                           ? setup->outputs[OPD_FILTER_GRAD]
                           : setup->inputs[OPD_CONV_FILTER];
    if (filter)
        filter->layout = setup->kernel->layout;
    return OPD_OK;
}

static opd_status prepare_products(opd_setup *setup, bool transposed,
                                   opd_status (*prepare)(opd_setup *setup,
                                                         const struct matrices *m))
{
    const struct matrices m = matrices_of(setup, transposed);
    TRY(blas_open(setup->backend));
    TRY(prepare(setup, &m));
    char library[OPD_DETAIL_SIZE];
    blas_describe(library, sizeof library);
    const size_t length = strlen(setup->detail);
    snprintf(setup->detail + length, sizeof setup->detail - length, "; %.80s", library);
    return OPD_OK;
}

static opd_status prepare_forward(opd_setup *setup)
{
    return prepare_products(setup, false, forward_prepare);
}

static opd_status prepare_transposed(opd_setup *setup)
{
    return prepare_products(setup, true, data_prepare);
}

static opd_status prepare_gradient(opd_setup *setup)
{
    const opd_pass pass = pass_of(setup);
    if (pass == OPD_BIAS_GRAD)
        return OPD_OK;
    return prepare_products(setup, false, pass == OPD_INPUT_GRAD ? data_prepare : filter_prepare);
}

static opd_status execute_gradient(const opd_call *call)
{
    const opd_pass pass = pass_of(call->setup);
    return pass == OPD_BIAS_GRAD    ? bias_grad_execute(call)
           : pass == OPD_INPUT_GRAD ? data_execute(call)
                                    : filter_execute(call);
}

/* The depthwise operators take conv2d's kernels. */
static const struct family {
    const char *ops[2];
    uint64_t features;
    opd_status (*prepare)(opd_setup *setup);
    opd_status (*execute)(const opd_call *call);
} families[] = {{{"conv2d", "conv3d"}, OPD_FEATURE_ANY_FUSION, prepare_forward, forward_execute},
                {{"conv2d_transpose", "conv3d_transpose"},
                 OPD_FEATURE_ANY_FUSION,
                 prepare_transposed,
                 data_execute},
                {{"conv2d_grad", "conv3d_grad"},
                 OPD_FEATURE_ANY_PASS | OPD_FEATURE_ACCUMULATE,
                 prepare_gradient,
                 execute_gradient}};

static opd_status start(opd_backend *self)
{
    static const char *const names[2][2] = {{"im2col_nchw", "im2col_nhwc"},
                                            {"vol2col_ncdhw", "vol2col_ndhwc"}};
    snprintf(self->detail, sizeof self->detail, "OpenBLAS"); /* Which one is not known yet. */
    opd_status status = OPD_OK;
    for (size_t i = 0; i < 4 * sizeof families / sizeof *families && status == OPD_OK; i++) {
        const struct family *family = &families[i / 4];
        const bool channels_last = i % 2, volumes = i / 2 % 2;
        const opd_kernel kernel = {.size = sizeof kernel,
                                   .op = family->ops[volumes],
                                   .name = names[volumes][channels_last],
                                   .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64),
                                   .layout = channels_last ? OPD_NHWC : OPD_NCHW,
                                   .features = OPD_FEATURE_ANY_GEOMETRY | family->features,
                                   .keeps_nan = true,
                                   .query = query,
                                   .prepare = family->prepare,
                                   .execute = family->execute};
        status = self->host->add_kernel(self, &kernel);
    }
    return status;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
