/* Problems that oneDNN gets wrong if it is left to itself. */
#include "../../cli/files.h"
#include "../../support/chain.h"

#include <math.h>

static opd_context *context;

static void start(void)
{
    enter_sandbox();
    configure_commands("");
    context = open_context("");
}

static void finish(void)
{
    opd_context_destroy(context);
    leave_sandbox();
}

#define FAULT(name) Test(mkldnn, name, .init = start, .fini = finish)

static void assert_all(const struct tensor *tensor, double expected)
{
    for (int64_t i = 0; i < tensor->count; i++)
        cr_assert_eq(get(tensor, i), expected, "element %ld is %g", (long)i, get(tensor, i));
}

static void reorder(struct tensor *from, struct tensor *to)
{
    job_run(context, &(struct job){"reorder", "", {{"input", from, INPUT}, {"output", to, OUTPUT}}},
            "mkldnn");
}

FAULT(a_zero_point_survives_every_change_of_layout)
{
    static const opd_layout layouts[] = {OPD_NHWC, OPD_NCHW, OPD_STRIDED};
    static const int64_t sizes[][2] = {{512, 7}, {64, 3}, {2048, 7}, {64, 56}};
    for (int i = 0; i < 9 * COUNT(sizes); i++, tensors_release()) {
        const int64_t channels = sizes[i / 9][0], side = sizes[i / 9][1];
        struct tensor *reals =
            tensor_full(OPD_DESC(OPD_F32, layouts[i % 3], 1, channels, side, side), 0);
        struct tensor *bytes = quantized(
            tensor_new(OPD_DESC(OPD_U8, layouts[i / 3 % 3], 1, channels, side, side)), 1, 0.5, 100);
        reorder(reals, bytes);
        assert_all(bytes, 100);
        reals = tensor_new(&reals->desc);
        reorder(bytes, reals);
        assert_all(reals, 0);
    }
}

FAULT(a_tie_rounds_to_even_before_the_zero_point_is_added)
{
    struct tensor *bytes = quantized(tensor_new(OPD_DESC(OPD_U8, OPD_NCHW, 6)), 1, 0.5, 7);
    reorder(tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 6), VALUES(-0.75, -0.25, 0.25, 0.75, 1.25, 1.75)),
            bytes);
    assert_values(bytes, VALUES(5, 7, 7, 9, 9, 11), 0);
}

FAULT(a_convolutions_own_layout_is_quantized_and_brought_back)
{
    opd_context *own = open_context("[priority]\nconv2d = mkldnn\nreorder = mkldnn");
    const struct conv conv = conv_square(1, 24, 24, 7, 3);
    struct job links[] = {conv_job(&conv, OPD_F32, OPD_NCHW), {.op = "reorder"}};
    job_set(&links[1], "output", OUTPUT,
            quantized(tensor_new(OPD_DESC(OPD_U8, OPD_NCHW, 1, 24, 7, 7)), 24, 0.25, 101))
        ->desc.quant_axis = 1;
    const struct tensor *expected = link_up(own, links, COUNT(links));
    struct held held = {0};
    run_link(own, links[0], &held, false);
    const opd_desc chosen = held.desc;
    cr_assert_str_eq(run_link(own, links[1], &held, true), "reorder:mkldnn");
    struct tensor *bytes = job_get(&links[1], "output");
    cr_assert_leq(difference(bytes, expected), 1);

    struct tensor *direct = tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 24, 7, 7)),
                  *indirect = tensor_new(&direct->desc), between = {.desc = chosen};
    assert_ok(opd_memory_allocate(own, &chosen, &between.data));
    job_run(own,
            &(struct job){"reorder", "", {{"input", bytes, INPUT}, {"output", &between, OUTPUT}}},
            "mkldnn");
    job_run(
        own,
        &(struct job){"reorder", "", {{"input", &between, INPUT}, {"output", indirect, OUTPUT}}},
        "mkldnn");
    job_run(own,
            &(struct job){"reorder", "", {{"input", bytes, INPUT}, {"output", direct, OUTPUT}}},
            "reference");
    cr_assert_leq(relative_error(indirect, direct), 1e-6);
    opd_memory_release(own, &chosen, between.data);
    opd_context_destroy(own);
}

FAULT(a_window_that_is_all_padding_gives_the_bias_and_the_residual)
{
    const opd_desc *result = OPD_DESC(OPD_F32, OPD_NHWC, 1, 2, 5, 6);
    struct job job = {"conv2d",
                      "paddings=0,4,0,0",
                      {{"input", tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 1, 14, 4, 8)), INPUT},
                       {"filter", tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 2, 14, 4, 3)), INPUT},
                       {"bias", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 2), 3), INPUT},
                       {"residual", tensor_full(result, 4), INPUT},
                       {"output", tensor_new(result), OUTPUT}}};
    assert_matches_reference(context, &job, "mkldnn", 2e-5);
    job_run(context, &job, "mkldnn");
    cr_assert_eq(get(job_get(&job, "output"), 2 * 5 * 6 - 1), 7);

    const opd_desc *one = OPD_DESC(OPD_F32, OPD_NHWC, 1, 1, 1, 1);
    result = OPD_DESC(OPD_F32, OPD_NHWC, 1, 1, 2, 1);
    job = (struct job){"conv2d",
                       "paddings=1,0,0,0 activation=relu",
                       {{"input", tensor_full(one, 1), INPUT},
                        {"filter", tensor_full(one, 1), INPUT},
                        {"residual", tensor_full(result, 0), INPUT},
                        {"output", tensor_new(result), OUTPUT}}};
    job_run(context, &job, "mkldnn");
    assert_values(job_get(&job, "output"), VALUES(0, 1), 0);
}

