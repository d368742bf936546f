/* block_matmul. The weights stay packed, as strips.h has them, and one packing serves three ways:
 *
 *     in bytes     rows that are to be rounded meet the weights in dot products of bytes
 *     in floats    a few rows meet them as they are widened, in registers
 *     expanded     many rows share a panel that is widened in the scratch, on the f32 tile
 */
#include "../cost/cost.h"
#include "../kernels.h"
#include "../product/operands.h"
#include "../product/panels.h"
#include "strips.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum way { IN_BYTES, IN_FLOATS, EXPANDED };

struct blocks {
    struct strip_form form; /* First, for the packer. */
    const struct blocked_kernels *kernels;
    enum way way;
    bool stages; /* Otherwise rows are read where they lie. */
    ptrdiff_t pitch;
    int64_t strips, together; /* How many strips there are, and how many make a panel. */
    int64_t block;
    struct split split;
    struct run *runs;
    int64_t run_count;
};

static opd_status query(opd_setup *setup)
{
    enum { LONGEST_BLOCK = 256, DEEPEST = 1 << 15 }; /* A block's bytes sum within 16 bits. */
    const opd_block_matmul_params *p = setup->params;
    if (p->block % 8 || p->block > LONGEST_BLOCK || !p->depth || p->depth > DEEPEST)
        return setup->host->fail(OPD_DECLINED,
                                 "takes blocks of up to %d in eights, and sums of 1 to %d terms",
                                 LONGEST_BLOCK, DEEPEST);
    opd_desc *a = setup->inputs[OPD_MATMUL_A];
    if (a->strides[a->rank - 1] != 1)
        a->layout = OPD_ROW_MAJOR;
    for (int slot = OPD_MATMUL_BIAS; slot <= OPD_MATMUL_RESIDUAL; slot++)
        if (setup->inputs[slot])
            setup->inputs[slot]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

static struct strip_form form_of(const opd_setup *setup, int lanes)
{
    const opd_block_matmul_params *p = setup->params;
    const opd_desc *zeros = setup->inputs[OPD_BLOCK_ZERO_POINTS];
    struct strip_form f = {p->depth,
                           p->block,
                           p->blocks,
                           p->bits <= 4,
                           zeros ? (int)opd_element_bytes(zeros->dtype) : 0,
                           1 << (p->bits - 1),
                           .width = (int64_t)STRIP_VECTORS * lanes};
    f.pitch = f.width * ((int64_t)sizeof(float) + f.zero_bytes + f.block / (1 + f.has_nibbles));
    return f;
}

static void choose_way(struct blocks *m, const opd_setup *setup)
{
    enum { FEW_ROWS = 8 }; /* From here on, the faster tile repays expanding the weights. */
    const opd_block_matmul_params *p = setup->params;
    const bool rounds = setup->features & OPD_FEATURE_ROUNDED_INPUT;
    m->way = rounds && p->bits <= m->kernels->most_bits && m->form.zero_bytes < 4 ? IN_BYTES
             : p->rows <= FEW_ROWS                                                ? IN_FLOATS
                                                                                  : EXPANDED;
    m->stages = rounds || m->way != EXPANDED;
    /* Staging may write a vector past a row's end. */
    m->pitch =
        odd_lines(p->blocks * (m->way == IN_BYTES ? 2 + p->block / 4 : p->block) + LINE_FLOATS);
}

static opd_status make_plan(opd_setup *setup)
{
    const opd_block_matmul_params *p = setup->params;
    struct blocks *m = setup->data =
        setup->host->plan_allocate(setup, sizeof *m + (size_t)runs_in(p->depth) * sizeof *m->runs);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    struct blocking b = blocking_of(setup->backend);
    m->kernels = DOT_PICK(blocked_kernels, setup->backend);
    m->form = form_of(setup, m->kernels->lanes);
    choose_way(m, setup);
    m->runs = (struct run *)(m + 1);
    m->run_count = runs_add(m->runs, (struct span){0}, p->depth, &(int64_t){0}) - m->runs;
    m->strips = ceil_div(p->columns, m->form.width);
    m->together = m->way == EXPANDED ? b.tile_vectors / STRIP_VECTORS : 1;
    b.tile_rows = m->way == IN_BYTES ? m->kernels->tile_rows : b.tile_rows;
    const int64_t weights = p->depth * p->columns;
    const int threads =
        (int)useful_threads((double)max64(2, p->rows) * (double)weights, setup->backend->threads);
    m->split = split_rows(&b,
                          &(struct workload){p->rows, m->pitch, p->columns,
                                             m->way == EXPANDED
                                                 ? INT64_MAX
                                                 : floats_in(m->strips * p->blocks * m->form.pitch),
                                             ceil_div(m->strips, m->together), threads},
                          &m->block);
    m->block = min64(m->block, p->rows);
    const int64_t panel =
        m->way == EXPANDED ? p->blocks * p->block * m->together * m->form.width : 0;
    setup->worker_scratch_bytes =
        (size_t)((m->stages ? m->block * m->pitch : 0) + panel) * sizeof(float);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    static const char *const ways[] = {"in bytes", "in floats", "on expanded panels"};
    TRY(make_plan(setup));
    const struct blocks *m = setup->data;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", m->kernels->name,
             ways[m->way], m->split.blocks, m->split.shares, m->block);
    char format[96];
    snprintf(format, sizeof format, "strips of %" PRId64 ", in blocks of %" PRId64 " with %d bits",
             m->form.width, m->form.block, ((const opd_block_matmul_params *)setup->params)->bits);
    const uint64_t others =
        1U << OPD_BLOCK_SCALES | (m->form.zero_bytes ? 1U << OPD_BLOCK_ZERO_POINTS : 0);
    return setup->host->pack_together(setup, OPD_MATMUL_B, others, format,
                                      (size_t)(m->strips * m->form.blocks * m->form.pitch),
                                      pack_strips);
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    const bool are_constant =
        setup->constant[OPD_MATMUL_B] && setup->constant[OPD_BLOCK_SCALES] &&
        (!setup->inputs[OPD_BLOCK_ZERO_POINTS] || setup->constant[OPD_BLOCK_ZERO_POINTS]);
    return are_constant ? make_plan(setup) : OPD_DECLINED;
}

