/* One tensor of more than 2^31 elements through each CPU backend, with a sample of each answer
 * checked. It takes 18 GB of memory. */
#include "timing.h"

#include <opdock/opdock.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 11600, CHANNELS = 16 };
static const int64_t COUNT = (int64_t)SIDE * SIDE * CHANNELS;
static float filter[CHANNELS * CHANNELS * 9];

/* Small whole numbers, so that every sum is exact, with a period that 2^31 is no multiple of. */
static float input_at(int64_t index)
{
    return (float)(index % 13);
}

static const struct trial {
    const char *backend, *op;
    int64_t kernel, group_in; /* 0: it is no convolution. */
} trials[] = {{"dense_simd:direct", "conv2d", 3, CHANNELS},
              {"dense_simd:winograd_2x2", "conv2d", 3, CHANNELS},
              {"depthwise_simd", "depthwise_conv2d", 3, 1},
              {"gemm_cpu", "conv2d", 1, CHANNELS},
              {"mkldnn", "conv2d", 1, CHANNELS},
              {"tensor_simd", "sum", 0, 0},
              {"reference", "sum", 0, 0}};

static float expected_at(const struct trial *t, int64_t side, int64_t index)
{
    const int64_t channel = index % CHANNELS, x = index / CHANNELS % side,
                  y = index / CHANNELS / side;
    float sum = t->kernel ? 0 : 2 * input_at(index);
    for (int64_t i = 0, taps = t->kernel * t->kernel; i < t->group_in * taps; i++) {
        const int64_t pixel = (y + i % taps / t->kernel) * SIDE + x + i % t->kernel;
        sum += filter[channel * t->group_in * taps + i] *
               input_at(pixel * CHANNELS + (t->group_in > 1 ? i / taps : channel));
    }
    return sum;
}

static bool try(opd_context *context, const struct trial *t, const float *input, float *output)
{
    const int64_t side = SIDE - (t->kernel > 1 ? t->kernel - 1 : 0), count = side * side * CHANNELS;
    const opd_desc *image = OPD_DESC(OPD_F32, OPD_NHWC, 1, CHANNELS, SIDE, SIDE);
    const opd_desc *taps = OPD_DESC(OPD_F32, OPD_NCHW, CHANNELS, t->group_in, t->kernel, t->kernel);
    opd_op *op = NULL;
    memset(output, 0xff, (size_t)COUNT * sizeof *output);
    const double start = seconds_on(CLOCK_MONOTONIC);
    const bool failed =
        opd_op_create(context, t->op, &op) || opd_op_set_backends(op, t->backend) ||
        opd_op_set_tensor(op, t->kernel ? "input" : "input0", image) ||
        (t->kernel ? opd_op_set_tensor(op, "filter", taps) : opd_op_set(op, "scales", "2")) ||
        opd_op_run(op, (const void *[]){input, filter}, (void *[]){output});
    const double seconds = seconds_on(CLOCK_MONOTONIC) - start;
    const char *refusal = strstr(opd_last_error(), "2 GB");
    int64_t wrong = 0;
    for (int64_t i = count - 1; !failed && i >= 0; i -= i > count - 9999 ? 1 : 9973)
        wrong += output[i] != expected_at(t, side, i);
    if (failed)
        printf("%-26s %s\n", t->backend, refusal ? "declines a tensor of 2 GB" : opd_last_error());
    else
        printf("%-26s %s in %.1f s\n", t->backend, wrong ? "WRONG" : "right", seconds);
    opd_op_destroy(op);
    return failed ? refusal != NULL : !wrong;
}

int main(void)
{
    opd_context *context = NULL;
    const opd_desc *all = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, COUNT);
    void *input = NULL, *output = NULL;
    if (opd_context_create(NULL, &context) || opd_memory_allocate(context, all, &input) ||
        opd_memory_allocate(context, all, &output)) {
        fprintf(stderr, "%s\n", opd_last_error());
        return 1;
    }
    for (int64_t i = 0; i < COUNT; i++)
        ((float *)input)[i] = input_at(i);
    for (size_t i = 0; i < sizeof filter / sizeof *filter; i++)
        filter[i] = (float)(i % 5) - 2;
    bool passed = true;
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++)
        passed &= try(context, &trials[i], input, output);
    return !passed;
}
