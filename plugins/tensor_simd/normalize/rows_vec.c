#include "rows.h"

#include "../../common/simd/row_math.h"
#include "../../common/simd/stored.h"

enum pass { SUM, MOMENTS, NORMALIZE, GRADIENTS, INPUT_GRAD };

struct row {
    int64_t start; /* Its first element's number. */
    vec mean, factor;
    vec first, second; /* A pass's two sums. INPUT_GRAD reads them. */
};

SPECIALIZED void visit_vector(const struct norm_rows *p, struct row *row, int64_t c, int lanes,
                              enum pass pass)
{
    enum { AHEAD = 1024 };
    const int64_t at = row->start + c;
    const vec d = keep_first(stored_load(p->input, at, lanes, p->is_short) - row->mean, lanes, 0);
    if (pass == SUM || pass == GRADIENTS) {
        __builtin_prefetch(stored_at(p->input, at + AHEAD, p->is_short));
        __builtin_prefetch(stored_at(p->out, at + AHEAD, p->is_short), 1);
    }
    if (pass <= MOMENTS) {
        row->first += d;
        row->second = vec_fma(d, d, row->second);
        return;
    }
    const vec normal = d * row->factor, scale = vec_load_some(p->scale + c, lanes);
    if (pass == NORMALIZE) {
        stored_store(p->out, at, vec_fma(normal, scale, vec_load_some(p->shift + c, lanes)), lanes,
                     p->is_short);
        return;
    }
    const vec gradient = stored_load(p->output_grad, at, lanes, p->is_short), g = gradient * scale;
    if (pass == INPUT_GRAD) {
        stored_store(p->out, at, (g - vec_fma(row->second, normal, row->first)) * row->factor,
                     lanes, p->is_short);
        return;
    }
    __builtin_prefetch(stored_at(p->output_grad, at + AHEAD, p->is_short));
    row->first += g;
    row->second = vec_fma(g, normal, row->second);
    vec_store(p->scale_grad + c, vec_fma(gradient, normal, vec_load(p->scale_grad + c)));
    vec_store(p->shift_grad + c, gradient + vec_load(p->shift_grad + c));
}

/* A pass that sums leaves the means of its two sums. */
SPECIALIZED void visit(const struct norm_rows *p, struct row *row, enum pass pass)
{
    const bool sums = pass != NORMALIZE && pass != INPUT_GRAD;
    const int rest = (int)(p->length % LANES);
    if (sums)
        row->first = row->second = (vec){0};
    for (int64_t c = 0; c < p->length - rest; c += LANES)
        visit_vector(p, row, c, LANES, pass);
    if (rest)
        visit_vector(p, row, p->length - rest, rest, pass);
    if (sums) {
        row->first = lanes_sum(row->first) / (float)p->length;
        row->second = lanes_sum(row->second) / (float)p->length;
    }
}

/* The moments are measured from a first estimate of the mean, which they then correct. */
SPECIALIZED void normalize_as(struct norm_rows p, bool is_short)
{
    p.is_short = is_short;
    for (int64_t r = 0; r < p.count; r++) {
        struct row row = {.start = r * p.length};
        visit(&p, &row, SUM);
        row.mean = row.first;
        visit(&p, &row, MOMENTS);
        row.mean += row.first;
        p.mean[r] = row.mean[0];
        p.variance[r] = vec_at_least(row.second - row.first * row.first, (vec){0})[0];
        row.factor = vec_splat(1 / sqrtf(p.variance[r] + p.epsilon));
        visit(&p, &row, NORMALIZE);
    }
}

SPECIALIZED void differentiate_as(struct norm_rows p, bool is_short)
{
    p.is_short = is_short;
    for (int64_t r = 0; r < p.count; r++) {
        struct row row = {r * p.length, vec_splat(p.mean[r]),
                          .factor = vec_splat(1 / sqrtf(p.variance[r] + p.epsilon))};
        visit(&p, &row, GRADIENTS);
        visit(&p, &row, INPUT_GRAD);
    }
}

static void normalize(const struct norm_rows *p)
{
    if (LANES == LINE_FLOATS && p->is_short)
        normalize_as(*p, true);
    else
        normalize_as(*p, false);
}

static void differentiate(const struct norm_rows *p)
{
    if (LANES == LINE_FLOATS && p->is_short)
        differentiate_as(*p, true);
    else
        differentiate_as(*p, false);
}

const struct row_kernels ISA_SYMBOL(row_kernels) = {normalize, differentiate};
