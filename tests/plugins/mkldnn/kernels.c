/* The suite `mkldnn` runs on each oneDNN that configure was given, at each instruction set. */
#include "../../support/asserts.h"
#include "../../support/shell.h"

static opd_context *context;
static int offered, taken;

static void start(void)
{
    context = open_context("");
    cr_assert(backend_info(context, "mkldnn")->loaded, "%s", warnings);
}

static void check(const struct job *job, double tolerance)
{
    offered++;
    if (job_is_taken(context, job, "mkldnn")) {
        taken++;
        assert_matches_reference(context, job, "mkldnn", tolerance);
    }
}

static void finish(int least_percent)
{
    cr_assert_geq(100 * taken, least_percent * offered, "it took %d of %d", taken, offered);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

/* Channels in whole blocks reach oneDNN's direct kernels, and others its GEMM. */
static struct conv any_conv(void)
{
    struct conv conv = one_in(5) ? conv_random_depthwise() : conv_random(2 + one_in(4));
    if (conv.groups <= 3 && one_in(3)) {
        conv.group_in = 8 * between(1, 2);
        conv.group_out = 8 * between(1, 2);
    }
    return conv;
}

static void check_convolutions(int count)
{
    for (int i = 0; i < count; i++, tensors_release()) {
        const struct conv conv = any_conv();
        struct job job = (i % 3 ? conv_job : conv_transposed_job)(&conv, OPD_F32, layout_random());
        conv_vary(&job, &conv);
        check(&job, 2e-5);
    }
}

Test(mkldnn, convolutions_match_reference, .init = start)
{
    check_convolutions(500);
    finish(100);
}

Test(mkldnn, gradients_match_reference, .init = start)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const struct conv conv = any_conv();
        const struct job job = i % 8 ? conv_random_gradient(&conv, OPD_F32, i % 4 == 1)
                                     : conv_grad_grad_job(&conv, OPD_F32, (unsigned)between(4, 31));
        check(&job, gradient_tolerance(&job));
    }
    finish(100);
}

Test(mkldnn, int8_convolutions_match_reference, .init = start)
{
    for (int i = 0; i < 600; i++, tensors_release()) {
        const struct conv conv = any_conv();
        const struct job job = int8_random(&conv);
        check(&job, int8_tolerance(&job));
    }
    finish(90);
}

Test(mkldnn, int8_does_not_saturate_whatever_the_ini_file_says)
{
    const struct conv conv = conv_square(1, 48, 32, 9, 3);
    const opd_desc input = conv_input(&conv, OPD_U8, OPD_NHWC),
                   filter = conv_filter(&conv, OPD_S8, OPD_NCHW),
                   output = conv_output(&conv, OPD_S32, OPD_NHWC);
    struct job job = {"conv2d",
                      "paddings=1",
                      {{"input", quantized(tensor_random(&input), 1, 1, 3), INPUT},
                       {"filter", tensor_random(&filter), CONSTANT},
                       {"output", tensor_new(&output), OUTPUT}}};
    opd_context *own = open_context("[mkldnn]\nexact_int8 = false");
    assert_contains(warnings, "'exact_int8' is ignored, because [mkldnn] has no options");
    assert_matches_reference(own, &job, "mkldnn", 0);
    job_set(&job, "input", INPUT, tensor_full(&input, 255));
    job_set(&job, "filter", CONSTANT, tensor_full(&filter, -128));
    assert_matches_reference(own, &job, "mkldnn", 0);
    opd_context_destroy(own);
}

/* Sums far past 2^24, whose zero point takes nearly all of them off again. */
Test(mkldnn, int8_is_exact_in_long_sums, .init = start)
{
    static const int64_t channels[] = {512, 300, 2048};
    for (int i = 0; i < 2 * COUNT(channels); i++) {
        const struct conv conv = conv_square(1, channels[i / 2], 13, 3, 3);
        const opd_desc input = conv_input(&conv, OPD_U8, OPD_NHWC),
                       filter = conv_filter(&conv, OPD_S8, OPD_NCHW),
                       output = conv_output(&conv, i % 2 ? OPD_S32 : OPD_F32, OPD_NHWC);
        struct tensor *x = quantized(tensor_new(&input), 1, 1, 250), *w = tensor_new(&filter);
        for (int64_t e = 0; e < x->count; e++)
            put(x, e, (double)between(249, 251));
        for (int64_t e = 0; e < w->count; e++)
            put(w, e, (double)between(100, 127));
        check(&(struct job){"conv2d",
                            "paddings=1",
                            {{"input", x, INPUT},
                             {"filter", w, CONSTANT},
                             {"output", tensor_new(&output), OUTPUT}}},
              0);
    }
    finish(100);
}

/* The gradient with the forward's own state, with another backend's, and with none. */
static void check_stateful(struct job forward)
{
    check(&forward, 2e-5);
    const char *writer =
        job_is_taken(context, &forward, "mkldnn") && one_in(2) ? "mkldnn" : "reference";
    if (!one_in(3)) {
        assert_ok(job_add_output(context, &forward, "state", OPD_ROW_MAJOR));
        job_run(context, &forward, job_is_taken(context, &forward, "mkldnn") ? "mkldnn" : writer);
        job_set(&forward, "input", INPUT, tensor_random(&job_get(&forward, "input")->desc));
        job_run(context, &forward, writer);
    }
    struct job gradient = job_gradient(&forward);
    if (one_in(4))
        job_set(&gradient, "input", INPUT, tensor_as(job_get(&gradient, "input"), layout_random()));
    check(&gradient, 2e-5);
}

