/* The last few outputs' gradients stay in registers, so that each input is loaded once and meets
 * every tap that reads it. At stride 1:
 *
 *     step j:   sum 0 += x[j] * g[j]    sum 1 += x[j] * g[j - 1]    sum 2 += x[j] * g[j - 2]
 *
 * Beyond the ends of a row, g is 0. That makes a NaN of an x that is not finite, so such data takes
 * a careful kernel, which leaves those products out. */
#include "taps.h"

#include "../../common/simd/vec.h"

enum { FLOAT = sizeof(float) };

enum { FOR_INPUT = 1, FOR_GRADIENT = 2, IN_ORDER = 4 };

struct walker {
    vec sums[TAP_SUMS];
    vec recent[MOST_TAP_COLUMNS]; /* Gradients, the newest first. */
    const char *input, *gradient, *next_input, *next_gradient;
    ptrdiff_t input_ahead, gradient_ahead;
    int prefetch; /* A set of the flags above, which is constant in each kernel. */
    ptrdiff_t tap_down, tap_across, in_across, gradient_across;
};

SPECIALIZED void add_columns(struct walker *w, unsigned real, struct tap_shape shape)
{
    UNROLL
    for (int i = 0; i < shape.fresh; i++) {
        if (!(real >> i & 1))
            continue;
        UNROLL
        for (int r = 0; r < shape.rows; r++) {
            __asm__("" : "+r"(w->tap_down)); /* Keeps it an index, which x86 scales for free. */
            const vec x = vec_load((const float *)(w->input + i * w->tap_across + r * w->tap_down));
            UNROLL
            for (int k = i; k < shape.columns; k += shape.fresh)
                w->sums[r * shape.columns + k] =
                    vec_accumulate(w->sums[r * shape.columns + k], x, w->recent[k / shape.fresh]);
        }
    }
}

SPECIALIZED void add_terms(struct walker *w, unsigned terms, struct tap_shape shape)
{
    UNROLL
    for (int k = 0; k < shape.columns; k++) {
        if (!(terms >> k & 1))
            continue;
        UNROLL
        for (int r = 0; r < shape.rows; r++) {
            __asm__("" : "+r"(w->tap_down));
            const char *x = w->input + k % shape.fresh * w->tap_across + r * w->tap_down;
            w->sums[r * shape.columns + k] =
                vec_accumulate(w->sums[r * shape.columns + k], vec_load((const float *)x),
                               w->recent[k / shape.fresh]);
        }
    }
}

SPECIALIZED void take_step(struct walker *w, unsigned real, struct tap_shape shape)
{
    UNROLL
    for (int m = tap_window(shape) - 1; m > 0; m--)
        w->recent[m] = w->recent[m - 1];
    w->recent[0] = real & HAS_OUTPUT ? vec_load((const float *)w->gradient) : vec_splat(0);
    if (shape.is_careful && real != ~0U)
        add_terms(w, real, shape);
    else
        add_columns(w, real, shape);
    w->input += w->in_across;
    w->gradient += w->gradient_across;
    FORGET_ORIGIN(w->input);
    FORGET_ORIGIN(w->gradient);
    if (w->prefetch & IN_ORDER) {
        __builtin_prefetch(w->next_input += sizeof(vec));
        __builtin_prefetch(w->next_gradient += sizeof(vec));
    }
    if (w->prefetch & FOR_INPUT)
        __builtin_prefetch(w->input + w->input_ahead);
    if (w->prefetch & FOR_GRADIENT)
        __builtin_prefetch(w->gradient + w->gradient_ahead);
}

SPECIALIZED void walk_row(struct walker *w, const struct tap_block *b, struct tap_shape shape)
{
    UNROLL
    for (int m = 0; m < MOST_TAP_COLUMNS; m++)
        w->recent[m] = vec_splat(0);
    const uint8_t *step = b->real;
    for (; step != b->inner_begin; step++)
        take_step(w, *step, shape);
    for (; step != b->inner_end; step += tap_window(shape)) {
        FORGET_ORIGIN(step);
        UNROLL /* So that the gradients change their roles, and not their registers. */
        for (int m = 0; m < tap_window(shape); m++)
            take_step(w, ~0U, shape);
    }
    for (; step != b->end; step++)
        take_step(w, *step, shape);
}

/* Each input meets one of the first `fresh` columns, so their sums show any that is not finite. */
SPECIALIZED bool has_finite_inputs(const struct walker *w, struct tap_shape shape)
{
    vec total = w->sums[0];
    UNROLL
    for (int i = 1; i < shape.rows * shape.fresh; i++)
        total += w->sums[i / shape.fresh * shape.columns + i % shape.fresh];
    return !vec_true_lanes(0 * total != 0);
}

