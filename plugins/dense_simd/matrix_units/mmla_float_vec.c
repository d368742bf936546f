/* bf16 on Arm. Attention's operands are not packed, so its blocks take the dot product instead. */
#include "mmla.h"

#include "../bf16/rounding.h"
#include "../product/fuse.h"
#include "matrix_units.h"

#define spread(from) ((vec)unit_splat((const char *)(from)))
#define term mmla_dot_bf16
#include "../attention/multiply_loops.h"

static void join_units(float *panel, int64_t units, int64_t width)
{
    uint32_t both[2 * MMLA_VECTORS * LANES];
    for (int64_t unit = 0; unit < units; unit += 2, panel += 2 * width) {
        for (int64_t c = 0; c < width; c++) {
            memcpy(both + 2 * c, panel + c, sizeof *both);
            memcpy(both + 2 * c + 1, panel + width + c, sizeof *both);
        }
        memcpy(panel, both, (size_t)(2 * width) * sizeof *both);
    }
}

/* Each run has sums of its own, which keeps those short. */
SPECIALIZED void run_tiles(const struct product *p, struct mmla_tile t, int vectors)
{
    for (int64_t first = 0; first < p->rows; first += t.count) {
        t.count = (int)min64(MMLA_ROWS, p->rows - first);
        for (int r = 0; r < MMLA_ROWS; r++)
            t.rows[r] = (const char *)(p->in + p->in_at[first + min64(r, t.count - 1)]);
        vec sums[MMLA_ROWS * MMLA_VECTORS];
        for (int v = 0; v < vectors; v++) {
            const vec bias =
                bias_at(&p->fusion, v * VEC_STEP, (int)min64(LANES, p->columns - v * VEC_STEP));
            for (int r = 0; r < t.count; r++)
                sums[r * vectors + v] = bias;
        }
        for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
            const float *panel = p->weights + run->start.weight * vectors * LANES;
            ivec part[MMLA_ROWS * MMLA_VECTORS];
            mmla_multiply(&t,
                          (struct mmla_run){run->start.in * (ptrdiff_t)sizeof(float),
                                            (const char *)panel, run->depth / 2},
                          part, vectors, true);
            for (int i = 0; i < t.count * vectors; i++)
                sums[i] += (vec)part[i];
        }
        if (t.count == MMLA_ROWS)
            store_tile(p, first, MMLA_ROWS, vectors, sums);
        else
            for (ptrdiff_t r = 0; r < t.count; r++)
                store_tile(p, first + r, 1, vectors, sums + r * vectors);
    }
}

static void multiply_panel(const struct product *p)
{
    const int vectors = (int)ceil_div(p->columns, LANES);
    const float share = !p->ahead ? 0 : p->ahead_share > 0 ? p->ahead_share : 1;
    const int64_t bytes = (int64_t)(share * (float)(2 * vectors * BYTE_LANES));
    const struct mmla_tile t = {.ahead = (const char *)(p->ahead ? p->ahead : p->weights),
                                .ahead_step = ceil_div(bytes, ceil_div(p->rows, MMLA_ROWS))};
    if (vectors <= 2)
        vectors == 1 ? run_tiles(p, t, 1) : run_tiles(p, t, 2);
    else
        vectors == 3 ? run_tiles(p, t, 3) : run_tiles(p, t, 4);
}

/* Where the product starts as often as an FMA, as on Neoverse cores, a unit takes 0.28 cycles. */
static const struct format bf16 = {.name = MMLA_NAME("bf16"),
                                   .packing = "bf16, two units joined",
                                   .terms = 2,
                                   .step = 2,
                                   .copies = 1,
                                   .tile_rows = MMLA_ROWS,
                                   .cycles = {0.45, 3, 4, 2},
                                   .multiply = multiply_panel,
                                   .blocks = &(const struct block_multiplier){multiply},
                                   .round_along = round_along,
                                   .copy_along = copy_along,
                                   .round_across = round_across,
                                   .copy_across = copy_across,
                                   .arrange = join_units,
                                   .reads_bf16 = true};

const struct float_matrices float_matrices_neon_bf16 = {&bf16, NULL};
