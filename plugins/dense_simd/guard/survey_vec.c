/* Each column is first brought to a 1-norm of about 1, so that its squares neither overflow nor
 * vanish. That factor waits in `norms` between the two steps. */
#include "survey.h"

#include "../../common/simd/vec.h"
#include "norms.h"

struct columns {
    const float *weights;
    float *norms;
    int64_t taps, channels;
    int vectors;
};

static struct columns columns_of(const struct survey *s, int64_t index)
{
    const struct panel *panel = &s->panels->at[index];
    return (struct columns){s->weights + panel->before * s->pitch, s->norms + panel->before,
                            s->layer->taps, s->layer->group_in, (int)(panel->width / LANES)};
}

SPECIALIZED vec weight_at(struct columns c, int64_t row, int v)
{
    return vec_load(c.weights + (row * c.vectors + v) * VEC_STEP);
}

SPECIALIZED vec size_at(struct columns c, int64_t row, int v)
{
    return vec_abs(weight_at(c, row, v));
}

static void set_deficits(const struct survey *s, int64_t panel, float deficit)
{
    for (int phase = 0; phase < s->phases; phase++)
        s->deficits[panel * s->phases + phase] = deficit;
}

/* Adding 2^23 rounds to a whole number. Learned weights end the search at the first row. */
static bool has_whole_column(struct columns c, int v, ivec whole)
{
    for (int64_t row = 0; row < c.taps * c.channels && vec_true_lanes(whole); row++) {
        const vec size = size_at(c, row, v);
        whole &= ((size + 0x1p23F) - 0x1p23F == size) | (size >= 0x1p23F);
    }
    return vec_true_lanes(whole);
}

/* Returns whether the panel needs plain sums. Then it has no share in the channels' sizes. */
SPECIALIZED bool find_factors(struct columns c, vec *factors)
{
    vec sums[WIDEST_TILE] = {0};
    bool is_plain = false;
    for (int64_t row = 0; row < c.taps * c.channels; row++) {
        UNROLL
        for (int v = 0; v < c.vectors; v++)
            sums[v] += size_at(c, row, v);
    }
    UNROLL
    for (int v = 0; v < c.vectors; v++) {
        is_plain |= vec_true_lanes(~(sums[v] < 0x1p100F)) || has_whole_column(c, v, sums[v] > 0);
        factors[v] = inverse_of(power_below(vec_at_least(sums[v], vec_splat(0x1p-100F))));
        vec_store(c.norms + v * VEC_STEP, factors[v]);
    }
    return is_plain;
}

SPECIALIZED void survey_columns_as(const struct survey *s, int64_t panel, struct columns c)
{
    float *shares = s->shares + panel * c.channels;
    vec factors[WIDEST_TILE];
    const bool is_plain = find_factors(c, factors);
    set_deficits(s, panel, is_plain ? INFINITY : 0);
    s->peaks[panel] = 1;
    if (is_plain)
        memset(shares, 0, (size_t)c.channels * sizeof *shares);
    for (int64_t channel = 0; channel < c.channels && !is_plain; channel++) {
        vec sums[WIDEST_TILE] = {0};
        for (int64_t tap = 0; tap < c.taps; tap++) {
            UNROLL
            for (int v = 0; v < c.vectors; v++)
                sums[v] += size_at(c, tap * c.channels + channel, v);
        }
        vec share = {0};
        UNROLL
        for (int v = 0; v < c.vectors; v++)
            share = vec_fma(sums[v], factors[v], share);
        shares[channel] = lanes_sum(share)[0];
    }
}

/* Sums over one tap's weights, each times its column's factor and over its channel's size. With
 * `lacks`, they are over how far each such weight falls short of 1. */
struct tap_sums {
    vec sums[WIDEST_TILE], sizes[WIDEST_TILE], squares[WIDEST_TILE];
};

SPECIALIZED struct tap_sums sum_tap(struct columns c, int64_t tap, const float *sizes,
                                    const vec *factors, bool lacks)
{
    struct tap_sums t = {0};
    for (int64_t channel = 0; channel < c.channels; channel++) {
        if (lacks && sizes[channel] < 0)
            continue;
        const vec inverse = (vec)(2 * ONE_BITS - (ivec)vec_abs(vec_splat(sizes[channel])));
        UNROLL
        for (int v = 0; v < c.vectors; v++) {
            const vec w = weight_at(c, tap * c.channels + channel, v) * factors[v];
            const vec x = lacks
                              ? vec_at_least(vec_fma(-vec_abs(w), inverse, vec_splat(1)), (vec){0})
                              : w * inverse;
            t.sums[v] += x;
            t.sizes[v] += vec_abs(x);
            t.squares[v] = vec_fma(x, x, t.squares[v]);
        }
    }
    return t;
}

static float least_norm_for(const struct survey *s, const float *sizes, int64_t channels)
{
    float least = 1;
    for (int64_t i = 0; i < channels; i++)
        least = sizes[i] > 0 && sizes[i] < least ? sizes[i] : least;
    return s->least_weight / least;
}

struct column_sums {
    vec sizes[WIDEST_TILE], norms[WIDEST_TILE];
};

/* Stores the true norms, and gives the scaled columns' sums. Returns whether the panel needs plain
 * sums. The guards count on roundings that cancel, which they do less in a long sum of one sign,
 * and not at all if its products are equal. So a column needs plain sums if along the channels its
 * weights have one sign, or sizes that are alike. */
