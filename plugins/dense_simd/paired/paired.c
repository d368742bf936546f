/* Pointwise convolution, its data gradient and matmul by the paired inner product of paired.h. A
 * task stages a block of rows, and takes it through a share of the panels:
 *
 *     packing: the scale of each input channel, the panels, and their survey
 */
#include "paired.h"

#include "../cost/cost.h"
#include "../direct/regions.h"
#include "../guard/survey.h"
#include "../kernels.h"
#include "../matmul/parts.h"
#include "../product/matrices.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { DEEPEST = 16384 }; /* The smallest block of such rows takes 2 MB. */
/* So few rows only wait for the weights, and get plain sums, which need no guard. */
enum { FEW_ROWS = 4 };

/* The S, over |x| |w|, from which the error is within 1e-3 S. The error stays under 2e-7 |x| |w|
 * unless a row or a column has all its weight in a few pairs. Of such rows only short ones can pass
 * the bound, and the survey's peak allows for such columns. */
static double safe_ratio(int64_t terms)
{
    return 2e-4 + 2e-3 / sqrt((double)terms);
}

struct paired {
    struct layer layer;
    const struct paired_kernels *kernels;
    struct adders adders;
    bool is_matmul;
    bool fetches_input; /* Whether to prefetch the next block's input, as the weights stay in L2. */
    int64_t rows, width;
    struct regions regions; /* A convolution has just one, as it has no padding. */
    struct panels panels;
    ptrdiff_t panels_at, panel_floats, pitch;
    int64_t block, tiled_block; /* A block's rows, and those rounded up to whole tiles. */
    struct split split;
    struct parts parts;
    struct margin margin;
    struct run *runs; /* The terms of a plain sum. */
    int64_t run_count;
};

/* How the processor takes the paired loop. Every Zen has two adders beside its two multipliers.
 * Elsewhere they share ports, and the loop has a quarter more instructions. With 16 registers it
 * is bound by their dispatch: a Zen 3 gains 6% with a core to itself, and loses up to 40% while the
 * core's other thread is busy, so there it is left to `opdock tune`. */
struct adders adders_of(const opd_backend *backend)
{
    if (blocking_of(backend).passes == 2)
        return (struct adders){1.38, .folds = true};
    if (backend->isa == OPD_ISA_AVX512 && cpu_is_amd())
        return (struct adders){1.16, .folds = false};
    return (struct adders){0.8, .folds = false};
}

/* Returns the estimated cycles. */
static double plan(struct paired *m, const opd_setup *setup)
{

    const bool is_matmul = strcmp(setup->kernel->op, "matmul") == 0;
    *m = (struct paired){is_matmul ? matrices_of(setup, OPD_MATMUL_B).layer : layer_of(setup),
                         ISA_PICK(paired_kernels, setup->backend->isa), .is_matmul = is_matmul};
    const struct layer *l = &m->layer;
    m->adders = adders_of(setup->backend);
    struct blocking b = l->blocking;
    b.tile_rows = m->kernels->tile_rows;
    m->rows = opd_element_count(setup->outputs[0]) / l->group_out;
    m->width = (int64_t)PAIRED_VECTORS * b.lanes;
    m->panels = (struct panels){ceil_div(l->group_out, m->width), round_up(l->group_out, m->width),
                                .widest = m->width};
    m->panels_at = round_up(l->group_in, LINE_FLOATS);
    m->pitch = round_up(l->group_in, b.lanes);
    m->panel_floats = (PANEL_HEAD + m->pitch) * m->width;
    const double floats = (double)(m->panels.count * m->panel_floats);
    const int threads =
        (int)useful_threads((double)max64(8, m->rows) * floats, setup->backend->threads);
    m->split = split_rows(&b,
                          &(struct workload){m->rows, l->group_in, l->group_out, (int64_t)floats,
                                             m->panels.count, threads},
                          &m->block);
    m->parts = parts_for(l, m->rows, m->split.blocks * m->split.shares, is_matmul ? threads : 1);
    m->fetches_input = m->split.blocks > 2L * threads && floats < (double)floats_in(b.weights);
    m->block = min64(m->block, m->rows);
    m->tiled_block = round_up(m->block, b.tile_rows);

    const double rows = (double)round_up(m->rows, 2), depth = (double)m->pitch;
    /* A last vector that has a panel to itself waits for its loads. */
    const int64_t whole = ceil_div(l->group_out, b.lanes);
    const double vectors =
        (double)whole + (double)(whole % PAIRED_VECTORS) * (l->costs[COST_ONE_VECTOR] - 1);
    const double cycles =
        rows * (vectors * (l->costs[COST_PAIRED] * depth / 2 / m->adders.gain +
                           l->costs[COST_PAIRED_FINISH]) +
                (double)m->split.shares *
                    (l->costs[COST_PAIRED_VECTOR] * depth / b.lanes + l->costs[COST_PAIRED_ROW]));
    const double SCALING_CYCLES = 0.7; /* For a weight. */
    const double packing =
        packing_cycles(&b, floats, floats) + survey_cycles(&b, floats) + SCALING_CYCLES * floats;
    return with_weight_traffic(l->costs, &b, cycles, floats * sizeof(float),
                               (double)m->split.blocks) *
               makespan(m->split, threads) / (double)m->parts.count +
           (setup->constant[1] ? 0 : packing / threads);
}

