#include "matrices.h"

#include "cost.h"

struct matrices matrices_of(const opd_setup *setup, int slot)
{
    const opd_desc *b = setup->inputs[slot];
    struct matrices m = {{.p = {.groups = 1, .kernel = {1, 1, 1}},
                          .group_in = b->dims[b->rank - 2],
                          .group_out = b->dims[b->rank - 1],
                          .taps = 1},
                         .count = count_matrices(b)};
    layer_pick_code(&m.layer, setup);
    m.depth = layer_units(&m.layer, m.layer.group_in);
    m.panels = panels_of(&m.layer);
    return m;
}

opd_status matrices_prepare(struct matrices *m, opd_setup *setup, int slot, opd_packer *packer)
{
    const int64_t depth = m->depth;
    TRY(panels_list(&m->panels, &m->layer, setup));
    m->runs = setup->host->plan_allocate(setup, (size_t)(runs_in(depth) + 1) * sizeof *m->runs);
    if (!m->runs)
        return OPD_OUT_OF_MEMORY;
    m->run_count = runs_add(m->runs, (struct span){0}, depth, &(int64_t){0}) - m->runs;
    return panels_request_packing(&m->layer, setup, slot, "matrices", m->count * matrix_floats(m),
                                  packer);
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct matrices *m = args->plan;
    const opd_desc *b = args->desc;
    const struct panel *panel = &m->panels.at[take_digit(&index, m->panels.count)];
    const opd_desc filter = as_filter(b);
    float *to = args->packed + index * matrix_floats(m) + panel->before * m->depth;
    panel_pack(&m->layer, &filter, args->source + offset_in(b, b->strides, b, 2, index), panel, to);
}

void matrices_pack(const struct matrices *m, const opd_call *call, const opd_desc *desc,
                   const void *source, void *packed)
{
    call->host->parallel_for(call, m->count * m->panels.count, pack_panel,
                             &(struct packing){m, desc, source, packed});
}

void matrix_multiply(const struct matrices *m, const float *matrix, struct range share,
                     struct product p, float *scratch)
{
    ptrdiff_t rounded_at[MOST_BLOCK_ROWS];
    if (m->layer.bf16) {
        const ptrdiff_t pitch = matrix_row_room(m);
        m->layer.bf16->round_along((struct rows){p.rows, m->layer.group_in, p.in, p.in_at}, scratch,
                                   pitch);
        for (int64_t i = 0; i < p.rows; i++)
            rounded_at[i] = i * pitch;
        p.in = scratch;
        p.in_at = rounded_at;
    }
    const bool is_one_tile = p.streams && p.rows < m->layer.blocking.tile_rows;
    if (p.streams)
        prefetch_lead(matrix + m->panels.at[share.begin].before * m->depth, matrix_floats(m));
    const struct fusion fusion = p.fusion;
    float *const out = p.out;
    p.runs = m->runs;
    p.count = m->run_count;
    for (int64_t i = share.begin; i < share.end; i++) {
        const struct panel *panel = &m->panels.at[i];
        p.columns = panel->columns;
        p.out = out + panel->first;
        p.weights = matrix + panel->before * m->depth;
        p.ahead = is_one_tile         ? p.weights + LEAD_FLOATS
                  : i + 1 < share.end ? matrix + panel[1].before * m->depth
                                      : NULL;
        p.fusion = fusion_at(fusion, panel->first);
        if (p.streams && fusion.bias && i + 1 < share.end)
            prefetch_lead(fusion.bias + panel[1].first, panel[1].columns + 1);
        layer_multiply(&m->layer, &p);
    }
}

void matmul_settle_layouts(opd_setup *setup)
{
    opd_desc *a = setup->inputs[OPD_MATMUL_A];
    if (a->strides[a->rank - 1] != 1)
        a->layout = OPD_ROW_MAJOR;
    for (int slot = OPD_MATMUL_BIAS; slot <= OPD_MATMUL_RESIDUAL; slot++)
        if (setup->inputs[slot])
            setup->inputs[slot]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
}

struct fusion matmul_fusion(const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    return fusion_of(p->activation, call->inputs[OPD_MATMUL_BIAS],
                     call->inputs[OPD_MATMUL_RESIDUAL], p->residual_weight);
}
