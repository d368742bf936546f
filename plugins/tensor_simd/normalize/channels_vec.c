#include "channels.h"

#include "../../common/loops/shorts_vec.h"

/* Pixels that share one load of their channels' terms. With 1,024 channels each is in the same
 * cache set, so more would evict each other. */
enum { STRIP = 4 };
/* A strip zigzags, which the processor's own prefetcher follows poorly. In elements. */
enum { AHEAD = 512 };

enum pass { MOMENTS, NORMALIZE, GRADIENTS, INPUT_GRAD };

struct strip {
    struct pixels p;
    float alpha, beta;
    int64_t ahead, begin; /* In elements. */
};

SPECIALIZED void visit_vector(const struct strip *s, int count, int64_t c, int lanes,
                              enum pass pass, opd_activation kind)
{
    const struct pixels *p = &s->p;
    const vec none = {0}, mean = vec_load_some(p->mean + c, lanes);
    const vec factor = pass == MOMENTS ? none : vec_load_some(p->factor + c, lanes);
    const vec shift = pass == MOMENTS ? none : vec_load_some(p->shift + c, lanes);
    vec first = pass == INPUT_GRAD ? vec_load_some(p->sums[0] + c, lanes) : none;
    vec second = pass == INPUT_GRAD ? vec_load_some(p->sums[1] + c, lanes) : none;
    vec d[STRIP], z[STRIP], activated[STRIP];
    UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t at = s->begin + i * p->channels + c;
        __builtin_prefetch(stored_at(p->input, at + s->ahead, p->is_short));
        if (pass == GRADIENTS || pass == INPUT_GRAD)
            __builtin_prefetch(stored_at(p->output_grad, at + s->ahead, p->is_short));
        if (pass == NORMALIZE || pass == INPUT_GRAD)
            __builtin_prefetch(stored_at(p->out, at + s->ahead, p->is_short), 1);
        d[i] = stored_load(p->input, at, lanes, p->is_short) - mean;
        activated[i] = z[i] = vec_fma(d[i], factor, shift);
    }
    /* A sigmoid is a long chain of steps, so those of a strip go abreast. */
    if (kind == OPD_SWISH && pass == NORMALIZE && p->is_short)
        activate_for_bf16(activated, count, OPD_SWISH);
    else if (kind == OPD_SWISH)
        vec_activate_long(activated, count, pass == NORMALIZE ? OPD_SWISH : OPD_SIGMOID);
    UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t at = s->begin + i * p->channels + c;
        if (pass == NORMALIZE) {
            const vec y =
                kind == OPD_SWISH ? activated[i] : vec_activate(z[i], kind, s->alpha, s->beta);
            stored_store(p->out, at, y, lanes, p->is_short);
            continue;
        }
        vec g = pass == MOMENTS ? d[i] : stored_load(p->output_grad, at, lanes, p->is_short);
        g = kind == OPD_SWISH ? g * vec_swish_slope(z[i], activated[i])
                              : vec_activation_gradient(z[i], g, kind, s->alpha, s->beta);
        if (pass == INPUT_GRAD) {
            stored_store(p->out, at, g * factor - vec_fma(second, d[i], first), lanes, p->is_short);
        } else {
            first += g;
            second = vec_fma(g, d[i], second);
        }
    }
    if (pass == MOMENTS || pass == GRADIENTS) {
        vec_store_some(p->sums[0] + c, vec_load_some(p->sums[0] + c, lanes) + first, lanes);
        vec_store_some(p->sums[1] + c, vec_load_some(p->sums[1] + c, lanes) + second, lanes);
    }
}

SPECIALIZED void visit_strip(const struct strip *s, int count, enum pass pass, opd_activation kind)
{
    const int rest = (int)(s->p.channels % LANES);
    for (int64_t c = 0; c < s->p.channels - rest; c += LANES)
        visit_vector(s, count, c, LANES, pass, kind);
    if (rest)
        visit_vector(s, count, s->p.channels - rest, rest, pass, kind);
}

SPECIALIZED void visit_as(const struct pixels *p, bool is_short, enum pass pass,
                          opd_activation kind)
{
    const int64_t channels = p->channels, elements = p->count * channels;
    struct strip s = {*p, (float)p->activation->alpha, (float)p->activation->beta,
                      .ahead = round_up(AHEAD << is_short, STRIP * channels)};
    s.p.is_short = is_short;
    for (; s.begin + STRIP * channels <= elements; s.begin += STRIP * channels)
        visit_strip(&s, STRIP, pass, kind);
    for (; s.begin < elements; s.begin += channels)
        for (int64_t c = 0; c < channels; c += LANES)
            visit_vector(&s, 1, c, (int)min64(LANES, channels - c), pass, kind);
}

SPECIALIZED void visit(const struct pixels *p, enum pass pass, opd_activation kind)
{
    if (LANES == LINE_FLOATS && p->is_short)
        visit_as(p, true, pass, kind);
    else
        visit_as(p, false, pass, kind);
}

static void add_moments(const struct pixels *p)
{
    visit(p, MOMENTS, OPD_IDENTITY);
}

static void normalize(const struct pixels *p)
{
    WITH_ACTIVATION(p->activation->kind, visit, p, NORMALIZE)
}

static void add_gradients(const struct pixels *p)
{
    WITH_ACTIVATION(p->activation->kind, visit, p, GRADIENTS)
}

static void input_grad(const struct pixels *p)
{
    WITH_ACTIVATION(p->activation->kind, visit, p, INPUT_GRAD)
}

const struct channel_kernels ISA_SYMBOL(channel_kernels) = {add_moments, normalize, add_gradients,
                                                            input_grad};
