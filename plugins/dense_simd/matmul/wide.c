/* Matrix multiplication in f64, s64 and s32. A task owns a rectangle of the output. It packs one
 * block of `b` at a time, which stays in L2 while the rectangle's rows of `a` pass over it.
 * Matrices of `a` that share their `b` count as one tall matrix. */
#include "../product/operands.h"
#include "wide_tile.h"

enum { BLOCK_DEPTH = 256, BLOCK_ROW_BYTES = 1024, MOST_TASK_ROWS = 64 * WIDE_TILE_ROWS };

struct cut {
    int64_t matrices, rows; /* The output's matrices, and the rows in each. */
    int64_t task_rows, task_columns;
    int64_t width; /* An element's bytes. */
};

static const struct wide_kernels *kernels_for(const opd_setup *setup)
{
    return ISA_PICK(wide_kernels, setup->backend->isa);
}

/* The size of equal parts of `total`: multiples of `unit`, at most `most`, and at least `parts` of
 * them if there are units enough. */
static int64_t part_size(int64_t total, int64_t unit, int64_t most, int64_t parts)
{
    return round_up(ceil_div(total, round_up(ceil_div(total, most), parts)), unit);
}

/* Threads share the columns if there are enough, since each share of the rows packs `b` again. */
static struct cut cut_of(const opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    struct cut cut = {.matrices = count_matrices(setup->inputs[OPD_MATMUL_B]) > 1 ? p->batch : 1,
                      .width = setup->key->dtype == OPD_S32 ? 4 : 8};
    cut.rows = p->batch / cut.matrices * p->rows;
    const double products = (double)p->batch * (double)max64(p->rows, WIDE_TILE_ROWS) *
                            (double)p->depth * (double)p->columns;
    const int64_t shares =
        ceil_div(useful_threads(products, setup->backend->threads), cut.matrices);
    const bool by_columns = p->columns >= cut.rows;
    cut.task_columns = part_size(p->columns, kernels_for(setup)->panel_bytes / cut.width,
                                 BLOCK_ROW_BYTES / cut.width, by_columns ? shares : 1);
    cut.task_rows = part_size(cut.rows, WIDE_TILE_ROWS, MOST_TASK_ROWS, by_columns ? 1 : shares);
    return cut;
}

static opd_status query(opd_setup *setup)
{
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    const struct cut cut = cut_of(setup);
    setup->worker_scratch_bytes =
        (size_t)(clamp64(p->depth, 1, BLOCK_DEPTH) * cut.task_columns * cut.width);
    return OPD_OK;
}

struct job {
    const opd_call *call;
    struct cut cut;
};

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = ((const struct job *)arg)->call;
    const struct cut *cut = &((const struct job *)arg)->cut;
    const struct wide_kernels *kernels = kernels_for(call->setup);
    const opd_matmul_params *p = call->params;
    const opd_desc *a = call->setup->inputs[OPD_MATMUL_A], *b = call->setup->inputs[OPD_MATMUL_B],
                   *output = call->setup->outputs[0];
    const int64_t column =
        take_digit(&task, ceil_div(p->columns, cut->task_columns)) * cut->task_columns;
    const int64_t row = take_digit(&task, ceil_div(cut->rows, cut->task_rows)) * cut->task_rows;
    const int64_t rows = min64(cut->task_rows, cut->rows - row), first = task * cut->rows + row;
    ptrdiff_t a_at[MOST_TASK_ROWS];
    list_rows(a, output, first, rows, a_at);
    struct wide_block block = {.columns = min64(cut->task_columns, p->columns - column),
                               .depth_stride = b->strides[b->rank - 2],
                               .column_stride = b->strides[b->rank - 1]};
    const ptrdiff_t b_at = offset_in(b, b->strides, output, 2, task) + column * block.column_stride;
    struct wide_strip strip = {.a_stride = a->strides[a->rank - 1],
                               .panels = scratch,
                               .out_pitch = p->columns * cut->width,
                               .columns = block.columns};
    for (int64_t k = 0; !strip.adds || k < p->depth; k += BLOCK_DEPTH, strip.adds = true) {
        strip.depth = block.depth = min64(BLOCK_DEPTH, p->depth - k);
        block.memory =
            (const char *)call->inputs[OPD_MATMUL_B] + (b_at + k * block.depth_stride) * cut->width;
        kernels->pack(scratch, &block, output->dtype);
        for (int64_t i = 0; i < rows; i += WIDE_TILE_ROWS) {
            strip.rows = min64(WIDE_TILE_ROWS, rows - i);
            for (int r = 0; r < strip.rows; r++)
                strip.a[r] = (const char *)call->inputs[OPD_MATMUL_A] +
                             (a_at[i + r] + k * strip.a_stride) * cut->width;
            strip.out = (char *)call->outputs[0] + ((first + i) * p->columns + column) * cut->width;
            kernels->multiply(&strip, output->dtype);
        }
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    const struct cut cut = cut_of(call->setup);
    call->host->parallel_for(call,
                             cut.matrices * ceil_div(cut.rows, cut.task_rows) *
                                 ceil_div(p->columns, cut.task_columns),
                             run_task, &(struct job){call, cut});
    return OPD_OK;
}

const opd_kernel wide_matmul_kernel = {.size = sizeof(opd_kernel),
                                       .op = "matmul",
                                       .name = "wide_blocks",
                                       .dtypes = OPD_DTYPE_BIT(OPD_F64) | OPD_DTYPE_BIT(OPD_S64) |
                                                 OPD_DTYPE_BIT(OPD_S32),
                                       .layout = OPD_STRIDED,
                                       .keeps_nan = true,
                                       .query = query,
                                       .prepare = prepare,
                                       .execute = execute};
