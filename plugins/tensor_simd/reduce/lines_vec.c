/* A vector holds either neighbours in one line, or one element of each of several lines. */
#include "../../common/loops/shorts_vec.h"
#include "../../common/loops/transpose.h"
#include "../../common/simd/row_math.h"
#include "../elementwise/unary.h"
#include "../micro.h"

#include <math.h>

/* A pass along a line takes its whole vectors, and then one of `rest` lanes. */
struct pass {
    const float *in;
    float *out;
    int64_t vectors;
    ptrdiff_t step;
    int lanes, rest;
    bool along;    /* The lanes belong to one line. */
    double length; /* What a mean divides by: 1 for a sum. */
};

/* What a pass makes of each x. */
enum summand {
    OFFSET,
    SQUARE,
    EXPONENTIAL,
    LESSER_EXPONENTIAL, /* The same, but 0 at the origin. */
    TIE                 /* 1 at the origin, and 0 elsewhere. */
};

SPECIALIZED vec term_of(vec x, vec origin, enum summand term)
{
    x -= origin;
    if (term == LESSER_EXPONENTIAL)
        return vec_select(x == 0, vec_splat(0), vec_exp_nonpositive(x));
    if (term == TIE)
        return vec_select(x == 0, vec_splat(1), vec_splat(0));
    return term == SQUARE ? x * x : term == EXPONENTIAL ? vec_exp_nonpositive(x) : x;
}

enum { FLOAT_TERMS = 32 };

/* Floats take a few terms at a time, and doubles the totals. Exponentials are stored too. */
SPECIALIZED vec mean_of(const struct pass *p, vec origin, enum summand term)
{
    dvec total = {0};
    for (int64_t first = 0; first < p->vectors; first += FLOAT_TERMS) {
        vec sum = {0};
        for (int64_t i = first; i < min64(p->vectors, first + FLOAT_TERMS); i++) {
            const vec x = term_of(vec_load_some(p->in + i * p->step, p->lanes), origin, term);
            if (term == EXPONENTIAL)
                vec_store_some(p->out + i * p->step, x, p->lanes);
            sum += x;
        }
        total += __builtin_convertvector(sum, dvec);
    }
    if (p->rest) {
        const vec x = term_of(vec_load_first(p->in + p->vectors * LANES, p->rest), origin, term);
        if (term == EXPONENTIAL)
            vec_store_first(p->out + p->vectors * LANES, x, p->rest);
        total += __builtin_convertvector(keep_first(x, p->rest, 0), dvec);
    }
    if (!p->along)
        return __builtin_convertvector(total / p->length, vec);
    double sum = 0;
    UNROLL
    for (int i = 0; i < LANES; i++)
        sum += total[i];
    return vec_splat((float)(sum / p->length));
}

SPECIALIZED vec largest_of(const struct pass *p)
{
    vec largest = vec_splat(-INFINITY);
    for (int64_t i = 0; i < p->vectors; i++)
        largest = vec_at_least(largest, vec_load_some(p->in + i * p->step, p->lanes));
    if (p->rest) {
        const vec x = vec_load_first(p->in + p->vectors * LANES, p->rest);
        largest = vec_at_least(largest, keep_first(x, p->rest, -INFINITY));
    }
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        largest = p->along ? vec_at_least(largest, vec_swap_lanes(largest, distance)) : largest;
    return largest;
}

SPECIALIZED vec extreme_of(vec a, vec b, bool is_largest)
{
    return is_largest ? vec_max(a, b) : vec_min(a, b);
}

/* Unlike largest_of, this keeps a NaN. */
SPECIALIZED vec bound_of(const struct pass *p, bool is_largest)
{
    const float start = is_largest ? -INFINITY : INFINITY;
    vec bound = vec_splat(start);
    for (int64_t i = 0; i < p->vectors; i++)
        bound = extreme_of(bound, vec_load_some(p->in + i * p->step, p->lanes), is_largest);
    if (p->rest) {
        const vec x = vec_load_first(p->in + p->vectors * LANES, p->rest);
        bound = extreme_of(bound, keep_first(x, p->rest, start), is_largest);
    }
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        bound = p->along ? extreme_of(bound, vec_swap_lanes(bound, distance), is_largest) : bound;
    return bound;
}

