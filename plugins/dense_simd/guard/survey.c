#include "survey.h"

#include <math.h>
#include <string.h>

/* A higher level raises the deficit, which is about 0.8 sqrt(level * terms) for normal weights, and
 * a lower one the reach. This level makes their sum least. */
struct margin margin_for(double ratio, double spread, int64_t terms)
{
    const double level = cbrt(6.25 * ratio * spread * ratio * spread);
    return (struct margin){(float)level, (float)(ratio * sqrt((double)terms) / level)};
}

int64_t survey_floats(const struct layer *l, const struct panels *panels, int phases)
{
    return round_up(l->p.groups * l->group_in + panels->width + phases + 1 +
                        panels->count * (phases + 1 + l->group_in),
                    LINE_FLOATS);
}

void survey_place(struct survey *s, const float *memory)
{
    s->norms = (float *)memory;
    s->sizes = s->norms + s->panels->width;
    s->deficits = s->sizes + s->layer->p.groups * s->layer->group_in;
    s->peaks = s->deficits + s->panels->count * s->phases;
    s->worst = s->peaks + s->panels->count;
    s->shares = s->worst + s->phases + 1;
}

void survey_columns(const struct survey *s, int64_t panel)
{
    ISA_PICK(survey_kernels, s->layer->isa)->columns(s, panel);
}

static float nearest_power_of_two(float x)
{
    int exponent = 0;
    frexpf(x * (float)M_SQRT1_2, &exponent);
    return ldexpf(1, exponent);
}

static void size_group(const float *restrict shares, int64_t panels, int64_t channels,
                       float *restrict sizes)
{
    float largest = 0;
    memset(sizes, 0, (size_t)channels * sizeof *sizes);
    for (int64_t i = 0; i < panels; i++)
        for (int64_t c = 0; c < channels; c++)
            sizes[c] += shares[i * channels + c];
    for (int64_t c = 0; c < channels; c++)
        largest = sizes[c] > largest ? sizes[c] : largest;
    for (int64_t c = 0; c < channels; c++)
        sizes[c] = sizes[c] == largest               ? 1
                   : sizes[c] > largest * LEAST_SIZE ? nearest_power_of_two(sizes[c] / largest)
                                                     : -LEAST_SIZE;
}

void survey_channels(const struct survey *s)
{
    const int64_t groups = s->layer->p.groups, channels = s->layer->group_in;
    const int64_t panels = s->panels->count / groups;
    for (int64_t group = 0; group < groups; group++)
        size_group(s->shares + group * panels * channels, panels, channels,
                   s->sizes + group * channels);
}

void survey_repeat_sizes(const struct survey *s, int64_t times, float *to)
{
    for (int64_t i = 0; i < times; i++)
        memcpy(to + i * s->layer->group_in, s->sizes, (size_t)s->layer->group_in * sizeof *to);
}

bool survey_deficits(const struct survey *s, int64_t panel, float level)
{
    if (s->deficits[panel * s->phases] < INFINITY)
        ISA_PICK(survey_kernels, s->layer->isa)->deficits(s, panel, level);
    return s->deficits[panel * s->phases] < INFINITY;
}

bool survey_conclude(const struct survey *s)
{
    memset(s->worst, 0, (size_t)(s->phases + 1) * sizeof *s->worst);
    for (int64_t i = 0; i < s->panels->count; i++) {
        for (int phase = 0; phase < s->phases; phase++)
            s->worst[phase] = fmaxf(s->worst[phase], s->deficits[i * s->phases + phase]);
        s->worst[s->phases] = fmaxf(s->worst[s->phases], s->peaks[i]);
    }
    return isinf(s->worst[0]);
}
