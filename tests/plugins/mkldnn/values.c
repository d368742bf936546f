/* Values that oneDNN gets wrong if it is left to itself: NaN, infinities, and very small terms. */
#include "../../support/chain.h"

#include <math.h>

static opd_context *context;

static void start(void)
{
    context = open_context("[priority]\nconv2d = mkldnn\nactivation = mkldnn");
}

static void finish(void)
{
    opd_context_destroy(context);
}

#define VALUE_TEST(name) Test(mkldnn, name, .init = start, .fini = finish)

static void spoil(const struct job *job, const char *slot)
{
    static const double extremes[] = {NAN, INFINITY, -INFINITY};
    struct tensor *tensor = job_get(job, slot);
    put(tensor, between(0, tensor->count - 1), PICK(extremes));
}

/* With whole blocks of channels, with a part of one, or depthwise. */
static struct conv conv_of_any_channels(int i)
{
    struct conv conv = i % 5 ? conv_random(2 + one_in(4)) : conv_random_depthwise();
    if (i % 5 == 1 && conv.groups <= 3)
        conv.group_in = conv.group_out = 16;
    return conv;
}

VALUE_TEST(nan_and_infinity_reach_only_the_sums_that_they_are_terms_of)
{
    for (int i = 0; i < 150; i++, tensors_release()) {
        const struct conv conv = conv_of_any_channels(i);
        struct job job = (i % 3 ? conv_job : conv_transposed_job)(&conv, OPD_F32, layout_random());
        struct job gradient = job_clone(&job);
        gradient = job_gradient(&gradient);
        conv_vary(&job, &conv);
        spoil(&job, i % 2 ? "filter" : "input");
        assert_matches_reference(context, &job, "mkldnn", 1e-4);
        spoil(&gradient, i % 2 ? "output_grad" : one_in(2) ? "filter" : "input");
        assert_matches_reference(context, &gradient, "mkldnn", 1e-4);
    }
}

/* The first layer's zero weights meet the infinity in the lanes past its 12 channels. Its ReLU
 * leaves all the real ones 0. */
VALUE_TEST(an_infinity_does_not_travel_in_the_empty_lanes_of_a_block)
{
    const struct conv first = conv_square(1, 16, 12, 6, 3), second = conv_square(1, 12, 16, 6, 3);
    struct job links[] = {conv_job(&first, OPD_F32, OPD_NCHW),
                          conv_job(&second, OPD_F32, OPD_NCHW)};
    job_set(&links[0], "filter", CONSTANT, tensor_full(&job_get(&links[0], "filter")->desc, 0.01));
    put(job_get(&links[0], "input"), 14, -INFINITY);
    job_attr(&links[0], "activation=relu");
    const struct tensor *expected = link_up(context, links, COUNT(links));
    struct held held = {0};
    run_link(context, links[0], &held, false);
    run_link(context, links[1], &held, true);
    cr_assert_leq(relative_error(job_get(&links[1], "output"), expected), 2e-5);
}

/* One at a time, so that each result is held to its own size. */
VALUE_TEST(activations_and_their_gradients_keep_nan_and_small_results)
{
    static const double inputs[] = {NAN, 1e-6, -1e-6, 4.965, -8};
    const opd_desc *one = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1);
    for (int i = 0; i < COUNT(inputs) * COUNT(activations); i++, tensors_release()) {
        struct job job = {"activation",
                          "",
                          {{"input", tensor_full(one, inputs[i % COUNT(inputs)]), INPUT},
                           {"output", tensor_new(one), OUTPUT}}};
        job_attr(&job, "%s", activations[i / COUNT(inputs)]);
        const struct job gradient = job_gradient(&job);
        assert_matches_reference(context, &job, "mkldnn", 2e-5);
        assert_matches_reference(context, &gradient, "mkldnn", 2e-5);
        job.op = "conv2d";
        job_set(&job, "filter", CONSTANT, tensor_full(one, 1));
        assert_matches_reference(context, &job, "mkldnn", 2e-5);
    }
}

VALUE_TEST(nan_is_cast_to_zero)
{
    for (int i = 0; i < 2; i++) {
        struct tensor *bytes = tensor_new(OPD_DESC(i ? OPD_U8 : OPD_S8, OPD_NCHW, 3));
        struct tensor *reals =
            tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 3), VALUES(NAN, 2.5, INFINITY));
        job_run(context,
                &(struct job){"reorder", "", {{"input", reals, INPUT}, {"output", bytes, OUTPUT}}},
                "mkldnn");
        assert_values(bytes, VALUES(0, 2, i ? 255 : 127), 0);
    }
}