static opd_status query(opd_setup *setup)
{
    const opd_desc *weights = setup->inputs[1];
    const bool is_matmul = strcmp(setup->kernel->op, "matmul") == 0;
    const bool is_gradient = !is_matmul && setup->features & OPD_FEATURE_ANY_PASS;
    const int64_t depth = weights->dims[is_matmul ? weights->rank - 2 : !is_gradient];
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "the ini file has winograd = false");
    if (is_matmul ? count_matrices(weights) != 1
                  : volume(((const opd_conv_params *)setup->params)->kernel) != 1)
        return setup->host->fail(OPD_DECLINED, is_matmul ? "takes only one matrix as b"
                                                         : "takes only 1x1 filters");
    if (!depth || depth > DEEPEST)
        return setup->host->fail(OPD_DECLINED, "takes sums of 1 to %d terms", DEEPEST);
    if (is_matmul)
        matmul_settle_layouts(setup);
    else
        layer_settle_layouts(setup, false);
    struct paired m;
    setup->cost = nanoseconds(plan(&m, setup));
    layer_declare(&m.layer, setup, m.parts.count * m.split.blocks * m.split.shares, 1);
    if (m.rows < 2L * FEW_ROWS)
        setup->reluctance = "so few rows only wait for the weights";
    return OPD_OK;
}

/* ---- Packing ---- */

static struct survey survey_in(const struct paired *m, const float *packed)
{
    struct survey survey = {&m->layer, &m->panels, packed + m->panels_at + PANEL_HEAD * m->width,
                            .pitch = PANEL_HEAD + m->pitch, .phases = 1};
    survey_place(&survey, packed + m->panels_at + m->panels.count * m->panel_floats);
    return survey;
}

static float *panel_in(const struct packing *args, int64_t panel)
{
    const struct paired *m = args->plan;
    return args->packed + m->panels_at + panel * m->panel_floats;
}

static void read_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct paired *m = args->plan;
    const struct layer *l = &m->layer;
    const struct survey survey = survey_in(m, args->packed);
    float *weights = panel_in(args, index) + PANEL_HEAD * m->width;
    filter_block_read(l, args->desc, args->source,
                      (struct filter_block){&m->panels.at[index], {0, l->group_in}, weights, 0});
    memset(weights + l->group_in * m->width, 0,
           (size_t)((m->pitch - l->group_in) * m->width) * sizeof(float));
    survey_columns(&survey, index);
}

/* A panel is scaled unless its deficit is infinite. */
static void scale_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct paired *m = args->plan;
    const struct survey survey = survey_in(m, args->packed);
    if (survey_deficits(&survey, index, m->margin.level) &&
        !m->kernels->scale(panel_in(args, index), m->layer.group_in, args->packed,
                           survey.norms + index * m->width))
        survey.deficits[index] = INFINITY;
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct paired *m = call->data;
    const opd_desc filter = m->is_matmul ? as_filter(desc) : *desc;
    const struct packing args = {m, &filter, source, packed};
    const struct survey survey = survey_in(m, packed);
    call->host->parallel_for(call, m->panels.count, read_panel, &args);
    survey_channels(&survey);
    m->kernels->sign_inputs(survey.sizes, m->layer.group_in, packed);
    call->host->parallel_for(call, m->panels.count, scale_panel, &args);
    return OPD_OK;
}

