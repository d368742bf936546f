#include "sweep.h"

#include <inttypes.h>
#include <stdio.h>

int64_t sweep_filter_floats(const struct sweep *f)
{
    return round_up(f->p.out_channels, f->lanes) * volume(f->p.kernel);
}

/* With 8 lanes and 20 channels:
 *
 *     vector 0: tap 0 [c0..c7]   tap 1 [c0..c7]   ...
 *     vector 1: tap 0 [c8..c15]  tap 1 [c8..c15]  ...
 *     vector 2: tap 0 [c12..c19] tap 1 [c12..c19] ...   overlaps, so that no load is partial
 */
void sweep_pack(const struct sweep *f, const float *source, const int64_t strides[3], float *packed)
{
    const int64_t channels = f->p.out_channels, lanes = f->lanes;
    for (int64_t next = 0; next < channels; next += lanes) {
        const int64_t first = clamp64(next, 0, channels - lanes);
        for (int64_t y = 0; y < f->p.kernel[OPD_H]; y++)
            for (int64_t x = 0; x < f->p.kernel[OPD_W]; x++) {
                const float *tap = source + y * strides[1] + x * strides[2];
                for (int64_t c = first; c < first + lanes; c++)
                    *packed++ = c < channels ? tap[c * strides[0]] : 0;
            }
    }
}

static ptrdiff_t bytes_of(bool is_short)
{
    return is_short ? 2 : 4;
}

/* A tile with all the channels is one run of memory, and is prefetched in order. */
static struct lookahead lookahead(ptrdiff_t offset, ptrdiff_t column, int64_t columns, bool one_run,
                                  ptrdiff_t bytes)
{
    return (struct lookahead){offset, (one_run ? columns : 1) * bytes,
                              one_run ? LINE_FLOATS * (ptrdiff_t)sizeof(float) : column};
}

/* Aims at the next tile going down, and at the one after that going across. In the input it takes
 * only the rows and columns that no earlier tile has read. */
static void set_lookahead(struct strip *strip, const struct sweep *f, int64_t width)
{
    const struct schedule *s = &f->schedule;
    const bool one_run = s->channel_parts == 1 && s->across.in_step == 1;
    const ptrdiff_t tiles = s->goes_across ? 2 : 1;
    const ptrdiff_t fresh = (strip->rows - s->down.stride) * strip->in_row +
                            (strip->taps - strip->stride) * strip->in_column;
    if (s->prefetches_input)
        strip->in_ahead = lookahead(fresh + tiles * strip->in_advance, strip->in_column,
                                    width * strip->stride, one_run, bytes_of(f->short_in));
    if (s->prefetches_output)
        strip->out_ahead =
            lookahead(tiles * strip->out_advance, strip->out_column, width,
                      one_run && strip->out_column == strip->channels * bytes_of(f->short_out),
                      bytes_of(f->short_out));
}

static void set_geometry(struct sweep *f)
{
    const opd_conv_params *p = &f->p;
    const struct schedule *s = &f->schedule;
    struct strip *strip = &f->strip;
    strip->in_column = s->across.in_step * p->in_channels * bytes_of(f->short_in);
    strip->in_row = s->down.in_step * p->in[OPD_W] * p->in_channels * bytes_of(f->short_in);
    strip->out_column = s->across.out_step * f->out_column * bytes_of(f->short_out);
    strip->short_out = f->short_out && !f->finish;
    strip->in_advance = s->goes_across ? s->width * s->across.stride * strip->in_column
                                       : s->down.stride * strip->in_row;
    strip->out_advance = s->goes_across ? s->width * strip->out_column
                                        : s->down.out_step * f->out_row * bytes_of(f->short_out);
    strip->filter_vector = volume(p->kernel) * f->lanes;
    strip->taps = s->across.taps;
    strip->stride = s->across.stride;
}

/* From one staged pixel to the next. */
static int64_t staged_pitch(const struct sweep *f, int64_t channels)
{
    return channels <= LINE_FLOATS ? round_up(channels, f->lanes) : odd_lines(channels);
}

static void ask_for_scratch(opd_setup *setup, struct sweep *f, const struct block *most)
{
    const int64_t channels = range_size(most->channels);
    f->tile_bytes = f->finish ? (size_t)(f->schedule.width * channels) * sizeof(float) : 0;
    const int64_t staged =
        f->stager ? range_size(most->rows.real) * range_size(most->columns.real) : 0;
    const size_t bytes =
        f->tile_bytes + (size_t)(staged * staged_pitch(f, channels)) * sizeof(float);
    if (bytes > setup->worker_scratch_bytes)
        setup->worker_scratch_bytes = bytes;
}

