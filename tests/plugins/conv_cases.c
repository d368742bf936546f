/* Convolutions with known answers, on every kernel that takes them. */
#include "common.h"

static const char *const kernels[] = {"reference", "gemm_cpu:im2col_nchw", "gemm_cpu:im2col_nhwc",
                                      "mkldnn",    "dense_simd:direct",    "depthwise_simd"};

SUITE_WITH_CONTEXT(conv_cases);

static bool is_ours(const char *kernel)
{
    return strcmp(kernel, "mkldnn") != 0;
}

static struct job ones(struct conv conv)
{
    struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    job.op = "depthwise_conv2d";
    job_set(&job, "input", INPUT, tensor_full(&job_get(&job, "input")->desc, 1));
    job_set(&job, "filter", INPUT, tensor_full(&job_get(&job, "filter")->desc, 1));
    return job;
}

static struct tensor *run_afresh(struct job *job, const char *kernel)
{
    struct tensor *output =
        job_set(job, "output", OUTPUT, tensor_new(&job_get(job, "output")->desc));
    job_run(context, job, kernel);
    return output;
}

Test(conv_cases, padding_at_the_bottom_and_right_only)
{
    const struct axis axis = {4, 3, 2, 1, 0, 1};
    struct job job = ones((struct conv){1, 1, 1, 1, 2, {axis, axis}});
    for (int k = 0; k < COUNT(kernels); k++)
        assert_values(run_afresh(&job, kernels[k]), VALUES(9, 6, 6, 4), 0);
}

Test(conv_cases, same_padding_counts_the_dilation)
{
    struct job job = ones(conv_square(1, 1, 1, 7, 3));
    job_attr(&job, "dilations=2 paddings=0 auto_pad=same_upper");
    for (int k = 0; k < COUNT(kernels); k++) {
        const struct tensor *output = run_afresh(&job, kernels[k]);
        cr_assert(get(output, 0) == 4 && get(output, 48) == 4 && get(output, 24) == 9, "%s",
                  kernels[k]);
    }
}

Test(conv_cases, a_multiplier_keeps_the_copies_of_a_channel_together)
{
    const struct axis axis = {3, 3, 1, 1, 0, 0};
    struct job job = ones((struct conv){1, 2, 1, 3, 2, {axis, axis}});
    for (int i = 9; i < 18; i++)
        put(job_get(&job, "input"), i, 10);
    for (int k = 0; k < COUNT(kernels); k++)
        assert_values(run_afresh(&job, kernels[k]), VALUES(9, 9, 9, 90, 90, 90), 0);
}

Test(conv_cases, every_size_from_3_to_20)
{
    static const char *const winograds[] = {"dense_simd:winograd_2x2", "dense_simd:winograd_4x4",
                                            "dense_simd:winograd_6x6"};
    for (int size = 0; size < 18 * 18; size++, tensors_release())
        for (int k = 1; k < COUNT(kernels); k++) {
            const bool depthwise = k == COUNT(kernels) - 1;
            struct conv conv = depthwise ? conv_square(16, 1, 1, 3, 3) : conv_square(1, 3, 4, 3, 3);
            conv.axis[0].in += size / 18;
            conv.axis[1].in += size % 18;
            const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
            assert_matches_reference(context, &job, kernels[k], 2e-5);
            for (int i = 0; k == 1 && i < COUNT(winograds); i++)
                assert_matches_reference(context, &job, winograds[i], 1e-4);
        }
}

Test(conv_cases, twenty_channels_to_forty_two_at_stride_two)
{
    struct conv conv = conv_square(1, 20, 42, 14, 3);
    conv.axis[0].stride = conv.axis[1].stride = 2;
    for (int k = 1; k < COUNT(kernels) - 1; k++) {
        const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        assert_matches_reference(context, &job, kernels[k], 2e-5);
    }
}

