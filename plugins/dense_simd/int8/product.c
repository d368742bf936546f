#include "product.h"

#include "../matrix_units/matrix_units.h"
#include "../product/operands.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 64 };

static int64_t depth_of(const struct int8_product *m)
{
    return m->layer.taps * m->layer.group_in;
}

/* ---- Planning ---- */

static void merge_groups(struct int8_product *m)
{
    struct layer *l = &m->layer;
    m->merged = clamp64(l->blocking.lanes / (l->p.out_channels / l->p.groups), 1, l->p.groups);
    while (l->p.groups % m->merged)
        m->merged--;
    l->p.groups /= m->merged;
    l->group_in = l->p.in_channels / l->p.groups;
    l->group_out = l->p.out_channels / l->p.groups;
}

/* Whether the input's own pixels are rows of units. */
static bool can_read_in_place(const struct int8_product *m, const opd_desc *input)
{
    const opd_conv_params *p = &m->layer.p;
    const struct format *k = &m->kernels->format;
    return !k->takes_whole_tiles && k->terms == UNIT_BYTES &&
           byte_form_of(input).flip == m->kernels->offset &&
           m->layer.group_in % ((int64_t)k->step * UNIT_BYTES) == 0 && volume(p->kernel) == 1 &&
           p->out[OPD_W] == m->rows && p->in[OPD_W] == m->rows && p->stride[OPD_W] == 1 &&
           !p->pad_before[OPD_D] && !p->pad_before[OPD_H];
}

/* Returns the estimated cycles. */
static double plan_on_kernels(struct int8_product *m, const opd_setup *setup)
{
    const struct format *format = &m->kernels->format;
    struct layer *l = &m->layer;
    struct blocking *b = &l->blocking;
    b->tile_rows = format->tile_rows;
    b->tile_vectors = b->widest_tile = l->format->tile_vectors;
    m->units = ceil_div(depth_of(m), format->terms);
    m->panels = panels_of(l);
    m->needs_row_sums = has_zero_points(setup->inputs[1]);
    m->reads_in_place = can_read_in_place(m, setup->inputs[0]);

    /* A product of a few rows is bound by reading the weights, as if it had eight. */
    const double work = (double)max64(8, m->rows * m->repeats) * (double)panels_size(m) / 2;
    const int threads = (int)ceil_div(useful_threads(work, setup->backend->threads), m->repeats);
    m->split = split_rows(b,
                          &(struct workload){m->rows, m->units, floats_in(l->p.out_channels),
                                             floats_in(panels_size(m)), m->panels.count, threads},
                          &m->block);
    m->block = min64(m->block, m->rows);

    const double rows = (double)round_up(m->rows, format->takes_whole_tiles ? b->tile_rows : 1);
    const double units = (double)format_units(format, depth_of(m));
    const double vectors = (double)m->panels.width / b->lanes;
    const double cycles =
        product_cycles(estimated_costs, b, rows, vectors, 2 * format->cycles.unit * units) +
        rows * vectors * (format->cycles.finish - 1) +
        rows * (double)(l->p.groups * m->split.shares) *
            (format->cycles.vector * units / b->lanes + format->cycles.row);
    return with_weight_traffic(estimated_costs, b, cycles, (double)panels_size(m),
                               (double)m->split.blocks) *
           makespan(m->split, threads);
}

/* The weights alone decide the packing. With few rows, vectors take over if they can read it. */
static void pick_kernels(struct int8_product *m, const opd_backend *backend)
{
    const struct dot_kernels *vectors = DOT_PICK(dot_kernels, backend),
                             *best = int8_matrices_of(backend);
    best = best && depth_of(m) >= best->least_depth ? best : vectors;
    m->layer.format = &best->format;
    m->kernels =
        m->rows < best->least_rows && vectors->format.terms == best->format.terms ? vectors : best;
}

static double plan(struct int8_product *m, const opd_setup *setup)
{
    ((const struct int8_operator *)setup->kernel->user)->describe(m, setup);
    m->layer.blocking = blocking_of(setup->backend);
    m->layer.taps = volume(m->layer.p.kernel);
    m->rows = m->layer.p.batch * volume(m->layer.p.out);
    merge_groups(m);
    pick_kernels(m, setup->backend);
    return plan_on_kernels(m, setup);
}

