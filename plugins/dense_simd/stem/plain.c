/* A stem by plain sums along its lines. A task stages a block of rows, and multiplies each.
 *
 *     packing: the panels, whether they are finite, and if rows share a vector, the weights for
 * that
 */
#include "lines.h"

#include "../../common/finite.h"
#include "../cost/cost.h"
#include "../direct/direct.h"
#include "../kernels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct stem {
    struct lines lines;
    struct folding folding;       /* Its fold is 0 unless rows share a vector. */
    int64_t depth, block, blocks; /* Blocks of output rows, in one image. */
    struct direct *direct;
    struct span *steps;
    ptrdiff_t *out_at;
};

static int64_t input_rows(const opd_conv_params *p, int64_t outputs)
{
    return (outputs - 1) * p->stride[OPD_H] + (p->kernel[OPD_H] - 1) * p->dilation[OPD_H] + 1;
}

static struct stem plan(const opd_setup *setup)
{
    enum { MOST_BLOCK = 8, TASKS_PER_THREAD = 4 };
    struct stem s = {.lines = lines_plan(setup, MOST_SEGMENT)};
    const struct layer *l = &s.lines.layer;
    if (s.lines.panels.count == 1)
        s.folding = folding_for(l->group_out, 4, l->blocking.lanes);
    s.depth = l->taps * l->group_in;
    const int64_t rows = l->p.batch * l->p.out[OPD_H] * s.lines.segments;
    s.block = clamp64(l->threads > 1 ? rows / TASKS_PER_THREAD / l->threads : rows, 1,
                      min64(MOST_BLOCK, l->p.out[OPD_H]));
    s.blocks = ceil_div(l->p.out[OPD_H], s.block);
    return s;
}

static int64_t count_tasks(const struct stem *s)
{
    return s->lines.layer.p.batch * s->blocks * s->lines.segments;
}

static opd_status query(opd_setup *setup)
{
    const double SPARE_ROWS = 4; /* Those of a last tile, on average. */
    TRY(lines_settle(setup));
    const struct stem s = plan(setup);
    const struct layer *l = &s.lines.layer;
    const double width = (double)(s.folding.fold ? folded_width(s.folding) : s.lines.panels.width) /
                         l->blocking.lanes;
    const double row = l->costs[COST_STEM_ROW] * (double)s.lines.panels.count +
                       width * ((double)s.lines.segment + SPARE_ROWS) *
                           ((double)s.depth / 2 * (s.folding.fold ? l->costs[COST_FOLDED] : 1) +
                            l->costs[COST_STORE]);
    const double task = (double)l->p.out[OPD_H] / (double)s.blocks * row +
                        (double)input_rows(&l->p, s.block) * lines_staging_cycles(&s.lines);
    layer_declare(l, setup, count_tasks(&s), 1);
    setup->cost = nanoseconds(task * (double)ceil_div(count_tasks(&s), l->threads));
    return OPD_OK;
}

static int64_t flag_at(const struct stem *s)
{
    return s->lines.panels.width * s->depth;
}

static int64_t folded_at(const struct stem *s)
{
    return flag_at(s) + LINE_FLOATS;
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct stem *s = call->data;
    const struct panels *panels = &s->lines.panels;
    const struct folding f = s->folding;
    float *plain = packed;
    for (const struct panel *panel = panels->at; panel < panels->at + panels->count; panel++)
        panel_pack(&s->lines.layer, desc, source, panel, plain + panel->before * s->depth);
    plain[flag_at(s)] = all_below(plain, flag_at(s), INFINITY);
    for (int64_t c = 0; f.fold && c < folded_width(f); c++) {
        float *to = plain + folded_at(s) + folded_offset(f, 0, c);
        for (int64_t k = 0; k < s->depth; k++, to += (ptrdiff_t)f.vectors * f.lanes)
            for (int i = 0; i < f.fold; i++)
                to[i] = plain[k * panels->width + c];
    }
    return OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    const opd_host *host = setup->host;
    struct stem *s = setup->data = host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    if (prepared && !setup->constant[OPD_CONV_FILTER])
        return OPD_DECLINED;
    *s = plan(setup);
    const struct layer *l = &s->lines.layer;
    struct span *end = s->steps = host->plan_allocate(setup, (size_t)s->depth * sizeof *end);
    s->out_at = host->plan_allocate(setup, (size_t)s->lines.segment * sizeof *s->out_at);
    if (!s->steps || !s->out_at)
        return OPD_OUT_OF_MEMORY;
    for (int64_t y = 0; y < l->p.kernel[OPD_H]; y++)
        end = lines_list_row(
            &s->lines, (struct span){y * l->p.dilation[OPD_H] * s->lines.row, end - s->steps}, end);
    for (int64_t x = 0; x < s->lines.segment; x++)
        s->out_at[x] = x * l->out.axis[OPD_W];
    TRY(panels_list(&s->lines.panels, l, setup));
    TRY(direct_prepare_fallback(setup, NULL, &s->direct));
    const int64_t floats = input_rows(&l->p, s->block) * s->lines.row + LINE_SLACK;
    setup->worker_scratch_bytes =
        max_size(setup->worker_scratch_bytes, (size_t)floats * sizeof(float));
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(reshape(setup, NULL));
    const struct stem *s = setup->data;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %d pixel%s to a vector, %" PRId64 " tasks of %" PRId64 " rows",
             s->lines.layer.tiles->name, s->folding.fold ? s->folding.fold : 1,
             s->folding.fold ? "s" : "", count_tasks(s), s->block);
    return panels_request_packing(&s->lines.layer, setup, OPD_CONV_FILTER, "lines",
                                  folded_at(s) + s->depth * s->folding.vectors * s->folding.lanes,
                                  pack);
}

