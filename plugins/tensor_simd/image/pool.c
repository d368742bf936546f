/* Pooling in NHWC, and global averages of floats in NCHW too. */
#include "../int8/bytes.h"
#include "../kernels.h"
#include "../reduce/lines.h"

enum { TASK_READS = 65536 };

/* Whether it is a global average of floats. */
static bool averages_all(const opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const uint64_t partial = OPD_FEATURE_PADDING | OPD_FEATURE_DILATIONS | OPD_FEATURE_OVERHANG;
    return setup->key->dtype == OPD_F32 && setup->features & OPD_FEATURE_AVERAGE &&
           !(setup->features & partial) && volume(p->kernel) == volume(p->in);
}

static bool averages_planes(const opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    return averages_all(setup) && !is_bf16(setup->inputs[0]) && !is_bf16(setup->outputs[0]) &&
           (!is_channels_last(setup->inputs[0]) || p->channels == 1);
}

/* A global average of one image gives each thread the rows that it has just written, and has a
 * partial sum for each such band. Any other problem has 1 band. */
static int64_t count_bands(const opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    if (!averages_all(setup) || averages_planes(setup) || p->batch > 1 ||
        setup->inputs[0]->layout != OPD_NHWC)
        return 1;
    const double reads = (double)(p->channels * volume(p->in));
    return min64(useful_threads(4 * reads, setup->backend->threads), volume(p->in));
}

static opd_status query(opd_setup *setup)
{
    /* An average of planes is far faster than their transposition, and only takes f32. */
    const bool has_planes = setup->key->layout != OPD_ANY && !is_channels_last(setup->inputs[0]);
    const bool takes_bf16 = !(has_planes && averages_all(setup));
    keep_bf16(setup, takes_bf16, takes_bf16);
    defer_to_private_layouts(setup);
    opd_desc *ends[] = {setup->inputs[0], setup->outputs[0]};
    const bool planes = averages_planes(setup);
    for (int i = 0; i < 2; i++)
        if (planes || !is_channels_last(ends[i]))
            ends[i]->layout = planes ? OPD_ROW_MAJOR : OPD_NHWC;
    return OPD_OK;
}

static opd_status query_bytes(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    if (setup->features & OPD_FEATURE_AVERAGE && volume(p->in) > INT32_MAX / UINT8_MAX &&
        (double)p->kernel[OPD_D] * (double)p->kernel[OPD_H] * (double)p->kernel[OPD_W] >
            (double)INT32_MAX / UINT8_MAX)
        return setup->host->fail(OPD_DECLINED, "a window's sum could overflow 32 bits");
    for (int i = 0; i < 2; i++) {
        const struct byte_form form = byte_form_of(i ? setup->outputs[0] : setup->inputs[0]);
        if (form.zero_point < 0 || form.zero_point > UINT8_MAX)
            return setup->host->fail(OPD_DECLINED, "a zero point is outside its type's range");
    }
    return query(setup);
}

static void add_pixels(const opd_call *call, struct windows w, int64_t pixels, ptrdiff_t step)
{
    w.pixels = w.taps[OPD_D] = w.taps[OPD_H] = 1;
    w.channels = ((const opd_pool_params *)call->params)->channels;
    w.taps[OPD_W] = pixels;
    w.tap_step[OPD_W] = step;
    ISA_PICK(window_kernels, call->setup->backend->isa)->average(&w);
}

static void average_band(const void *arg, int64_t band, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_pool_params *p = call->params;
    const opd_desc *input = call->setup->inputs[0];
    const struct range pixels = split_evenly(volume(p->in), count_bands(call->setup), band);
    const struct windows w = {(const char *)call->inputs[0] +
                                  opd_bytes_for(input->dtype, pixels.begin * p->channels),
                              (float *)call->scratch + band * round_up(p->channels, LINE_FLOATS),
                              .scale = 1 / (double)volume(p->in), .short_in = is_bf16(input)};
    add_pixels(call, w, range_size(pixels), p->channels);
}

/* A task takes some rows of the output, or where those are few, some channels of one. */
struct pool_args {
    const opd_call *call;
    int64_t rows, row_block, channel_block, tasks;
    struct range whole; /* The pixels of a row whose windows lie wholly inside it. */
};

static struct pool_args share_out(const opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const int64_t reach = (p->kernel[OPD_W] - 1) * p->dilation[OPD_W],
                  threads = setup->backend->threads;
    struct pool_args args = {NULL, p->batch * p->out[OPD_D] * p->out[OPD_H], 1, p->channels,
                             .whole = range_inside(-p->pad_before[OPD_W], p->stride[OPD_W],
                                                   p->out[OPD_W], p->in[OPD_W] - reach)};
    double row_reads = (double)p->out[OPD_W] * (double)p->channels;
    for (int a = 0; a < OPD_AXES; a++)
        row_reads *= (double)p->kernel[a];
    if (row_reads < TASK_READS)
        args.row_block = (int64_t)(TASK_READS / row_reads);
    else if (args.rows < threads)
        args.channel_block = round_up(ceil_div(p->channels, threads), LINE_FLOATS);
    args.tasks = ceil_div(args.rows, args.row_block) * ceil_div(p->channels, args.channel_block);
    return args;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const int64_t bands = count_bands(setup);
    if (bands > 1)
        setup->scratch_bytes = (size_t)(bands * round_up(p->channels, LINE_FLOATS)) * sizeof(float);
    setup->tasks = bands > 1 ? bands : share_out(setup).tasks;
    if (averages_planes(setup))
        lines_declare(setup, (struct line_job){.outer = p->batch * p->channels, volume(p->in), 1});
    DECLARE_WINDOW(setup, p, p->out[OPD_H] > 1);
    return OPD_OK;
}

