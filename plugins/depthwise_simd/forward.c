/* The forward convolution. The microkernels add a per-channel bias and clamp. For anything else
 * they write a tile to scratch, and the shared epilogue takes it from there to the output. */
#include "forward.h"

#include "../common/epilogue.h"
#include "schedule.h"
#include "stage.h"

#include <inttypes.h>
#include <stdio.h>

struct forward {
    struct schedule schedule;
    int64_t lanes;
    const struct stager *stager;     /* NULL if the kernels read the input itself. */
    const struct epilogue *epilogue; /* NULL if they write the output itself. */
    bool kernels_add_bias;
    size_t tile_bytes;  /* At the start of scratch, before the staged input. */
    struct strip strip; /* What all strips have in common. */
};

/* With 8 lanes, one vector to a group, and 20 channels:
 *
 *     group 0: tap 0 [c0..c7]   tap 1 [c0..c7]   ...
 *     group 1: tap 0 [c8..c15]  tap 1 [c8..c15]  ...
 *     group 2: tap 0 [c12..c19] tap 1 [c12..c19] ...   overlaps, so that no load is partial
 */
static opd_status pack_filter(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed)
{
    const struct forward *f = call->data;
    const int64_t channels = desc->dims[0], group = f->schedule.vectors * f->lanes;
    float *to = packed;
    for (int64_t next = 0; next < channels; next += group) {
        const int64_t first = clamp64(next, 0, channels - group);
        for (int64_t y = 0; y < desc->dims[2]; y++)
            for (int64_t x = 0; x < desc->dims[3]; x++) {
                const float *tap =
                    (const float *)source + y * desc->strides[2] + x * desc->strides[3];
                for (int64_t c = first; c < first + group; c++)
                    *to++ = c < channels ? tap[c * desc->strides[0]] : 0;
            }
    }
    return OPD_OK;
}

/* False if the activation is more than a clamp. */
static bool set_clamp(struct strip *strip, const opd_activation_params *activation)
{
    const opd_activation kind = activation->kind;
    if (kind != OPD_RELU && kind != OPD_RELU6 && kind != OPD_CLIP)
        return kind == OPD_IDENTITY;
    strip->clamping = kind == OPD_RELU ? CLAMP_BELOW : CLAMP_BOTH;
    strip->low = kind == OPD_CLIP ? (float)activation->alpha : 0;
    strip->high = kind == OPD_CLIP ? (float)activation->beta : 6;
    return true;
}

/* A tile with all the channels is one run of memory, and is prefetched in order. */
static struct lookahead lookahead(ptrdiff_t offset, ptrdiff_t column, int64_t columns, bool one_run)
{
    const ptrdiff_t bytes = sizeof(float);
    return (struct lookahead){offset * bytes, (one_run ? columns : 1) * bytes,
                              (one_run ? LINE_FLOATS : column) * bytes};
}

/* Aims at the next tile going down, and at the one after that going across. In the input it takes
 * only the rows and columns that no earlier tile has read. */
static void set_lookahead(struct strip *strip, const struct schedule *s, int64_t width)
{
    const bool one_run = s->channel_parts == 1 && s->across.in_step == 1;
    const ptrdiff_t tiles = s->goes_across ? 2 : 1;
    const ptrdiff_t fresh = (strip->rows - s->down.stride) * strip->in_row +
                            (strip->taps - strip->stride) * strip->in_column;
    if (s->prefetches_input)
        strip->in_ahead = lookahead(fresh + tiles * strip->in_advance, strip->in_column,
                                    width * strip->stride, one_run);
    if (s->prefetches_output)
        strip->out_ahead = lookahead(tiles * strip->out_advance, strip->out_column, width, one_run);
}

static ptrdiff_t out_row_of(const struct schedule *s, const opd_conv_params *p)
{
    return s->down.out_step * p->out[OPD_W] * p->out_channels;
}