/* out = (from - origin) * scale + shift */
SPECIALIZED void rescale(const struct pass *p, const float *from, vec origin, vec scale, vec shift)
{
    for (int64_t i = 0; i < p->vectors; i++) {
        const vec x = vec_load_some(from + i * p->step, p->lanes);
        vec_store_some(p->out + i * p->step, vec_fma(x - origin, scale, shift), p->lanes);
    }
    if (p->rest) {
        const vec x = vec_load_first(from + p->vectors * LANES, p->rest);
        vec_store_first(p->out + p->vectors * LANES, vec_fma(x - origin, scale, shift), p->rest);
    }
}

/* The sum of the exponentials, but for the largest's own term of 1, which would swamp the others.
 * Floats alone will do for a short line. */
SPECIALIZED vec sum_of_others(const struct pass *p, vec largest)
{
    if (p->vectors > FLOAT_TERMS)
        return mean_of(p, largest, LESSER_EXPONENTIAL) + (mean_of(p, largest, TIE) - 1);
    vec lesser = {0}, ties = {0};
    for (int64_t i = 0; i < p->vectors; i++) {
        const vec x = vec_load_some(p->in + i * p->step, p->lanes);
        lesser += term_of(x, largest, LESSER_EXPONENTIAL);
        ties += term_of(x, largest, TIE);
    }
    if (p->rest) {
        const vec x = vec_load_first(p->in + p->vectors * LANES, p->rest);
        lesser += keep_first(term_of(x, largest, LESSER_EXPONENTIAL), p->rest, 0);
        ties += keep_first(term_of(x, largest, TIE), p->rest, 0);
    }
    return p->along ? lanes_sum(lesser) + (lanes_sum(ties) - 1) : lesser + (ties - 1);
}

/* From AVERAGE on, a line becomes one element. */
enum job { SOFTMAX, LOG_SOFTMAX, NORMALIZE, RMS, AVERAGE, SUM, SUM_OF_SQUARES, LARGEST, SMALLEST };

/* The mean is taken in two parts, as one float would be too coarse for a small variance. */
SPECIALIZED void run_pass(const struct pass *p, float epsilon, enum job job)
{
    const vec zero = {0};
    if (job == SOFTMAX) {
        const vec sum = mean_of(p, largest_of(p), EXPONENTIAL) * (float)p->length;
        rescale(p, p->out, zero, 1 / sum, zero);
    } else if (job == LOG_SOFTMAX) {
        const vec largest = largest_of(p);
        rescale(p, p->in, largest, vec_splat(1), -vec_log1p(sum_of_others(p, largest)));
    } else if (job == NORMALIZE) {
        const vec mean = mean_of(p, zero, OFFSET), residue = mean_of(p, mean, OFFSET);
        const vec variance = vec_at_least(mean_of(p, mean, SQUARE) - residue * residue, zero);
        const vec scale = 1 / vec_sqrt(variance + epsilon);
        rescale(p, p->in, mean, scale, -residue * scale);
    } else if (job == RMS) {
        rescale(p, p->in, zero, 1 / vec_sqrt(mean_of(p, zero, SQUARE) + epsilon), zero);
    } else {
        const vec result = job >= LARGEST
                               ? bound_of(p, job == LARGEST)
                               : mean_of(p, zero, job == SUM_OF_SQUARES ? SQUARE : OFFSET);
        vec_store_some(p->out, result, p->along ? 1 : p->lanes);
    }
}

SPECIALIZED double divisor_of(const struct lines *l, enum job job)
{
    return job > AVERAGE || job == LOG_SOFTMAX ? 1 : (double)l->length;
}