/* An output row prefetches the input that the same row of the next block adds. */
static void look_ahead(const struct stem *s, const float *in, struct window w, int64_t y,
                       struct line_product *line)
{
    const struct layer *l = &s->lines.layer;
    const int64_t first = w.rows.end + y * l->p.stride[OPD_H];
    line->ahead_count = 0;
    line->ahead_step = l->p.stride[OPD_W] * s->lines.inner;
    for (int64_t row = max64(0, first); row < min64(first + l->p.stride[OPD_H], l->p.in[OPD_H]);
         row++)
        for (int64_t c = 0; c < l->group_in; c += s->lines.inner)
            line->ahead[line->ahead_count++] = in + w.image * l->in.image + c * l->in.channel +
                                               row * l->in.axis[OPD_H] +
                                               w.outputs.begin * line->ahead_step;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct stem *s = call->data;
    const struct layer *l = &s->lines.layer;
    const struct panels *panels = &s->lines.panels;
    const float *in = call->inputs[OPD_CONV_INPUT], *packed = call->inputs[OPD_CONV_FILTER];
    const struct range outputs =
        split_evenly(l->p.out[OPD_W], s->lines.segments, take_digit(&task, s->lines.segments));
    const struct range rows =
        split_evenly(l->p.out[OPD_H], s->blocks, take_digit(&task, s->blocks));
    const int64_t top = rows.begin * l->p.stride[OPD_H] - l->p.pad_before[OPD_H];
    const struct window w = {task, {top, top + input_rows(&l->p, range_size(rows))}, outputs};
    const struct fusion fusion = layer_fusion(l, call);
    struct line_product line = {
        {range_size(outputs), .out_at = s->out_at, .count = s->depth, .steps = s->steps},
        .folding = s->folding};
    struct product *p = &line.product;
    lines_stage(&s->lines, in, w, scratch);
    for (int64_t y = 0; y < range_size(rows); y++) {
        const ptrdiff_t out = w.image * l->out.image + (rows.begin + y) * l->out.axis[OPD_H] +
                              outputs.begin * l->out.axis[OPD_W];
        p->in = (const float *)scratch + y * l->p.stride[OPD_H] * s->lines.row;
        look_ahead(s, in, w, y, &line);
        for (const struct panel *panel = panels->at; panel < panels->at + panels->count; panel++) {
            if (!s->folding.fold)
                line.folding =
                    (struct folding){1, (int)(panel->width / l->blocking.lanes), l->blocking.lanes};
            p->columns = panel->columns;
            p->weights = packed + (s->folding.fold ? folded_at(s) : panel->before * s->depth);
            p->out = (float *)call->outputs[0] + out + panel->first;
            p->fusion = fusion_at(fusion, panel->first);
            p->fusion.addend = fusion.addend ? p->fusion.addend + out : NULL;
            ISA_PICK(line_kernels, l->isa)->multiply(&line);
            l->tiles->activate(p);
            line.ahead_count = 0;
        }
    }
}

static opd_status execute(const opd_call *call)
{
    const struct stem *s = call->data;
    const float *packed = call->inputs[OPD_CONV_FILTER];
    if (packed[flag_at(s)] != 0)
        call->host->parallel_for(call, count_tasks(s), run_task, call);
    else
        direct_run(s->direct, call, packed, NULL);
    return OPD_OK;
}

const opd_kernel stem_kernel = {.size = sizeof(opd_kernel),
                                .op = "conv2d",
                                .name = "stem",
                                .layout = OPD_STRIDED,
                                .features =
                                    (OPD_FEATURE_ANY_GEOMETRY & ~OPD_FEATURE_GROUPS) | FUSED,
                                .keeps_nan = true,
                                .query = query,
                                .prepare = prepare,
                                .reshape = reshape,
                                .execute = execute};
