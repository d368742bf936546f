/* Matrix multiplication. A task takes a block of one matrix's rows through a share of the panels.
 * Matrices of `a` that share their `b` count as one tall matrix. */
#include "../cost/cost.h"
#include "../kernels.h"
#include "../product/matrices.h"
#include "parts.h"

#include <inttypes.h>
#include <stdio.h>

struct matmul {
    struct matrices b;
    int64_t matrices, rows; /* The output's matrices, and the rows in each. */
    int64_t block;
    struct split split; /* Of one matrix. */
    struct parts parts;
    struct room room;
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
    const struct layer *l = &m->b.layer;
    const int64_t floats = panel_floats(l, &m->b.panels);
    const double products = (double)max64(8, p->batch * p->rows) * (double)floats;
    const int threads =
        (int)ceil_div(useful_threads(products, setup->backend->threads), m->matrices);
    m->split = split_rows(&m->b.layer.blocking,
                          &(struct workload){m->rows, l->format->copies * layer_units(l),
                                             p->columns, floats, m->b.panels.count, threads},
                          &m->block);
    m->parts =
        parts_for(l, m->rows, m->split.blocks * m->split.shares, m->matrices > 1 ? 1 : threads);
    const struct blocking *b = &m->b.layer.blocking;
    const double cycles = format_cycles(l, (double)m->rows, (double)m->b.panels.width / b->lanes,
                                        (double)layer_units(l)) +
                          block_staging_cycles(l, (double)(m->rows * m->split.shares), 1);
    return with_weight_traffic(l->costs, b, cycles, (double)floats * sizeof(float),
                               (double)m->split.blocks) *
               makespan(m->split, threads) * (double)m->matrices / (double)m->parts.count +
           (setup->constant[OPD_MATMUL_B]
                ? 0
                : (double)m->b.count * format_packing_cycles(l, &m->b.panels) / threads);
}

/* A layer keeps its kernel for other sizes. One with this few rows may next have just one, as a
 * decoder has after its prompt, and then take as long as its weights do to come from memory. */
static opd_status query_on_halves(opd_setup *setup)
{
    enum { FEW_ROWS = 128 };
    const double PREFERENCE = 0.7;
    const opd_backend *backend = setup->backend;
    if (setup->inputs[OPD_MATMUL_B]->dtype != OPD_F16 || !setup->constant[OPD_MATMUL_B])
        return setup->host->fail(OPD_DECLINED, "takes only constant weights in f16");
    if (backend->isa == OPD_ISA_AVX2 && !CPU_HAS(backend, OPD_CPU_F16C))
        return setup->host->fail(OPD_DECLINED, "this processor lacks F16C");
    settle_types(setup, OPD_MATMUL_A, false, false);
    setup->inputs[OPD_MATMUL_B]->dtype = OPD_F16;
    struct matmul m;
    setup->cost = nanoseconds(plan(&m, setup));
    setup->cost *= m.rows <= FEW_ROWS && setup->key->precision == OPD_F32 ? PREFERENCE : 1;
    return OPD_OK;
}

opd_status matmul_query(opd_setup *setup)
{
    struct matmul m;
    matmul_settle_layouts(setup);
    if (method_of(setup)->type == ON_F16)
        return query_on_halves(setup);
    settle_types(setup, OPD_MATMUL_A, method_of(setup)->type != IN_F32, true);
    setup->cost = nanoseconds(plan(&m, setup));
    setup->cost += parts_price(setup, &m.b.layer, &m.b.panels);
    if (is_guarded(m.b.layer.format) && m.b.count != 1)
        return setup->host->fail(OPD_DECLINED, "takes only one matrix as b");
    return format_accepts(setup, &m.b.layer);
}

/* NULL if there is no memory. */
static struct matmul *new_plan(opd_setup *setup)
{
    struct matmul *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return NULL;
    plan(m, setup);
    setup->tasks = m->matrices * m->parts.count * m->split.blocks * m->split.shares;
    setup->scratch_bytes = parts_bytes(&m->parts);
    m->room = room_for(&m->b.layer, m->block, runs_in(m->b.layer.group_in));
    setup->worker_scratch_bytes = (size_t)m->room.end * sizeof(float);
    return m;
}

opd_status matmul_reshape(opd_setup *setup, const opd_setup *prepared)
{
    if (!setup->constant[OPD_MATMUL_B])
        return OPD_DECLINED;
    struct matmul *m = new_plan(setup);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    const struct matrices *like = &((const struct matmul *)prepared->data)->b;
    m->b.panels = like->panels;
    m->b.runs = like->runs;
    m->b.run_count = like->run_count;
    return OPD_OK;
}

opd_status matmul_prepare(opd_setup *setup)
{
    struct matmul *m = new_plan(setup);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", m->b.layer.format->name,
             m->matrices * m->parts.count * m->split.blocks, m->split.shares,
             min64(m->block, m->rows));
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
    const int64_t part = take_digit(&task, m->parts.count);
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product p = {min64(m->block, m->rows - first),
                        .in = call->inputs[OPD_MATMUL_A],
                        .in_at = in_at,
                        .out_at = out_at,
                        .count = m->b.run_count,
                        .runs = m->b.runs};
    list_rows(a, output, task * m->rows + first, p.rows, in_at);
    for (int64_t i = 0; i < p.rows; i++)
        out_at[i] = (task * m->rows + first + i) * params->columns;
    struct block block = {&m->b.layer,
                          &m->b.panels,
                          &m->room,
                          matrix_for(&m->b, call, OPD_MATMUL_B, task),
                          call->outputs[0],
                          matmul_fusion(&m->b.layer, call),
                          .streams = m->split.blocks == 1 && call->setup->constant[OPD_MATMUL_B],
                          .pieces = &p,
                          .count = 1,
                          .share = share,
                          .scratch = scratch};
    struct run runs[m->parts.count > 1 ? m->b.run_count : 1];
    if (m->parts.count > 1) {
        const struct range terms = part_terms(&m->parts, part);
        p.count = runs_add(runs, (struct span){terms.begin, terms.begin}, range_size(terms),
                           &(int64_t){0}) -
                  runs;
        p.runs = runs;
        block.out = part_sums(&m->parts, call, part);
        block.fusion = (struct fusion){0};
        block.streams = false;
    }
    multiply_block(&block);
}

opd_status matmul_execute(const opd_call *call)
{
    const struct matmul *m = call->data;
    call->host->parallel_for(call, call->setup->tasks, run_task, call);
    if (m->parts.count > 1)
        parts_finish(&m->parts, call);
    return OPD_OK;
}
