/* The kernels of depthwise_simd and tensor_simd, and the gradients, that read and write bf16 as it
 * is. */
#include "../../conformance/chain.h"
#include "common.h"

#include <math.h>

/* The processor's own build, and then the generic one of 16 lanes, which has that code anywhere. */
static void on_both_builds(const char *backend, void (*test)(struct build build))
{
    char wide[64], settings[256];
    snprintf(wide, sizeof wide, "%s_wide", backend);
    snprintf(settings, sizeof settings, "isa = baseline\n[plugins]\nenable = %s, " DEFAULT_BACKENDS,
             wide);
    for (int i = 0; i < 2; i++) {
        opd_context *context = open_context(i ? settings : "");
        test((struct build){context, i ? wide : backend});
        opd_context_destroy(context);
    }
}

static bool is_wide(struct build build)
{
    return strstr(build.backend, "_wide");
}

static uint64_t bit_of(const struct job *job, const char *slot)
{
    EACH_OPERAND (o, job)
        if (strcmp(o->slot, slot) == 0)
            return UINT64_C(1) << (o - job->operands);
    return 0;
}

/* Stores the images among `operands` in bf16: usually all of them. */
static void check(struct build build, struct job job, uint64_t operands)
{
    job = job_retyped(&job, one_in(3) ? operands & (uint64_t)between(1, 31) : operands, OPD_BF16);
    opd_plan *plan = NULL;
    assert_ok(job_plan(build.context, &job, build.backend, &plan));
    if (is_wide(build) && strstr(steps_text(plan), "reorder"))
        cr_assert_fail("it converts: %s", job_text(&job));
    opd_plan_destroy(plan);
    assert_rounds_once(build.context, &job, build.backend);
    tensors_release();
}

static struct tensor *image(int64_t channels, int64_t height, int64_t width)
{
    return tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 1, channels, height, width));
}

static struct tensor *plain(int64_t length)
{
    return tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, length));
}

/* With an output that is, if asked, some of the channels of a wider image. */
static struct job with_output(struct build build, struct job job, bool is_piece)
{
    opd_desc desc;
    assert_ok(job_infer(build.context, &job, "output", OPD_NHWC, &desc));
    for (int axis = 0; is_piece && axis < desc.rank; axis++)
        desc.strides[axis] *= axis == 1 ? 1 : 2;
    desc.layout = is_piece ? OPD_STRIDED : OPD_NHWC;
    job_set(&job, "output", OUTPUT, tensor_new(&desc));
    return job;
}

static void check_depthwise(struct build build, struct tensor *input, int64_t taps, int64_t stride)
{
    static const char *const activations[] = {"none", "relu6", "swish", "swish", "hard_swish"};
    const int64_t channels = input->desc.dims[1];
    struct job job = {
        "depthwise_conv2d",
        "",
        {{"input", input, INPUT},
         {"filter", tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, channels, 1, taps, taps)),
          CONSTANT},
         {"bias", plain(channels), CONSTANT}}};
    job_attr(&job, "strides=%d paddings=%d activation=%s", (int)stride, (int)taps / 2,
             PICK(activations));
    job = with_output(build, job, false);
    if (one_in(6))
        job_set(&job, "residual", INPUT, tensor_random(&job_get(&job, "output")->desc));
    if (one_in(4))
        put(input, between(0, input->count - 1), one_in(2) ? NAN : INFINITY);
    check(build, job, 1 | bit_of(&job, "output") | bit_of(&job, "residual"));
}

static void depthwise_tiles(struct build build)
{
    static const int64_t channels[] = {5, 16, 19, 48};
    for (int64_t taps = 3; taps <= 7; taps++)
        for (int64_t width = 1; width <= 42; width++)
            check_depthwise(build, image(PICK(channels), 4, width), taps, 1);
    for (int64_t width = 1; width <= 48; width++)
        for (int64_t taps = 3; taps <= 5; taps += 2)
            check_depthwise(build, image(PICK(channels), 5, width), taps, one_in(8) ? 3 : 2);
    check_depthwise(build, image(144, 56, 56), 3, 1);
    check_depthwise(build, image(1024, 7, 7), 5, 1);
}

Test(shorts, every_depthwise_tile)
{
    on_both_builds("depthwise_simd", depthwise_tiles);
}

