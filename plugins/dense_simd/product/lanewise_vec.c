/* Tiles that multiply lane by lane, and move values between lanes only once, at the end. */
#include "../../common/simd/vec.h"
#include "fuse.h"

SPECIALIZED int rows_for(int sums)
{
    return (int)min64(TILE_ROWS, TILE_SUMS / sums);
}

/* GCC unrolls a loop that doubles its counter too late to keep the sums in registers. So such loops
 * count the doublings. */
SPECIALIZED int doublings_to(int group)
{
    return __builtin_ctz((unsigned)group);
}

/* A vector holds several groups. Sum j is what each lane's input adds to the output at lane ^ j. */
SPECIALIZED vec fold_groups(vec *sums, int group)
{
    UNROLL
    for (int level = 0; level < doublings_to(group); level++) {
        UNROLL
        for (int j = 0; j < group; j++)
            if (j % (2 << level) == 0)
                sums[j] += vec_swap_lanes(sums[j + (1 << level)], 1 << level);
    }
    return sums[0];
}

/* Whichever are fewer, the rows' inputs or the weights, stay in registers. */
SPECIALIZED void add_step(vec *sums, int rows, int width, const float *const *in, ptrdiff_t k,
                          const float *weights, int lanes)
{
    vec x[TILE_ROWS], w[TILE_SUMS];
    UNROLL
    for (int i = 0; i < rows * width; i++) {
        const int r = rows <= width ? i % rows : i / width,
                  j = rows <= width ? i / rows : i % width;
        if (j == 0)
            x[r] = vec_load_some(in[r] + k, lanes);
        if (r == 0)
            w[j] = vec_load(weights + j * VEC_STEP);
        sums[r * width + j] = vec_accumulate(sums[r * width + j], x[r], w[j]);
    }
}

SPECIALIZED void run_rows(const struct product *p, int64_t first, int rows, int group,
                          int64_t depth)
{
    const float *in[TILE_ROWS], *weights = p->weights;
    const struct span *const steps = p->steps, *const end = steps + p->count;
    UNROLL
    for (int r = 0; r < rows; r++)
        in[r] = p->in + p->in_at[first + r];
    for (int64_t c = 0; c < p->columns; c += LANES, weights += depth * group * LANES) {
        vec sums[TILE_SUMS], results[TILE_ROWS];
        const vec bias = bias_at(&p->fusion, c, LANES);
        UNROLL
        for (int i = 0; i < rows * group; i++)
            sums[i] = i % group ? (vec){0} : bias;
        for (const struct span *step = steps; step < end; step++)
            add_step(sums, rows, group, in, c + step->in, weights + step->weight * group * LANES,
                     LANES);
        UNROLL
        for (int r = 0; r < rows; r++)
            results[r] = fold_groups(&sums[(ptrdiff_t)r * group], group);
        fuse_and_store(&p->fusion, results, rows, 1, p->out, p->out_at + first, c, LANES);
    }
}

SPECIALIZED void run_all(const struct product *p, int group, int64_t depth)
{
    const int rows = rows_for(group);
    int64_t first = 0;
    for (; first + rows <= p->rows; first += rows)
        run_rows(p, first, rows, group, depth);
    for (; first < p->rows; first++)
        run_rows(p, first, 1, group, depth);
}

static void multiply_groups(const struct product *p, int group, int64_t depth)
{
    if (group == 2)
        run_all(p, 2, depth);
    else if (group == 4 && LANES > 4)
        run_all(p, 4, depth);
    else if (LANES > 8)
        run_all(p, 8, depth);
}

/* ---- The filter pass of such groups ---- */

/* Sum j has each lane's input times the gradient j lanes away. It becomes each lane's gradient
 * times its group's input j. */
SPECIALIZED void untangle(vec *sums, int group)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    UNROLL
    for (int level = 0; level < doublings_to(group); level++) {
        const int bit = 1 << level;
        UNROLL
        for (int j = 0; j < group; j++)
            sums[j] = j & bit ? vec_swap_lanes(sums[j], bit) : sums[j];
    }
    UNROLL
    for (int level = 0; level < doublings_to(group); level++) {
        const int bit = 1 << level;
        UNROLL
        for (int j = 0; j < group; j++) {
            if (j & bit)
                continue;
            const vec a = sums[j], b = sums[j | bit];
            sums[j] = vec_select((lane & bit) != 0, b, a);
            sums[j | bit] = vec_select((lane & bit) != 0, a, b);
        }
    }
}