Test(conv_cases, nan_survives_a_fused_relu_in_every_lane)
{
    static const char *const attrs[] = {"activation=relu", "activation=relu6", "relu_before=true"};
    for (int64_t channels = 1; channels <= 17; channels++, tensors_release())
        for (int64_t at = 0; at < 4 * channels; at++) {
            struct job job = ones(conv_square(channels, 1, 1, 2, 1));
            job_attr(&job, "%s", attrs[at % 3]);
            put(job_get(&job, "input"), at, NAN);
            for (int k = 0; k < COUNT(kernels); k++)
                if (is_ours(kernels[k]))
                    cr_assert_eq(difference(run_afresh(&job, kernels[k]), job_get(&job, "input")),
                                 0, "%s", kernels[k]);
        }
}

Test(conv_cases, a_filter_may_be_transposed_sliced_or_broadcast)
{
    static const int64_t strides[][4] = {
        {1, 0, 12, 36}, {36, 0, 12, 2}, {0, 0, 3, 1}, {3, 0, 0, -1}};
    const struct conv conv = conv_square(12, 1, 1, 6, 3);
    for (int i = 0; i < COUNT(strides) * COUNT(kernels) * 2; i++) {
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        opd_desc view = conv_filter(&conv, OPD_F32, OPD_STRIDED);
        memcpy(view.strides, strides[i / 2 % COUNT(strides)], sizeof *strides);
        const char *kernel = kernels[i / 2 / COUNT(strides)];
        struct tensor *filter =
            job_set(&job, "filter", i % 2 ? CONSTANT : INPUT, tensor_random(&view));
        const struct tensor *from_view = run_afresh(&job, kernel);
        job_set(&job, "filter", INPUT, tensor_as(filter, OPD_ROW_MAJOR));
        cr_assert_eq(difference(from_view, run_afresh(&job, kernel)), 0, "%s", kernel);
    }
}

Test(conv_cases, every_order_of_axes_gives_the_same_result)
{
    static const int to_nhwc[] = {0, 2, 3, 1}, to_hwio[] = {2, 3, 1, 0};
    struct conv conv = conv_square(5, 1, 2, 6, 3);
    conv.axis[1] = (struct axis){7, 2, 2, 1, 1, 0};
    for (int i = 0; i < 2 * COUNT(kernels); i++) {
        struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        const struct tensor *expected = tensor_transposed(run_afresh(&job, "reference"), to_nhwc);
        struct tensor *filter = tensor_transposed(job_get(&job, "filter"), to_hwio);
        if (i % 2)
            filter->desc = *FLOATS(3, 2, 5, 2);
        job_attr(&job, "data_format=NHWC filter_format=%s", i % 2 ? "HWCM" : "HWIO");
        job_set(&job, "input", INPUT, tensor_transposed(job_get(&job, "input"), to_nhwc));
        job_set(&job, "filter", CONSTANT, filter);
        job_set(&job, "output", OUTPUT, tensor_new(&expected->desc));
        cr_assert_leq(relative_error(run_afresh(&job, kernels[i / 2]), expected), 2e-5, "%s",
                      kernels[i / 2]);
    }
}

Test(conv_cases, a_filter_that_is_not_constant_is_read_afresh)
{
    for (int k = 0; k < COUNT(kernels); k++) {
        const struct job job =
            ones((struct conv){1, 2, 1, 1, 2, {{2, 2, 1, 1, 0, 0}, {2, 2, 1, 1, 0, 0}}});
        const struct job_memory memory = job_memory(context, &job);
        opd_op *op = NULL;
        assert_ok(job_op(context, &job, kernels[k], &op));
        for (int weight = 1; weight <= 3; weight++) {
            put(job_get(&job, "filter"), 7, weight);
            assert_ok(opd_op_run(op, memory.inputs, memory.outputs));
            assert_values(job_get(&job, "output"), VALUES(4, 3 + weight), 0);
        }
        opd_op_destroy(op);
    }
}