static void bottlenecks(struct build build)
{
    for (int i = 0; i < 24; i++) {
        const int64_t depth = 4 * between(1, 8), channels = 8 * between(4, 9), taps = i % 3 ? 3 : 5;
        struct job job = {
            "expand_depthwise_chain",
            "precision=bf16",
            {{"input", image(depth, 6, between(2, 40)), INPUT},
             {"expansion", tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, channels, depth, 1, 1)),
              CONSTANT},
             {"filter", tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, channels, 1, taps, taps)),
              CONSTANT}}};
        job_attr(&job, "strides=%d paddings=%d activation=relu6", 1 + i % 2, (int)taps / 2);
        job.op = keep_text("%s:%s", build.backend, job.op);
        job = with_output(build, job, false);
        /* Operands that bf16 holds exactly leave only the output's rounding. */
        job = job_retyped(&job, 3, OPD_BF16);
        job = job_retyped(&job, 3, OPD_F32);
        job = job_retyped(&job, (i & 4 ? 1 : 0) | (i % 5 ? 8 : 0), OPD_BF16);
        const char *kernel = keep_text("%s:bf16_rings", build.backend);
        if (is_wide(build) || job_is_taken(build.context, &job, kernel))
            assert_rounds_once(build.context, &job, kernel);
        tensors_release();
    }
}

Test(shorts, an_expansion_in_bf16_and_its_depthwise_layer)
{
    on_both_builds("depthwise_simd", bottlenecks);
}

static void between_layers(struct build build)
{
    static const char *const unary[][2] = {{"pool2d", "mode=max kernel=3 strides=2 paddings=1"},
                                           {"pool2d", "mode=avg kernel=2"},
                                           {"pool2d", "mode=avg kernel=9,13"},
                                           {"activation", "activation=swish"},
                                           {"activation", "activation=sigmoid"},
                                           {"activation", "activation=hard_swish"},
                                           {"resize", "sizes=1,%d,18,26 sampling=floor"},
                                           {"resize", "sizes=1,%d,14,20 sampling=linear"}};
    for (int64_t channels = 2; channels < 150; channels += between(1, 11)) {
        for (int i = 0; i < COUNT(unary); i++) {
            struct job job = {unary[i][0], "", {{"input", image(channels, 9, 13), INPUT}}};
            job_attr(&job, unary[i][1], (int)channels);
            for (int64_t e = 0; i == 3 && e < channels; e++)
                put(job.operands[0].tensor, e, uniform(-100, 100));
            check(build, with_output(build, job, one_in(2)), 3);
        }
        const struct job gate = {"binary",
                                 "function=mul activation=relu",
                                 {{"a", image(channels, 9, 13), INPUT},
                                  {"b", image(one_in(2) ? channels : 1, 1, 1), INPUT},
                                  {"bias", image(channels, 9, 13), INPUT}}};
        check(build, with_output(build, gate, one_in(2)), 15);
        const struct job sum = {
            "sum",
            "",
            {{"input0", image(channels, 9, 13), INPUT}, {"input1", image(channels, 9, 13), INPUT}}};
        check(build, with_output(build, sum, one_in(2)), 7);
        const opd_desc *rows = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 7, 5 * channels);
        check(build,
              (struct job){keep_text("%s:layer_norm_chain", build.backend),
                           "",
                           {{"input", tensor_random(rows), INPUT},
                            {"scale", plain(5 * channels), CONSTANT},
                            {"output", tensor_new(rows), OUTPUT}}},
              4);
    }
    const struct job mean = {
        "pool2d", "mode=avg kernel=120", {{"input", image(48, 120, 120), INPUT}}};
    check(build, with_output(build, mean, false), 3);
}

Test(shorts, pooling_activations_resizing_gates_sums_and_norms)
{
    on_both_builds("tensor_simd", between_layers);
}

static void transpositions(struct build build)
{
    for (int i = 0; i < 12; i++) {
        struct job job = {
            "reorder", "", {{"input", image(between(2, 80), 3, between(1, 30)), INPUT}}};
        assert_ok(job_add_output(build.context, &job, "output", OPD_ROW_MAJOR));
        job = job_retyped(&job, 3, OPD_F16);
        assert_matches_reference(build.context, &job, build.backend, 0);
        tensors_release();
    }
}

Test(shorts, transpositions)
{
    for_each_build("tensor_simd", transpositions);
}

/* ---- Gradients ---- */

/* Stores all the images in bf16. Sums over a whole batch have the usual error of f32. */
static void check_gradient(struct build build, struct job job, const char *kernel)
{
    uint64_t images = 0;
    EACH_OPERAND (o, &job)
        images |= o->tensor->desc.layout == OPD_NHWC ? bit_of(&job, o->slot) : 0;
    job = job_retyped(&job, images, OPD_BF16);
    opd_plan *plan = NULL;
    const char *name = kernel ? kernel_of(build, kernel) : build.backend;
    assert_ok(job_plan(build.context, &job, name, &plan));
    if (is_wide(build) && strstr(steps_text(plan), "reorder"))
        cr_assert_fail("it converts: %s, in %s", job_text(&job), steps_text(plan));
    opd_plan_destroy(plan);
    const struct job copy = job_clone(&job), exact = job_retyped(&copy, UINT64_MAX, OPD_F32);
    job_run(build.context, &job, name);
    job_run(build.context, &exact, "reference");
    const struct job got = job_retyped(&job, UINT64_MAX, OPD_F32);
    EACH_OPERAND (o, &job)
        if (o->role == OUTPUT)
            cr_assert_leq(relative_error(job_get(&got, o->slot), job_get(&exact, o->slot)),
                          1e-4 + (o->tensor->desc.dtype == OPD_BF16 ? 0x1p-8 : 0), "%s of %s",
                          o->slot, job_text(&job));
    tensors_release();
}