static void set_geometry(struct strip *strip, const struct forward *f, const opd_conv_params *p)
{
    const struct schedule *s = &f->schedule;
    strip->in_column = s->across.in_step * p->in_channels;
    strip->in_row = s->down.in_step * p->in[OPD_W] * p->in_channels;
    strip->out_column = s->across.out_step * p->out_channels;
    strip->in_advance = s->goes_across ? s->width * s->across.stride * strip->in_column
                                       : s->down.stride * strip->in_row;
    strip->out_advance = s->goes_across ? s->width * strip->out_column : out_row_of(s, p);
    strip->filter_group = volume(p->kernel) * s->vectors * f->lanes;
    strip->taps = s->across.taps;
    strip->stride = s->across.stride;
}

static void ask_for_scratch(opd_setup *setup, struct forward *f, const struct block *most)
{
    const size_t pixel_bytes = (size_t)range_size(most->channels) * sizeof(float);
    f->tile_bytes = f->epilogue ? (size_t)f->schedule.width * pixel_bytes : 0;
    const int64_t staged =
        f->stager ? range_size(most->rows.real) * range_size(most->columns.real) : 0;
    setup->worker_scratch_bytes = f->tile_bytes + (size_t)staged * pixel_bytes;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const opd_isa isa = setup->backend->isa;
    struct forward *f = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    setup->data = f;
    const struct strip_kernels *kernels = ISA_PICK(strip_kernels, isa);
    f->lanes = kernels->lanes;
    const bool narrow = p->out_channels < f->lanes;
    if (narrow || setup->features & (OPD_FEATURE_MULTIPLIER | OPD_FEATURE_RELU_BEFORE))
        f->stager = ISA_PICK(stager, isa);
    if (narrow || setup->features & (OPD_FEATURE_FULL_BIAS | OPD_FEATURE_RESIDUAL) ||
        !set_clamp(&f->strip, p->activation))
        f->epilogue = ISA_PICK(epilogue_f32, isa);
    f->kernels_add_bias = !narrow && setup->features & OPD_FEATURE_BIAS;

    const struct schedule *s = &f->schedule;
    schedule_make(&f->schedule, p, kernels, f->stager, setup->backend->threads);
    set_geometry(&f->strip, f, p);
    const struct block most = schedule_bounds(s, p);
    ask_for_scratch(setup, f, &most);
    if (!f->kernels_add_bias) {
        f->strip.bias =
            setup->host->plan_allocate(setup, (size_t)most.channels.end * sizeof(float));
        if (!f->strip.bias)
            return OPD_OUT_OF_MEMORY;
    }

    const int64_t group = s->vectors * f->lanes;
    char format[64];
    snprintf(format, sizeof format, "groups of %" PRId64 " channels", group);
    snprintf(setup->detail, sizeof setup->detail,
             "%s, tiles of up to %d pixels going %s, %" PRId64 " task%s%s", kernels->name, s->width,
             s->goes_across ? "across" : "down", s->tasks, s->tasks == 1 ? "" : "s",
             f->stager ? ", staged input" : "");
    const int64_t packed = round_up(p->out_channels, group) * volume(p->kernel);
    return setup->host->pack(setup, OPD_CONV_FILTER, format, (size_t)packed * sizeof(float),
                             pack_filter);
}

/* A block on its way through the kernels. The strip's pointers are to the block's first tile. */
struct job {
    const opd_call *call;
    const struct forward *f;
    struct block block;
    struct strip strip;
    ptrdiff_t out_row;
    float *tile; /* In scratch. */
};