SPECIALIZED bool run_vector(const struct tap_block *b, int64_t c, int prefetch,
                            struct tap_shape shape)
{
    /* The same pixels' next line of channels, or else the first line of the next block. */
    const int64_t next = (c & -LINE_FLOATS) + LINE_FLOATS;
    const bool wraps = next >= b->channels.end;
    struct walker w = {.input_ahead =
                           ((wraps ? b->next_input : next) - c + (shape.rows - 1) * b->tap_down) *
                           FLOAT,
                       .gradient_ahead = ((wraps ? b->next_gradient : next) - c) * FLOAT,
                       .prefetch = prefetch,
                       .tap_down = b->tap_down * FLOAT,
                       .tap_across = b->tap_across * FLOAT,
                       .in_across = b->in_across * FLOAT,
                       .gradient_across = b->gradient_across * FLOAT};
    const float *input = b->input + c, *gradient = b->gradient + c;
    for (int64_t y = b->rows; y > 0; y--, input += b->in_down, gradient += b->gradient_down) {
        __asm__ volatile("" : "+r"(b)); /* Or its members are hoisted, and spill the pointers. */
        w.input = (const char *)input;
        w.gradient = (const char *)gradient;
        const ptrdiff_t done = c * (b->end - b->real - 1);
        w.next_input =
            (const char *)(input + b->next_input + (shape.rows - 1) * b->tap_down + done);
        w.next_gradient = (const char *)(gradient + b->next_gradient + done);
        walk_row(&w, b, shape);
    }
    if (!shape.is_careful && !has_finite_inputs(&w, shape))
        return false;

    float *row = b->sums + c;
    struct walk across = walk_by(b->sums_across * FLOAT);
    UNROLL
    for (int r = 0; r < shape.rows; r++, row += b->sums_down) {
        walk_start(&across, row);
        UNROLL
        for (int k = 0; k < shape.columns; k++) {
            float *total = (float *)walk_at(&across, k);
            vec_store(total, vec_load(total) + w.sums[r * shape.columns + k]);
        }
    }
    return true;
}

/* The vectors of a line take turns at prefetching the next, unless it has far to come. Then at
 * stride 1 they share the next block out in the order of memory, which brings it twice as fast. */
SPECIALIZED bool run_prefetching(const struct tap_block *b, int64_t c, struct tap_shape shape)
{
    if (b->is_distant && shape.fresh == 1 && !shape.is_careful)
        return run_vector(b, c, IN_ORDER, shape);
    if (LANES == LINE_FLOATS || b->is_distant || shape.is_careful)
        return run_vector(b, c, FOR_INPUT | FOR_GRADIENT, shape);
    return c & LANES ? run_vector(b, c, FOR_GRADIENT, shape) : run_vector(b, c, FOR_INPUT, shape);
}

SPECIALIZED int64_t run_block(const struct tap_block *b, struct tap_shape shape)
{
    int64_t c = b->channels.begin;
    while (c < b->channels.end && run_prefetching(b, c, shape))
        c += LANES;
    return c;
}

/* As X(rows, columns, fresh, is_careful). The sums, the gradients and an input fit 16 registers. */
/* clang-format off */
#define BOTH_WAYS(X, ...) X(__VA_ARGS__, 0) X(__VA_ARGS__, 1)
#define ROWS_1(X, ...) BOTH_WAYS(X, 1, __VA_ARGS__)
#define ROWS_2(X, ...) ROWS_1(X, __VA_ARGS__) BOTH_WAYS(X, 2, __VA_ARGS__)
#define ROWS_3(X, ...) ROWS_2(X, __VA_ARGS__) BOTH_WAYS(X, 3, __VA_ARGS__)
#define SHAPES(X) \
    ROWS_3(X, 1, 1) ROWS_3(X, 2, 1) ROWS_3(X, 3, 1) ROWS_2(X, 4, 1) ROWS_2(X, 5, 1) \
    ROWS_1(X, 6, 1) ROWS_1(X, 7, 1) \
    ROWS_3(X, 2, 2) ROWS_3(X, 3, 2) ROWS_3(X, 4, 2) ROWS_2(X, 5, 2) ROWS_2(X, 6, 2) ROWS_1(X, 7, 2) \
    ROWS_3(X, 3, 3) ROWS_3(X, 4, 4) ROWS_2(X, 5, 5) ROWS_2(X, 6, 6) ROWS_1(X, 7, 7)
/* clang-format on */

#define NAME(rows, columns, fresh, careful) taps_##rows##_##columns##_##fresh##_##careful
#define DEFINE(...)                                                 \
    static int64_t NAME(__VA_ARGS__)(const struct tap_block *block) \
    {                                                               \
        return run_block(block, (struct tap_shape){__VA_ARGS__});   \
    }
#define LIST(...) {{__VA_ARGS__}, NAME(__VA_ARGS__)},

SHAPES(DEFINE)

static const struct entry {
    struct tap_shape shape;
    tap_kernel *kernel;
} entries[] = {SHAPES(LIST)};

static tap_kernel *pick(struct tap_shape shape)
{
    for (const struct entry *e = entries; e < entries + sizeof entries / sizeof *entries; e++)
        if (e->shape.rows == shape.rows && e->shape.columns == shape.columns &&
            e->shape.fresh == shape.fresh && e->shape.is_careful == shape.is_careful)
            return e->kernel;
    return NULL;
}

const struct tap_kernels ISA_SYMBOL(tap_kernels) = {LANES, pick};