VALUE_TEST(pooling_and_its_gradient_keep_nan_and_infinity)
{
    int taken = 0;
    for (int i = 0; i < 90; i++, tensors_release()) {
        struct job job = pool_random(2 + one_in(3), OPD_F32, layout_random());
        if (!job_is_taken(context, &job, "mkldnn"))
            continue;
        taken++;
        const bool keeps_state = one_in(2);
        if (keeps_state) { /* It must not outlast the input that it was for. */
            assert_ok(job_add_output(context, &job, "state", OPD_ROW_MAJOR));
            job_run(context, &job, "mkldnn");
        }
        struct tensor *input = job_get(&job, "input");
        for (int64_t e = 0; i % 3 == 0 && e < input->count; e++)
            put(input, e, one_in(8) ? get(input, e) : -INFINITY);
        spoil(&job, "input");
        if (keeps_state)
            job_run(context, &job, "mkldnn");
        else
            assert_matches_reference(context, &job, "mkldnn", 2e-5);
        const struct job gradient = job_gradient(&job);
        if (one_in(2))
            spoil(&gradient, "output_grad");
        assert_matches_reference(context, &gradient, "mkldnn", 2e-5);
    }
    cr_assert_geq(taken, 60);
}

VALUE_TEST(lrn_keeps_nan_and_large_values_within_their_windows)
{
    for (int i = 0; i < 24; i++, tensors_release()) {
        const int64_t side = i < 12 ? 4 : 1;
        const opd_desc *desc = OPD_DESC(OPD_F32, i % 2 ? OPD_NHWC : OPD_NCHW, 2, 32, side, side);
        struct job job = {
            "lrn",
            "",
            {{"input", tensor_random(desc), INPUT}, {"output", tensor_new(desc), OUTPUT}}};
        job_attr(&job, "size=%d alpha=1 beta=0.75", 3 + i / 2 % 3 * 2);
        put(job_get(&job, "input"), side * side * between(0, 20), i % 12 < 6 ? NAN : 1e6);
        const struct job gradient = job_gradient(&job);
        assert_matches_reference(context, &job, "mkldnn", 2e-5);
        assert_matches_reference(context, &gradient, "mkldnn", 2e-5);
    }
}

static struct job filter_gradient(const struct conv *conv, opd_layout layout)
{
    const struct job forward = conv_job(conv, OPD_F32, layout);
    struct job job = job_gradient(&forward);
    job_set(&job, "input_grad", OUTPUT, NULL);
    return job;
}

/* After a first term of 1, one running sum would drop every term of 2^-24. */
VALUE_TEST(a_long_filter_gradient_keeps_its_small_terms)
{
    for (int i = 0; i < 2; i++, tensors_release()) {
        const struct axis axis = {i ? 401 : 41, 2, 1, 1, 0, 0};
        const struct conv conv = {i ? 1 : 100, 1, 8, 8, 2, {axis, axis}};
        struct job job = filter_gradient(&conv, OPD_NCHW);
        const opd_desc *desc = &job_get(&job, "input")->desc;
        job_set(&job, "output_grad", INPUT, tensor_full(&job_get(&job, "output_grad")->desc, 1));
        put(job_set(&job, "input", INPUT, tensor_full(desc, 0x1p-24)), 0, 1);
        job_run(context, &job, "mkldnn");
        cr_assert_float_eq(get(job_get(&job, "filter_grad"), 0), 1 + 160000 * 0x1p-24, 1e-3);
    }
}

/* Cut by images, by rows, within a row and by depth, each with a last piece that is not full. */
VALUE_TEST(a_filter_gradient_is_right_however_it_is_cut)
{
    const struct axis flat = {1, 1, 1, 1, 0, 0}, same = {67, 3, 1, 1, 1, 1};
    const struct conv convs[] = {{7, 1, 2, 3, 2, {same, same}},
                                 {2, 1, 2, 2, 2, {{278, 3, 2, 2, 3, 1}, {131, 2, 1, 1, 0, 1}}},
                                 {1, 2, 1, 1, 2, {flat, {49233, 2, 3, 1, 1, 0}}},
                                 {1, 1, 1, 2, 3, {{7, 2, 1, 1, 1, 0}, same, {67, 1, 1, 1, 0, 0}}},
                                 {1, 1, 8, 8, 2, {{139, 1, 1, 1, 0, 0}, {131, 1, 1, 1, 0, 0}}}};
    for (int i = 0; i < 2 * COUNT(convs); i++, tensors_release()) {
        const struct job job = filter_gradient(&convs[i / 2], i % 2 ? OPD_NHWC : OPD_NCHW);
        struct tensor *input = job_get(&job, "input");
        put(input, input->count - 1, i % 2 ? INFINITY : 0);
        assert_matches_reference(context, &job, "mkldnn", 1e-4);
    }
}

VALUE_TEST(it_declines_a_layer_whose_sums_are_too_long_for_one_float)
{
    const struct conv conv = conv_square(1, 2048, 1, 3, 3);
    const struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    opd_plan *plan = NULL;
    assert_fails(job_plan(context, &job, "mkldnn", &plan), OPD_DECLINED, "running sum");
}
