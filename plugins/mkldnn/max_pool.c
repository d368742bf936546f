/* Max pooling and its gradient, for the inputs that oneDNN gets wrong. A window's maximum is its
 * first NaN, or else the first of its largest values. A task has up to a cache line of lanes. */
#include "kernels.h"

#include <math.h>
#include <string.h>

struct maxima {
    float values[LINE_FLOATS];
    int32_t pixels[LINE_FLOATS]; /* Where each is. */
};

static void meet(struct maxima *restrict m, const float *restrict input, int32_t pixel, int lanes)
{
    for (int i = 0; i < lanes; i++) {
        const bool wins = !(input[i] <= m->values[i]) & !isnan(m->values[i]);
        m->values[i] = wins ? input[i] : m->values[i];
        m->pixels[i] = wins ? pixel : m->pixels[i];
    }
}

/* Of the window of the output pixel `out`. The input's pixels are `step` apart. */
static struct maxima find_maxima(const opd_pool_params *p, int64_t out, const float *input,
                                 int64_t step, int lanes)
{
    int64_t at[OPD_AXES], taps[OPD_AXES], first = 0;
    unravel(out, p->out, at);
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t start = at[a] * p->stride[a] - p->pad_before[a];
        const struct range inside = range_inside(start, p->dilation[a], p->kernel[a], p->in[a]);
        taps[a] = range_size(inside);
        first = first * p->in[a] + start + inside.begin * p->dilation[a];
    }
    struct maxima m;
    for (int i = 0; i < LINE_FLOATS; i++) {
        m.values[i] = -INFINITY;
        m.pixels[i] = (int32_t)first;
    }
    for (int64_t d = 0; d < taps[OPD_D]; d++)
        for (int64_t h = 0; h < taps[OPD_H]; h++)
            for (int64_t w = 0; w < taps[OPD_W]; w++) {
                const int64_t row = d * p->dilation[OPD_D] * p->in[OPD_H] + h * p->dilation[OPD_H];
                const int64_t pixel = first + row * p->in[OPD_W] + w * p->dilation[OPD_W];
                meet(&m, input + pixel * step, (int32_t)pixel, lanes);
            }
    return m;
}

static void pool_lanes(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_pool_params *p = call->params;
    const int64_t step = image_of(call->setup->inputs[0]).lanes;
    const int64_t lane = LINE_FLOATS * take_digit(&task, ceil_div(step, LINE_FLOATS));
    const int lanes = (int)min64(LINE_FLOATS, step - lane);
    const int64_t in = task * volume(p->in) * step + lane,
                  out = task * volume(p->out) * step + lane;
    const float *input = (const float *)call->inputs[0] + in;
    const float *grads = call->setup->input_count > 1 ? call->inputs[OPD_GRAD_OUTPUT_GRAD] : NULL;
    float *result = call->outputs[0];

    for (int64_t pixel = 0; grads && pixel < volume(p->in); pixel++)
        memset(result + in + pixel * step, 0, (size_t)lanes * sizeof *result);
    for (int64_t pixel = 0; pixel < volume(p->out); pixel++) {
        const struct maxima m = find_maxima(p, pixel, input, step, lanes);
        for (int i = 0; i < lanes; i++)
            if (grads)
                result[in + m.pixels[i] * step + i] += grads[out + pixel * step + i];
            else
                result[out + pixel * step + i] = m.values[i];
    }
}

void max_pool_plainly(const opd_call *call)
{
    const struct image input = image_of(call->setup->inputs[0]);
    call->host->parallel_for(
        call, input.batch * image_blocks(&input) * ceil_div(input.lanes, LINE_FLOATS), pool_lanes,
        call);
}
