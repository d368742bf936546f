#include "int8.h"

#include "../../common/simd/blocking.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { UNIT_BYTES = 4, MOST_BAND_BYTES = 8 << 20 };

struct bands {
    const struct byte_band_kernels *kernels;
    int depth, offset;
    int64_t chunk, units; /* The channels of a chunk, and the units of a window. */
    int64_t width;        /* Of the padded input, as far as it is read. */
    int64_t rows, bands;  /* The output's rows in a band, and the bands in an image. */
    ptrdiff_t taps[];
};

/* How much of the padded input that many outputs read along an axis. */
static int64_t extent(const opd_conv_params *p, int axis, int64_t outputs)
{
    return (outputs - 1) * p->stride[axis] + (p->kernel[axis] - 1) * p->dilation[axis] + 1;
}

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    finish_settle_layouts(setup);
    if ((double)extent(p, OPD_H, 1) * (double)extent(p, OPD_W, p->out[OPD_W]) *
            (double)p->in_channels >
        MOST_BAND_BYTES)
        return setup->host->fail(OPD_DECLINED,
                                 "one row of outputs reads over 8 MB of padded input");
    return finish_check_range(setup, volume(p->kernel));
}

static size_t weights_bytes(const struct bands *b, int64_t channels)
{
    return (size_t)(round_up(channels, b->chunk) * b->units * UNIT_BYTES);
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct bands *b = call->data;
    const opd_conv_params *p = call->params;
    const int flip = byte_form_of(desc).flip;
    int32_t *sums = (int32_t *)((char *)packed + weights_bytes(b, p->in_channels));
    memset(packed, 0, weights_bytes(b, p->in_channels));
    for (int64_t c = 0; c < p->in_channels; c++) {
        const int64_t byte = c % b->chunk;
        const int64_t lane = byte / 4 % 4 * b->kernels->lanes + byte / 16 * 4 + byte % 4;
        sums[c] = 0;
        for (int64_t tap = 0, at[OPD_AXES]; tap < volume(p->kernel); tap++) {
            unravel(tap, p->kernel, at);
            const int stored = ((const uint8_t *)source)[image_offset(desc, c, 0, at)] ^ flip;
            const int weight = stored - flip - opd_zero_point(desc, c);
            const int64_t unit = (c / b->chunk * b->units + tap / b->depth) * b->chunk + lane;
            if (b->depth == 2)
                ((int16_t *)packed)[2 * unit + tap % 2] = (int16_t)weight;
            else
                ((int8_t *)packed)[4 * unit + tap % 4] = (int8_t)weight;
            sums[c] += weight;
        }
    }
    return OPD_OK;
}

/* A band's input stays in L2, and is tall enough that few of its rows are copied twice. */
static void choose_bands(struct bands *b, const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t room = blocking_of(setup->backend).block / 2 / (b->width * p->in_channels);
    const int64_t most = max64(1, (room - extent(p, OPD_H, 1)) / p->stride[OPD_H] + 1);
    const double products =
        (double)opd_element_count(setup->outputs[0]) * (double)volume(p->kernel);
    const int64_t threads = ceil_div(useful_threads(products, setup->backend->threads), p->batch);
    b->bands = min64(p->out[OPD_H], round_up(ceil_div(p->out[OPD_H], most), threads));
    b->rows = ceil_div(p->out[OPD_H], b->bands);
}

static opd_status new_plan(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t taps = volume(p->kernel);
    struct bands *b = setup->data =
        setup->host->plan_allocate(setup, sizeof *b + (size_t)taps * sizeof *b->taps);
    if (!b)
        return OPD_OUT_OF_MEMORY;
    b->kernels = DOT_PICK(byte_band_kernels, setup->backend);
    b->depth = has_zero_points(setup->inputs[OPD_CONV_FILTER]) ? 2 : b->kernels->depth;
    b->offset = b->depth == 2 ? 0 : b->kernels->offset;
    b->chunk = 4L * b->kernels->lanes;
    b->units = ceil_div(taps, b->depth);
    b->width = extent(p, OPD_W, p->out[OPD_W]);
    choose_bands(b, setup);
    for (int64_t tap = 0, at[OPD_AXES]; tap < taps; tap++) {
        unravel(tap, p->kernel, at);
        b->taps[tap] =
            (at[OPD_H] * p->dilation[OPD_H] * b->width + at[OPD_W] * p->dilation[OPD_W]) *
            p->in_channels;
    }
    setup->worker_scratch_bytes =
        (size_t)(extent(p, OPD_H, b->rows) * b->width * p->in_channels + b->chunk);
    return OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    return setup->constant[OPD_CONV_FILTER] ? new_plan(setup) : OPD_DECLINED;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    const opd_conv_params *p = setup->params;
    const struct bands *b = setup->data;
    snprintf(setup->detail, sizeof setup->detail, "%s, %" PRId64 " bands of %" PRId64 " rows",
             b->kernels->name, p->batch * b->bands, b->rows);
    char format[64];
    snprintf(format, sizeof format, "int8 chunks of %" PRId64 " x %d", b->chunk, b->depth);
    return setup->host->pack(
        setup, OPD_CONV_FILTER, format,
        weights_bytes(b, p->in_channels) + (size_t)p->in_channels * sizeof(int32_t), pack);
}

