/* Matrix multiplication. A task takes a block of one matrix's rows through a share of the panels.
 * Matrices of `a` that share their `b` count as one tall matrix. */
#include "cost.h"
#include "kernels.h"
#include "operands.h"
#include "panels.h"

#include <inttypes.h>
#include <stdio.h>

struct matmul {
    struct layer layer; /* `b`, as a 1x1 filter. */
    struct panels panels;
    int64_t matrices, rows; /* Of the output, and in each. */
    int64_t b_matrices;
    int64_t block;
    struct split split; /* Of one matrix. */
    struct run *runs;
    int64_t run_count;
};

opd_status matmul_query(opd_setup *setup)
{
    opd_desc *a = setup->inputs[OPD_MATMUL_A];
    if (a->strides[a->rank - 1] != 1)
        a->layout = OPD_ROW_MAJOR;
    for (int slot = OPD_MATMUL_BIAS; slot <= OPD_MATMUL_RESIDUAL; slot++)
        if (setup->inputs[slot])
            setup->inputs[slot]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

static int64_t matrix_floats(const struct matmul *m)
{
    return m->panels.width * m->layer.group_in;
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct matmul *m = args->plan;
    const opd_desc *b = args->desc;
    const struct panel *panel = &m->panels.at[take_digit(&index, m->panels.count)];
    const opd_desc filter = {.rank = 2,
                             .strides = {b->strides[b->rank - 1], b->strides[b->rank - 2]}};
    float *to = args->packed + index * matrix_floats(m) + panel->before * m->layer.group_in;
    filter_block_read(&m->layer, &filter, args->source + offset_in(b, b->strides, b, 2, index),
                      (struct filter_block){panel, {0, m->layer.group_in}, to, 0});
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct matmul *m = call->data;
    call->host->parallel_for(call, m->b_matrices * m->panels.count, pack_panel,
                             &(struct packing){m, desc, source, packed});
    return OPD_OK;
}

static void plan(struct matmul *m, const opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    m->layer = (struct layer){.p = {.groups = 1, .kernel = {1, 1, 1}},
                              .group_in = p->depth,
                              .group_out = p->columns,
                              .taps = 1,
                              .isa = setup->backend->isa,
                              .tiles = ISA_PICK(tile_kernels, setup->backend->isa),
                              .blocking = blocking_of(setup->backend)};
    m->panels = panels_of(&m->layer);
    const opd_desc *b = setup->inputs[OPD_MATMUL_B];
    m->b_matrices = 1;
    for (int i = 0; i < b->rank - 2; i++)
        m->b_matrices *= b->dims[i];
    m->matrices = m->b_matrices > 1 ? p->batch : 1;
    m->rows = p->batch / m->matrices * p->rows;

    /* A product of a few rows is bound by reading `b`, which takes about as long as eight would. */
    const double products = (double)max64(8, p->batch * p->rows) * (double)matrix_floats(m);
    m->layer.threads =
        (int)ceil_div(useful_threads(products, setup->backend->threads), m->matrices);
    m->split = split_rows(&m->layer.blocking,
                          &(struct workload){m->rows, p->depth, p->columns, matrix_floats(m),
                                             m->panels.count, m->layer.threads},
                          &m->block);
}

opd_status matmul_prepare(opd_setup *setup)
{
    struct matmul *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    plan(m, setup);
    const int64_t depth = m->layer.group_in;
    TRY(panels_list(&m->panels, &m->layer, setup));
    m->runs = setup->host->plan_allocate(setup, (size_t)(runs_in(depth) + 1) * sizeof *m->runs);
    if (!m->runs)
        return OPD_OUT_OF_MEMORY;
    m->run_count = runs_add(m->runs, (struct span){0}, depth, &(int64_t){0}) - m->runs;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", m->layer.tiles->name,
             m->matrices * m->split.blocks, m->split.shares, min64(m->block, m->rows));
    return panels_request_packing(&m->layer, setup, OPD_MATMUL_B, "matrices",
                                  m->b_matrices * matrix_floats(m), pack);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct matmul *m = call->data;
    const opd_matmul_params *params = call->params;
    const opd_desc *a = call->setup->inputs[OPD_MATMUL_A], *output = call->setup->outputs[0];
    const int64_t first = take_digit(&task, m->split.blocks) * m->block;
    const struct range share =
        split_evenly(m->panels.count, m->split.shares, take_digit(&task, m->split.shares));
    const float *weights =
        (const float *)call->inputs[OPD_MATMUL_B] +
        offset_in(call->setup->inputs[OPD_MATMUL_B], NULL, output, 2, task) * matrix_floats(m);

    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product p = {.rows = min64(m->block, m->rows - first),
                        .in = call->inputs[OPD_MATMUL_A],
                        .in_at = in_at,
                        .out_at = out_at,
                        .runs = m->runs,
                        .count = m->run_count};
    for (int64_t i = 0, row = task * m->rows + first; i < p.rows; i++, row++) {
        in_at[i] = offset_in(a, a->strides, output, 1, row);
        out_at[i] = row * params->columns;
    }
    const struct fusion fusion =
        fusion_of(params->activation, call->inputs[OPD_MATMUL_BIAS],
                  call->inputs[OPD_MATMUL_RESIDUAL], params->residual_weight);
    for (int64_t i = share.begin; i < share.end; i++) {
        const struct panel *panel = &m->panels.at[i];
        p.columns = panel->columns;
        p.out = (float *)call->outputs[0] + panel->first;
        p.weights = weights + panel->before * params->depth;
        p.ahead = i + 1 < share.end ? weights + panel[1].before * params->depth : NULL;
        p.fusion = fusion_at(fusion, panel->first);
        m->layer.tiles->multiply(&p);
        m->layer.tiles->activate(&p);
    }
}

opd_status matmul_execute(const opd_call *call)
{
    const struct matmul *m = call->data;
    call->host->parallel_for(call, m->matrices * m->split.blocks * m->split.shares, run_task, call);
    return OPD_OK;
}
