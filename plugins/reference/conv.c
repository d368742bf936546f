/* Convolution, straight from its definition. */
#include "../common/activation.h"
#include "reference.h"

static double read_at(const opd_call *call, int slot, int64_t outer, int64_t channel,
                      const int64_t position[OPD_AXES])
{
    const opd_desc *desc = call->setup->inputs[slot];
    return element_load(desc->dtype, call->inputs[slot],
                        image_offset(desc, outer, channel, position));
}

/* Finds the input position that a tap reads, and says whether it is inside the image. */
static bool locate(const opd_conv_params *p, const int64_t *out, const int64_t *tap, int64_t *in)
{
    bool inside = true;
    for (int a = 0; a < OPD_AXES; a++) {
        in[a] = out[a] * p->stride[a] + tap[a] * p->dilation[a] - p->pad_before[a];
        inside &= in[a] >= 0 && in[a] < p->in[a];
    }
    return inside;
}

static double convolve(const opd_call *call, int64_t n, int64_t channel, const int64_t *out)
{
    const opd_conv_params *p = call->params;
    const int64_t group = channel / (p->out_channels / p->groups);
    const int64_t group_inputs = p->in_channels / p->groups;
    double sum = 0;
    for (int64_t t = 0; t < volume(p->kernel); t++) {
        int64_t tap[OPD_AXES], in[OPD_AXES];
        unravel(t, p->kernel, tap);
        if (!locate(p, out, tap, in))
            continue;
        for (int64_t c = 0; c < group_inputs; c++) {
            double x = read_at(call, OPD_CONV_INPUT, n, group * group_inputs + c, in);
            if (p->relu_before && x < 0)
                x = 0;
            sum += x * read_at(call, OPD_CONV_FILTER, channel, c, tap);
        }
    }
    return sum;
}

static void compute_channel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_conv_params *p = call->params;
    const opd_desc *bias = call->setup->inputs[OPD_CONV_BIAS], *output = call->setup->outputs[0];
    const int64_t n = index / p->out_channels, channel = index % p->out_channels;
    for (int64_t i = 0; i < volume(p->out); i++) {
        int64_t out[OPD_AXES];
        unravel(i, p->out, out);
        double y = convolve(call, n, channel, out);
        if (bias && bias->rank == 1)
            y += element_load(bias->dtype, call->inputs[OPD_CONV_BIAS], channel * bias->strides[0]);
        else if (bias)
            y += read_at(call, OPD_CONV_BIAS, n, channel, out);
        if (call->inputs[OPD_CONV_RESIDUAL])
            y += p->residual_weight * read_at(call, OPD_CONV_RESIDUAL, n, channel, out);
        element_store(output->dtype, call->outputs[0], image_offset(output, n, channel, out),
                      activate(p->activation, y));
    }
}

opd_status reference_conv(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    call->host->parallel_for(call, p->batch * p->out_channels, compute_channel, call);
    return OPD_OK;
}
