/* PROGRAM VARIANT SECONDS n c_in h w c_out kh kw stride pad dilation groups
 * Prints the least and the median milliseconds, and what ran. OMP_NUM_THREADS sets the threads. */
#include "harness.h"
#include "timing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

float *new_floats(int64_t count)
{
    enum { PAGE = 4096 };
    const size_t bytes = ((size_t)count * sizeof(float) / PAGE + 1) * PAGE;
    float *floats = aligned_alloc(PAGE, bytes);
    if (!floats)
        die("out of memory");
    return memset(floats, 0, bytes);
}

void transpose_images(float *to, const float *from, int64_t n, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < n; i++)
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < columns; c++)
                to[(i * columns + c) * rows + r] = from[(i * rows + r) * columns + c];
}

static float *random_floats(int64_t count)
{
    float *floats = new_floats(count);
    for (int64_t i = 0; i < count; i++)
        floats[i] = (float)(2 * drand48() - 1);
    return floats;
}

static double expected_at(const struct layer *l, int64_t index)
{
    const int64_t channel = index % l->c_out, pixel = index / l->c_out;
    const int64_t x = pixel % l->out_w, y = pixel / l->out_w % l->out_h,
                  n = pixel / l->out_w / l->out_h;
    const int64_t per_group = l->c_in / l->groups,
                  first = channel / (l->c_out / l->groups) * per_group;
    double sum = l->bias[channel];
    for (int64_t tap = 0; tap < l->kh * l->kw; tap++) {
        const int64_t row = y * l->stride + tap / l->kw * l->dilation - l->pad;
        const int64_t column = x * l->stride + tap % l->kw * l->dilation - l->pad;
        for (int64_t c = 0; row >= 0 && row < l->h && column >= 0 && column < l->w && c < per_group;
             c++)
            sum += (double)l->input[((n * l->h + row) * l->w + column) * l->c_in + first + c] *
                   l->filter[(channel * per_group + c) * l->kh * l->kw + tap];
    }
    return sum;
}

/* A sample, since the whole would take longer than the timing. */
static void check(const struct layer *l)
{
    enum { SAMPLES = 2000 };
    const int64_t count = l->n * l->out_h * l->out_w * l->c_out;
    double error = 0, largest = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t index = i < 2 ? i * (count - 1) : (int64_t)(drand48() * (double)count);
        const double expected = expected_at(l, index), miss = fabs(l->output[index] - expected);
        error = isnan(miss) ? INFINITY : fmax(error, miss);
        largest = fmax(largest, fabs(expected));
    }
    if (error > 2e-5 * largest)
        die("the answer is wrong");
}

static void layer_fill(struct layer *l)
{
    l->out_h = (l->h + 2 * l->pad - l->dilation * (l->kh - 1) - 1) / l->stride + 1;
    l->out_w = (l->w + 2 * l->pad - l->dilation * (l->kw - 1) - 1) / l->stride + 1;
    srand48(1);
    l->input = random_floats(l->n * l->h * l->w * l->c_in);
    l->filter = random_floats(l->c_out * l->c_in / l->groups * l->kh * l->kw);
    l->bias = random_floats(l->c_out);
    l->output = new_floats(l->n * l->out_h * l->out_w * l->c_out);
}

int main(int argc, char **argv)
{
    static struct layer l;
    int64_t *const fields[] = {&l.n,  &l.c_in,   &l.h,   &l.w,        &l.c_out, &l.kh,
                               &l.kw, &l.stride, &l.pad, &l.dilation, &l.groups};
    const int count = sizeof fields / sizeof *fields;
    if (argc != 3 + count)
        die("usage: VARIANT SECONDS n c_in h w c_out kh kw stride pad dilation groups");
    for (int i = 0; i < count; i++)
        *fields[i] = strtoll(argv[3 + i], NULL, 10);
    layer_fill(&l);
    const char *what = contestant_prepare(&l, argv[1]);
    contestant_run(NULL);
    contestant_collect(&l);
    check(&l);
    const struct timing timing = time_calls(contestant_run, NULL, strtod(argv[2], NULL));
    printf("%.6f %.6f %s\n", timing.min * 1e3, timing.median * 1e3, what);
    return 0;
}