static struct job layer_gradient(struct conv conv, int64_t stride)
{
    conv.batch = 2;
    conv.axis[0].stride = conv.axis[1].stride = stride;
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    job_set(&job, "filter", INPUT,
            tensor_random((const opd_desc[]){conv_filter(&conv, OPD_F32, OPD_ROW_MAJOR)}));
    job_set(&job, "bias", INPUT, plain(conv.groups * conv.group_out));
    job = job_gradient(&job);
    job = job_retyped(&job, bit_of(&job, "filter"), OPD_BF16);
    return job_retyped(&job, UINT64_MAX, OPD_F32);
}

static void depthwise_gradients(struct build build)
{
    for (int i = 0; i < 60; i++) {
        struct conv conv = conv_square(1, 1, 1, i % 20 ? between(7, 20) : 56, 3 + i % 5);
        conv.groups = i % 20 ? between(16, 50) : 144;
        check_gradient(build, layer_gradient(conv, 1 + i % 3), NULL);
    }
}

static void dense_gradients(struct build build)
{
    for (int i = 0; i < 18; i++) {
        struct conv conv = conv_square(1, 16 * between(2, 4) + i % 2, between(32, 70),
                                       between(5, 14), i % 3 ? 3 : 1);
        conv.groups = i % 5 > 3 ? 2 : 1;
        struct job job = layer_gradient(conv, 1 + i % 4 / 3);
        job_attr(&job, "precision=bf16");
        check_gradient(build, job, "bf16_direct");
    }
}

static void check_norm(struct build build, struct tensor *input, int groups)
{
    const int64_t channels = input->desc.dims[1];
    const opd_desc *statistics = groups ? FLOATS(input->desc.dims[0], groups) : FLOATS(channels);
    struct job job = {groups ? "group_norm" : "batch_norm",
                      "",
                      {{"input", input, INPUT},
                       {"scale", plain(channels), INPUT},
                       {"shift", plain(channels), INPUT},
                       {"mean", tensor_new(statistics), OUTPUT},
                       {"variance", tensor_new(statistics), OUTPUT}}};
    job_attr(&job, "activation=%s", input->desc.rank > 2 ? "swish" : "none");
    if (groups)
        job_attr(&job, "groups=%d", groups);
    if (one_in(2)) {
        job_set(&job, "output", OUTPUT, tensor_new(&input->desc));
    } else {
        job.op = groups ? "group_norm_grad" : "batch_norm_grad";
        job_set(&job, "mean", INPUT, tensor_random(statistics));
        job_set(&job, "variance", INPUT, tensor_full(statistics, 0.3));
        job_set(&job, "output_grad", INPUT, tensor_random(&input->desc));
        job_set(&job, "input_grad", OUTPUT, tensor_new(&input->desc));
        job_set(&job, "scale_grad", OUTPUT, plain(channels));
        job_set(&job, "shift_grad", OUTPUT, plain(channels));
    }
    check_gradient(build, job, NULL);
}

static void norms_pools_and_activations(struct build build)
{
    for (int i = 0; i < 36; i++) {
        const int64_t channels = 6 * between(2, 20), side = i % 9 ? between(5, 12) : 56;
        check_norm(build,
                   i % 3 < 2 ? image(channels, side, side)
                             : tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 8 * side, channels)),
                   (const int[]){0, 3, 1}[i % 3]);
        struct job job = {i % 4 ? "pool2d" : "activation",
                          "",
                          {{"input", image(channels, side, 2 * side), INPUT}}};
        if (i % 4)
            job_attr(&job, "mode=%s kernel=3 strides=%d paddings=%d", i % 2 ? "max" : "avg",
                     2 + i % 3 / 2, one_in(2));
        else
            job_attr(&job, "activation=%s", i % 8 ? "gelu" : "relu");
        job = with_output(build, job, false);
        check_gradient(build, job_gradient(&job), NULL);
    }
}

Test(shorts, gradients_and_norms)
{
    on_both_builds("depthwise_simd", depthwise_gradients);
    on_both_builds("dense_simd", dense_gradients);
    on_both_builds("tensor_simd", norms_pools_and_activations);
}