FAULT(an_int8_convolution_may_skip_parts_of_its_input)
{
    const struct {
        const char *op, *attributes;
        const opd_desc *input, *filter, *output;
    } cases[] = {
        {"conv2d", "strides=4,1 paddings=0,0,2,2", OPD_DESC(OPD_U8, OPD_NHWC, 2, 6, 8, 4),
         OPD_DESC(OPD_S8, OPD_NCHW, 5, 6, 1, 5), OPD_DESC(OPD_S32, OPD_NHWC, 2, 5, 2, 4)},
        {"conv2d", "strides=4", OPD_DESC(OPD_U8, OPD_NHWC, 1, 48, 18, 18),
         OPD_DESC(OPD_S8, OPD_NCHW, 12, 48, 2, 2), OPD_DESC(OPD_S32, OPD_NHWC, 1, 12, 5, 5)},
        {"conv3d", "strides=1,2,1 dilations=1,1,3", OPD_DESC(OPD_U8, OPD_NHWC, 1, 256, 2, 14, 19),
         OPD_DESC(OPD_S8, OPD_NCHW, 128, 256, 1, 1, 1),
         OPD_DESC(OPD_S32, OPD_NHWC, 1, 128, 2, 7, 19)}};
    for (int i = 0; i < COUNT(cases); i++) {
        struct job job = {cases[i].op,
                          "",
                          {{"input", tensor_random(cases[i].input), INPUT},
                           {"filter", tensor_random(cases[i].filter), CONSTANT},
                           {"output", tensor_new(cases[i].output), OUTPUT}}};
        job_attr(&job, "%s", cases[i].attributes);
        assert_matches_reference(context, &job, "mkldnn", 0);
    }
}

FAULT(the_gradient_of_lrn_is_right_at_every_size)
{
    for (int i = 0; i < 4 * 9; i++, tensors_release()) {
        const opd_desc *desc = i % 2 ? OPD_DESC(OPD_F32, i & 2 ? OPD_NHWC : OPD_NCHW, 3, 8, 1, 1)
                                     : OPD_DESC(OPD_F32, i & 2 ? OPD_NHWC : OPD_NCHW, 2, 48, 5, 5);
        struct job job = {
            "lrn",
            "",
            {{"input", tensor_random(desc), INPUT}, {"output", tensor_new(desc), OUTPUT}}};
        job_attr(&job, "size=%d alpha=1", 1 + i / 4 * 2);
        job = job_gradient(&job);
        assert_matches_reference(context, &job, "mkldnn", 2e-5);
    }
}

FAULT(a_filter_gradient_is_whole_when_openmp_withholds_threads)
{
    static const char *const limits[] = {"OMP_THREAD_LIMIT=1", "OMP_THREAD_LIMIT=2",
                                         "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"};
    save("x.npy", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 8, 32, 28, 28), 1));
    save("g.npy", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 8, 32, 13, 13), 1));
    const opd_desc *filter = OPD_DESC(OPD_F32, OPD_NCHW, 32, 32, 3, 3);
    save("w.npy", tensor_random(filter));
    for (int i = 0; i < COUNT(limits); i++) {
        assert_exits(
            0,
            "%s timeout 60 opdock run conv2d_grad --backend mkldnn --threads 8 -a strides=2 "
            "-i input=x.npy -i filter=w.npy -i output_grad=g.npy -o filter_grad=d.npy",
            limits[i]);
        assert_all(load("d.npy", filter), 8 * 13 * 13);
    }
}

/* bf16 would round the input to 1. Only a processor with AMX does so, and the log shows it on any.
 */
FAULT(the_environment_cannot_lower_the_precision)
{
    const opd_desc *image = OPD_DESC(OPD_F32, OPD_NCHW, 1, 64, 16, 16);
    save("x.npy", tensor_full(image, 1 + 0x1p-10));
    save("w.npy", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 64, 64, 1, 1), 1));
    assert_exits(
        0, "ONEDNN_DEFAULT_FPMATH_MODE=BF16 ONEDNN_VERBOSE=1 opdock run conv2d "
           "--backend mkldnn -i input=x.npy -i filter=w.npy -o output=y.npy | grep convolution");
    cr_assert_null(strstr(out, "fpmath:bf16"), "%s", out);
    assert_all(load("y.npy", image), 64 + 0x1p-4);
}

/* Its tensors end at a page that cannot be read, and 28 is the first case of a real size. */
FAULT(it_conforms_at_real_sizes)
{
    assert_exits(0, "opdock check mkldnn --cases 29 --timeout 120 $OPDOCK_TEST_CHECK_FLAGS");
}