struct execution {
    const opd_call *call;
    struct finish finish;
    ptrdiff_t pitch; /* Of the input. */
};

static void copy_row(const struct execution *e, int64_t image, int64_t y, uint8_t *to)
{
    const struct bands *b = e->call->data;
    const opd_conv_params *p = e->call->params;
    const int64_t channels = p->in_channels;
    const int padding = e->finish.input.zero_point ^ b->offset;
    const bool is_inside = y >= 0 && y < p->in[OPD_H];
    const struct range real =
        range_inside(-p->pad_before[OPD_W], 1, is_inside ? b->width : 0, p->in[OPD_W]);
    memset(to, padding, (size_t)(real.begin * channels));
    if (range_size(real))
        b->kernels->copy(to + real.begin * channels,
                         (const uint8_t *)e->call->inputs[OPD_CONV_INPUT] +
                             (image * p->in[OPD_H] + y) * p->in[OPD_W] * e->pitch,
                         range_size(real), channels, e->pitch, e->finish.input.flip ^ b->offset);
    memset(to + real.end * channels, padding, (size_t)((b->width - real.end) * channels));
}

static void run_task(const void *arg, int64_t image, void *scratch)
{
    const struct execution *e = arg;
    const struct bands *b = e->call->data;
    const opd_conv_params *p = e->call->params;
    const struct range rows = split_evenly(p->out[OPD_H], b->bands, take_digit(&image, b->bands));
    const ptrdiff_t row_bytes = b->width * p->in_channels;
    for (int64_t i = 0; i < extent(p, OPD_H, range_size(rows)); i++)
        copy_row(e, image, rows.begin * p->stride[OPD_H] - p->pad_before[OPD_H] + i,
                 (uint8_t *)scratch + i * row_bytes);
    const struct byte_band band = {scratch,
                                   b->taps,
                                   volume(p->kernel),
                                   p->stride[OPD_W] * p->in_channels,
                                   p->stride[OPD_H] * row_bytes,
                                   range_size(rows),
                                   p->out[OPD_W],
                                   p->in_channels,
                                   e->call->inputs[OPD_CONV_FILTER],
                                   &e->finish,
                                   (image * p->out[OPD_H] + rows.begin) * p->out[OPD_W]};
    (b->depth == 2 ? b->kernels->words : b->kernels->native)(&band);
}

static opd_status execute(const opd_call *call)
{
    const struct bands *b = call->data;
    const opd_conv_params *p = call->params;
    struct execution e = {call, finish_of_conv(call),
                          pixel_pitch(call->setup->inputs[OPD_CONV_INPUT], 1)};
    e.finish.filter_sums = (const int32_t *)((const char *)call->inputs[OPD_CONV_FILTER] +
                                             weights_bytes(b, p->in_channels));
    e.finish.input_offset = b->offset;
    call->host->parallel_for(call, p->batch * b->bands, run_task, &e);
    return OPD_OK;
}

const opd_kernel int8_depthwise_kernel = {
    .size = sizeof(opd_kernel),
    .op = "depthwise_conv2d",
    .name = "int8_bands",
    .dtypes = BYTE_DTYPES,
    .layout = OPD_STRIDED,
    .variant = OPD_VARIANT_INT8,
    .features = (OPD_FEATURE_ANY_GEOMETRY & ~OPD_FEATURE_MULTIPLIER) | INT8_FUSED,
    .query = query,
    .prepare = prepare,
    .reshape = reshape,
    .execute = execute};
