/* A whole backend: 1x1 convolution in NHWC, on every thread. It declares no features, so it never
 * sees strides, padding or groups, and the core does any bias, residual or activation for it. */
#include <opdock/plugin.h>

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    if (p->kernel[OPD_H] != 1 || p->kernel[OPD_W] != 1)
        return setup->host->fail(OPD_DECLINED, "the filter is not 1x1");
    return OPD_OK;
}

static void do_row(const void *arg, int64_t row, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_conv_params *p = call->params;
    const float *input = call->inputs[OPD_CONV_INPUT], *filter = call->inputs[OPD_CONV_FILTER];
    float *output = call->outputs[0];
    for (int64_t pixel = row * p->in[OPD_W]; pixel < (row + 1) * p->in[OPD_W]; pixel++)
        for (int64_t out = 0; out < p->out_channels; out++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t in = 0; in < p->in_channels; in++)
                sum += input[pixel * p->in_channels + in] * filter[out * p->in_channels + in];
            output[pixel * p->out_channels + out] = sum;
        }
}

static opd_status execute(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    call->host->parallel_for(call, p->batch * p->in[OPD_H], do_row, call);
    return OPD_OK;
}

static const opd_kernel kernel = {.size = sizeof kernel,
                                  .op = "conv2d",
                                  .name = "rows",
                                  .layout = OPD_NHWC,
                                  .query = query,
                                  .execute = execute};

OPD_PLUGIN(.version = "1.0", .kernels = OPD_LIST(opd_kernel, &kernel));