/* Lists the product's rows, from `first` on, and stages them if they need it. */
static void take_rows(const opd_call *call, int64_t first, struct product *p, ptrdiff_t *in_at,
                      float *scratch)
{
    const struct blocks *m = call->data;
    const opd_desc *a = call->setup->inputs[OPD_MATMUL_A];
    p->in = call->inputs[OPD_MATMUL_A];
    if (a->rank > 1)
        list_rows(a, call->setup->outputs[0], first, p->rows, in_at);
    else
        memset(in_at, 0, (size_t)p->rows * sizeof *in_at);
    for (int64_t r = 0; m->stages && r < p->rows; r++) {
        if (m->way == IN_BYTES)
            m->kernels->stage_bytes(&m->form, p->in + in_at[r], scratch + r * m->pitch);
        else
            m->kernels->stage_floats(&m->form, p->in + in_at[r],
                                     call->setup->features & OPD_FEATURE_ROUNDED_INPUT,
                                     scratch + r * m->pitch);
        in_at[r] = r * m->pitch;
    }
    p->in = m->stages ? scratch : p->in;
}

static void multiply_expanded(const struct blocks *m, const struct tile_kernels *tiles,
                              struct product *p, float *panel)
{
    const ptrdiff_t strip_bytes = m->form.blocks * m->form.pitch;
    const int64_t lanes = m->kernels->lanes, width = round_up(p->columns, lanes);
    const char *strips = (const char *)p->weights;
    for (int v = 0; v * lanes < width; v++)
        m->kernels->expand(&m->form, strips + v / STRIP_VECTORS * strip_bytes, v % STRIP_VECTORS,
                           panel + v * lanes, width);
    p->weights = panel;
    p->ahead = (const float *)(strips + m->together * strip_bytes);
    p->ahead_share = (float)floats_in(m->together * strip_bytes) / (float)(m->form.depth * width);
    tiles->multiply(p);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct blocks *m = call->data;
    const opd_block_matmul_params *params = call->params;
    const struct tile_kernels *tiles = ISA_PICK(tile_kernels, call->setup->backend->isa);
    const int64_t first = take_digit(&task, m->split.blocks) * m->block,
                  width = m->together * m->form.width;
    const int64_t floats = floats_in(m->together * m->form.blocks * m->form.pitch);
    const struct range share =
        split_evenly(ceil_div(m->strips, m->together), m->split.shares, task);
    const struct fusion fusion =
        fusion_of(params->activation, call->inputs[OPD_MATMUL_BIAS],
                  call->inputs[OPD_MATMUL_RESIDUAL], params->residual_weight);
    const float *packed = call->inputs[OPD_MATMUL_B];
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product p = {min64(m->block, params->rows - first),
                        .in_at = in_at,
                        .out_at = out_at,
                        .count = m->run_count,
                        .runs = m->runs,
                        .pitch = m->pitch};
    const int64_t lead = p.rows <= 2 ? LEAD_FLOATS : floats;
    prefetch_lead(packed + share.begin * floats, lead);
    take_rows(call, first, &p, in_at, scratch);
    for (int64_t r = 0; r < p.rows; r++)
        out_at[r] = (first + r) * params->columns;
    for (int64_t i = share.begin; i < share.end; i++) {
        p.columns = min64(width, params->columns - i * width);
        p.weights = packed + i * floats;
        p.ahead = p.weights + lead;
        p.out = (float *)call->outputs[0] + i * width;
        p.fusion = fusion_at(fusion, i * width);
        if (m->way == EXPANDED)
            multiply_expanded(m, tiles, &p,
                              (float *)scratch + (m->stages ? m->block * m->pitch : 0));
        else
            (m->way == IN_BYTES ? m->kernels->multiply_bytes
                                : m->kernels->multiply_floats)(&m->form, &p);
        tiles->activate(&p);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct blocks *m = call->data;
    call->host->parallel_for(call, m->split.blocks * m->split.shares, run_task, call);
    return OPD_OK;
}

const opd_kernel block_matmul_kernel = {.size = sizeof(opd_kernel),
                                        .op = "block_matmul",
                                        .name = "strips",
                                        .layout = OPD_STRIDED,
                                        .features = FUSED | OPD_FEATURE_ROUNDED_INPUT,
                                        .keeps_nan = true,
                                        .query = query,
                                        .prepare = prepare,
                                        .reshape = reshape,
                                        .execute = execute};
