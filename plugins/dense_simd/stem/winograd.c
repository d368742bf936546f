/* A stem with a tall filter, by Winograd's algorithm down the rows alone. Along them the taps stay
 * terms of a plain sum, which keeps that long enough to repay the transforms; and the input's
 * transform takes whole staged rows, so no lane is idle. A task takes one segment of a row of
 * tiles:
 *
 *     input -> rows[row][line][x] -> patches[plane][part][line][x] -> sums[plane][x][column]
 *
 *     packing: the panels, their survey, and weights[panel][plane][part][tap][channel][column]
 */
#include "lines.h"

#include "../cost/cost.h"
#include "../direct/direct.h"
#include "../guard/tiles.h"
#include "../kernels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* In outputs: a segment, and the part of it whose sums are transformed while they are near. */
enum { SEGMENT = 128, CHUNK = 24, WIDEST_PANEL = 64 };

struct stem {
    struct lines lines;
    struct tiling tiling;
    struct tile_guard guard;
    int64_t run;     /* The terms in a row of the filter. */
    int64_t present; /* The parts that have a last tap, and so work for the last plane. */
    struct direct *direct;
    struct span *steps;
};

static opd_status plan(struct stem *s, const opd_setup *setup)
{
    const struct lines lines = lines_plan(setup, SEGMENT);
    struct tiling tiling;
    TRY(tiling_plan_rows(&tiling, &lines.layer, setup));
    *s = (struct stem){.lines = lines, .tiling = tiling};
    const struct layer *l = &s->lines.layer;
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    s->run = l->p.kernel[OPD_W] * l->group_in;
    while (s->present < y->parts &&
           tiling_first_tap(y, (int)s->present) + (y->taps - 1L) * y->stride < l->p.kernel[OPD_H])
        s->present++;
    return OPD_OK;
}

static int64_t count_tasks(const struct stem *s)
{
    return s->lines.layer.p.batch * s->tiling.axis[OPD_H].tiles * s->lines.segments;
}

static opd_status query(opd_setup *setup)
{
    const double SPARE_ROWS = 3; /* Those of a last register tile, on average. */
    struct stem s;
    TRY(lines_settle(setup));
    TRY(plan(&s, setup));
    const struct layer *l = &s.lines.layer;
    const struct tiled_axis *y = &s.tiling.axis[OPD_H];
    TRY(tiling_accepts_activation(&s.tiling, l, setup));
    const double vectors = (double)s.lines.panels.width / l->blocking.lanes;
    const double terms = (double)(((y->side - 1L) * y->parts + s.present) * s.run);
    const double tile = (fmax(vectors, l->costs[COST_ONE_VECTOR]) * (terms / 2 + y->side) +
                         vectors * transform_cycles(&s.tiling, l)) +
                        l->costs[COST_STEM_TILE] * (double)s.lines.panels.count +
                        tile_guard_cycles(l, &s.tiling);
    const double staging =
        tiling_span(y) * lines_staging_cycles(&s.lines) +
        y->parts * (double)s.lines.row / l->blocking.lanes * transform_cycles(&s.tiling, l);
    layer_declare(l, setup, count_tasks(&s), y->tile);
    setup->cost = nanoseconds((tile * ((double)s.lines.segment + SPARE_ROWS) + staging) *
                              (double)ceil_div(count_tasks(&s), l->threads));
    return OPD_OK;
}

/* ---- Packing ---- */

static int64_t plain_depth(const struct stem *s)
{
    return s->lines.layer.taps * s->lines.layer.group_in;
}

static int64_t plane_depth(const struct stem *s)
{
    return s->tiling.axis[OPD_H].parts * s->run;
}

/* Where the transformed weights start, after panels that are `before` wide in all. */
static int64_t weights_at(const struct stem *s, int64_t before)
{
    const struct panels *panels = &s->lines.panels;
    return panels->width * plain_depth(s) + survey_floats(&s->lines.layer, panels, 1) +
           before * s->tiling.planes * plane_depth(s);
}

static struct survey survey_in(const struct stem *s, const opd_call *call, const float *packed)
{
    struct survey survey = {&s->lines.layer,
                            &s->lines.panels,
                            packed,
                            plain_depth(s),
                            least_transformed_weight(call->setup->backend),
                            .phases = 1};
    survey_place(&survey, packed + s->lines.panels.width * survey.pitch);
    return survey;
}