static struct demands demands_of(const struct sweep *f, const opd_setup *setup)
{
    const opd_conv_params *p = &f->p;
    struct demands demands = {setup->params,           setup->backend->threads,     false,
                              f->keeps_channels_whole, blocking_of(setup->backend), f->short_in};
    demands.stages_input =
        is_under_a_vector(setup, p->out_channels) || p->out_channels > p->in_channels ||
        p->relu_before || schedule_gains_by_staging(p, &demands) ||
        (f->short_in && !schedule_can_read_shorts(p, ISA_PICK(strip_kernels, setup->backend->isa)));
    return demands;
}

bool sweep_reads_shorts(const struct sweep *f, const opd_setup *setup)
{
    return f->short_in && !demands_of(f, setup).stages_input;
}

opd_status sweep_prepare(struct sweep *f, opd_setup *setup)
{
    const opd_conv_params *p = &f->p;
    const struct strip_kernels *kernels = ISA_PICK(strip_kernels, setup->backend->isa);
    const struct demands demands = demands_of(f, setup);
    const struct schedule *s = &f->schedule;
    f->lanes = kernels->lanes;
    if (demands.stages_input)
        f->stager = ISA_PICK(stager, setup->backend->isa);
    schedule_make(&f->schedule, p, kernels, &demands);
    set_geometry(f);
    const struct block most = schedule_bounds(s, p);
    ask_for_scratch(setup, f, &most);
    if (!f->adds_bias)
        f->strip.bias =
            setup->host->plan_allocate(setup, (size_t)most.channels.end * sizeof(float));
    return f->adds_bias || f->strip.bias ? OPD_OK : OPD_OUT_OF_MEMORY;
}

void sweep_describe(const struct sweep *f, opd_setup *setup)
{
    const struct schedule *s = &f->schedule;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, tiles of up to %d pixels going %s, %" PRId64 " task%s%s",
             ISA_PICK(strip_kernels, setup->backend->isa)->name, s->width,
             s->goes_across ? "across" : "down", s->tasks, s->tasks == 1 ? "" : "s",
             f->stager ? ", staged input" : "");
}

/* A block on its way through the kernels. The strip's pointers are to the block's first tile. */
struct block_pass {
    const opd_call *call;
    const struct sweep *f;
    struct block block;
    struct strip strip;
    ptrdiff_t out_row; /* In bytes. */
    float *tile;       /* In scratch. */
};

static void stage_input(struct block_pass *pass, float *scratch)
{
    const opd_conv_params *p = &pass->f->p;
    const struct range rows = pass->block.rows.real, columns = pass->block.columns.real;
    const ptrdiff_t bytes = bytes_of(pass->f->short_in);
    struct strip *s = &pass->strip;
    const struct staging staging = {.from = s->input + rows.begin * s->in_row +
                                            columns.begin * s->in_column,
                                    .from_row = s->in_row / bytes,
                                    .from_column = s->in_column / bytes,
                                    .rows = range_size(rows),
                                    .columns = range_size(columns),
                                    .in_channels = p->in_channels,
                                    .channels = pass->block.channels,
                                    .multiplier = p->out_channels / p->in_channels,
                                    .relu = p->relu_before,
                                    .to = scratch,
                                    .to_column = staged_pitch(pass->f, s->channels),
                                    .is_short = pass->f->short_in};
    pass->f->stager->run(&staging);
    s->in_column = staging.to_column * bytes_of(false);
    s->in_row = staging.columns * s->in_column;
    s->in_advance = pass->f->schedule.down.stride * s->in_row;
    s->input = (char *)scratch - rows.begin * s->in_row - columns.begin * s->in_column;
}

/* Channels that do not fill a vector get one that overlaps its neighbour. */
static void run_kernel(strip_kernel *kernel, struct strip *s, const struct sweep *f)
{
    const int64_t lanes = f->lanes, channels = s->channels, last = channels - lanes;
    s->channels = channels & -lanes;
    kernel(s);
    if (s->channels < channels) {
        struct strip rest = *s;
        rest.input += last * bytes_of(f->short_in && !f->stager);
        rest.output += last * bytes_of(s->short_out);
        rest.bias += last;
        rest.filter += s->channels / lanes * s->filter_vector;
        rest.channels = lanes;
        rest.in_ahead.step = 0;
        kernel(&rest);
    }
    s->channels = channels;
}

