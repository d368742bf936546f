/* The variants of conv.cl. Each is a kernel of its own, and the first that fits is cheapest. */
#include "launch.h"

#include <math.h>
#include <stdio.h>

enum {
    PADDED = OPD_FEATURE_PADDING | OPD_FEATURE_ASYMMETRIC_PADDING,
    STRIDED = PADDED | OPD_FEATURE_STRIDES
};

static const struct variant {
    const char *name;
    bool depthwise;
    int size;    /* Of the square filter; 0 for any. */
    int outputs; /* For each work item. */
    bool slides; /* It has the stride compiled in, which may be 1 or 2 both ways. */
    enum { ANY_CHANNELS, WHOLE_TEXELS, RAGGED } channels;
    uint64_t features;
} variants[] = {
    {"depthwise_3x3_s1", true, 3, 4, true, ANY_CHANNELS, PADDED},
    {"depthwise_3x3", true, 3, 2, false, ANY_CHANNELS, STRIDED | OPD_FEATURE_DILATIONS},
    {"depthwise", true, 0, 2, false, ANY_CHANNELS, OPD_FEATURE_ANY_GEOMETRY},
    {"1x1", false, 1, 4, false, WHOLE_TEXELS, STRIDED},
    {"1x1_ragged", false, 1, 4, false, RAGGED, STRIDED},
    {"3x3", false, 3, 4, true, ANY_CHANNELS, STRIDED},
    {"5x5", false, 5, 4, true, ANY_CHANNELS, STRIDED},
    {"7x7", false, 7, 4, true, ANY_CHANNELS, STRIDED},
    {"general", false, 0, 1, false, ANY_CHANNELS, OPD_FEATURE_ANY_GEOMETRY},
};

static bool is_ragged(const opd_conv_params *p)
{
    return p->in_channels / p->groups % 4;
}

static bool has_long_sums(const opd_conv_params *p)
{
    return p->in_channels / p->groups * volume(p->kernel) > LONGEST_SUM;
}

/* The most that a term goes through with LONG_SUMS, in add_row or in plain_sum. */
static int64_t count_additions(const opd_conv_params *p)
{
    const int64_t channels = p->in_channels / p->groups;
    return max64(4 * p->kernel[OPD_W] + p->kernel[OPD_H] * ceil_div(channels, 4),
                 channels + volume(p->kernel));
}

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const struct variant *v = setup->kernel->user;
    const opd_host *host = setup->host;
    if (v->size && (p->kernel[OPD_H] != v->size || p->kernel[OPD_W] != v->size))
        return host->fail(OPD_DECLINED, "the filter is not %dx%d", v->size, v->size);
    if (v->slides && (p->stride[OPD_H] != p->stride[OPD_W] || p->stride[OPD_W] > 2))
        return host->fail(OPD_DECLINED, "the strides are not both 1 or both 2");
    if (v->channels != ANY_CHANNELS && (v->channels == RAGGED) != is_ragged(p))
        return host->fail(OPD_DECLINED, "the input's channels are %s multiple of 4",
                          is_ragged(p) ? "no" : "a");
    TRY(CHECK_WINDOW(setup, p));
    if (has_long_sums(p))
        TRY(check_additions(setup, count_additions(p)));
    setup->cost = (double)(v - variants);
    for (int i = 0; i < setup->input_count; i++)
        TRY(want_image(setup, setup->inputs[i],
                       i != OPD_CONV_FILTER ? IMAGE
                       : v->depthwise       ? DEPTHWISE_FILTER
                                            : FILTER));
    return want_image(setup, setup->outputs[0], IMAGE);
}

static bool is_lanewise(const opd_conv_params *p)
{
    return p->groups > 1 && (is_ragged(p) || p->out_channels / p->groups % 4);
}

/* A deep layer on a small map has too few outputs to fill a GPU, and each waits for one texel after
 * another. So this many work items take a share of the input channels each. */
static size_t count_sharers(const opd_setup *setup, int64_t sums)
{
    enum { ITEMS_PER_UNIT = 512, LEAST_CHANNELS = 16, MOST_SHARERS = 32 }; /* Tuned on an H200. */
    const opd_conv_params *p = setup->params;
    const int64_t room = (int64_t)client_of(setup)->device->compute_units * ITEMS_PER_UNIT;
    const int64_t most = min64(room / max64(1, sums), p->in_channels / p->groups / LEAST_CHANNELS);
    size_t sharers = 1;
    while (!is_lanewise(p) && 2 * (int64_t)sharers <= min64(most, MOST_SHARERS))
        sharers *= 2;
    return sharers;
}

static const char *channel_option(const struct variant *v, const opd_conv_params *p)
{
    if (v->depthwise)
        return p->out_channels > p->in_channels ? "-DDEPTHWISE -DMULTIPLIED" : "-DDEPTHWISE";
    if (is_lanewise(p))
        return "-DLANEWISE";
    return is_ragged(p) ? "-DRAGGED" : "";
}

static opd_status prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const struct variant *v = setup->kernel->user;
    const int64_t items[3] = {ceil_div(p->out[OPD_W], v->outputs), p->batch * p->out[OPD_H],
                              ceil_div(p->out_channels, 4)};
    const size_t sharers = count_sharers(setup, items[0] * items[1] * items[2]);
    char options[128];
    int length = snprintf(options, sizeof options, "-DOUTPUTS=%d %s%s", v->outputs,
                          channel_option(v, p), has_long_sums(p) ? " -DLONG_SUMS" : "");
    if (v->size)
        length +=
            snprintf(options + length, sizeof options - (size_t)length, " -DSIZE=%d", v->size);
    if (sharers > 1)
        length += snprintf(options + length, sizeof options - (size_t)length, " -DSHARED=%d",
                           LARGEST_GROUP);
    if (v->slides)
        snprintf(options + length, sizeof options - (size_t)length, " -DSTRIDE=%d",
                 (int)p->stride[OPD_W]);

    const int bias = setup->features & OPD_FEATURE_BIAS        ? 1
                     : setup->features & OPD_FEATURE_FULL_BIAS ? 2
                                                               : 0;
    return launch_prepare(
        setup,
        &(struct launch){conv_source, options, "convolve", .inputs = 4,
                         .items = {items[0], items[1], items[2]}, .sharers = sharers,
                         .values = {WINDOW_VALUES(p),
                                    INT2(p->in_channels / p->groups, p->out_channels / p->groups),
                                    INT2(bias, setup->inputs[OPD_CONV_RESIDUAL] != NULL),
                                    FLOAT2(p->residual_weight, p->relu_before ? 0 : -INFINITY),
                                    INT(p->activation->kind),
                                    FLOAT2(p->activation->alpha, p->activation->beta)}});
}

opd_status add_conv_kernels(opd_backend *self)
{
    for (const struct variant *v = variants; v < variants + sizeof variants / sizeof *variants;
         v++) {
        const uint64_t fusions =
            OPD_FEATURE_ANY_FUSION & ~(v->depthwise ? 0 : OPD_FEATURE_RELU_BEFORE);
        TRY(add_launch_kernel(self, (opd_kernel){.op = v->depthwise ? "depthwise_conv2d" : "conv2d",
                                                 .name = v->name,
                                                 .features = v->features | fusions,
                                                 .query = query,
                                                 .prepare = prepare,
                                                 .user = v}));
    }
    return OPD_OK;
}
