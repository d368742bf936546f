/* The convolutions' schema, and the steps that stand in for a missing fusion. */
#include "../support/asserts.h"

static void assert_refused(opd_context *context, const struct job *job, const char *message)
{
    const struct tensor *output = job_get(job, "output"), *before = tensor_clone(output);
    assert_fails(job_try(context, job, NULL), OPD_INVALID_ARGUMENT, message);
    cr_assert_arr_eq(output->memory, before->memory, output->bytes);
}

Test(conv, a_wrong_attribute_is_refused_with_its_values)
{
    static const char *const table[][2] = {
        {"groups=2",
         "conv2d: filter has 16 input channels, but input has 48 in 2 groups (24 each)"},
        {"groups=5", "48 channels, which 5 groups do not divide"},
        {"strides=0", "strides: 0 is not between 1 and"},
        {"strides=1,1,1", "strides has 3 values, but there are 2 spatial axes"},
        {"strides=1.5", "cannot read '1.5' as a whole number"},
        {"paddings=1,1,1", "paddings has 3 values"},
        {"paddings=-1", "-1 is not between 0 and"},
        {"dilations=5", "filter height 3 at dilation 5 spans 11, but input height 8 with padding 1 "
                        "and 1 is only 10"},
        {"auto_pad=same_upper", "auto_pad=same_upper and paddings are both set"},
        {"activation=rellu", "'rellu' is not one of none, relu"},
        {"stride=2", "unknown attribute 'stride'; the nearest is 'strides'"},
        {"activation=swish alpha=2", "activation=swish takes no alpha"},
        {"relu_before=true", "relu_before is for depthwise"},
        {"strides=2", "output has shape 1x6x8x8, but the result has 1x6x4x4"}};
    opd_context *context = open_context("");
    const struct conv conv = conv_square(3, 16, 2, 8, 3);
    for (int i = 0; i < COUNT(table); i++) {
        struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        job_attr(&job, "%s", table[i][0]);
        assert_refused(context, &job, table[i][1]);
    }
    opd_context_destroy(context);
}

Test(conv, a_wrong_tensor_is_refused_with_its_values)
{
    const struct {
        const char *slot;
        const opd_desc *desc;
        const char *message;
    } table[] = {
        {"filter", NULL, "'filter' is required"},
        {"filter", OPD_DESC(OPD_F64, OPD_NCHW, 6, 16, 3, 3), "filter is f64, but input is f32"},
        {"filter", OPD_DESC(OPD_F32, OPD_NCHW, 7, 16, 3, 3), "7 output channels, which 3 groups"},
        {"filter", OPD_DESC(OPD_F32, OPD_NCHW, 6, 16, 0, 3), "only the batch may be 0"},
        {"input", OPD_DESC(OPD_F32, OPD_NCHW, 48, 8, 8),
         "input has shape 48x8x8, but needs 4 axes"},
        {"input", OPD_DESC(OPD_S32, OPD_NCHW, 1, 48, 8, 8), "input is s32"},
        {"bias", OPD_DESC(OPD_F32, OPD_NCHW, 5), "bias has shape 5, but needs 6"},
        {"residual", OPD_DESC(OPD_F32, OPD_NCHW, 1, 6, 8, 7), "residual has shape 1x6x8x7"},
        {"weights", OPD_DESC(OPD_F32, OPD_NCHW, 1),
         "unknown slot 'weights'; it has input, filter"}};
    opd_context *context = open_context("");
    const struct conv conv = conv_square(3, 16, 2, 8, 3);
    for (int i = 0; i < COUNT(table); i++) {
        struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        job_set(&job, table[i].slot, INPUT, table[i].desc ? tensor_random(table[i].desc) : NULL);
        assert_refused(context, &job, table[i].message);
    }
    opd_context_destroy(context);
}

Test(conv, same_padding_puts_the_odd_pixel_where_its_name_says)
{
    opd_context *context = open_context("");
    const opd_desc *row = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 3);
    struct job job = {"conv2d",
                      "auto_pad=same_upper",
                      {{"input", tensor_of(row, VALUES(1, 2, 4)), INPUT},
                       {"filter", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 2), 1), INPUT},
                       {"output", tensor_new(row), OUTPUT}}};
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(3, 6, 4), 0);
    job_attr(&job, "auto_pad=same_lower");
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(1, 3, 6), 0);
    opd_context_destroy(context);
}

Test(conv, an_empty_batch_runs_nothing)
{
    opd_context *context = open_context("");
    struct conv conv = conv_square(1, 3, 4, 5, 3);
    conv.batch = 0;
    const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    cr_assert_str_empty(assert_selects(context, &job, "none"));
    job_run(context, &job, NULL);
    opd_context_destroy(context);
}

static struct conv featureless(int64_t in_channels)
{
    return (struct conv){
        2, 1, in_channels, between(1, 12), 2, {{6, 3, 1, 1, 0, 0}, {7, 2, 1, 1, 0, 0}}};
}

Test(conv, a_kernel_with_no_features_gets_fused_problems)
{
    opd_context *context = open_context("[plugins]\nenable = minimal, tensor_simd, reference");
    for (int i = 0; i < 300; i++, tensors_release()) {
        struct conv conv = featureless(between(1, 3));
        conv.group_out = conv.group_in == 1 ? 1 : conv.group_out;
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        conv_vary(&job, &conv);
        assert_matches_reference(context, &job, "minimal", 2e-5);
    }

    const struct conv conv = featureless(3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    job_set(&job, "residual", INPUT, tensor_random(&job_get(&job, "output")->desc));
    job_attr(&job, "activation=relu");
    cr_assert_str_eq(assert_selects(context, &job, "minimal"),
                     "conv2d:minimal sum:tensor_simd activation:tensor_simd");
    opd_context_destroy(context);
}

Test(conv, a_kernel_is_never_handed_a_geometry_that_it_did_not_declare)
{
    opd_context *context = open_context("[plugins]\nenable = minimal");
    struct conv conv = featureless(3);
    conv.groups = 2;
    conv.axis[0] = (struct axis){9, 3, 2, 2, 1, 0};
    const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    assert_fails(job_try(context, &job, NULL), OPD_DECLINED,
                 "minimal:plain: does not understand groups, strides, dilations, padding, "
                 "asymmetric padding");
    opd_context_destroy(context);
}