static void stage_input(struct job *job, float *scratch)
{
    const opd_conv_params *p = job->call->params;
    const struct range rows = job->block.rows.real, columns = job->block.columns.real;
    struct strip *s = &job->strip;
    const struct staging staging = {.from = s->input + rows.begin * s->in_row +
                                            columns.begin * s->in_column,
                                    .from_row = s->in_row,
                                    .from_column = s->in_column,
                                    .rows = range_size(rows),
                                    .columns = range_size(columns),
                                    .in_channels = p->in_channels,
                                    .channels = job->block.channels,
                                    .multiplier = p->out_channels / p->in_channels,
                                    .relu = p->relu_before,
                                    .to = scratch,
                                    .to_column = round_up(s->channels, job->f->lanes)};
    job->f->stager->run(&staging);
    s->in_column = staging.to_column;
    s->in_row = staging.columns * s->in_column;
    s->in_advance = job->f->schedule.down.stride * s->in_row;
    s->input = scratch - rows.begin * s->in_row - columns.begin * s->in_column;
}

/* Channels that do not fill a vector get one that overlaps its neighbour. */
static void run_kernel(strip_kernel *kernel, struct strip *s, int64_t lanes)
{
    const int64_t channels = s->channels, last = channels - lanes;
    s->channels = channels & -lanes;
    kernel(s);
    if (s->channels < channels) {
        struct strip rest = *s;
        rest.input += last;
        rest.output += last;
        rest.bias += last;
        rest.filter += s->channels / lanes * s->filter_group;
        rest.channels = lanes;
        rest.in_ahead.step = 0;
        kernel(&rest);
    }
    s->channels = channels;
}

static void run_through_epilogue(const struct job *job, strip_kernel *kernel, struct strip s,
                                 int64_t width)
{
    const opd_conv_params *p = job->call->params;
    const float *bias = job->call->inputs[OPD_CONV_BIAS],
                *residual = job->call->inputs[OPD_CONV_RESIDUAL];
    const bool full_bias = job->call->setup->features & OPD_FEATURE_FULL_BIAS;
    float *output = job->call->outputs[0];
    struct epilogue_block block = {.rows = width,
                                   .columns = range_size(job->block.channels),
                                   .out_stride = s.out_column,
                                   .in = job->tile,
                                   .in_stride = s.channels,
                                   .bias_stride = full_bias ? s.out_column : 0,
                                   .residual_weight = p->residual_weight,
                                   .activation = p->activation};
    ptrdiff_t at = s.output - output;
    const int64_t tiles = s.tiles;
    s.output = job->tile;
    s.out_column = s.channels;
    s.tiles = 1;
    s.out_ahead.step = 0;
    for (int64_t i = 0; i < tiles; i++, s.input += s.in_advance, at += s.out_advance) {
        run_kernel(kernel, &s, job->f->lanes);
        block.out = output + at;
        block.bias = full_bias ? bias + at : job->f->kernels_add_bias ? NULL : bias;
        block.residual = residual ? residual + at : NULL;
        job->f->epilogue->run(&block);
    }
}

/* The taps of `outputs` outputs from number `first` that fall on real cells. */
static struct range real_taps(const struct axis *axis, const struct segment *segment, int64_t first,
                              int64_t outputs)
{
    const int64_t start = first * axis->stride, reach = axis_reach(axis, outputs);
    const int64_t begin = clamp64(segment->real.begin - start, 0, reach);
    return (struct range){begin, clamp64(segment->real.end - start, begin, reach)};
}

static enum edge edge_of(const struct axis *axis, struct range real, int64_t width)
{
    const int64_t left = real.begin, right = axis_reach(axis, width) - real.end,
                  usual = axis->taps / 2;
    if ((left && left != usual) || (right && right != usual))
        return MASKED;
    return left && right ? BOTH : left ? LEFT : right ? RIGHT : INNER;
}

/* How many tiles of `size` outputs, from output `first` on, can share one call: all those that
 * touch no padding, or else just the one. */
static int64_t alike_tiles(const struct axis *axis, const struct segment *segment, int64_t first,
                           int64_t size)
{
    if (range_size(real_taps(axis, segment, first, size)) < axis_reach(axis, size))
        return 1;
    const int64_t end =
        min64(segment->outputs, (segment->real.end - axis->taps) / axis->stride + 1);
    return (end - first) / size;
}

