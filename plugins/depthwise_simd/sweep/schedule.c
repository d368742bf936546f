#include "schedule.h"

enum {
    BLOCK_ROWS = 64, /* The rows that two blocks both read are then a few percent of each. */
    ACROSS_SUMS = 8, /* Enough to keep the FMAs busy, where memory sets the pace. */
    LONG_RUN = 16,   /* Times the usual channels in a block, where little is read twice. */
    /* A thread that is done takes on its neighbour's tasks, but has to fetch their data from that
     * core. It pays only for tasks of this many multiply-adds. */
    TASK_PRODUCTS = 2000000,
};

/* A wide tile of one vector needs the fewest loads, but uses part of each cache line and counts
 * on finding it again for the next vector. Where lines do not last, two vectors do better. */
static void choose_tiles(struct schedule *s, const opd_conv_params *p,
                         const struct strip_kernels *kernels, bool crowded, bool is_short)
{
    const bool takes_two =
        (crowded || s->goes_across) && p->out_channels % (2 * (int64_t)kernels->lanes) == 0;
    struct tile_shape shape = {
        .vectors = 2, s->across.taps, s->across.stride, .is_short = is_short};
    s->width = takes_two ? kernels->list(shape, s->kernels) : 0;
    s->vectors = shape.vectors = s->width ? 2 : 1;
    if (!s->width)
        s->width = kernels->list(shape, s->kernels);
    if (s->goes_across)
        s->width = (int)min64(s->width, ACROSS_SUMS / s->vectors);
}

static int64_t cells(const opd_conv_params *p, int a, const struct axis *axis)
{
    return ceil_div(p->out[a], axis->out_step);
}

static int64_t most_channel_parts(const opd_conv_params *p)
{
    return max64(1, p->out_channels / LINE_FLOATS);
}

/* A block is one strip, with as many channels as keep a tile's inputs, outputs and weights in the
 * first-level cache. Where little would be found there again, longer runs of memory are worth more.
 */
static void cut_into_strips(struct schedule *s, const opd_conv_params *p, const struct blocking *b,
                            bool stages_input, bool takes_more)
{
    const int64_t rows = cells(p, OPD_H, &s->down), columns = cells(p, OPD_W, &s->across);
    s->column_parts = ceil_div(columns, s->width);
    const int64_t width = ceil_div(columns, s->column_parts);
    const int64_t reach = min64(axis_reach(&s->across, width), p->in[OPD_W]);
    const int64_t pixels = s->down.taps * (reach + s->across.taps) + width;
    const bool little_reuse = s->down.taps <= 3 && s->down.stride > 1;
    const int64_t room = floats_in(b->strip) * (little_reuse ? LONG_RUN : takes_more ? 2 : 1);
    const int64_t channels = round_up(ceil_div(room, pixels), LINE_FLOATS);
    s->channel_parts = min64(ceil_div(p->out_channels, channels), most_channel_parts(p));

    const int64_t staged_row = reach * clamp64(p->out_channels, LINE_FLOATS, channels);
    const int64_t tallest =
        stages_input ? max64(1, floats_in(b->block) / staged_row / s->down.stride) : BLOCK_ROWS;
    s->row_parts = ceil_div(rows, tallest);
}

/* The three rows that a 3x3 filter reads stay in L2. */
static void cut_into_bands(struct schedule *s, const opd_conv_params *p, const struct blocking *b)
{
    const int64_t widest =
        max64(s->width, floats_in(b->block) / p->out_channels / s->across.stride);
    s->channel_parts = 1;
    s->column_parts = ceil_div(p->out[OPD_W], widest);
    s->row_parts = ceil_div(p->out[OPD_H], BLOCK_ROWS);
}

static int64_t count_blocks(const struct schedule *s, const opd_conv_params *p)
{
    return p->batch * s->down.phases * s->row_parts * s->across.phases * s->column_parts *
           s->channel_parts;
}

/* Threads get rows of their own where there are enough: they keep them in the next layer, and the
 * hardware's prefetchers do not pull lines back and forth between them. */
static void share_out(struct schedule *s, const opd_conv_params *p, const struct demands *demands)
{
    const opd_conv_params *whole = demands->whole;
    enum { FEWEST_ROWS = 3 };       /* With fewer, a thread reads twice the rows that it writes. */
    enum { BLOCKS_PER_THREAD = 4 }; /* From here on, one more or less costs a thread little. */
    const int64_t rows = cells(p, OPD_H, &s->down);
    const double products = (double)(whole->batch * whole->out_channels * volume(whole->out)) *
                            (double)volume(whole->kernel);
    const int64_t busy = useful_threads(products, demands->threads);
    if (p->batch * s->down.phases < busy)
        s->row_parts = max64(s->row_parts, min64(round_up(s->row_parts, busy), rows / FEWEST_ROWS));
    while (count_blocks(s, p) < BLOCKS_PER_THREAD * busy && count_blocks(s, p) % busy &&
           s->row_parts < rows)
        s->row_parts++;
    s->blocks = count_blocks(s, p);
    const double rounds = products / (double)busy / TASK_PRODUCTS;
    s->tasks =
        rounds < (double)s->blocks ? min64(s->blocks, busy * max64(1, (int64_t)rounds)) : s->blocks;
}