double product_cost(const opd_setup *setup)
{
    return nanoseconds(plan(&(struct int8_product){0}, setup));
}

/* Along the width, taps that are neighbours in memory make one run. */
static opd_status list_runs(struct int8_product *m, opd_setup *setup)
{
    const opd_conv_params *p = &m->layer.p;
    const bool joins = p->dilation[OPD_W] * m->layer.in.axis[OPD_W] == m->layer.group_in;
    const int64_t taps_in_run = joins ? p->kernel[OPD_W] : 1;
    m->run_count = volume(p->kernel) / taps_in_run;
    m->run_bytes = m->layer.group_in * taps_in_run;
    m->runs = setup->host->plan_allocate(setup, (size_t)m->run_count * sizeof *m->runs);
    if (!m->runs)
        return OPD_OUT_OF_MEMORY;
    m->input_bytes = (p->batch - 1) * m->layer.in.image + p->in_channels;
    for (int a = 0; a < OPD_AXES; a++)
        m->input_bytes += (p->in[a] - 1) * m->layer.in.axis[a];
    for (int64_t run = 0, tap[OPD_AXES]; run < m->run_count; run++) {
        unravel(run * taps_in_run, p->kernel, tap);
        for (int a = 0; a < OPD_AXES; a++) /* A tap that is further off is never inside. */
            m->runs[run] += min64(tap[a] * p->dilation[a], p->in[a]) * m->layer.in.axis[a];
    }
    return OPD_OK;
}

/* Places the buffers in a worker's scratch, and returns its size. */
static size_t lay_out_scratch(struct int8_product *m)
{
    const struct dot_kernels *k = m->kernels;
    m->pitch = round_up(m->units * UNIT_BYTES, (int64_t)k->lanes * UNIT_BYTES);
    const int64_t rows =
        k->format.takes_whole_tiles ? round_up(m->block, k->format.tile_rows) : m->block;
    m->row_sums_at = (size_t)round_up(rows * m->pitch + 2L * STAGE_SLACK, LINE_BYTES);
    m->row_terms_at = m->row_sums_at + (size_t)m->block * sizeof(int32_t);
    m->window_at = m->row_terms_at + (size_t)(m->block + 3) * sizeof(int32_t);
    m->own_at = (size_t)round_up((int64_t)m->window_at + depth_of(m) + STAGE_SLACK, LINE_BYTES);
    return m->own_at + k->scratch_bytes +
           (size_t)(k->format.terms == 2 ? m->units * UNIT_BYTES * m->panels.widest : 0);
}

/* Without a dot product of bytes, small constant weights may have faster kernels. Their plan keeps
 * the panels and tasks of the usual one, and takes no more scratch. */
static opd_status add_reduced(struct int8_product *m, opd_setup *setup)
{
    const struct dot_kernels *kernels =
        ISA_PICK_FROM(REDUCED_RANGE_BUILDS, dot_kernels, setup->backend, NULL);
    if (!kernels || m->kernels->format.terms == UNIT_BYTES || !setup->constant[1])
        return OPD_OK;
    struct int8_product *reduced = setup->host->plan_allocate(setup, sizeof *reduced);
    if (!reduced)
        return OPD_OUT_OF_MEMORY;
    *reduced = *m;
    reduced->kernels = kernels;
    reduced->layer.format = &kernels->format;
    plan_on_kernels(reduced, setup);
    reduced->panels = m->panels;
    reduced->split = m->split;
    reduced->block = m->block;
    lay_out_scratch(reduced);
    m->reduced = reduced;
    return OPD_OK;
}

/* `like` is NULL, or a plan of the same weights whose list of panels is to be shared. */
static opd_status new_plan(opd_setup *setup, const struct int8_product *like)
{
    struct int8_product *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    plan(m, setup);
    if (like)
        m->panels.at = like->panels.at;
    else
        TRY(panels_list(&m->panels, &m->layer, setup));
    TRY(list_runs(m, setup));
    setup->worker_scratch_bytes = lay_out_scratch(m);
    return add_reduced(m, setup);
}

opd_status product_reshape(opd_setup *setup, const opd_setup *prepared)
{
    return setup->constant[1] ? new_plan(setup, prepared->data) : OPD_DECLINED;
}