Test(mkldnn, pooling_and_its_gradient_match_reference, .init = start)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_dtype dtype = i % 4 ? OPD_F32 : one_in(2) ? OPD_U8 : OPD_S8;
        const struct job job = pool_random(2 + one_in(3), dtype, layout_random());
        if (dtype == OPD_F32)
            check_stateful(job);
        else
            check(&job, strstr(job.attrs, "mode=max") ? 0 : 1);
    }
    finish(80);
}

Test(mkldnn, lrn_and_its_gradient_match_reference, .init = start)
{
    for (int i = 0; i < 250; i++, tensors_release())
        check_stateful(lrn_random(OPD_F32, layout_random()));
    finish(65);
}

Test(mkldnn, a_gradient_uses_its_own_state_instead_of_the_input, .init = start)
{
    struct job forward = {
        "pool2d",
        "kernel=2",
        {{"input", tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 1, 12, 4, 4)), INPUT},
         {"output", tensor_new(OPD_DESC(OPD_F32, OPD_NHWC, 1, 12, 2, 2)), OUTPUT}}};
    assert_ok(job_add_output(context, &forward, "state", OPD_ROW_MAJOR));
    job_run(context, &forward, "mkldnn");
    struct job gradient = job_gradient(&forward);
    const struct tensor *expected = job_get(&gradient, "input_grad");
    job_run(context, &gradient, "reference");
    job_set(&gradient, "input", INPUT, tensor_full(&expected->desc, 0));
    job_set(&gradient, "input_grad", OUTPUT, tensor_new(&expected->desc));
    job_run(context, &gradient, "mkldnn");
    cr_assert_eq(difference(job_get(&gradient, "input_grad"), expected), 0);
    finish(100);
}

static struct tensor *any_tensor(const opd_desc *shape, opd_dtype dtype, double scale)
{
    opd_desc desc = *shape;
    desc.dtype = dtype;
    desc.layout = layout_random();
    struct tensor *tensor = tensor_random(&desc);
    for (int64_t e = 0; dtype == OPD_F32 && e < tensor->count; e++)
        put(tensor, e, scale * get(tensor, e));
    return tensor;
}

static opd_desc any_shape(void)
{
    opd_desc shape = *OPD_DESC(OPD_F32, OPD_NCHW, between(5, 7), between(4, 20), between(1, 5),
                               between(1, 5), 3, 2);
    shape.rank = (int)between(1, 6);
    return shape;
}

Test(mkldnn, activations_and_sums_match_reference, .init = start)
{
    for (int i = 0; i < 240; i++, tensors_release()) {
        const opd_desc shape = any_shape();
        struct tensor *x = any_tensor(&shape, OPD_F32, 7), *y = any_tensor(&shape, OPD_F32, 1),
                      *z = any_tensor(&shape, OPD_F32, 1);
        struct job job = {
            "activation", "", {{"input", x, INPUT}, {"output", one_in(2) ? x : y, OUTPUT}}};
        job_attr(&job, "%s",
                 i < 12 ? "activation=clip alpha=1" : activations[i % COUNT(activations)]);
        const struct job gradient = job_gradient(&job);
        check(&gradient, 2e-5);
        check(&job, 2e-5);
        job = (struct job){"sum",
                           "scales=0.5,-2,3",
                           {{"input0", x, INPUT}, {"input1", y, INPUT}, {"input2", z, INPUT}}};
        job_set(&job, "output", OUTPUT,
                i % 4 == 3 ? tensor_new(&shape) : job.operands[i % 4].tensor);
        check(&job, 2e-5);
    }
    finish(100);
}

Test(mkldnn, reorders_match_reference, .init = start)
{
    static const opd_dtype types[] = {OPD_F32, OPD_F32, OPD_U8, OPD_S8, OPD_S32};
    for (int i = 0; i < 600; i++, tensors_release()) {
        const opd_desc shape = any_shape();
        struct tensor *ends[] = {any_tensor(&shape, PICK(types), 150),
                                 any_tensor(&shape, PICK(types), 1)};
        const int axis = (int)between(0, shape.rank - 1);
        bool exact = ends[0]->desc.dtype == ends[1]->desc.dtype;
        for (int side = 0; side < 2; side++)
            if (ends[side]->desc.dtype != OPD_F32 && one_in(2)) {
                quantized(ends[side], one_in(2) ? 1 : shape.dims[axis], 0.7,
                          one_in(2) ? (int32_t)between(1, 100) : 0)
                    ->desc.quant_axis = axis;
                exact = false;
            }
        const struct job job = {
            "reorder", "", {{"input", ends[0], INPUT}, {"output", ends[1], OUTPUT}}};
        check(&job, exact ? 0 : ends[1]->desc.dtype == OPD_F32 ? 2e-5 : 1);
    }
    finish(50);
}

Test(mkldnn, views_with_gaps_between_their_squares_are_transposed_whole)
{
    context = open_context("[plugins]\nenable = mkldnn, reference");
    for (int64_t side = 4; side <= 32; side *= 2, tensors_release()) {
        opd_desc from = *OPD_DESC(OPD_F32, OPD_STRIDED, 3, 4, side, side), to = from;
        from.strides[0] = to.strides[0] = 8 * side * side;
        from.strides[1] = to.strides[1] = side * side;
        from.strides[2] = to.strides[3] = 1;
        from.strides[3] = to.strides[2] = side;
        const struct job job = {
            "reorder",
            "",
            {{"input", tensor_random(&from), INPUT}, {"output", tensor_new(&to), OUTPUT}}};
        assert_matches_reference(context, &job, "mkldnn, reference", 0);
    }
    opd_context_destroy(context);
}