/* How many floats would take the memory of the two images. */
static int64_t floats_of(const struct demands *demands)
{
    const opd_conv_params *p = demands->whole;
    return p->batch * (p->in_channels * volume(p->in) + p->out_channels * volume(p->out)) /
           (demands->is_short ? 2 : 1);
}

bool schedule_can_read_shorts(const opd_conv_params *p, const struct strip_kernels *kernels)
{
    const struct axis across = axis_of(p, OPD_W);
    strip_kernel *table[MAX_TILE_WIDTH][EDGE_KINDS] = {0};
    return kernels->list((struct tile_shape){1, across.taps, across.stride, .is_short = true},
                         table);
}

/* A 3x3 tile has about 26 lines, which four sets hold and two do not. A larger filter's overflow
 * eight. A copy cannot hide memory's latency, and is not repaid where little is read twice. */
bool schedule_gains_by_staging(const opd_conv_params *p, const struct demands *demands)
{
    enum { FEWEST_CELLS = 5 };
    const struct axis down = axis_of(p, OPD_H), across = axis_of(p, OPD_W);
    if (is_distant(&demands->blocking, floats_of(demands)) || down.taps < down.stride + 2 ||
        across.taps < across.stride + 2 || cells(p, OPD_H, &down) < FEWEST_CELLS ||
        cells(p, OPD_W, &across) < FEWEST_CELLS)
        return false;
    return sets_reached(p, &across, demands->is_short) <= (across.taps > 3 ? CROWDED_SETS : 2);
}

void schedule_make(struct schedule *s, const opd_conv_params *p,
                   const struct strip_kernels *kernels, const struct demands *demands)
{
    const struct blocking *b = &demands->blocking;
    const bool stages_input = demands->stages_input;
    *s = (struct schedule){.down = axis_of(p, OPD_H), .across = axis_of(p, OPD_W)};
    const int64_t floats = floats_of(demands);
    const bool distant = is_distant(b, floats),
               dilated = s->down.in_step > 1 || s->across.in_step > 1;
    const bool crowded = !stages_input && is_crowded(p, &s->across, demands->is_short);
    const bool streamed = floats > floats_in(b->l3) * 3 / 4; /* Most of it comes from memory. */
    const bool near = floats <= floats_in(b->l3) / 8;        /* Prefetching gains nothing. */
    s->goes_across = streamed && !stages_input && !dilated && s->down.taps <= 3;
    /* Nearer by, prefetching costs more than it saves where the kernel is bound by arithmetic
     * (larger filters) or by bandwidth (strides), or where the lines would not last. */
    const bool latency_bound = !near && !crowded && s->down.taps <= 3 && s->down.stride == 1;
    s->prefetches_input = !stages_input && (distant || latency_bound);
    s->prefetches_output = distant;

    const bool reads_shorts = demands->is_short && !stages_input;
    choose_tiles(s, p, kernels, crowded, reads_shorts);
    if (s->goes_across)
        cut_into_bands(s, p, b);
    else
        cut_into_strips(s, p, b, stages_input, crowded || reads_shorts);
    if (demands->keeps_channels_whole)
        s->channel_parts = 1;
    share_out(s, p, demands);
}

struct block schedule_block(const struct schedule *s, const opd_conv_params *p, int64_t index)
{
    const int64_t part = take_digit(&index, s->channel_parts);
    const struct range lines = split_evenly(p->out_channels / LINE_FLOATS, s->channel_parts, part);
    struct block block = {.channels = {lines.begin * LINE_FLOATS, lines.end * LINE_FLOATS}};
    if (part == s->channel_parts - 1)
        block.channels.end = p->out_channels;
    block.columns = axis_segment(p, OPD_W, &s->across, s->column_parts,
                                 take_digit(&index, s->across.phases * s->column_parts));
    block.rows = axis_segment(p, OPD_H, &s->down, s->row_parts,
                              take_digit(&index, s->down.phases * s->row_parts));
    block.image = index;
    return block;
}

static struct segment largest_segment(const opd_conv_params *p, int a, const struct axis *axis,
                                      int64_t parts)
{
    const int64_t outputs = ceil_div(cells(p, a, axis), parts);
    return (struct segment){.outputs = outputs,
                            .real = {0, min64(axis_reach(axis, outputs), p->in[a])}};
}

struct block schedule_bounds(const struct schedule *s, const opd_conv_params *p)
{
    const int64_t lines = ceil_div(p->out_channels / LINE_FLOATS, s->channel_parts) + 1;
    return (struct block){.rows = largest_segment(p, OPD_H, &s->down, s->row_parts),
                          .columns = largest_segment(p, OPD_W, &s->across, s->column_parts),
                          .channels = {0, lines * LINE_FLOATS}};
}
