#include "taps.h"

#include "../common/vec.h"

struct size {
    int rows, columns;
    bool prefetches;
};

SPECIALIZED void add_output(vec *sums, const char *const *rows, ptrdiff_t across, vec gradient, unsigned real, struct size size)
{
    UNROLL
    for (int k = 0; k < size.columns; k++)
        if (real >> k & 1) {
            UNROLL
            for (int r = 0; r < size.rows; r++)
                sums[r * size.columns + k] = vec_fma(vec_load((const float *)(rows[r] + k * across)), gradient, sums[r * size.columns + k]);
        }
}

SPECIALIZED void run_block(const struct tap_block *b, struct size size)
{
    const ptrdiff_t across = b->tap_across * 4, step = b->in_across * 4;
    const float *input_ahead = b->input_ahead, *gradient_ahead = b->gradient_ahead;
    for (int64_t c = 0; c < b->channels; c += LANES) {
        vec sums[MOST_TAPS] = {0};
        for (int64_t y = 0; y < b->rows; y++) {
            const float *gradient = b->gradient + y * b->gradient_down + c;
            const char *rows[MOST_TAP_ROWS];
            UNROLL
            for (int r = 0; r < size.rows; r++)
                rows[r] = (const char *)(b->input + y * b->in_down + r * b->tap_down + c);
#define NEXT  { gradient += b->gradient_across; UNROLL for (int r = 0; r < size.rows; r++) { rows[r] += step; FORGET_ORIGIN(rows[r]); } \
   if (size.prefetches) { __builtin_prefetch(input_ahead); __builtin_prefetch(gradient_ahead); input_ahead += b->input_pace; gradient_ahead += LANES; } }
            for (int64_t x = 0; x < b->inner.begin; x++) {
                add_output(sums, rows, across, vec_load(gradient), b->real[x], size);
                NEXT
            }
            for (int64_t x = range_size(b->inner); x > 0; x--) {
                add_output(sums, rows, across, vec_load(gradient), ~0U, size);
                NEXT
            }
            for (int64_t x = b->inner.end; x < b->columns; x++) {
                add_output(sums, rows, across, vec_load(gradient), b->real[x], size);
                NEXT
            }
        }
        UNROLL
        for (int i = 0; i < size.rows * size.columns; i++) {
            float *total = b->sums + i / size.columns * b->sums_down + i % size.columns * b->sums_across + c;
            vec_store(total, vec_load(total) + sums[i]);
        }
    }
}

#define SIZES(X) X(1, 1) X(1, 2) X(1, 3) X(1, 4) X(1, 5) X(1, 6) X(1, 7) X(2, 1) X(2, 2) X(2, 3) X(2, 4) X(2, 5) X(2, 6) X(3, 1) X(3, 2) X(3, 3) X(3, 4)
#define DEFINE(rows, columns) \
    static void taps_##rows##_##columns(const struct tap_block *block) { run_block(block, (struct size){rows, columns, false}); } \
    static void ptaps_##rows##_##columns(const struct tap_block *block) { run_block(block, (struct size){rows, columns, true}); }
#define LIST(rows, columns) [0][(rows)-1][(columns)-1] = taps_##rows##_##columns, [1][(rows)-1][(columns)-1] = ptaps_##rows##_##columns,

SIZES(DEFINE)
const struct tap_kernels ISA_SYMBOL(tap_kernels) = {LANES, {SIZES(LIST)}};