opd_status product_prepare(opd_setup *setup)
{
    TRY(new_plan(setup, NULL));
    const struct int8_product *m = setup->data;
    const struct format *packed = m->layer.format;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " rows", m->kernels->format.name,
             m->repeats * m->split.blocks, m->split.shares, m->block);
    char order[64];
    snprintf(order, sizeof order, "%s, groups by %" PRId64, setup->kernel->op, m->merged);
    const size_t bytes = filter_offset(m->reduced ? m->reduced : m, m->filters);
    const int64_t slack = packed->takes_whole_tiles ? packed->step * m->panels.widest : 0;
    return panels_request_packing(&m->layer, setup, 1, order, floats_in((int64_t)bytes) + slack,
                                  product_pack);
}

/* ---- Running ---- */

struct block {
    const struct int8_product *m;
    const uint8_t *in;
    int64_t group_at; /* The first channel. */
    struct byte_form form;
    char *scratch;
};

/* A window that takes in padding, or lies at the input's very end, is gathered tap by tap. */
static void stage_edge(const struct block *b, int64_t image, const int64_t *first, int64_t row)
{
    const struct int8_product *m = b->m;
    const opd_conv_params *p = &m->layer.p;
    uint8_t *window =
        memset(b->scratch + m->window_at, b->form.zero_point ^ b->form.flip, (size_t)depth_of(m));
    struct range taps[OPD_AXES];
    for (int a = 0; a < OPD_AXES; a++)
        taps[a] = range_inside(first[a], p->dilation[a], p->kernel[a], p->in[a]);
    const int64_t joined = m->run_bytes > m->layer.group_in ? range_size(taps[OPD_W]) : 1;
    for (int64_t z = taps[OPD_D].begin; z < taps[OPD_D].end; z++)
        for (int64_t y = taps[OPD_H].begin; y < taps[OPD_H].end; y++)
            for (int64_t x = taps[OPD_W].begin; x < taps[OPD_W].end; x += joined) {
                const int64_t tap[] = {z, y, x};
                ptrdiff_t at = image * m->layer.in.image + b->group_at;
                for (int a = 0; a < OPD_AXES; a++)
                    at += (first[a] + tap[a] * p->dilation[a]) * m->layer.in.axis[a];
                memcpy(window +
                           ((z * p->kernel[OPD_H] + y) * p->kernel[OPD_W] + x) * m->layer.group_in,
                       b->in + at, (size_t)(joined * m->layer.group_in));
            }
    m->kernels->stage(&(struct staging){window, 0, 1, (ptrdiff_t[]){0}, 1, depth_of(m),
                                        b->form.flip, b->scratch, row, m->pitch});
}

/* Some outputs of one line, whose number counts through the images and their other axes. */
static void stage_line(const struct block *b, int64_t line, struct range outputs, int64_t row)
{
    const struct int8_product *m = b->m;
    const opd_conv_params *p = &m->layer.p;
    const int64_t stride = p->stride[OPD_W], left = -p->pad_before[OPD_W];
    struct range inner = range_inside(left, stride, outputs.end,
                                      p->in[OPD_W] - (p->kernel[OPD_W] - 1) * p->dilation[OPD_W]);
    inner.begin = clamp64(inner.begin, outputs.begin, max64(outputs.begin, inner.end));
    int64_t first[OPD_AXES];
    ptrdiff_t at = b->group_at;
    for (int a = OPD_H; a >= 0; a--) {
        first[a] = take_digit(&line, p->out[a]) * p->stride[a] - p->pad_before[a];
        if (first[a] < 0 || first[a] + (p->kernel[a] - 1) * p->dilation[a] >= p->in[a])
            inner.end = inner.begin;
        else
            at += first[a] * m->layer.in.axis[a];
    }
    at += line * m->layer.in.image;
    const ptrdiff_t reach = at + m->runs[m->run_count - 1] + round_up(m->run_bytes, STAGE_SLACK);
    while (inner.end > inner.begin &&
           reach + (left + (inner.end - 1) * stride) * m->layer.in.axis[OPD_W] > m->input_bytes)
        inner.end--;

    for (int64_t x = outputs.begin, count = 1; x < outputs.end; x += count, row += count) {
        const bool is_inner = x >= inner.begin && x < inner.end;
        count = is_inner ? inner.end - x : 1;
        first[OPD_W] = left + x * stride;
        if (is_inner)
            m->kernels->stage(&(struct staging){b->in + at + first[OPD_W] * m->layer.in.axis[OPD_W],
                                                count > 1 ? stride * m->layer.in.axis[OPD_W] : 0,
                                                count, m->runs, m->run_count, m->run_bytes,
                                                b->form.flip, b->scratch, row, m->pitch});
        else
            stage_edge(b, line, first, row);
    }
}