static void transform_panel(const struct stem *s, const struct panel *panel, float *packed)
{
    static const _Alignas(64) float zeros[WIDEST_PANEL];
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    const float *plain = packed + panel->before * plain_depth(s), *taps[MOST_SIDE];
    for (int64_t k = 0; k < plane_depth(s); k++) {
        for (int i = 0; i < y->taps; i++) {
            const int row = tiling_first_tap(y, (int)(k / s->run)) + i * y->stride;
            taps[i] = row < s->lines.layer.p.kernel[OPD_H]
                          ? plain + (row * s->run + k % s->run) * panel->width
                          : zeros;
        }
        s->tiling.kind->filter(
            taps,
            (struct planes){packed + weights_at(s, panel->before) + k * panel->width,
                            plane_depth(s) * panel->width},
            panel->width);
    }
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct stem *s = call->data;
    const struct panels *panels = &s->lines.panels;
    const struct survey survey = survey_in(s, call, packed);
    for (int64_t i = 0; i < panels->count; i++) {
        panel_pack(&s->lines.layer, desc, source, &panels->at[i],
                   (float *)packed + panels->at[i].before * survey.pitch);
        survey_columns(&survey, i);
    }
    if (survey_conclude(&survey))
        return OPD_OK;
    survey_channels(&survey);
    for (int64_t i = 0; i < panels->count; i++)
        if (survey_deficits(&survey, i, s->guard.margin.level))
            transform_panel(s, &panels->at[i], packed);
    survey_conclude(&survey);
    return OPD_OK;
}

/* ---- Planning ---- */

static int64_t patch_plane(const struct stem *s)
{
    return odd_lines(s->tiling.axis[OPD_H].parts * s->lines.row + LINE_SLACK);
}

static int64_t sum_plane(const struct stem *s)
{
    return odd_lines(CHUNK * s->lines.panels.widest);
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    struct stem *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    TRY(prepared && !setup->constant[OPD_CONV_FILTER] ? OPD_DECLINED : plan(s, setup));
    const struct layer *l = &s->lines.layer;
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    struct span *end = s->steps =
        setup->host->plan_allocate(setup, (size_t)plane_depth(s) * sizeof *end);
    if (!end)
        return OPD_OUT_OF_MEMORY;
    for (int part = 0; part < y->parts; part++)
        end = lines_list_row(&s->lines, (struct span){part * s->lines.row, end - s->steps}, end);
    TRY(panels_list(&s->lines.panels, l, setup));
    TRY(direct_prepare_fallback(setup, NULL, &s->direct));
    tile_guard_plan(&s->guard, l, &s->tiling, s->lines.segment);
    const int64_t floats =
        s->tiling.planes * (patch_plane(s) + sum_plane(s)) + tiling_span(y) * s->lines.row;
    setup->worker_scratch_bytes =
        max_size(setup->worker_scratch_bytes,
                 (size_t)max64(floats, tile_guard_scratch_floats(&s->guard)) * sizeof(float));
    setup->scratch_bytes =
        (size_t)s->tiling.tiles * sizeof(doubts) + (size_t)(l->p.batch * volume(l->p.out));
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(reshape(setup, NULL));
    const struct stem *s = setup->data;
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    snprintf(setup->detail, sizeof setup->detail, "%s, F(%dx1, %dx1), %" PRId64 " tasks",
             s->lines.layer.tiles->name, y->tile, y->taps, count_tasks(s));
    char order[64];
    snprintf(order, sizeof order, "rows of F(%d, %d) at strides %d, %d", y->tile, y->taps,
             y->stride, s->tiling.axis[OPD_W].stride);
    return panels_request_packing(&s->lines.layer, setup, OPD_CONV_FILTER, order,
                                  weights_at(s, s->lines.panels.width), pack);
}

/* ---- Running ---- */

struct task {
    const struct stem *plan;
    const opd_call *call;
    struct window window;
    int64_t y;            /* The tiles' first row, which may lie above the output. */
    const doubts *doubts; /* From the row's first tile on. */
    float *patches, *sums;
};

static void transform_input(const struct task *t)
{
    const struct stem *s = t->plan;
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    float *rows = t->sums + s->tiling.planes * sum_plane(s);
    const float *patch[MOST_SIDE];
    lines_stage(&s->lines, t->call->inputs[OPD_CONV_INPUT], t->window, rows);
    for (int part = 0; part < y->parts; part++) {
        for (int i = 0; i < y->side; i++)
            patch[i] = rows + (tiling_first_tap(y, part) + i * y->stride) * s->lines.row;
        s->tiling.kind->input(patch, (struct range){0, s->lines.row},
                              (struct planes){t->patches + part * s->lines.row, patch_plane(s)});
    }
}

static void multiply_planes(const struct task *t, const struct panel *panel, struct range chunk)
{
    const struct stem *s = t->plan;
    const struct layer *l = &s->lines.layer;
    const float *weights =
        (const float *)t->call->inputs[OPD_CONV_FILTER] + weights_at(s, panel->before);
    ptrdiff_t at[CHUNK];
    for (int i = 0; i < CHUNK; i++)
        at[i] = i * panel->width;
    struct line_product line = {
        {range_size(chunk), panel->width, .out_at = at, .steps = s->steps},
        .folding = {1, (int)(panel->width / l->blocking.lanes), l->blocking.lanes}};
    for (int64_t plane = 0; plane < s->tiling.planes; plane++) {
        line.product.in =
            t->patches + plane * patch_plane(s) + chunk.begin - t->window.outputs.begin;
        line.product.out = t->sums + plane * sum_plane(s);
        line.product.weights = weights + plane * plane_depth(s) * panel->width;
        line.product.count = plane < s->tiling.planes - 1 ? plane_depth(s) : s->present * s->run;
        ISA_PICK(line_kernels, l->isa)->multiply(&line);
    }
}