static struct range taps_inside(const opd_pool_params *p, int a, int64_t out)
{
    return range_inside(out * p->stride[a] - p->pad_before[a], p->dilation[a], p->kernel[a],
                        p->in[a]);
}

static int64_t taps_with_padding(const opd_pool_params *p, int a, int64_t out)
{
    return range_size(range_inside(out * p->stride[a], p->dilation[a], p->kernel[a],
                                   p->pad_before[a] + p->in[a] + p->pad_after[a]));
}

static void pool_bytes(const opd_call *call, const struct windows *w, ptrdiff_t from, ptrdiff_t to)
{
    const opd_setup *setup = call->setup;
    const struct byte_kernels *kernels = ISA_PICK(byte_kernels, setup->backend->isa);
    const struct byte_ends ends = {(const uint8_t *)call->inputs[0] + from,
                                   (uint8_t *)call->outputs[0] + to, byte_form_of(setup->inputs[0]),
                                   byte_form_of(setup->features & OPD_FEATURE_REQUANTIZE
                                                    ? setup->outputs[0]
                                                    : setup->inputs[0])};
    (setup->features & OPD_FEATURE_MAX ? kernels->maximum : kernels->average)(w, &ends);
}

static void pool_pixels(const opd_call *call, int64_t image, const int64_t *at, int64_t pixels,
                        struct range channels)
{
    const opd_pool_params *p = call->params;
    const opd_desc *input = call->setup->inputs[0], *output = call->setup->outputs[0];
    const int last = input->rank - 1;
    struct windows w = {.pixels = pixels,
                        .channels = range_size(channels),
                        .in_step = pixels > 1 ? p->stride[OPD_W] * input->strides[last] : 0,
                        .out_step = output->strides[last]};
    int64_t first[OPD_AXES];
    double divisor = 1;
    for (int a = 0; a < OPD_AXES; a++) {
        const struct range taps = taps_inside(p, a, at[a]);
        w.taps[a] = range_size(taps);
        w.tap_step[a] = w.taps[a] > 1 ? p->dilation[a] * input->strides[last - OPD_W + a] : 0;
        first[a] =
            w.taps[a] ? at[a] * p->stride[a] - p->pad_before[a] + taps.begin * p->dilation[a] : 0;
        divisor *=
            (double)(call->setup->features & OPD_FEATURE_COUNT_PAD ? taps_with_padding(p, a, at[a])
                                                                   : w.taps[a]);
    }
    w.scale = divisor > 0 ? 1 / divisor : 0;
    const ptrdiff_t from = image_offset(input, image, channels.begin, first);
    const ptrdiff_t to = image_offset(output, image, channels.begin, at);
    if (opd_is_int8(input->dtype)) {
        pool_bytes(call, &w, from, to);
        return;
    }
    w.in = (const char *)call->inputs[0] + from * opd_element_bytes(input->dtype);
    w.out = (char *)call->outputs[0] + to * opd_element_bytes(output->dtype);
    w.short_in = is_bf16(input);
    w.short_out = is_bf16(output);
    const struct window_kernels *kernels = ISA_PICK(window_kernels, call->setup->backend->isa);
    (call->setup->features & OPD_FEATURE_MAX ? kernels->maximum : kernels->average)(&w);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct pool_args *args = arg;
    const opd_pool_params *p = args->call->params;
    const struct range channels = take_block(&task, p->channels, args->channel_block);
    for (int64_t row = task * args->row_block;
         row < min64(args->rows, (task + 1) * args->row_block); row++) {
        int64_t image = row, at[OPD_AXES] = {0};
        at[OPD_H] = take_digit(&image, p->out[OPD_H]);
        at[OPD_D] = take_digit(&image, p->out[OPD_D]);
        for (int64_t pixels = 0; at[OPD_W] < p->out[OPD_W]; at[OPD_W] += pixels) {
            pixels = at[OPD_W] == args->whole.begin ? max64(1, range_size(args->whole)) : 1;
            pool_pixels(args->call, image, at, pixels, channels);
        }
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_pool_params *p = call->params;
    if (averages_planes(call->setup))
        return lines_run(call, (struct line_job){AVERAGE_LINES, p->batch * p->channels,
                                                 volume(p->in), .inner = 1});

    const int64_t bands = count_bands(call->setup);
    if (bands > 1) {
        call->host->parallel_for(call, bands, average_band, call);
        const struct windows w = {call->scratch, call->outputs[0], .scale = 1,
                                  .short_out = is_bf16(call->setup->outputs[0])};
        add_pixels(call, w, bands, round_up(p->channels, LINE_FLOATS));
        return OPD_OK;
    }

    struct pool_args args = share_out(call->setup);
    args.call = call;
    call->host->parallel_for(call, args.tasks, run_task, &args);
    return OPD_OK;
}

#define FLOAT_POOL .features = OPD_FEATURE_ANY_POOL, .query = query, .prepare = prepare, STORES_BF16
#define BYTE_POOL .features = OPD_FEATURE_ANY_POOL | OPD_FEATURE_REQUANTIZE, .query = query_bytes

const opd_kernel pool_list[] = {
    VECTOR_KERNEL("pool2d", "windows", FLOAT_POOL, .execute = execute),
    VECTOR_KERNEL("pool3d", "windows", FLOAT_POOL, .execute = execute),
    BYTE_KERNEL("pool2d", "byte_windows", BYTE_POOL, .execute = execute),
    BYTE_KERNEL("pool3d", "byte_windows", BYTE_POOL, .execute = execute),
    {0}};