SPECIALIZED void run_across(const struct lines *l, int64_t first, int lanes, enum job job)
{
    run_pass(&(struct pass){l->in + first, l->out + first, l->length, l->stride, lanes,
                            .length = divisor_of(l, job)},
             l->epsilon, job);
}

SPECIALIZED void run_lines(const struct lines *l, enum job job)
{
    if (l->stride == 1) {
        for (int64_t i = 0; i < l->count; i++)
            run_pass(&(struct pass){l->in + i * l->length,
                                    l->out + i * (job >= AVERAGE ? 1 : l->length),
                                    l->length / LANES, LANES, LANES, (int)(l->length % LANES), true,
                                    divisor_of(l, job)},
                     l->epsilon, job);
        return;
    }
    const int rest = (int)(l->count % LANES);
    for (int64_t first = 0; first < l->count - rest; first += LANES)
        run_across(l, first, LANES, job);
    if (rest)
        run_across(l, l->count - rest, rest, job);
}

/* out = (x - origin) * scale + shift, and then the same with the lines' own factors and offsets. */
struct rescaling {
    vec origin[ABREAST], scale[ABREAST], shift[ABREAST];
    const float *factors, *offsets;
    void *shorts[ABREAST]; /* NULL, or the rows of an output in bf16. */
};

SPECIALIZED void rescale_column(const struct abreast *rows, const struct rescaling *r, int64_t at,
                                int lanes, enum job job)
{
    vec x[ABREAST];
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        x[i] = job == SOFTMAX ? vec_load_some(rows->out[i] + at, lanes) * r->scale[i]
               : job == RMS   ? vec_load_some(rows->in[i] + at, lanes) * r->scale[i]
                              : vec_fma(vec_load_some(rows->in[i] + at, lanes) - r->origin[i],
                                        r->scale[i], r->shift[i]);
    if (job != SOFTMAX && r->factors) {
        const vec factor = vec_load_some(r->factors + at, lanes);
        const vec offset = r->offsets ? vec_load_some(r->offsets + at, lanes) : vec_splat(-0.0F);
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            x[i] = vec_fma(x[i], factor, offset);
    }
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        if (HAS_SHORTS && job != SOFTMAX && r->shorts[0])
            stored_store(r->shorts[i], at, x[i], lanes, true);
        else
            vec_store_some(rows->out[i] + at, x[i], lanes);
}

SPECIALIZED void find_moments(struct rescaling *r, const struct abreast *rows,
                              const struct lines *l)
{
    const float share = 1 / (float)l->length;
    struct row_sums sums = pass_rows(rows, l->length, NULL, SUM_UP);
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        r->origin[i] = sums.first[i] * share;
    sums = pass_rows(rows, l->length, r->origin, SUM_OFFSETS);
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        const vec residue = sums.first[i] * share;
        const vec variance = vec_at_least(sums.second[i] * share - residue * residue, (vec){0});
        r->scale[i] = 1 / vec_sqrt(variance + l->epsilon);
        r->shift[i] = -residue * r->scale[i];
    }
}

SPECIALIZED void run_abreast(const struct lines *lines, enum job job)
{
    const struct lines l = *lines;
    const int rest = (int)(l.length % LANES);
    for (int64_t first = 0; first < l.count; first += ABREAST) {
        const struct abreast rows = rows_from(l.in, l.out, l.length, first, l.count);
        struct rescaling r = {.factors = l.factors, .offsets = l.offsets};
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            r.shorts[i] = l.short_out ? stored_at(l.out, rows.in[i] - l.in, true) : NULL;
        if (job == SOFTMAX) {
            const struct row_sums sums = exponentiate_rows(&rows, l.length);
            UNROLL
            for (int i = 0; i < ABREAST; i++)
                r.scale[i] = 1 / sums.first[i];
        } else if (job == RMS) {
            const struct row_sums sums = pass_rows(&rows, l.length, r.origin, SUM_OFFSETS);
            UNROLL
            for (int i = 0; i < ABREAST; i++)
                r.scale[i] = 1 / vec_sqrt(sums.second[i] / (float)l.length + l.epsilon);
        } else {
            find_moments(&r, &rows, &l);
        }
        for (int64_t at = 0; at < l.length - rest; at += LANES)
            rescale_column(&rows, &r, at, LANES, job);
        if (rest)
            rescale_column(&rows, &r, l.length - rest, rest, job);
    }
}