static opd_status list_panels_and_runs(struct paired *m, opd_setup *setup)
{
    const struct layer *l = &m->layer;
    struct panel *at = setup->host->plan_allocate(setup, (size_t)m->panels.count * sizeof *at);
    m->runs = setup->host->plan_allocate(setup, (size_t)runs_in(l->group_in) * sizeof *m->runs);
    if (!at || !m->runs)
        return OPD_OUT_OF_MEMORY;
    for (int64_t i = 0, first = 0; i < m->panels.count; i++, first += m->width)
        at[i] = (struct panel){first, min64(m->width, l->group_out - first), m->width, first, 0};
    m->panels.at = at;
    m->run_count = runs_add(m->runs, (struct span){0}, l->group_in, &(int64_t){0}) - m->runs;
    return OPD_OK;
}

/* Sets the setup's data and scratch, with all that follows from the sizes. */
static opd_status new_plan(opd_setup *setup)
{
    struct paired *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    plan(m, setup);
    setup->scratch_bytes = parts_bytes(&m->parts);
    setup->worker_scratch_bytes =
        (size_t)(m->pitch * m->width + m->tiled_block * (m->pitch + m->width + 3)) * sizeof(float);
    return m->is_matmul ? OPD_OK : regions_plan(&m->regions, &m->layer, setup);
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    TRY(setup->constant[1] ? new_plan(setup) : OPD_DECLINED);
    struct paired *m = setup->data;
    const struct paired *like = prepared->data;
    m->panels = like->panels;
    m->margin = like->margin;
    m->runs = like->runs;
    m->run_count = like->run_count;
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    struct paired *m = setup->data;
    TRY(list_panels_and_runs(m, setup));
    m->margin = margin_for(safe_ratio(m->layer.group_in), 1, m->layer.group_in);
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", m->layer.tiles->name,
             m->split.blocks, m->split.shares, m->block);
    char format[64];
    snprintf(format, sizeof format, "paired %s panels of %" PRId64, setup->kernel->op, m->width);
    const int64_t floats =
        m->panels_at + m->panels.count * m->panel_floats + survey_floats(&m->layer, &m->panels, 1);
    return setup->host->pack(setup, 1, format, (size_t)floats * sizeof(float), pack);
}

/* ---- Running ---- */

/* A block of rows, on its way through a share of the panels. */
struct task {
    const struct paired *plan;
    const float *packed;
    struct survey survey;
    struct paired_rows rows;
    float least_spread; /* The least that any of the rows has. */
    float *unscaled;
};

/* The spread that a row needs. A peak counts twice, as the weights multiply each other too. */
static float bound_of(const struct task *t, int64_t panel)
{
    const float peak = t->survey.peaks[panel];
    const float root = t->survey.deficits[panel] + t->plan->margin.reach * peak * peak;
    return root * root;
}

/* NULL for a panel that was left unscaled. */
static const float *input_scales_of(const struct task *t, int64_t panel)
{
    return isinf(t->survey.deficits[panel]) ? NULL : t->packed;
}

static void stage_block(struct task *t, const struct product *p, struct range share)
{
    t->rows.least_spread = INFINITY;
    for (int64_t i = share.begin; i < share.end; i++)
        if (bound_of(t, i) < t->rows.least_spread)
            t->rows.least_spread = bound_of(t, i);
    t->least_spread = t->plan->kernels->stage(p, t->survey.sizes, t->packed, &t->rows);
}

/* For a panel in which some rows need a plain sum. If many do, all get one. */
static void multiply_both_ways(struct task *t, const struct product *p, int64_t panel)
{
    const struct paired *m = t->plan;
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product plain = {0,         p->columns,  p->in,        p->out,  p->in_at,
                            p->out_at, t->unscaled, m->run_count, m->runs, .fusion = p->fusion};
    t->rows.least_spread = bound_of(t, panel);
    for (int64_t r = 0; r < p->rows; r++)
        if (t->rows.spreads[r] < t->rows.least_spread) {
            in_at[plain.rows] = p->in_at[r];
            out_at[plain.rows++] = p->out_at[r];
        }
    if (5 * plain.rows < p->rows) {
        m->kernels->multiply(p, &t->rows, m->adders.folds);
        plain.in_at = in_at;
        plain.out_at = out_at;
    } else {
        plain.rows = p->rows;
    }
    plain.ahead = p->ahead ? p->ahead : p->weights + m->panel_floats;
    if (plain.rows <= m->kernels->tile_rows) {
        plain.weights = p->weights;
        m->kernels->multiply_plainly(&plain, (struct range){0, m->layer.group_in},
                                     input_scales_of(t, panel));
        return;
    }
    m->kernels->unscale(p, m->layer.group_in, input_scales_of(t, panel), t->unscaled);
    m->layer.tiles->multiply(&plain);
}

