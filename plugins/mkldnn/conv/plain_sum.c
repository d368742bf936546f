/* One result of a convolution at a time, by its definition. Each sum stops at its first NaN. */
#include "../../common/simd/bf16.h"
#include "product.h"

#include <math.h>
#include <string.h>

/* A result's place in its image. */
struct place {
    int64_t n, channel, at[OPD_AXES];
};

/* The pixel of the source that `tap` joins to the output pixel `out`, or -1 for none. */
static int64_t source_pixel(const struct sums *s, const int64_t *out, const int64_t *tap)
{
    const opd_conv_params *p = &s->params;
    const bool transposed = s->primitive == DECONV || s->primitive == CONV_DATA;
    int64_t pixel = 0;
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t shift = tap[a] * p->dilation[a] - p->pad_before[a];
        int64_t at = transposed ? out[a] - shift : out[a] * p->stride[a] + shift;
        if (at < 0 || (transposed && take_digit(&at, p->stride[a])) || at >= p->in[a])
            return -1;
        pixel = pixel * p->in[a] + at;
    }
    return pixel;
}

static float weight_at(const opd_call *call, int64_t offset)
{
    if (!rounds_to_bf16(call->setup))
        return ((const float *)call->inputs[OPD_CONV_FILTER])[offset];
    const uint32_t bits = (uint32_t)((const uint16_t *)call->inputs[OPD_CONV_FILTER])[offset] << 16;
    float weight = 0;
    memcpy(&weight, &bits, sizeof weight);
    return weight;
}

/* oneDNN's weights are [groups, if several][outputs][inputs][window]. The data pass reads the
 * outputs. */
static double sum_over_window(const opd_call *call, const struct sums *s, struct place y)
{
    const opd_conv_params *p = &s->params;
    const struct placement *w = &s->weights;
    const bool backward = s->primitive == CONV_DATA;
    const float *source = call->inputs[backward ? OPD_CONV_OUTPUT_GRAD : OPD_CONV_INPUT];
    const int grouped = p->groups > 1, read_axis = grouped + !backward;
    const int64_t depth = p->in_channels / p->groups;
    int64_t group = y.channel;
    const int64_t written = take_digit(&group, p->out_channels / p->groups);
    const int64_t first =
        (grouped ? offset_along(w, 0, group) : 0) + offset_along(w, grouped + backward, written);

    double sum = 0;
    for (int64_t t = 0; t < volume(p->kernel) && !isnan(sum); t++) {
        int64_t tap[OPD_AXES], offset = first;
        unravel(t, p->kernel, tap);
        const int64_t pixel = source_pixel(s, y.at, tap);
        for (int axis = grouped + 2; axis < w->rank; axis++)
            offset += offset_along(w, axis, tap[OPD_AXES - w->rank + axis]);
        for (int64_t c = 0; pixel >= 0 && c < depth && !isnan(sum); c++)
            sum += (double)source[image_at(&s->source, y.n, group * depth + c, pixel)] *
                   weight_at(call, offset + offset_along(w, read_axis, c));
    }
    return sum;
}

/* As an image, the filter has an output channel for `n`, and a tap for its pixel. */
static double sum_over_outputs(const opd_call *call, const struct sums *s, struct place w)
{
    const opd_conv_params *p = &s->params;
    const float *input = call->inputs[OPD_CONV_INPUT], *grads = call->inputs[OPD_CONV_OUTPUT_GRAD];
    const int64_t channel = w.n / (p->out_channels / p->groups) * s->result.channels + w.channel;
    double sum = 0;
    for (int64_t out = 0; out < s->grads.pixels && !isnan(sum); out++) {
        int64_t at[OPD_AXES];
        unravel(out, p->out, at);
        const int64_t pixel = source_pixel(s, at, w.at);
        for (int64_t n = 0; pixel >= 0 && n < p->batch; n++)
            sum += (double)input[image_at(&s->source, n, channel, pixel)] *
                   grads[image_at(&s->grads, n, w.n, out)];
    }
    return sum;
}

float plain_sum(const opd_call *call, const struct sums *s, int64_t offset)
{
    const bool is_filter = s->primitive == CONV_FILTER;
    struct place place = {.channel = take_digit(&offset, s->result.lanes)};
    unravel(take_digit(&offset, s->result.pixels), is_filter ? s->params.kernel : s->params.out,
            place.at);
    place.channel += s->result.lanes * take_digit(&offset, image_blocks(&s->result));
    place.n = offset;
    if (place.channel >= s->result.channels)
        return 0;
    if (is_filter)
        return (float)sum_over_outputs(call, s, place);
    const float *bias =
        call->setup->features & OPD_FEATURE_BIAS ? call->inputs[OPD_CONV_BIAS] : NULL;
    return (float)(sum_over_window(call, s, place) + (bias ? bias[place.channel] : 0));
}