static bool goes_abreast(const struct lines *l)
{
    return l->factors || (l->stride == 1 && l->count > 2 && l->length <= LONGEST_ROW);
}

/* Along a short line, each step would wait for the one before. So such lines are turned to lie side
 * by side, some vectors of them at a time. Returns the lines that are left. */
SPECIALIZED struct lines run_turned(struct lines l, int64_t longest, enum job job)
{
    enum { COUNT = 4 * LANES };
    for (; l.stride == 1 && l.length <= longest && l.count >= COUNT; l.count -= COUNT) {
        _Alignas(64) float turned[FLOAT_TERMS * COUNT];
        ISA_SYMBOL(transposer)
            .run(&(struct transposition){l.length, COUNT, turned, l.in, COUNT, l.length});
        for (int first = 0; first < COUNT; first += LANES)
            run_across(&(struct lines){turned, turned, COUNT, l.length, .stride = COUNT}, first,
                       LANES, job);
        ISA_SYMBOL(transposer)
            .run(&(struct transposition){COUNT, l.length, l.out, turned, l.length, COUNT});
        l.in += COUNT * l.length;
        l.out += COUNT * l.length;
    }
    return l;
}

static void softmax(const struct lines *lines)
{
    const struct lines rest = run_turned(*lines, LANES, SOFTMAX);
    if (goes_abreast(&rest))
        run_abreast(&rest, SOFTMAX);
    else
        run_lines(&rest, SOFTMAX);
}

static void log_softmax(const struct lines *lines)
{
    run_lines((const struct lines[]){run_turned(*lines, FLOAT_TERMS, LOG_SOFTMAX)}, LOG_SOFTMAX);
}

static void normalize(const struct lines *lines)
{
    if (goes_abreast(lines))
        run_abreast(lines, NORMALIZE);
    else
        run_lines(lines, NORMALIZE);
}

static void rms(const struct lines *lines)
{
    if (goes_abreast(lines))
        run_abreast(lines, RMS);
    else
        run_lines(lines, RMS);
}

static void average(const struct lines *lines)
{
    run_lines(lines, AVERAGE);
}

static void sum(const struct lines *lines)
{
    run_lines(lines, SUM);
}

static void sum_of_squares(const struct lines *lines)
{
    run_lines(lines, SUM_OF_SQUARES);
}

static void largest(const struct lines *lines)
{
    run_lines(lines, LARGEST);
}

static void smallest(const struct lines *lines)
{
    run_lines(lines, SMALLEST);
}

/* The totals are doubles, so that a long line does not drift. */
static void running_sums(const struct lines *l)
{
    for (int64_t line = 0; l->stride == 1 && line < l->count; line++) {
        double total = 0;
        for (int64_t i = line * l->length; i < (line + 1) * l->length; i++)
            l->out[i] = (float)(total += l->in[i]);
    }
    for (int64_t first = 0; l->stride != 1 && first < l->count; first += LANES) {
        const int lanes = (int)min64(LANES, l->count - first);
        dvec total = {0};
        for (int64_t i = 0, at = first; i < l->length; i++, at += l->stride) {
            total += __builtin_convertvector(vec_load_some(l->in + at, lanes), dvec);
            vec_store_some(l->out + at, __builtin_convertvector(total, vec), lanes);
        }
    }
}

const struct line_kernels ISA_SYMBOL(line_kernels) = {
    {softmax, log_softmax, normalize, rms, running_sums, average, [REDUCE_LINES + OPD_SUM] = sum,
     [REDUCE_LINES + OPD_SUM_OF_SQUARES] = sum_of_squares, [REDUCE_LINES + OPD_LARGEST] = largest,
     [REDUCE_LINES + OPD_SMALLEST] = smallest}};