Test(conv_cases, each_image_of_a_batch_is_as_if_alone)
{
    struct conv conv = conv_square(20, 1, 1, 9, 3);
    const struct job single = conv_job(&conv, OPD_F32, OPD_NCHW);
    const struct tensor *image = job_get(&single, "input"), *filter = job_get(&single, "filter");
    const struct tensor *original = tensor_clone(filter), *alone = job_get(&single, "output");
    job_run(context, &single, "reference");
    opd_weights *weights = NULL;
    opd_op *op = NULL;
    assert_ok(opd_weights_create(context, &filter->desc, filter->data, OPD_BORROW, &weights));
    assert_ok(job_op(context, &single, NULL, &op) || opd_op_set_weights(op, "filter", weights) ||
              opd_op_set_tensor(op, "output", NULL));
    for (int i = 0; i < 3 * COUNT(kernels); i++) {
        conv.batch = i % 3 == 1 ? 32 : 1;
        const struct job batch = conv_job(&conv, OPD_F32, OPD_NCHW);
        struct tensor *input = job_get(&batch, "input"), *output = job_get(&batch, "output");
        struct tensor *expected = tensor_new(&output->desc);
        for (int64_t e = 0; e < input->count; e++) {
            const int64_t n = e / image->count;
            put(input, e, (double)(n + 1) * get(image, e % image->count));
            put(expected, e, (double)(n + 1) * get(alone, e % image->count));
        }
        assert_ok(opd_op_set_backends(op, kernels[i / 3]) ||
                  opd_op_set_tensor(op, "input", &input->desc) ||
                  opd_op_run(op, (const void *[]){input->data}, (void *[]){output->data}));
        cr_assert_leq(relative_error(output, expected), 2e-5, "%s", kernels[i / 3]);
    }
    cr_assert_eq(difference(filter, original), 0);
    opd_op_destroy(op);
    opd_weights_release(weights);
}

Test(conv_cases, huge_strides_dilations_and_padding)
{
    static const struct axis axes[] = {{5, 3, INT32_MAX, 1, 1, 1},
                                       {5, 3, 1, 1000000000, 1000000000, 1000000000},
                                       {5, 2, 1000000007, 999999937, 1000000007, INT32_MAX},
                                       {2, 2, 1, 1, 30, 40},
                                       {90, 70, 1, 1, 3, 3}};
    for (int i = 0; i < COUNT(axes) * COUNT(axes); i++, tensors_release())
        for (int k = 1; k < COUNT(kernels) && i != COUNT(axes) * COUNT(axes) - 1; k++) {
            const struct conv conv = {1,         9, 1,
                                      1 + i % 2, 2, {axes[i / COUNT(axes)], axes[i % COUNT(axes)]}};
            const struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
            /* mkldnn may decline the first three, as oneDNN's offsets could overflow. */
            if (is_ours(kernels[k]) || (i / COUNT(axes) >= 3 && i % COUNT(axes) >= 3) ||
                job_is_taken(context, &job, kernels[k]))
                assert_matches_reference(context, &job, kernels[k], 2e-5);
        }
}

Test(conv_cases, a_transposed_convolution_with_same_padding)
{
    const opd_desc *image = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 2, 2);
    struct job job = {"conv2d_transpose",
                      "auto_pad=same_upper",
                      {{"input", tensor_full(image, 1), INPUT},
                       {"filter", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 3, 3), 1), INPUT},
                       {"output", tensor_new(image), OUTPUT}}};
    for (int k = 0; k < COUNT(kernels) - 1; k++)
        assert_values(run_afresh(&job, kernels[k]), VALUES(4, 4, 4, 4), 0);

    /* In full, this row is 1, 10, 102, 20, 200. */
    job_set(&job, "input", INPUT, tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 2), VALUES(1, 2)));
    job_set(&job, "filter", INPUT,
            tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 3), VALUES(1, 10, 100)));
    job_set(&job, "output", OUTPUT, tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 4)));
    for (int i = 0; i < 2 * (COUNT(kernels) - 1); i++) {
        job_attr(&job, "strides=1,2 auto_pad=same_%s", i % 2 ? "lower" : "upper");
        assert_values(run_afresh(&job, kernels[i / 2]), VALUES(1, 10, 102, 20, 200) + i % 2, 0);
    }
}
