/* Matrix multiplication. A task takes a block of one matrix's rows through a share of the panels.
 * Matrices of `a` that share their `b` count as one tall matrix. */
#include "../../common/simd/bf16.h"
#include "../kernels.h"
#include "../product/cost.h"
#include "../product/matrices.h"

#include <inttypes.h>
#include <stdio.h>

struct matmul {
    struct matrices b;
    int64_t matrices, rows; /* The output's matrices, and the rows in each. */
    int64_t block;
    struct split split; /* Of one matrix. */
};

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    matrices_pack(&((const struct matmul *)call->data)->b, call, desc, source, packed);
    return OPD_OK;
}

/* Returns the estimated cycles. */
static double plan(struct matmul *m, const opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    m->b = matrices_of(setup, OPD_MATMUL_B);
    m->matrices = m->b.count > 1 ? p->batch : 1;
    m->rows = p->batch / m->matrices * p->rows;

    /* A product of a few rows is bound by reading `b`, which takes about as long as eight would. */
    const double products = (double)max64(8, p->batch * p->rows) * (double)matrix_floats(&m->b);
    const int threads =
        (int)ceil_div(useful_threads(products, setup->backend->threads), m->matrices);
    m->split = split_rows(&m->b.layer.blocking,
                          &(struct workload){m->rows, m->b.depth, p->columns, matrix_floats(&m->b),
                                             m->b.panels.count, threads},
                          &m->block);
    const struct blocking *b = &m->b.layer.blocking;
    const double cycles = product_cycles(b, (double)m->rows, (double)m->b.panels.width / b->lanes,
                                         (double)m->b.depth) +
                          (m->b.layer.bf16 ? rounding_cycles(b, (double)(m->rows * m->split.shares),
                                                             (double)m->b.depth)
                                           : 0);
    return with_weight_traffic(b, cycles, (double)matrix_floats(&m->b) * sizeof(float),
                               (double)m->split.blocks) *
           makespan(m->split, threads) * (double)m->matrices;
}

opd_status matmul_query(opd_setup *setup)
{
    struct matmul m;
    matmul_settle_layouts(setup);
    setup->cost = nanoseconds(plan(&m, setup));
    if (m.b.layer.bf16 && m.b.depth > MOST_BF16_UNITS)
        return setup->host->fail(OPD_DECLINED, "takes sums of up to %d terms", 2 * MOST_BF16_UNITS);
    bf16_weigh_vectors(setup);
    return OPD_OK;
}

/* NULL if there is no memory. */
static struct matmul *new_plan(opd_setup *setup)
{
    struct matmul *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return NULL;
    plan(m, setup);
    setup->worker_scratch_bytes = (size_t)(m->block * matrix_row_room(&m->b)) * sizeof(float);
    return m;
}

opd_status matmul_reshape(opd_setup *setup, const opd_setup *prepared)
{
    if (!setup->constant[OPD_MATMUL_B])
        return OPD_DECLINED;
    struct matmul *m = new_plan(setup);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    m->b = ((const struct matmul *)prepared->data)->b;
    return OPD_OK;
}

opd_status matmul_prepare(opd_setup *setup)
{
    struct matmul *m = new_plan(setup);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", layer_code(&m->b.layer),
             m->matrices * m->split.blocks, m->split.shares, min64(m->block, m->rows));
    return matrices_prepare(&m->b, setup, OPD_MATMUL_B, pack);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct matmul *m = call->data;
    const opd_matmul_params *params = call->params;
    const opd_desc *a = call->setup->inputs[OPD_MATMUL_A], *output = call->setup->outputs[0];
    const int64_t first = take_digit(&task, m->split.blocks) * m->block;
    const struct range share =
        split_evenly(m->b.panels.count, m->split.shares, take_digit(&task, m->split.shares));
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    const struct product p = {.rows = min64(m->block, m->rows - first),
                              .in = call->inputs[OPD_MATMUL_A],
                              .out = call->outputs[0],
                              .in_at = in_at,
                              .out_at = out_at,
                              .fusion = matmul_fusion(call),
                              .streams =
                                  m->split.blocks == 1 && call->setup->constant[OPD_MATMUL_B]};
    list_rows(a, output, task * m->rows + first, p.rows, in_at);
    for (int64_t i = 0; i < p.rows; i++)
        out_at[i] = (task * m->rows + first + i) * params->columns;
    matrix_multiply(&m->b, matrix_for(&m->b, call, OPD_MATMUL_B, task), share, p, scratch);
}

opd_status matmul_execute(const opd_call *call)
{
    const struct matmul *m = call->data;
    call->host->parallel_for(call, m->matrices * m->split.blocks * m->split.shares, run_task, call);
    return OPD_OK;
}
