#include "matrices.h"

#include "../cost/cost.h"

#include <string.h>

struct matrices matrices_of(const opd_setup *setup, int slot)
{
    const opd_desc *b = setup->inputs[slot];
    struct matrices m = {{.p = {.groups = 1, .kernel = {1, 1, 1}},
                          .group_in = b->dims[b->rank - 2],
                          .group_out = b->dims[b->rank - 1],
                          .taps = 1},
                         .count = count_matrices(b)};
    layer_pick_code(&m.layer, setup);
    const opd_desc *a = setup->inputs[0];
    /* Only whether all of a's strides are even is of use. */
    for (int i = 0; i < a->rank - 1 && a->layout == OPD_STRIDED; i++)
        m.layer.in.image |= a->strides[i] & 1;
    m.panels = panels_of(&m.layer);
    return m;
}

opd_status matrices_prepare(struct matrices *m, opd_setup *setup, int slot, opd_packer *packer)
{
    const int64_t depth = m->layer.group_in;
    TRY(panels_list(&m->panels, &m->layer, setup));
    m->runs = setup->host->plan_allocate(setup, (size_t)(runs_in(depth) + 1) * sizeof *m->runs);
    if (!m->runs)
        return OPD_OUT_OF_MEMORY;
    m->run_count = runs_add(m->runs, (struct span){0}, depth, &(int64_t){0}) - m->runs;
    return panels_request_packing(&m->layer, setup, slot, "matrices", m->count * matrix_floats(m),
                                  packer);
}

/* `filter` is [out, in]. The columns are taken a few at a time, as in a transposition. */
static void pack_halves(const opd_desc *filter, const uint16_t *source, const struct panel *panel,
                        int64_t depth, uint16_t *to)
{
    enum { AT_ONCE = 8 };
    const ptrdiff_t across = filter->strides[0], along = filter->strides[1];
    const int64_t most = across == 1 ? panel->columns : AT_ONCE;
    if (panel->columns < panel->width)
        memset(to, 0, (size_t)(depth * panel->width) * sizeof *to);
    for (int64_t first = 0; first < panel->columns; first += most)
        for (int64_t k = 0; k < depth; k++)
            for (int64_t c = first; c < min64(first + most, panel->columns); c++)
                to[k * panel->width + c] = source[(panel->first + c) * across + k * along];
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct matrices *m = args->plan;
    const opd_desc *b = args->desc;
    const struct panel *panel = &m->panels.at[take_digit(&index, m->panels.count)];
    const opd_desc filter = as_filter(b);
    float *to = args->packed + index * matrix_floats(m) +
                panel->before * column_floats(m->layer.format, layer_units(&m->layer));
    const ptrdiff_t start = offset_in(b, b->strides, b, 2, index);
    if (m->layer.format->has_half_weights)
        pack_halves(&filter, (const uint16_t *)args->source + start, panel, m->layer.group_in,
                    (uint16_t *)to);
    else
        panel_pack(&m->layer, &filter, args->source + start, panel, to);
}

void matrices_pack(const struct matrices *m, const opd_call *call, const opd_desc *desc,
                   const void *source, void *packed)
{
    if (is_guarded(m->layer.format))
        pack_guarded(call, &m->layer, &m->panels,
                     (struct packing){m, (const opd_desc[]){as_filter(desc)}, source, packed});
    else
        call->host->parallel_for(call, m->count * m->panels.count, pack_panel,
                                 &(struct packing){m, desc, source, packed});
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

struct fusion matmul_fusion(const struct layer *layer, const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    struct fusion fusion = fusion_of(p->activation, call->inputs[OPD_MATMUL_BIAS],
                                     call->inputs[OPD_MATMUL_RESIDUAL], p->residual_weight);
    fusion_store_as(&fusion, layer, call->setup->outputs[0],
                    call->setup->inputs[OPD_MATMUL_RESIDUAL]);
    return fusion;
}