static void run_strip(const struct job *job, int64_t y, int64_t x, int64_t width, int64_t tiles)
{
    const struct schedule *schedule = &job->f->schedule;
    const struct range rows = real_taps(&schedule->down, &job->block.rows, y, 1);
    struct strip s = job->strip;
    s.input += (y * schedule->down.stride + rows.begin) * s.in_row + x * s.stride * s.in_column;
    s.output += y * job->out_row + x * s.out_column;
    s.filter += rows.begin * s.taps * schedule->vectors * job->f->lanes;
    s.rows = range_size(rows);
    s.real_columns = real_taps(&schedule->across, &job->block.columns, x, width);
    s.tiles = tiles;
    set_lookahead(&s, schedule, width);
    strip_kernel *kernel =
        schedule->kernels[width - 1][edge_of(&schedule->across, s.real_columns, width)];
    if (job->f->epilogue)
        run_through_epilogue(job, kernel, s, width);
    else
        run_kernel(kernel, &s, job->f->lanes);
}

static void walk_block(const struct job *job)
{
    const struct schedule *s = &job->f->schedule;
    const struct segment *rows = &job->block.rows, *columns = &job->block.columns;
    for (int64_t y = 0, tiles = 0; !s->goes_across && y < rows->outputs; y += tiles) {
        tiles = alike_tiles(&s->down, rows, y, 1);
        run_strip(job, y, 0, columns->outputs, tiles);
    }
    for (int64_t y = 0; s->goes_across && y < rows->outputs; y++)
        for (int64_t x = 0; x < columns->outputs;) {
            const int64_t width = min64(s->width, columns->outputs - x);
            const int64_t tiles = alike_tiles(&s->across, columns, x, width);
            run_strip(job, y, x, width, tiles);
            x += tiles * width;
        }
}

static void compute_block(const opd_call *call, struct block block, char *scratch)
{
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    const int64_t channel = block.channels.begin;
    const int64_t in_pixel =
        (block.image * p->in[OPD_H] + block.rows.in_first) * p->in[OPD_W] + block.columns.in_first;
    const int64_t out_pixel = (block.image * p->out[OPD_H] + block.rows.out_first) * p->out[OPD_W] +
                              block.columns.out_first;
    struct job job = {call, f, block, f->strip, out_row_of(&f->schedule, p), (float *)scratch};
    struct strip *s = &job.strip;
    s->input = (const float *)call->inputs[OPD_CONV_INPUT] + in_pixel * p->in_channels;
    s->output = (float *)call->outputs[0] + out_pixel * p->out_channels + channel;
    s->filter = (const float *)call->inputs[OPD_CONV_FILTER] + channel * volume(p->kernel);
    s->channels = max64(range_size(block.channels), f->lanes);
    if (f->kernels_add_bias)
        s->bias = (const float *)call->inputs[OPD_CONV_BIAS] + channel;
    if (f->stager)
        stage_input(&job, (float *)(scratch + f->tile_bytes));
    else
        s->input += channel;
    walk_block(&job);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct schedule *s = &((const struct forward *)call->data)->schedule;
    const struct range blocks = split_evenly(s->blocks, s->tasks, task);
    for (int64_t i = blocks.begin; i < blocks.end; i++) {
        const struct block block = schedule_block(s, call->params, i);
        if (block.rows.outputs && block.columns.outputs)
            compute_block(call, block, scratch);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct forward *f = call->data;
    call->host->parallel_for(call, f->schedule.tasks, run_task, call);
    return OPD_OK;
}

const opd_kernel forward_kernel = {.size = sizeof(opd_kernel),
                                   .op = "depthwise_conv2d",
                                   .name = "strips",
                                   .layout = OPD_NHWC,
                                   .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                                   .keeps_nan = true,
                                   .prepare = prepare,
                                   .execute = execute};
