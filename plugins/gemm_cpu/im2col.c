#include "im2col.h"

#include <string.h>

/* Runs of a few channels are common, and a call would cost more than the copy. */
SPECIALIZED void copy_run(char *to, const char *from, int64_t bytes)
{
    enum { PIECE = 16, SHORT_RUN = 128, SMALLEST = sizeof(float) };
    if (bytes > SHORT_RUN) {
        memcpy(to, from, (size_t)bytes);
    } else if (bytes >= PIECE) {
        for (int64_t at = 0; at < bytes - PIECE; at += PIECE) {
            memcpy(to + at, from + at, PIECE);
            __asm__(""); /* Or the compiler makes this loop a call again. */
        }
        memcpy(to + bytes - PIECE, from + bytes - PIECE, PIECE);
    } else {
        UNROLL
        for (int64_t at = 0; at < PIECE - SMALLEST; at += SMALLEST)
            if (at < bytes)
                memcpy(to + at, from + at, SMALLEST);
    }
}

SPECIALIZED void clear_run(char *to, int64_t bytes)
{
    if (bytes > 0)
        memset(to, 0, (size_t)bytes);
}

SPECIALIZED void gather(char *restrict to, const char *restrict from, int64_t count, int64_t step,
                        int64_t width)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * width, from + i * step * width, (size_t)width);
}

static void apply_relu(char *matrix, int64_t count, size_t width)
{
    float *floats = (float *)matrix;
    double *doubles = (double *)matrix;
    for (int64_t i = 0; width == sizeof(float) && i < count; i++)
        floats[i] = floats[i] < 0 ? 0 : floats[i];
    for (int64_t i = 0; width == sizeof(double) && i < count; i++)
        doubles[i] = doubles[i] < 0 ? 0 : doubles[i];
}

/* Moves a position on by one along `axis`, with carries. True if it wraps around to the start. */
SPECIALIZED bool advance(int64_t position[OPD_AXES], const int64_t sizes[OPD_AXES], int axis)
{
    UNROLL
    for (int a = axis; a >= 0; a--) {
        if (++position[a] < sizes[a])
            return false;
        position[a] = 0;
    }
    return true;
}

SPECIALIZED int64_t source(const opd_conv_params *p, const int64_t *out, const int64_t *tap, int a)
{
    return out[a] * p->stride[a] + tap[a] * p->dilation[a] - p->pad_before[a];
}

/* The number of the image row that a tap reads, or -1 in the padding. */
SPECIALIZED int64_t source_row(const opd_conv_params *p, const int64_t *out, const int64_t *tap)
{
    const int64_t d = source(p, out, tap, OPD_D), h = source(p, out, tap, OPD_H);
    return d >= 0 && d < p->in[OPD_D] && h >= 0 && h < p->in[OPD_H] ? d * p->in[OPD_H] + h : -1;
}

/* One row of the matrix: what one tap reads of one channel, for `pixels` outputs from `first`. */
SPECIALIZED void unfold_tap(const opd_conv_params *p, const char *plane, const int64_t *tap,
                            const int64_t *first, int64_t pixels, char *to, int64_t width)
{
    const int64_t step = p->stride[OPD_W];
    const int64_t left = tap[OPD_W] * p->dilation[OPD_W] - p->pad_before[OPD_W];
    const struct range inside = range_inside(left, step, p->out[OPD_W], p->in[OPD_W]);
    int64_t out[OPD_AXES] = {first[0], first[1], first[2]};
    while (pixels > 0) {
        const int64_t x = out[OPD_W], count = min64(pixels, p->out[OPD_W] - x);
        const int64_t row = source_row(p, out, tap);
        const int64_t begin = clamp64(inside.begin - x, 0, count);
        const int64_t end = row < 0 ? begin : clamp64(inside.end - x, begin, count);
        clear_run(to, begin * width);
        if (begin < end) {
            const char *from = plane + (row * p->in[OPD_W] + left + (x + begin) * step) * width;
            if (step == 1)
                copy_run(to + begin * width, from, (end - begin) * width);
            else if (step == 2) /* As a constant, it vectorizes. */
                gather(to + begin * width, from, end - begin, 2, width);
            else
                gather(to + begin * width, from, end - begin, step, width);
        }
        clear_run(to + end * width, (count - end) * width);
        to += count * width;
        pixels -= count;
        out[OPD_W] = 0;
        advance(out, p->out, OPD_H);
    }
}

void im2col_channels_first(const struct patches *patches, char *matrix)
{
    const opd_conv_params p = *patches->p; /* A copy, which stores to the matrix cannot change. */
    const int64_t width = (int64_t)patches->width, pixels = range_size(patches->pixels);
    int64_t first[OPD_AXES], tap[OPD_AXES], channel = patches->depth.begin / volume(p.kernel);
    unravel(patches->pixels.begin, p.out, first);
    unravel(patches->depth.begin, p.kernel, tap);
    for (int64_t k = 0; k < range_size(patches->depth); k++) {
        const char *plane = patches->image + channel * volume(p.in) * width;
        char *to = matrix + k * pixels * width;
        if (width == sizeof(float))
            unfold_tap(&p, plane, tap, first, pixels, to, sizeof(float));
        else
            unfold_tap(&p, plane, tap, first, pixels, to, sizeof(double));
        channel += advance(tap, p.kernel, OPD_W);
    }
    if (p.relu_before)
        apply_relu(matrix, pixels * range_size(patches->depth), patches->width);
}