static struct task task_in(const struct paired *m, const float *packed, float *scratch)
{
    float *values = scratch + m->pitch * m->width, *partial = values + m->tiled_block * m->pitch;
    float *scales = partial + m->tiled_block * m->width;
    return (struct task){
        m, packed, survey_in(m, packed),
        .rows = {values, scales, scales + m->tiled_block, scales + 2 * m->tiled_block,
                 .depth = m->layer.group_in,
                 .chunk = min64(floats_in(m->layer.blocking.strip) / m->width, LONGEST_SUM),
                 .partial = partial},
        .unscaled = scratch};
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct paired *m = call->data;
    const struct layer *l = &m->layer;
    const int64_t first = take_digit(&task, m->split.blocks) * m->block;
    const struct range share =
        split_evenly(m->panels.count, m->split.shares, take_digit(&task, m->split.shares));
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product p = {min64(m->block, m->rows - first), .in = call->inputs[l->in_slot],
                        .in_at = in_at, .out_at = out_at};
    if (m->is_matmul) {
        list_rows(call->setup->inputs[0], call->setup->outputs[0], first, p.rows, in_at);
        list_rows(call->setup->outputs[0], call->setup->outputs[0], first, p.rows, out_at);
    } else {
        const struct region whole = region_of(&m->regions, l, first);
        region_list_pixels(&whole, l, (struct range){first, first + p.rows}, in_at, out_at);
    }
    struct task t = task_in(m, call->inputs[1], scratch);
    t.rows.ahead_floats = ceil_div(p.rows * l->group_in, range_size(share));
    if (m->split.blocks == 1 && !task)
        prefetch_lead(t.packed + m->panels_at + share.begin * m->panel_floats,
                      range_size(share) * m->panel_floats);
    const bool is_plain = p.rows <= FEW_ROWS;
    if (!is_plain)
        stage_block(&t, &p, share);
    const bool is_part = m->parts.count > 1;
    const struct fusion fusion = is_part        ? (struct fusion){0}
                                 : m->is_matmul ? matmul_fusion(l, call)
                                                : layer_fusion(l, call);
    for (int64_t i = share.begin; i < share.end; i++) {
        p.columns = min64(m->width, l->group_out - i * m->width);
        p.out = is_part ? part_sums(&m->parts, call, task) : call->outputs[0];
        p.out += i * m->width;
        p.weights = t.packed + m->panels_at + i * m->panel_floats;
        p.fusion = fusion_at(fusion, i * m->width);
        if (fusion.bias && i + 1 < share.end)
            prefetch_lead(p.fusion.bias + m->width, m->width + 1);
        if (m->fetches_input)
            p.ahead = p.in + in_at[p.rows - 1] + (i - share.begin) * t.rows.ahead_floats;
        t.rows.least_spread = 0;
        if (is_plain)
            m->kernels->multiply_plainly(&p, part_terms(&m->parts, task), input_scales_of(&t, i));
        else if (t.least_spread >= bound_of(&t, i))
            m->kernels->multiply(&p, &t.rows, m->adders.folds);
        else
            multiply_both_ways(&t, &p, i);
        l->tiles->activate(&p);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct paired *m = call->data;
    call->host->parallel_for(call, call->setup->tasks, run_task, call);
    if (m->parts.count > 1)
        parts_finish(&m->parts, call);
    return OPD_OK;
}

#define PAIRED                                                                               \
    .size = sizeof(opd_kernel), .name = "paired", .layout = OPD_STRIDED,                     \
    .accuracy = OPD_ACCURACY_RELAXED, .keeps_nan = true, .query = query, .prepare = prepare, \
    .reshape = reshape, .execute = execute

const opd_kernel paired_conv2d_kernel = {PAIRED, .op = "conv2d",
                                         .features = FUSED | OPD_FEATURE_STRIDES,
                                         .user = &(const struct method){.name = "paired"}};
const opd_kernel paired_conv2d_grad_kernel = {PAIRED, .op = "conv2d_grad",
                                              .features = OPD_FEATURE_PASS(OPD_INPUT_GRAD),
                                              .user = &(const struct method){.name = "paired"}};
const opd_kernel paired_matmul_kernel = {PAIRED, .op = "matmul", .features = FUSED};
