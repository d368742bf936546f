/* The bf16 kernels. On operands that bf16 can hold, they must be as exact as the f32 ones. */
#include "common.h"

#include <float.h>
#include <opdock/plugin.h>

/* Independent of the kernels' bit tricks: rint rounds to the nearest even. */
static double to_bf16(double x)
{
    int exponent = 0;
    const double digits = frexp(x, &exponent), rounded = ldexp(rint(256 * digits), exponent - 8);
    return fabs(x) < FLT_MIN ? 0 : fabs(rounded) > FLT_MAX ? copysign(INFINITY, x) : rounded;
}

static struct job in_bf16(struct job job)
{
    job_attr(&job, "precision=bf16");
    EACH_OPERAND (o, &job)
        for (int64_t i = 0; o->role != OUTPUT && i < o->tensor->count; i++)
            put(o->tensor, i, to_bf16(get(o->tensor, i)));
    return job;
}

static void check(struct build b, const char *kernel, struct job job)
{
    job = in_bf16(job);
    assert_matches_reference(b.context, &job, kernel_of(b, kernel),
                             job_get(&job, "filter_grad") ? 1e-4 : 2e-5);
}

/* The emulation at 4 and at 16 lanes, and the instructions where the processor has them. */
static void for_each_bf16_build(const char *backend, void (*test)(struct build))
{
    on_build("isa = baseline", backend, test);
    on_build("", "dense_simd_wide", test);
    on_build("", backend, test);
}
#define TEST_BF16(name) TEST_WITH(for_each_bf16_build, "dense_simd", bf16, name)

static void check_all_passes(struct build b, const struct conv *conv)
{
    struct job job = conv_job(conv, OPD_F32, layout_random());
    check(b, "bf16_direct", job_gradient(&job));
    conv_vary(&job, conv);
    check(b, "bf16_direct", job);
    job = conv_transposed_job(conv, OPD_F32, layout_random());
    conv_vary(&job, conv);
    check(b, "bf16_direct", job);
    tensors_release();
}

TEST_BF16(random_convolutions_and_gradients_match_reference)
{
    random_seed(1);
    for (int i = 0; i < 100; i++) {
        struct conv conv = conv_random(i % 4 ? 2 : 3);
        conv.groups = i % 5 > 2 ? between(2, 3) : 1;
        conv.group_in = between(2, i % 3 ? 9 : 70);
        conv.group_out = between(2, i % 3 == 1 ? 70 : 9);
        check_all_passes(build, &conv);
    }
}

TEST_BF16(layers_of_real_networks_match_reference)
{
    struct conv convs[] = {conv_square(1, 1025, 40, 7, 1), conv_square(1, 24, 144, 28, 1),
                           conv_square(1, 128, 33, 14, 3), conv_square(2, 16, 16, 14, 3)};
    convs[3].groups = 5;
    convs[2].axis[0].stride = convs[2].axis[1].stride = 2;
    random_seed(2);
    for (int i = 0; i < COUNT(convs); i++)
        check_all_passes(build, &convs[i]);
}

/* Boxes overhang these maps. An infinity at an edge must reach only the taps that read it. */
Test(bf16, filter_gradients_in_boxes_match_reference)
{
    opd_context *context = open_context("isa = baseline\nthreads = 3");
    const struct build build = {context, "dense_simd"};
    int boxed = 0;
    random_seed(6);
    for (int i = 0; i < 55; i++, tensors_release()) {
        struct conv conv = conv_random(i % 6 ? 2 : 3);
        conv.groups = i % 5 > 2 ? between(2, 3) : 1;
        conv.batch = between(1, 3);
        conv.group_in = between(2, i % 3 ? 9 : 40);
        conv.group_out = between(2, i % 3 == 1 ? 40 : 9);
        for (int a = conv.axes - 2; a < conv.axes; a++)
            conv.axis[a].in += between(15, 30);
        if (i == 1)
            conv = conv_square(1, 150, 20, 29, 1);
        if (i == 54) /* Two tasks look at its totals, and only the second one's are spoiled. */
            conv = conv_square(1, 80, 96, 16, 3);
        const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct job job = job_gradient(&forward);
        job_set(&job, "input_grad", OUTPUT, NULL);
        job_set(&job, "bias_grad", OUTPUT, NULL);
        job = in_bf16(job);
        struct tensor *spoiled = job_get(&job, i % 8 == 2 ? "input" : "output_grad");
        if (i % 4 == 2)
            put(spoiled, spoiled->count - 1, INFINITY);
        boxed += strstr(detail_of(build, "bf16_direct", &job), "boxes") != NULL;
        assert_matches_reference(context, &job, "dense_simd:bf16_direct", 1e-4);
    }
    cr_assert_gt(boxed, 28);
    opd_context_destroy(context);
}

TEST_BF16(stems_match_reference)
{
    random_seed(9);
    for (int i = 0; i < 90; i++, tensors_release()) {
        struct conv conv = i % 30 ? conv_random(2) : conv_square(1, 3, 24 + i, 9, 7 - i / 15);
        conv.groups = 1;
        conv.group_in = i % 30 ? between(1, 4) : 3;
        conv.group_out += 1;
        conv.axis[1].in += i % 10 ? 0 : 450;
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        conv_vary(&job, &conv);
        check(build, "bf16_stem", job);
    }
}