/* In Gray's order, each gradient is one swap from the last. */
SPECIALIZED void correlate_step(vec *sums, int rows, int group, const float *const *in, ptrdiff_t k,
                                vec grad)
{
    vec x[TILE_ROWS];
    UNROLL
    for (int i = 0; i < rows * group; i++) {
        const int r = i % rows, turn = i / rows, j = turn ^ turn >> 1;
        if (turn == 0)
            x[r] = vec_load(in[r] + k);
        else if (r == 0)
            grad = vec_swap_lanes(grad, turn & -turn);
        sums[r * group + j] = vec_accumulate(sums[r * group + j], x[r], grad);
    }
}

SPECIALIZED void correlate_rows(const struct product *p, int64_t first, int rows, int group)
{
    const float *in[TILE_ROWS];
    vec sums[TILE_SUMS];
    UNROLL
    for (int i = 0; i < rows * group; i++) {
        in[i / group] = p->in + p->in_at[first + i / group];
        sums[i] = (vec){0};
    }
    for (const struct span *step = p->steps, *end = step + p->count; step < end; step++)
        correlate_step(sums, rows, group, in, step->in,
                       vec_load(p->weights + step->weight * LANES));
    UNROLL
    for (int r = 0; r < rows; r++)
        untangle(&sums[(ptrdiff_t)r * group], group);
    fuse_and_store(&p->fusion, sums, rows, group, p->out, p->out_at + first, 0, LANES);
}

SPECIALIZED void correlate_all(const struct product *p, int group)
{
    const int rows = 3; /* A row of the usual filter. */
    int64_t first = 0;
    for (; first + rows <= p->rows; first += rows)
        correlate_rows(p, first, rows, group);
    for (; first < p->rows; first++)
        correlate_rows(p, first, 1, group);
}

static void correlate_groups(const struct product *p, int group)
{
    if (group == 2)
        correlate_all(p, 2);
    else if (group == 4 && LANES > 4)
        correlate_all(p, 4);
    else if (LANES > 8)
        correlate_all(p, 8);
}

/* ---- Few outputs ---- */

/* Lane j of the result is the total of sum j. */
SPECIALIZED vec fold_dots(const vec *sums, int columns)
{
    vec quads[4];
    UNROLL
    for (int j = 0; j < 4; j++)
        quads[j] = j < columns ? sums[j] : (vec){0};
    vec_transpose_quads(quads);
    vec totals = (quads[0] + quads[1]) + (quads[2] + quads[3]);
    UNROLL
    for (int distance = 4; distance < LANES; distance *= 2)
        totals += vec_swap_lanes(totals, distance);
    return totals;
}

SPECIALIZED void run_dots(const struct product *p, int64_t first, int rows, int columns,
                          int64_t channels)
{
    const float *in[TILE_ROWS], *weights = p->weights;
    vec sums[TILE_SUMS], results[TILE_ROWS];
    UNROLL
    for (int i = 0; i < rows * columns; i++) {
        in[i / columns] = p->in + p->in_at[first + i / columns];
        sums[i] = (vec){0};
    }
    const int rest = (int)(channels % LANES);
    for (const struct span *step = p->steps, *end = step + p->count; step < end;) {
        for (const struct span *whole = rest ? step + channels / LANES : end; step < whole; step++)
            add_step(sums, rows, columns, in, step->in, weights + step->weight * columns * LANES,
                     LANES);
        if (!rest)
            break;
        add_step(sums, rows, columns, in, step->in, weights + step->weight * columns * LANES, rest);
        step++;
    }
    const vec bias = bias_at(&p->fusion, 0, columns);
    UNROLL
    for (int r = 0; r < rows; r++)
        results[r] = fold_dots(&sums[(ptrdiff_t)r * columns], columns) + bias;
    fuse_and_store(&p->fusion, results, rows, 1, p->out, p->out_at + first, 0, columns);
}

static void multiply_dots(const struct product *p, int64_t channels)
{
    UNROLL
    for (int columns = 1; columns <= MOST_DOTS; columns++) {
        if (p->columns != columns)
            continue;
        int64_t first = 0;
        for (; first + rows_for(columns) <= p->rows; first += rows_for(columns))
            run_dots(p, first, rows_for(columns), columns, channels);
        for (; first < p->rows; first++)
            run_dots(p, first, 1, columns, channels);
    }
}

const struct lanewise_kernels ISA_SYMBOL(lanewise_kernels) = {multiply_groups, correlate_groups,
                                                              multiply_dots};