static void run_through_finisher(const struct block_pass *pass, strip_kernel *kernel,
                                 struct strip s, int64_t width)
{
    const int shift = pass->f->short_out ? 1 : 2; /* From bytes to elements. */
    struct finished_tile tile = {pass->tile,
                                 s.channels,
                                 width,
                                 range_size(pass->block.channels),
                                 (s.output - (char *)pass->call->outputs[0]) >> shift,
                                 s.out_column >> shift};
    const int64_t tiles = s.tiles;
    s.output = (char *)pass->tile;
    s.out_column = s.channels * bytes_of(false);
    s.tiles = 1;
    s.out_ahead.step = 0;
    for (int64_t i = 0; i < tiles;
         i++, s.input += s.in_advance, tile.at += s.out_advance >> shift) {
        run_kernel(kernel, &s, pass->f);
        pass->f->finish(pass->call, &tile);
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

static void run_strip(const struct block_pass *pass, int64_t y, int64_t x, int64_t width,
                      int64_t tiles)
{
    const struct schedule *schedule = &pass->f->schedule;
    const struct range rows = real_taps(&schedule->down, &pass->block.rows, y, 1);
    struct strip s = pass->strip;
    s.input += (y * schedule->down.stride + rows.begin) * s.in_row + x * s.stride * s.in_column;
    s.output += y * pass->out_row + x * s.out_column;
    s.filter += rows.begin * s.taps * pass->f->lanes;
    s.rows = range_size(rows);
    s.real_columns = real_taps(&schedule->across, &pass->block.columns, x, width);
    s.tiles = tiles;
    set_lookahead(&s, pass->f, width);
    strip_kernel *kernel =
        schedule->kernels[width - 1][edge_of(&schedule->across, s.real_columns, width)];
    if (pass->f->finish)
        run_through_finisher(pass, kernel, s, width);
    else
        run_kernel(kernel, &s, pass->f);
}

static void walk_block(const struct block_pass *pass)
{
    const struct schedule *s = &pass->f->schedule;
    const struct segment *rows = &pass->block.rows, *columns = &pass->block.columns;
    for (int64_t y = 0, tiles = 0; !s->goes_across && y < rows->outputs; y += tiles) {
        tiles = alike_tiles(&s->down, rows, y, 1);
        run_strip(pass, y, 0, columns->outputs, tiles);
    }
    for (int64_t y = 0; s->goes_across && y < rows->outputs; y++)
        for (int64_t x = 0; x < columns->outputs;) {
            const int64_t width = min64(s->width, columns->outputs - x);
            const int64_t tiles = alike_tiles(&s->across, columns, x, width);
            run_strip(pass, y, x, width, tiles);
            x += tiles * width;
        }
}

static void compute_block(const struct sweep *f, const opd_call *call, struct sweep_memory memory,
                          struct block block)
{
    const opd_conv_params *p = &f->p;
    const int64_t channel = block.channels.begin;
    const int64_t in_pixel =
        (block.image * p->in[OPD_H] + block.rows.in_first) * p->in[OPD_W] + block.columns.in_first;
    const ptrdiff_t in_bytes = bytes_of(f->short_in), out_bytes = bytes_of(f->short_out);
    const ptrdiff_t out_first = f->out_first + block.image * f->out_image +
                                block.rows.out_first * f->out_row +
                                block.columns.out_first * f->out_column + channel;
    struct block_pass pass = {call,
                              f,
                              block,
                              f->strip,
                              f->schedule.down.out_step * f->out_row * out_bytes,
                              (float *)memory.scratch};
    struct strip *s = &pass.strip;
    s->input = (const char *)memory.input + in_pixel * p->in_channels * in_bytes;
    s->output = (char *)call->outputs[0] + out_first * out_bytes;
    s->filter = memory.filter + channel * volume(p->kernel);
    s->channels = max64(range_size(block.channels), f->lanes);
    if (f->adds_bias)
        s->bias = (const float *)call->inputs[OPD_CONV_BIAS] + channel;
    if (f->stager)
        stage_input(&pass, (float *)(memory.scratch + f->tile_bytes));
    else
        s->input += channel * in_bytes;
    walk_block(&pass);
}

void sweep_run(const struct sweep *f, const opd_call *call, struct sweep_memory memory,
               struct range blocks)
{
    for (int64_t i = blocks.begin; i < blocks.end; i++) {
        const struct block block = schedule_block(&f->schedule, &f->p, i);
        if (block.rows.outputs && block.columns.outputs)
            compute_block(f, call, memory, block);
    }
}