static struct job product(struct tensor *a, struct tensor *b, enum role role)
{
    opd_desc shape = a->desc;
    shape.dims[shape.rank - 1] = b->desc.dims[b->desc.rank - 1];
    return (struct job){"matmul",
                        "precision=bf16",
                        {{"a", a, INPUT}, {"b", b, role}, {"output", tensor_new(&shape), OUTPUT}}};
}

TEST_BF16(matrix_products_of_every_depth_match_reference)
{
    random_seed(3);
    for (int64_t depth = 1; depth < 1200; depth += depth < 70 ? 1 : 500, tensors_release()) {
        const int64_t batch = between(1, 3), columns = between(1, 70);
        struct tensor *x = tensor_random(FLOATS(batch, between(1, 20), depth));
        struct tensor *w = tensor_random(FLOATS(one_in(2) ? 1 : batch, depth, columns));
        check(build, "bf16_panels", product(x, w, one_in(2) ? INPUT : CONSTANT));
    }
}

/* Times 1, a product shows its other operand as it was rounded. */
TEST_BF16(rounding_is_to_the_nearest_even_and_keeps_nan)
{
    static const uint32_t special[] = {0x3f808000, 0x3f818000, 0x3f808001, 0x3f817fff, 0xbf818000,
                                       0x3f7f8000, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fffffff,
                                       0xff800001, 0x007fffff, 0x00800000};
    enum { VALUES = 300 };
    random_seed(4);
    for (int side = 0; side < 2; side++, tensors_release()) {
        struct tensor *x = tensor_random(FLOATS(side ? 1 : VALUES, side ? VALUES : 1));
        struct tensor *one = tensor_full(FLOATS(1, 1), 1);
        memcpy(x->data, special, sizeof special);
        const struct job job = side ? product(one, x, INPUT) : product(x, one, INPUT);
        job_run(build.context, &job, kernel_of(build, "bf16_panels"));
        for (int i = 0; i < VALUES; i++) {
            const double got = get(job_get(&job, "output"), i), wanted = to_bf16(get(x, i));
            cr_assert(isnan(wanted) ? isnan(got) : got == wanted, "%a became %a", get(x, i), got);
        }
    }
}

/* oneDNN has no bf16 in plain code, as dense_simd has. Where its kernels cannot run, the test is
 * reported as skipped. Everywhere else they must take their problems. */
static opd_context *open_with_onednn_bf16(void)
{
    opd_context *context = open_context("[plugins]\nenable = cpu_report, " DEFAULT_BACKENDS);
    const char *cap = getenv("ONEDNN_MAX_CPU_ISA");
    if (!(strtoul(backend_info(context, "cpu_report")->detail, NULL, 16) & OPD_CPU_AVX512_BF16) ||
        (cap && !strstr(cap, "AVX512_CORE") && strcmp(cap, "ALL") != 0)) {
        opd_context_destroy(context);
        cr_skip_test("oneDNN has no bf16 instructions to use here");
    }
    return context;
}

/* With `is_due`, oneDNN must run it. Otherwise it may leave the job to dense_simd. */
static void check_onednn(opd_context *context, struct job job, bool is_due)
{
    job = in_bf16(job);
    assert_matches_reference(context, &job,
                             is_due ? "mkldnn:bf16_convolution,mkldnn:bf16_product"
                                    : "mkldnn:bf16_convolution,dense_simd:direct",
                             1e-4);
}

Test(mkldnn, bf16_takes_plain_layers_and_is_right_on_any_that_it_takes)
{
    opd_context *context = open_with_onednn_bf16();
    random_seed(5);
    for (int i = 0; i < 60; i++, tensors_release()) {
        struct conv conv =
            i % 2 ? conv_random(2) : conv_square(1, 1, 1, between(1, 15), 1 + 2 * between(0, 1));
        conv.groups = 1;
        conv.group_in = 16 * between(1, 4);
        conv.group_out = one_in(4) ? between(2, 70) : 16 * between(1, 4);
        const bool is_plain =
            i % 2 == 0 && conv.group_out % 16 == 0 && conv.axis[0].in >= conv.axis[0].kernel;
        const struct job forward = conv_job(&conv, OPD_F32, layout_random());
        check_onednn(context, job_gradient(&forward), is_plain);
        check_onednn(context, forward, is_plain);
        struct tensor *a = tensor_random(FLOATS(2, between(1, 40), 1 + i));
        struct tensor *b = tensor_random(FLOATS(1 + i, conv.group_out));
        check_onednn(context, product(a, b, CONSTANT), true);
    }
    opd_context_destroy(context);
}

Test(mkldnn, bf16_takes_a_pointwise_layer_whose_stride_divides_its_map)
{
    opd_context *context = open_with_onednn_bf16();
    random_seed(6);
    for (int i = 0; i < 20; i++, tensors_release()) {
        const bool divides = i % 2;
        struct conv conv = conv_square(1, 16 * between(1, 4), 16 * between(1, 4), 14, 1);
        conv.batch = between(1, 2);
        for (int a = 0; a < 2; a++) {
            conv.axis[a].stride = between(1 + a, 3);
            conv.axis[a].in = conv.axis[a].stride * between(1, 5) + !divides;
        }
        const struct job forward = conv_job(&conv, OPD_F32, layout_random());
        struct job gradient = job_gradient(&forward);
        check_onednn(context, forward, divides);
        check_onednn(context, gradient, false); /* The data pass is not oneDNN's. */
        job_set(&gradient, "input_grad", OUTPUT, NULL);
        check_onednn(context, gradient, divides);
    }
    opd_context_destroy(context);
}
