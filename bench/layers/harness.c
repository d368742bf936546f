/* PROGRAM VARIANT forward|data|filter SECONDS n c_in h w c_out kh kw stride pad dilation groups
 * Prints the least and the median milliseconds, and what ran. OMP_NUM_THREADS sets the threads. */
#include "harness.h"
#include "../timing.h"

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

/* What one output and one weight, with the input between them, add to the result at `index`. */
static double product(const struct layer *l, int64_t output, int64_t weight, int64_t index)
{
    const int64_t pixel = output / l->c_out, per_group = l->c_in / l->groups, taps = l->kh * l->kw;
    const int64_t row =
        pixel / l->out_w % l->out_h * l->stride + weight % taps / l->kw * l->dilation - l->pad;
    const int64_t column = pixel % l->out_w * l->stride + weight % l->kw * l->dilation - l->pad;
    const int64_t channel =
        output % l->c_out / (l->c_out / l->groups) * per_group + weight / taps % per_group;
    const int64_t input =
        ((pixel / l->out_w / l->out_h * l->h + row) * l->w + column) * l->c_in + channel;
    if (row < 0 || row >= l->h || column < 0 || column >= l->w ||
        (l->pass == DATA && input != index))
        return 0;
    return (l->pass == DATA ? 1.0 : l->input[input]) *
           (l->pass == FILTER ? 1.0 : l->filter[weight]) *
           (l->pass == FORWARD ? 1.0 : l->output[output]);
}

static double input_grad_at(const struct layer *l, int64_t index)
{
    const int64_t pixel = index / l->c_in, per_group = l->c_in / l->groups,
                  outputs = l->c_out / l->groups;
    const int64_t first = index % l->c_in / per_group * outputs, taps = l->kh * l->kw;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t y = (pixel / l->w % l->h + l->pad - tap / l->kw * l->dilation) / l->stride;
        const int64_t x = (pixel % l->w + l->pad - tap % l->kw * l->dilation) / l->stride;
        for (int64_t c = first;
             y >= 0 && y < l->out_h && x >= 0 && x < l->out_w && c < first + outputs; c++)
            sum += product(l, ((pixel / l->w / l->h * l->out_h + y) * l->out_w + x) * l->c_out + c,
                           (c * per_group + index % per_group) * taps + tap, index);
    }
    return sum;
}

static double expected_at(const struct layer *l, int64_t index)
{
    const int64_t depth = l->c_in / l->groups * l->kh * l->kw;
    if (l->pass == DATA)
        return input_grad_at(l, index);
    double sum = l->pass == FORWARD ? l->bias[index % l->c_out] : 0;
    for (int64_t k = 0; l->pass == FORWARD && k < depth; k++)
        sum += product(l, index, index % l->c_out * depth + k, index);
    for (int64_t pixel = 0; l->pass == FILTER && pixel < l->n * l->out_h * l->out_w; pixel++)
        sum += product(l, pixel * l->c_out + index / depth, index, index);
    return sum;
}

static int64_t result_count(const struct layer *l, enum pass pass)
{
    return pass == FORWARD ? l->n * l->out_h * l->out_w * l->c_out
           : pass == DATA  ? l->n * l->h * l->w * l->c_in
                           : l->c_out * l->c_in / l->groups * l->kh * l->kw;
}

/* A sample, since the whole would take longer than the timing. */
static void check(const struct layer *l)
{
    enum { SAMPLES = 100 };
    const float *result = l->pass == FORWARD ? l->output : l->pass == DATA ? l->input : l->filter;
    const int64_t count = result_count(l, l->pass);
    double error = 0, largest = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t index = i < 2 ? i * (count - 1) : (int64_t)(drand48() * (double)count);
        const double expected = expected_at(l, index), miss = fabs(result[index] - expected);
        error = isnan(miss) ? INFINITY : fmax(error, miss);
        largest = fmax(largest, fabs(expected));
    }
    if (error > l->step + l->tolerance * largest)
        die("the answer is wrong");
}

static void layer_fill(struct layer *l, const char *pass)
{
    l->pass = strcmp(pass, "data") == 0 ? DATA : strcmp(pass, "filter") == 0 ? FILTER : FORWARD;
    l->tolerance = l->pass == FILTER ? 1e-4 : 2e-5;
    l->out_h = (l->h + 2 * l->pad - l->dilation * (l->kh - 1) - 1) / l->stride + 1;
    l->out_w = (l->w + 2 * l->pad - l->dilation * (l->kw - 1) - 1) / l->stride + 1;
    srand48(1);
    l->input = (l->pass == DATA ? new_floats : random_floats)(result_count(l, DATA));
    l->filter = (l->pass == FILTER ? new_floats : random_floats)(result_count(l, FILTER));
    l->output = (l->pass == FORWARD ? new_floats : random_floats)(result_count(l, FORWARD));
    l->bias = random_floats(l->c_out);
}

int main(int argc, char **argv)
{
    static struct layer l;
    int64_t *const fields[] = {&l.n,  &l.c_in,   &l.h,   &l.w,        &l.c_out, &l.kh,
                               &l.kw, &l.stride, &l.pad, &l.dilation, &l.groups};
    const int count = sizeof fields / sizeof *fields;
    if (argc != 4 + count)
        die("usage: VARIANT PASS SECONDS n c_in h w c_out kh kw stride pad dilation groups");
    for (int i = 0; i < count; i++)
        *fields[i] = strtoll(argv[4 + i], NULL, 10);
    layer_fill(&l, argv[2]);
    const char *what = contestant_prepare(&l, argv[1]);
    contestant_run(NULL);
    contestant_collect(&l);
    check(&l);
    const struct timing timing = time_calls(contestant_run, NULL, strtod(argv[3], NULL));
    printf("%.6f %.6f %s\n", timing.min * 1e3, timing.median * 1e3, what);
    return 0;
}