/* Part of a row of the filter, along a run of outputs in one row of the image. All in bytes. */
struct run_copy {
    int64_t bytes, to_step, from_step;
};

SPECIALIZED void copy_runs(char *to, const char *from, int64_t count, struct run_copy run)
{
    for (int64_t i = 0; i < count; i++)
        copy_run(to + i * run.to_step, from + i * run.from_step, run.bytes);
}

/* For the outputs `xs` of one row: `bytes` from tap `kx` on, starting `skip` bytes into it.
 * `row` is the image row that they read, or NULL in the padding. */
struct tap_run {
    const char *row;
    struct range xs;
    int64_t kx, skip, bytes;
};

/* Copies whole runs where every tap in them is inside the image. Otherwise it goes tap by tap. */
static void unfold_run(const opd_conv_params *p, struct tap_run run, char *to, int64_t to_step,
                       int64_t width)
{
    const int64_t tap_bytes = p->in_channels / p->groups * width, pixel = p->in_channels * width;
    const int64_t step = p->stride[OPD_W], count = range_size(run.xs);
    const int64_t left = run.xs.begin * step + run.kx * p->dilation[OPD_W] - p->pad_before[OPD_W];
    const int64_t taps = ceil_div(run.skip + run.bytes, tap_bytes);
    const struct range whole =
        range_inside(left, step, run.row ? count : 0, p->in[OPD_W] - (taps - 1));
    if (whole.begin < whole.end)
        copy_runs(to + whole.begin * to_step,
                  run.row + (left + whole.begin * step) * pixel + run.skip, range_size(whole),
                  (struct run_copy){run.bytes, to_step, step * pixel});

    for (int64_t i = whole.begin ? 0 : whole.end; i < count;
         i = i + 1 == whole.begin ? whole.end : i + 1) {
        const int64_t x = left + i * step;
        const int64_t begin = clamp64(-x * tap_bytes - run.skip, 0, run.bytes);
        const int64_t end =
            run.row ? clamp64((p->in[OPD_W] - x) * tap_bytes - run.skip, begin, run.bytes) : begin;
        clear_run(to + i * to_step, begin);
        if (begin < end)
            copy_run(to + i * to_step + begin, run.row + x * pixel + run.skip + begin, end - begin);
        clear_run(to + i * to_step + end, run.bytes - end);
    }
}

/* The matrix rows of `count` outputs from `out` on, all in one row of one image. */
static void unfold_outputs(const struct patches *patches, const char *image, const int64_t *out,
                           int64_t count, char *to)
{
    const opd_conv_params *p = patches->p;
    const int64_t width = (int64_t)patches->width, channels = p->in_channels / p->groups;
    /* Taps that are neighbours in memory make one run. */
    const bool merges = p->groups == 1 && p->dilation[OPD_W] == 1;
    for (int64_t k = patches->depth.begin; k < patches->depth.end;) {
        int64_t tap[OPD_AXES];
        unravel(k / channels, p->kernel, tap);
        const int64_t row = source_row(p, out, tap), skip = k % channels;
        const int64_t taps = merges ? p->kernel[OPD_W] - tap[OPD_W] : 1;
        const int64_t length = min64(taps * channels - skip, patches->depth.end - k);
        const struct tap_run run = {row < 0 ? NULL
                                            : image + row * p->in[OPD_W] * p->in_channels * width,
                                    {out[OPD_W], out[OPD_W] + count},
                                    tap[OPD_W],
                                    skip * width,
                                    length * width};
        unfold_run(p, run, to + (k - patches->depth.begin) * width,
                   range_size(patches->depth) * width, width);
        k += length;
    }
}

void im2col_channels_last(const struct patches *patches, char *matrix)
{
    const opd_conv_params *p = patches->p;
    const int64_t width = (int64_t)patches->width, depth = range_size(patches->depth);
    for (int64_t pixel = patches->pixels.begin; pixel < patches->pixels.end;) {
        int64_t out[OPD_AXES];
        unravel(pixel, p->out, out);
        const int64_t count = min64(patches->pixels.end - pixel, p->out[OPD_W] - out[OPD_W]);
        const int64_t n = pixel / volume(p->out);
        unfold_outputs(patches, patches->image + n * volume(p->in) * p->in_channels * width, out,
                       count, matrix + (pixel - patches->pixels.begin) * depth * width);
        pixel += count;
    }
    if (p->relu_before)
        apply_relu(matrix, range_size(patches->pixels) * depth, patches->width);
}