/* Stages a block's rows, unless they can be read in place, and points `d` at them. */
static void stage_block(const struct block *b, int64_t first, struct dots *d)
{
    const struct int8_product *m = b->m;
    const int64_t width = m->layer.p.out[OPD_W];
    d->pitch = m->reads_in_place ? m->layer.in.axis[OPD_W] : m->pitch;
    d->in = m->reads_in_place ? (const char *)b->in + first * d->pitch + b->group_at : b->scratch;
    for (int64_t done = 0, count = 0; !m->reads_in_place && done < d->rows; done += count) {
        int64_t line = first + done;
        const int64_t x = take_digit(&line, width);
        count = min64(width - x, d->rows - done);
        stage_line(b, line, (struct range){x, x + count}, done);
    }
    d->row_terms = (const int32_t *)(b->scratch + m->row_terms_at);
    if (m->needs_row_sums)
        m->kernels->sum_rows(d, (int32_t *)(b->scratch + m->row_sums_at));
    if (m->kernels->pair_rows)
        m->kernels->pair_rows(d, (int32_t *)(b->scratch + m->row_terms_at));
}

struct execution {
    const opd_call *call;
    struct finish finish;
};

static void run_task(const void *arg, int64_t task, void *memory)
{
    const struct execution *e = arg;
    const opd_setup *setup = e->call->setup;
    const struct int8_product *m = e->call->data;
    const uint8_t *in = e->call->inputs[0];
    const char *packed = e->call->inputs[1];
    char *scratch = memory;
    m = ((const struct packing_header *)packed)->is_reduced ? m->reduced : m;
    const int64_t first = take_digit(&task, m->split.blocks) * m->block;
    const struct range share =
        split_evenly(m->panels.count, m->split.shares, take_digit(&task, m->split.shares));
    /* What is left of the task's number says which matrix of a batch it is for. */
    const opd_desc *a = setup->inputs[0], *b = setup->inputs[1], *output = setup->outputs[0];
    in += task ? offset_in(a, a->strides, output, 2, task) : 0;
    packed += filter_offset(m, task ? offset_in(b, NULL, output, 2, task) : 0);
    struct finish finish = e->finish;
    finish.filter_sums = (const int32_t *)(packed + panels_size(m));
    finish.input_offset = m->kernels->offset;
    struct dots d = {.rows = min64(m->block, m->rows - first), .units = m->units};
    struct destination to = {&finish, task * m->rows + first, 0,
                             m->needs_row_sums ? (int32_t *)(scratch + m->row_sums_at) : NULL};
    const int64_t column = column_bytes(m);
    format_enter(&m->kernels->format);
    for (int64_t i = share.begin; i < share.end; i++) {
        const struct panel *panel = &m->panels.at[i];
        d.is_first = i == share.begin;
        d.is_last = i + 1 == share.end;
        d.channels = (int)panel->columns;
        d.panel = packed + panel->before * column;
        d.ahead = d.panel + panel->width * column;
        d.ahead_bytes = d.is_last ? 0 : panel[1].width * column;
        if (d.is_first && m->split.blocks == 1) /* No earlier panel has prefetched it. */
            for (const char *at = d.panel; at < d.ahead; at += LINE_BYTES)
                __builtin_prefetch(at, 0, 2);
        if (d.is_first || panel->group != panel[-1].group)
            stage_block(
                &(struct block){m, in, panel->group * m->layer.group_in, finish.input, scratch},
                first, &d);
        to.channel = panel->first;
        m->kernels->multiply(&d, &to, scratch + m->own_at);
    }
    format_leave(&m->kernels->format);
}

opd_status product_execute(const opd_call *call)
{
    const struct int8_product *m = call->data;
    const struct execution e = {call, m->is_matmul ? finish_of_matmul(call) : finish_of_conv(call)};
    call->host->parallel_for(call, m->repeats * m->split.blocks * m->split.shares, run_task, &e);
    return OPD_OK;
}