static void transform_output(const struct task *t, const struct panel *panel, struct range chunk)
{
    const struct stem *s = t->plan;
    const struct layer *l = &s->lines.layer;
    const int tile = s->tiling.axis[OPD_H].tile;
    const struct range inside = range_inside(t->y, 1, tile, l->p.out[OPD_H]);
    const doubts outside = ~(((doubts)1 << inside.end) - ((doubts)1 << inside.begin));
    ptrdiff_t at[MOST_SIDE], written[CHUNK * MOST_SIDE];
    struct product p = {.columns = panel->columns,
                        .out = (float *)t->call->outputs[0] + panel->first,
                        .out_at = written,
                        .fusion = fusion_at(layer_fusion(l, t->call), panel->first)};
    for (int64_t x = chunk.begin; x < chunk.end; x++) {
        const doubts left_out = t->doubts[x] | outside;
        const ptrdiff_t first =
            t->window.image * l->out.image + t->y * l->out.axis[OPD_H] + x * l->out.axis[OPD_W];
        for (int i = 0; i < tile; i++) {
            written[p.rows] = at[i] = left_out >> i & 1 ? OUTSIDE : first + i * l->out.axis[OPD_H];
            p.rows += at[i] != OUTSIDE;
        }
        s->tiling.kind->output(
            (struct planes){t->sums + (x - chunk.begin) * panel->width, sum_plane(s)}, p.columns,
            &(struct outlet){p.out, at, left_out << (64 - tile) == 0, &p.fusion});
    }
    l->tiles->activate(&p);
}

static bool has_work(const struct task *t, struct range outputs)
{
    doubts all = ALL_DOUBTED;
    for (int64_t x = outputs.begin; x < outputs.end; x++)
        all &= t->doubts[x];
    return all != ALL_DOUBTED;
}

struct stem_args {
    const opd_call *call;
    struct guard_call guard;
};

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const struct stem_args *args = arg;
    const struct stem *s = args->call->data;
    const struct tiled_axis *y = &s->tiling.axis[OPD_H];
    const struct panels *panels = &s->lines.panels;
    const int64_t width = s->lines.layer.p.out[OPD_W];
    const struct range outputs =
        split_evenly(width, s->lines.segments, take_digit(&index, s->lines.segments));
    const struct corner corner = tiling_corner(&s->tiling, &s->lines.layer, index * width);
    const int64_t top = corner.y * y->stride - y->pad;
    const struct task t = {s,
                           args->call,
                           {corner.image, {top, top + tiling_span(y)}, outputs},
                           corner.y,
                           args->guard.doubts + index * width,
                           scratch,
                           (float *)scratch + s->tiling.planes * patch_plane(s)};
    tile_guard_run(&args->guard,
                   (struct range){index * width + outputs.begin, index * width + outputs.end},
                   scratch);
    if (has_work(&t, outputs))
        transform_input(&t);
    for (const struct panel *panel = panels->at; panel < panels->at + panels->count; panel++)
        for (int64_t x = outputs.begin; x < outputs.end; x += CHUNK) {
            const struct range chunk = {x, min64(x + CHUNK, outputs.end)};
            if (!has_work(&t, chunk))
                continue;
            multiply_planes(&t, panel, chunk);
            transform_output(&t, panel, chunk);
        }
}

static opd_status execute(const opd_call *call)
{
    const struct stem *s = call->data;
    const struct layer *l = &s->lines.layer;
    const float *packed = call->inputs[OPD_CONV_FILTER];
    const size_t pixels = (size_t)(l->p.batch * volume(l->p.out));
    struct stem_args args = {call,
                             {&s->guard, survey_in(s, call, packed),
                              .in = call->inputs[OPD_CONV_INPUT], .doubts = call->scratch}};
    struct guard_call *guard = &args.guard;
    if (isinf(guard->survey.worst[0])) {
        direct_run(s->direct, call, packed, NULL);
        return OPD_OK;
    }
    guard->reach = s->guard.margin.reach * guard->survey.worst[1];
    guard->is_doubted = memset(guard->doubts + s->tiling.tiles, 0, pixels);
    call->host->parallel_for(call, count_tasks(s), run_task, &args);
    if (memchr(guard->is_doubted, 1, pixels))
        direct_run(s->direct, call, packed, guard->is_doubted);
    return OPD_OK;
}

const opd_kernel winograd_stem_kernel = {.size = sizeof(opd_kernel),
                                         .op = "conv2d",
                                         .name = "winograd_stem",
                                         .layout = OPD_STRIDED,
                                         .features = OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING |
                                                     OPD_FEATURE_ASYMMETRIC_PADDING | FUSED,
                                         .accuracy = OPD_ACCURACY_RELAXED,
                                         .keeps_nan = true,
                                         .query = query,
                                         .prepare = prepare,
                                         .reshape = reshape,
                                         .execute = execute};