SPECIALIZED bool find_norms(const struct survey *s, struct columns c, const float *sizes,
                            const vec *factors, struct column_sums *sums)
{
    const float least_norm = least_norm_for(s, sizes, c.channels);
    /* The square of the mean size is 0.64 of the mean square for normal weights, and 0.75 for
     * uniform ones. The second term allows for chance. */
    const float alike = 0.78F + 1 / sqrtf((float)(c.taps * c.channels)), ONE_SIGN = 0.9F;
    enum { LONG_SUM = 16 };
    vec squares[WIDEST_TILE] = {0}, squared_sums[WIDEST_TILE] = {0},
        squared_sizes[WIDEST_TILE] = {0};
    for (int64_t tap = 0; tap < c.taps; tap++) {
        const struct tap_sums t = sum_tap(c, tap, sizes, factors, false);
        UNROLL
        for (int v = 0; v < c.vectors; v++) {
            sums->sizes[v] += t.sizes[v];
            squares[v] += t.squares[v];
            squared_sums[v] += t.sums[v] * t.sums[v];
            squared_sizes[v] += t.sizes[v] * t.sizes[v];
        }
    }
    ivec is_plain = {0};
    for (int v = 0; v < c.vectors; v++) {
        sums->norms[v] = vec_sqrt(squares[v]);
        const vec norm = sums->norms[v] * inverse_of(factors[v]);
        vec_store(c.norms + v * VEC_STEP, norm);
        is_plain |= ~(norm <= MOST_COLUMN_NORM) | ((norm < least_norm) & (squares[v] > 0));
        if (s->shuns_drift && c.channels >= LONG_SUM)
            is_plain |= (squared_sums[v] > ONE_SIGN * squared_sizes[v]) |
                        (squared_sizes[v] > alike * (float)c.channels * squares[v]);
    }
    return vec_true_lanes(is_plain);
}

/* Makes each factor bring its column's t to 1, and returns the panel's peak. Most weights should be
 * far above t, even where a few hold the whole norm. So in a peaked column t follows the mean size,
 * and the reach grows to make up for that. It grows again if the column is very peaked, since a sum
 * that one product dominates rounds worse. */
SPECIALIZED float set_levels(struct columns c, const struct column_sums *sums, float level,
                             vec *factors)
{
    const float PEAKED = 3; /* The root mean square over the mean size. It is 1.25 if normal. */
    const float root = sqrtf((float)(c.taps * c.channels));
    vec peak = vec_splat(1);
    for (int v = 0; v < c.vectors; v++) {
        const vec ratio = sums->norms[v] * root / (PEAKED * sums->sizes[v]);
        const vec excess = vec_select(ratio > 1, ratio, vec_splat(1));
        factors[v] =
            vec_at_most(factors[v] * (excess * root / level / sums->norms[v]), vec_splat(FLT_MAX));
        peak = vec_at_least(peak, excess);
    }
    const float largest = lanes_largest(peak)[0];
    return largest * fmaxf(1, largest / 1.5F);
}

/* A column of zeros has no error, and no deficit. */
SPECIALIZED void survey_deficits_as(const struct survey *s, int64_t panel, struct columns c,
                                    float level)
{
    const float *sizes = s->sizes + s->panels->at[panel].group * c.channels;
    vec factors[WIDEST_TILE];
    struct column_sums sums = {0};
    for (int v = 0; v < c.vectors; v++)
        factors[v] = vec_load(c.norms + v * VEC_STEP);
    if (find_norms(s, c, sizes, factors, &sums)) {
        set_deficits(s, panel, INFINITY);
        return;
    }
    s->peaks[panel] = set_levels(c, &sums, level, factors);
    for (int phase = 0; phase < s->phases; phase++) {
        vec squares[WIDEST_TILE] = {0}, largest = {0};
        for (int64_t tap = 0; tap < c.taps; tap++) {
            if (s->phase_of_tap && s->phase_of_tap[tap] != phase)
                continue;
            const struct tap_sums t = sum_tap(c, tap, sizes, factors, true);
            for (int v = 0; v < c.vectors; v++)
                squares[v] += t.squares[v];
        }
        for (int v = 0; v < c.vectors; v++)
            largest = vec_at_least(largest, (vec)((ivec)squares[v] & (sums.norms[v] > 0)));
        s->deficits[panel * s->phases + phase] = sqrtf(lanes_largest(largest)[0]);
    }
}

SPECIALIZED struct columns with_vectors(struct columns c, int vectors)
{
    c.vectors = vectors;
    return c;
}

static void columns(const struct survey *s, int64_t panel)
{
    const struct columns c = columns_of(s, panel);
    UNROLL
    for (int vectors = 1; vectors <= WIDEST_TILE; vectors++)
        if (c.vectors == vectors)
            survey_columns_as(s, panel, with_vectors(c, vectors));
}

static void deficits(const struct survey *s, int64_t panel, float level)
{
    const struct columns c = columns_of(s, panel);
    UNROLL
    for (int vectors = 1; vectors <= WIDEST_TILE; vectors++)
        if (c.vectors == vectors)
            survey_deficits_as(s, panel, with_vectors(c, vectors), level);
}

const struct survey_kernels ISA_SYMBOL(survey_kernels) = {columns, deficits};
