#include "pool_grad.h"

#include "../../common/simd/stored.h"

#include <math.h>
#include <string.h>

/* One window along one axis. */
struct reach {
    struct range inside, in_tile; /* The input's positions. */
    int64_t counted;              /* What an average divides by. */
};

SPECIALIZED struct reach reach_of(const struct pool_tile *t, int axis, int64_t out)
{
    const opd_pool_params *p = t->p;
    const struct range tile = axis == OPD_H ? t->rows : t->columns;
    const int64_t begin = out * p->stride[axis] - p->pad_before[axis],
                  end = begin + p->kernel[axis];
    const struct range inside = {max64(begin, 0), min64(end, p->in[axis])};
    return (struct reach){inside,
                          {max64(begin, tile.begin), min64(end, tile.end)},
                          t->counts_padding ? min64(end, p->in[axis] + p->pad_after[axis]) - begin
                                            : range_size(inside)};
}

/* The outputs whose windows touch those inputs. */
static struct range outputs_of(const opd_pool_params *p, int axis, struct range inputs)
{
    const int64_t first = inputs.begin + p->pad_before[axis] - p->kernel[axis] + 1;
    return (struct range){
        max64(ceil_div(first, p->stride[axis]), 0),
        min64(ceil_div(inputs.end + p->pad_before[axis], p->stride[axis]), p->out[axis])};
}

/* Numbers a window's pixels, exactly even as floats. */
SPECIALIZED vec place_of(struct reach y, struct reach x, int64_t row, int64_t column)
{
    return vec_splat(
        (float)(int32_t)((row - y.inside.begin) * range_size(x.inside) + column - x.inside.begin));
}

/* The place of the first NaN, or else of the first of the largest. */
SPECIALIZED vec find_largest(const struct pool_tile *t, struct reach y, struct reach x, int64_t c,
                             int lanes)
{
    vec largest = vec_splat(-INFINITY), best = {0}, place = {0};
    for (int64_t row = y.inside.begin; row < y.inside.end; row++)
        for (int64_t column = x.inside.begin; column < x.inside.end; column++, place += 1) {
            const int64_t at = (row * t->p->in[OPD_W] + column) * t->p->channels + c;
            __builtin_prefetch(stored_at(t->input, at + t->ahead, t->is_short));
            const vec value = stored_load(t->input, at, lanes, t->is_short);
            /* NOLINTNEXTLINE(misc-redundant-expression) */
            const ivec wins = ~(value <= largest) & (largest == largest);
            largest = vec_select(wins, value, largest);
            best = vec_select(wins, place, best);
        }
    return best;
}

/* What a loop is built for. Where each input has exactly one window, no sums are needed. */
struct variant {
    bool is_max, sums;
};

SPECIALIZED void spread_vector(const struct pool_tile *t, struct reach y, struct reach x,
                               int64_t from, int64_t c, int lanes, struct variant v)
{
    const int64_t pitch = round_up(t->channels, LINE_FLOATS);
    const vec best = v.is_max ? find_largest(t, y, x, c, lanes) : (vec){0};
    vec gradient = stored_load(t->output_grad, from + c, lanes, t->is_short);
    if (!v.is_max)
        gradient /= (float)y.counted * (float)x.counted;
    for (int64_t row = y.in_tile.begin; row < y.in_tile.end; row++) {
        const int64_t pixel =
            (row - t->rows.begin) * range_size(t->columns) + x.in_tile.begin - t->columns.begin;
        float *sum = t->sums + pixel * pitch + c;
        vec place = place_of(y, x, row, x.in_tile.begin);
        int64_t at = (row * t->p->in[OPD_W] + x.in_tile.begin) * t->p->channels + c;
        for (int64_t i = range_size(x.in_tile); i > 0;
             i--, sum += pitch, at += t->p->channels, place += 1) {
            const vec share = v.is_max ? vec_select(best == place, gradient, (vec){0}) : gradient;
            if (v.sums)
                vec_store(sum, vec_load(sum) + share);
            else
                stored_store(t->input_grad, at, share, lanes, t->is_short);
        }
    }
}

SPECIALIZED void spread_window(const struct pool_tile *t, struct reach y, struct reach x,
                               int64_t from, struct variant v)
{
    const int rest = (int)(t->channels % LANES);
    for (int64_t c = 0; c < t->channels - rest; c += LANES)
        spread_vector(t, y, x, from, c, LANES, v);
    if (rest)
        spread_vector(t, y, x, from, t->channels - rest, rest, v);
}

SPECIALIZED void store_sums(const struct pool_tile *t)
{
    const int rest = (int)(t->channels % LANES);
    const float *sum = t->sums;
    for (int64_t row = t->rows.begin; row < t->rows.end; row++)
        for (int64_t column = t->columns.begin; column < t->columns.end; column++) {
            const int64_t at = (row * t->p->in[OPD_W] + column) * t->p->channels;
            int64_t c = 0;
            for (; c < t->channels - rest; c += LANES)
                stored_store(t->input_grad, at + c, vec_load(sum + c), LANES, t->is_short);
            if (rest)
                stored_store(t->input_grad, at + c, vec_load(sum + c), rest, t->is_short);
            sum += round_up(t->channels, LINE_FLOATS);
        }
}

/* Whether each of those inputs lies in exactly one window. */
static bool is_paved(const opd_pool_params *p, int axis, struct range inputs)
{
    return p->kernel[axis] == p->stride[axis] &&
           inputs.end <= p->out[axis] * p->stride[axis] - p->pad_before[axis];
}

SPECIALIZED void run_variant(const struct pool_tile *t, struct variant v)
{
    const opd_pool_params *p = t->p;
    const struct range rows = outputs_of(p, OPD_H, t->rows),
                       columns = outputs_of(p, OPD_W, t->columns);
    const int64_t pixels = range_size(t->rows) * range_size(t->columns);
    if (v.sums)
        memset(t->sums, 0, (size_t)(pixels * round_up(t->channels, LINE_FLOATS)) * sizeof *t->sums);
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t column = columns.begin; column < columns.end; column++)
            spread_window(t, reach_of(t, OPD_H, row), reach_of(t, OPD_W, column),
                          (row * p->out[OPD_W] + column) * p->channels, v);
    if (v.sums)
        store_sums(t);
}

SPECIALIZED void run_as(struct pool_tile t, bool is_short)
{
    const opd_pool_params p = *t.p; /* No store can change a copy. */
    const bool sums = !is_paved(&p, OPD_H, t.rows) || !is_paved(&p, OPD_W, t.columns);
    t.p = &p;
    t.is_short = is_short;
    if (t.input)
        sums ? run_variant(&t, (struct variant){true, true})
             : run_variant(&t, (struct variant){true, false});
    else
        sums ? run_variant(&t, (struct variant){false, true})
             : run_variant(&t, (struct variant){false, false});
}

static void run(const struct pool_tile *tile)
{
    if (LANES == LINE_FLOATS && tile->is_short)
        run_as(*tile, true);
    else
        run_as(*tile, false);
}

const struct pool_grad_kernel ISA_SYMBOL(pool_grad_kernel) = {run};
