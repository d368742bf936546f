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

/* One walk serves both directions. Everything in it is a constant. */
struct way {
    bool folds;
    int64_t width; /* Of an element. */
};

/* Between `count` elements of the matrix and as many of the image, `step` apart. */
SPECIALIZED void move(char *restrict matrix, char *restrict image, int64_t count, int64_t step,
                      struct way way)
{
    if (!way.folds && step == 1) {
        copy_run(matrix, image, count * way.width);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        if (!way.folds)
            memcpy(matrix + i * way.width, image + i * step * way.width, (size_t)way.width);
        else if (way.width == sizeof(float))
            ((float *)image)[i * step] += ((const float *)matrix)[i];
        else
            ((double *)image)[i * step] += ((const double *)matrix)[i];
}

SPECIALIZED void pad(char *matrix, int64_t count, struct way way)
{
    if (!way.folds && count > 0)
        memset(matrix, 0, (size_t)(count * way.width));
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
SPECIALIZED int64_t source_row(const struct patches *patches, const int64_t *out,
                               const int64_t *tap)
{
    const opd_conv_params *p = patches->p;
    const int64_t d = source(p, out, tap, OPD_D), h = source(p, out, tap, OPD_H);
    if (d < 0 || d >= p->in[OPD_D] || h < 0 || h >= p->in[OPD_H])
        return -1;
    const int64_t row = d * p->in[OPD_H] + h;
    return row >= patches->rows.begin && row < patches->rows.end ? row : -1;
}

/* One row of the matrix: what one tap reads of one channel, for the outputs from `first` on. */
SPECIALIZED void walk_tap(const struct patches *patches, char *plane, const int64_t *tap,
                          const int64_t *first, char *matrix, struct way way)
{
    const opd_conv_params *p = patches->p;
    const int64_t step = p->stride[OPD_W];
    const int64_t left = tap[OPD_W] * p->dilation[OPD_W] - p->pad_before[OPD_W];
    const struct range inside = range_inside(left, step, p->out[OPD_W], p->in[OPD_W]);
    int64_t out[OPD_AXES] = {first[0], first[1], first[2]};
    for (int64_t pixels = range_size(patches->pixels); pixels > 0;) {
        const int64_t x = out[OPD_W], count = min64(pixels, p->out[OPD_W] - x);
        const int64_t row = source_row(patches, out, tap);
        const int64_t begin = clamp64(inside.begin - x, 0, count);
        const int64_t end = row < 0 ? begin : clamp64(inside.end - x, begin, count);
        pad(matrix, begin, way);
        if (begin < end) {
            char *image = plane + (row * p->in[OPD_W] + left + (x + begin) * step) * way.width;
            if (step == 1) /* As constants, these vectorize. */
                move(matrix + begin * way.width, image, end - begin, 1, way);
            else if (step == 2)
                move(matrix + begin * way.width, image, end - begin, 2, way);
            else
                move(matrix + begin * way.width, image, end - begin, step, way);
        }
        pad(matrix + end * way.width, count - end, way);
        matrix += count * way.width;
        pixels -= count;
        out[OPD_W] = 0;
        advance(out, p->out, OPD_H);
    }
}

SPECIALIZED void walk_channels_first(const struct patches *patches, char *matrix, struct way way)
{
    const opd_conv_params *p = patches->p;
    int64_t first[OPD_AXES], tap[OPD_AXES], channel = patches->depth.begin / volume(p->kernel);
    unravel(patches->pixels.begin, p->out, first);
    unravel(patches->depth.begin, p->kernel, tap);
    for (int64_t k = 0; k < range_size(patches->depth); k++) {
        walk_tap(patches, patches->image + channel * volume(p->in) * way.width, tap, first,
                 matrix + k * range_size(patches->pixels) * way.width, way);
        channel += advance(tap, p->kernel, OPD_W);
    }
}

/* For the outputs `xs` of one row: `length` elements from tap `kx` on, starting `skip` into it.
 * `row` is the image row that they read, or NULL in the padding. */
struct tap_run {
    char *row;
    struct range xs;
    int64_t kx, skip, length;
};

/* Moves whole runs where every tap in them is inside the image, and the real part of the others. */
SPECIALIZED void walk_run(const struct patches *patches, struct tap_run run, char *matrix,
                          struct way way)
{
    const opd_conv_params *p = patches->p;
    const int64_t channels = p->in_channels / p->groups, pixel = p->in_channels * way.width;
    const int64_t step = p->stride[OPD_W], count = range_size(run.xs);
    const int64_t matrix_step = range_size(patches->depth) * way.width;
    const int64_t left = run.xs.begin * step + run.kx * p->dilation[OPD_W] - p->pad_before[OPD_W];
    const int64_t taps = ceil_div(run.skip + run.length, channels);
    const struct range whole =
        range_inside(left, step, run.row ? count : 0, p->in[OPD_W] - (taps - 1));
    for (int64_t i = whole.begin; run.row && i < whole.end; i++)
        move(matrix + i * matrix_step, run.row + (left + i * step) * pixel + run.skip * way.width,
             run.length, 1, way);

    for (int64_t i = whole.begin ? 0 : whole.end; i < count;
         i = i + 1 == whole.begin ? whole.end : i + 1) {
        const int64_t x = left + i * step;
        const int64_t begin = clamp64(-x * channels - run.skip, 0, run.length);
        const int64_t end =
            run.row ? clamp64((p->in[OPD_W] - x) * channels - run.skip, begin, run.length) : begin;
        char *part = matrix + i * matrix_step;
        pad(part, begin, way);
        if (begin < end)
            move(part + begin * way.width, run.row + x * pixel + (run.skip + begin) * way.width,
                 end - begin, 1, way);
        pad(part + end * way.width, run.length - end, way);
    }
}

/* The matrix rows of `count` outputs from `out` on, all in one row of one image. */
SPECIALIZED void walk_outputs(const struct patches *patches, char *image, const int64_t *out,
                              int64_t count, char *matrix, struct way way)
{
    const opd_conv_params *p = patches->p;
    const int64_t channels = p->in_channels / p->groups;
    /* Taps that are neighbours in memory make one run. */
    const bool merges = p->groups == 1 && p->dilation[OPD_W] == 1;
    for (int64_t k = patches->depth.begin; k < patches->depth.end;) {
        int64_t tap[OPD_AXES];
        unravel(k / channels, p->kernel, tap);
        const int64_t row = source_row(patches, out, tap), skip = k % channels;
        const int64_t taps = merges ? p->kernel[OPD_W] - tap[OPD_W] : 1;
        const struct tap_run run = {
            row < 0 ? NULL : image + row * p->in[OPD_W] * p->in_channels * way.width,
            {out[OPD_W], out[OPD_W] + count},
            tap[OPD_W],
            skip,
            min64(taps * channels - skip, patches->depth.end - k)};
        walk_run(patches, run, matrix + (k - patches->depth.begin) * way.width, way);
        k += run.length;
    }
}

SPECIALIZED void walk_channels_last(const struct patches *patches, char *matrix, struct way way)
{
    const opd_conv_params *p = patches->p;
    for (int64_t pixel = patches->pixels.begin; pixel < patches->pixels.end;) {
        int64_t out[OPD_AXES];
        unravel(pixel, p->out, out);
        const int64_t count = min64(patches->pixels.end - pixel, p->out[OPD_W] - out[OPD_W]);
        const int64_t n = pixel / volume(p->out);
        walk_outputs(
            patches, patches->image + n * volume(p->in) * p->in_channels * way.width, out, count,
            matrix + (pixel - patches->pixels.begin) * range_size(patches->depth) * way.width, way);
        pixel += count;
    }
}

SPECIALIZED void walk(const struct patches *given, char *matrix, bool folds)
{
    /* Copies, which the stores cannot change. */
    const opd_conv_params p = *given->p;
    struct patches patches = *given;
    patches.p = &p;
    const struct way floats = {folds, sizeof(float)}, doubles = {folds, sizeof(double)};
    if (patches.channels_last && patches.width == sizeof(float))
        walk_channels_last(&patches, matrix, floats);
    else if (patches.channels_last)
        walk_channels_last(&patches, matrix, doubles);
    else if (patches.width == sizeof(float))
        walk_channels_first(&patches, matrix, floats);
    else
        walk_channels_first(&patches, matrix, doubles);
}

void im2col(const struct patches *patches, char *matrix)
{
    walk(patches, matrix, false);
    if (patches->p->relu_before)
        apply_relu(matrix, range_size(patches->pixels) * range_size(patches->depth),
                   patches->width);
}

void col2im(const struct patches *patches, const char *matrix)
{
    walk(patches, (char *)matrix, true);
}
