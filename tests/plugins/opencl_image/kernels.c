/* opencl_image's kernels, against reference. */
#include "../../support/opencl.h"
#include "../common.h"

TestSuite(opencl, .init = start_opencl, .fini = leave_sandbox);

/* Which problems select a kernel, and the build options that only its programs have. */
static const struct variant {
    const char *kernel, *options[2];
    enum { DENSE, WHOLE_TEXELS, RAGGED, DEPTHWISE, GROUPED } channels;
    int size;
} variants[] = {
    {"1x1", {"-DOUTPUTS=4 -DSIZE=1"}, WHOLE_TEXELS, 1},
    {"1x1_ragged", {"-DOUTPUTS=4 -DRAGGED -DSIZE=1"}, RAGGED, 1},
    {"3x3", {"-DSIZE=3 -DSTRIDE=", "-DOUTPUTS=4"}, DENSE, 3},
    {"5x5", {"-DSIZE=5 -DSTRIDE="}, DENSE, 5},
    {"7x7", {"-DSIZE=7 -DSTRIDE="}, DENSE, 7},
    {"depthwise_3x3_s1", {"-DOUTPUTS=4 -DDEPTHWISE -DSIZE=3 -DSTRIDE=1"}, DEPTHWISE, 3},
    {"depthwise_3x3", {"-DOUTPUTS=2 -DDEPTHWISE -DSIZE=3"}, DEPTHWISE, 3},
    {"depthwise", {"-DOUTPUTS=2 -DDEPTHWISE"}, DEPTHWISE, 0},
    {"general", {"-DOUTPUTS=1"}, GROUPED, 0},
};

static struct conv conv_for(const struct variant *v, int64_t most_width)
{
    struct conv conv = {between(1, 3),  1, between(1, 11),
                        between(1, 11), 2, {axis_random(6, 4), axis_random(most_width, 4)}};
    if (v->channels == WHOLE_TEXELS || v->channels == RAGGED)
        conv.group_in = 4 * between(1, 2) - (v->channels == RAGGED ? between(1, 3) : 0);
    if (v->channels == DEPTHWISE) {
        conv.groups = between(2, 11);
        conv.group_in = 1;
        conv.group_out = v->size ? 1 : between(1, 3);
    } else if (v->channels == GROUPED && one_in(2)) {
        conv.groups = between(2, 3);
        conv.group_in = between(1, 4) * 2;
        conv.group_out = between(1, 2) * 3 + 1 - one_in(2);
    }
    if (!v->size) /* No specialized kernel takes it. */
        conv.axis[0] = (struct axis){between(4, 7), 2 * between(1, 2), between(1, 2), 1,
                                     between(0, 2), between(0, 2)};

    const bool any_stride = strcmp(v->kernel, "depthwise_3x3") == 0;
    const int64_t stride = v->channels == DEPTHWISE ? 1 + any_stride : between(1, 2);
    for (int a = 0; v->size && a < 2; a++) {
        const int64_t dilation = any_stride ? between(1, 2) : 1,
                      pad = between(0, v->size / 2 * dilation);
        conv.axis[a] =
            (struct axis){(v->size - 1) * dilation - 2 * pad + between(1, a ? most_width : 4),
                          v->size,
                          stride + (any_stride && one_in(3)),
                          dilation,
                          pad,
                          pad + one_in(4)};
    }
    return conv;
}

/* A bounded activation keeps the error of rounding large sums' terms, and hides their size. So its
 * inputs are ones that a half holds exactly. */
static void round_inputs(const struct job *job)
{
    for (const struct operand *o = job->operands; o->slot; o++)
        for (int64_t e = 0; o->role != OUTPUT && e < o->tensor->count; e++)
            put(o->tensor, e, round(get(o->tensor, e) * 2048) / 2048);
}

static void check_variant(opd_context *context, const struct variant *v, int64_t most_width,
                          double tolerance)
{
    const struct conv conv = conv_for(v, most_width);
    struct job job = conv_job(&conv, OPD_F32, layout_random());
    conv_vary(&job, &conv);
    if (tolerance > 1e-3 && strstr(job.attrs, "activation"))
        round_inputs(&job);
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    cr_assert_str_eq(opd_plan_describe(plan)->kernel, v->kernel, "%s", job_text(&job));
    opd_plan_destroy(plan);
    driver.last_options[0] = '\0';
    assert_matches_reference(context, &job, NULL, tolerance);
    tensors_release();
}

static void check_pixelwise(opd_context *context, int i, double tolerance)
{
    struct job job = pool_random(2, OPD_F32, layout_random());
    assert_matches_reference(context, &job, "opencl_image", tolerance);

    struct tensor *x = job_get(&job, "input"), *y = tensor_random(&x->desc);
    for (int64_t e = 0; e < x->count; e++)
        put(x, e, e ? 4 * get(x, e) : 1);
    job = (struct job){
        "sum",
        "",
        {{"input0", x, INPUT}, {"output", one_in(2) ? x : tensor_new(&x->desc), OUTPUT}}};
    static const char *const more[] = {"input1", "input2", "input3"};
    static const char *const scales[] = {"2", "2,-1", "2,-1,3", "2,-1,3,0.5"};
    for (int k = 0; k < i % 4; k++)
        job_set(&job, more[k], INPUT, tensor_random(&x->desc));
    job_attr(&job, "scales=%s", scales[i % 4]);
    assert_matches_reference(context, &job, "opencl_image", tolerance);

    put(x, 0, 2);
    job = one_to_one("activation", "", x, y);
    job_attr(&job, "%s", activations[i % COUNT(activations)]);
    assert_matches_reference(context, &job, "opencl_image", tolerance);
    tensors_release();
}

Test(opencl, each_kernel_is_chosen_runs_and_matches_reference_in_both_precisions)
{
    for (int halves = 0; halves < 2; halves++) {
        opd_context *context = open_opencl(halves ? "precision = f16" : "");
        for (int i = 0; i < 30 * COUNT(variants); i++) {
            const struct variant *v = &variants[i / 30];
            check_variant(context, v, 14, halves ? 4e-3 : 2e-5);
            for (int k = 0; k < 2 && v->options[k]; k++)
                assert_contains(driver.last_options, v->options[k]);
            cr_assert_eq(strstr(driver.last_options, "-DSIZE") != NULL, v->size > 0);
            cr_assert_eq(strstr(driver.last_options, "-DDEPTHWISE") != NULL,
                         v->channels == DEPTHWISE);
        }
        opd_context_destroy(context);
        cr_assert_eq(heap_use.bytes, 0);
    }
}

/* Deep layers on small maps, with some operand that is not finite in every third. */
static void check_shared_sums(opd_context *context, int times, int64_t most_texels)
{
    for (int i = 0; i < times * COUNT(variants); i++, tensors_release()) {
        const struct variant *v = &variants[i % COUNT(variants)];
        if (v->channels == DEPTHWISE)
            continue;
        struct conv conv = conv_for(v, 5);
        conv.group_in += 4 * between(16, most_texels);
        if (conv.groups > 1) {
            conv.group_in += -conv.group_in & 3;
            conv.group_out = 4;
        }
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        struct tensor *spoiled = job_get(&job, i % 2 ? "filter" : "input");
        if (one_in(3))
            put(spoiled, between(0, spoiled->count - 1), INFINITY);
        else
            conv_vary(&job, &conv);
        assert_matches_reference(context, &job, "opencl_image", 2e-5);
        assert_contains(driver.last_options, "-DSHARED");
    }
}

Test(opencl, work_items_share_the_sums_of_deep_layers)
{
    opd_context *context = open_opencl("");
    check_shared_sums(context, 2, 130);
    opd_context_destroy(context);
}

Test(opencl, pooling_sums_and_activations_match_reference_in_both_precisions)
{
    for (int halves = 0; halves < 2; halves++) {
        opd_context *context = open_opencl(halves ? "precision = f16" : "");
        for (int i = 0; i < 120; i++)
            check_pixelwise(context, i, halves ? 4e-3 : 2e-5);
        opd_context_destroy(context);
    }
}

Test(opencl, oclgrind_finds_no_invalid_access_or_race)
{
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", 1);
    setenv("OCLGRIND_LOG", in_sandbox("log"), 1);
    setenv("OCLGRIND_DATA_RACES", "1", 1);
    setenv("OCLGRIND_UNIFORM_WRITES", "1", 1);
    for (int halves = 0; halves < 2; halves++) {
        opd_context *context = open_opencl(halves ? "precision = f16" : "");
        assert_contains(backend_info(context, "opencl_image")->detail, "Oclgrind");
        for (int i = 0; i < 3 * COUNT(variants); i++)
            check_variant(context, &variants[i / 3], 7, halves ? 4e-3 : 2e-5);
        for (int i = 0; i < 6; i++)
            check_pixelwise(context, i + 6 * halves, halves ? 4e-3 : 2e-5);
        check_shared_sums(context, !halves, 17);
        opd_context_destroy(context);
    }
    assert_exits(0, "head -c 2000 log");
    cr_assert_str_empty(out);
}

/* Through reference's casts, as the tests hold f16 only as bits. */
static struct tensor *cast(opd_context *context, struct tensor *from, opd_dtype dtype)
{
    opd_desc desc = from->desc;
    desc.dtype = dtype;
    const struct job job = one_to_one("reorder", "", from, tensor_new(&desc));
    job_run(context, &job, "reference");
    return job_get(&job, "output");
}

Test(opencl, f16_tensors_use_half_images_and_add_in_float)
{
    opd_context *context = open_opencl("");
    for (int i = 0; i < 20; i++, tensors_release()) {
        const struct conv conv = conv_for(&variants[one_in(2) ? 2 : 5], 9);
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        conv_vary(&job, &conv);
        for (struct operand *o = job.operands; o->slot; o++)
            o->tensor = cast(context, o->tensor, OPD_F16);
        job_run(context, &job, "opencl_image");
        const struct tensor *actual = cast(context, job_get(&job, "output"), OPD_F32);
        job_run(context, &job, "reference");
        cr_assert_leq(relative_error(actual, cast(context, job_get(&job, "output"), OPD_F32)), 4e-3,
                      "%s", job_text(&job));
    }

    enum { TWO = 0x4000 };
    const struct job mean =
        one_to_one("pool2d", "mode=avg global=true",
                   tensor_full(OPD_DESC(OPD_F16, OPD_NCHW, 1, 4, 256, 256), TWO),
                   tensor_new(OPD_DESC(OPD_F16, OPD_NCHW, 1, 4, 1, 1)));
    job_run(context, &mean, "opencl_image");
    assert_values(job_get(&mean, "output"), VALUES(TWO, TWO, TWO, TWO), 0);
    opd_context_destroy(context);
}

Test(opencl, only_precision_f16_rounds_float_tensors)
{
    for (int halves = 0; halves < 2; halves++) {
        opd_context *context = open_opencl(halves ? "precision = f16" : "");
        const opd_desc *one = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1);
        const struct job job =
            one_to_one("activation", "", tensor_full(one, 1 + 0x1p-13), tensor_new(one));
        job_run(context, &job, "opencl_image");
        cr_assert_eq(get(job_get(&job, "output"), 0), halves ? 1 : 1 + 0x1p-13);
        opd_context_destroy(context);
    }
}

/* Halves between 1 and 2 are 2^-10 apart. Each kernel's result is 1 plus some quarters of that. */
Test(opencl, halves_round_to_nearest_even_on_a_device_that_truncates)
{
    driver.fault = TRUNCATED_HALVES;
    opd_context *context = open_opencl("precision = f16");
    const opd_desc *row = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 4);
    const double step = 0x1p-10, *nearest = VALUES(1, 1, 1 + step, 1 + 2 * step);
    struct tensor *ones = tensor_full(row, 1), *output = tensor_new(row);
    struct tensor *small = tensor_of(row, VALUES(step / 4, step / 2, 3 * step / 4, 3 * step / 2));
    struct tensor *whole = tensor_new(row);
    for (int i = 0; i < 4; i++)
        put(whole, i, 1 + get(small, i));
    const struct operand result = {"output", output, OUTPUT};
    const struct job jobs[] = {
        {"activation", "", {{"input", whole, INPUT}, result}},
        {"sum", "", {{"input0", ones, INPUT}, {"input1", small, INPUT}, result}},
        {"conv2d",
         "",
         {{"input", ones, INPUT},
          {"filter", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1), 1), CONSTANT},
          {"residual", small, INPUT},
          result}}};
    for (int i = 0; i < COUNT(jobs); i++) {
        job_run(context, &jobs[i], "opencl_image");
        assert_values(output, nearest, 0);
    }
    opd_context_destroy(context);
}

Test(opencl, nan_and_infinity_reach_only_the_sums_that_they_are_terms_of)
{
    opd_context *context = open_opencl("");
    for (int i = 0; i < 12 * COUNT(variants); i++, tensors_release()) {
        const struct conv conv = conv_for(&variants[i / 12], 9);
        const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        struct tensor *spoiled = job_get(&job, i % 3 ? "filter" : "input");
        put(spoiled, between(0, spoiled->count - 1), one_in(3) ? NAN : INFINITY);
        assert_matches_reference(context, &job, "opencl_image", 2e-5);
    }
    opd_context_destroy(context);
}

Test(opencl, activations_do_not_overflow_on_the_way_to_a_finite_result)
{
    const double x = 0x1.fffffep127;
    const struct {
        const char *name;
        double values[2]; /* At -x and at x. */
    } table[] = {{"relu", {0, x}},       {"leaky_relu alpha=0.5", {-x / 2, x}},
                 {"relu6", {0, 6}},      {"clip alpha=-1 beta=2", {-1, 2}},
                 {"sigmoid", {0, 1}},    {"tanh", {-1, 1}},
                 {"elu", {-1, x}},       {"gelu", {0, x}},
                 {"gelu_tanh", {0, x}},  {"swish", {0, x}},
                 {"hard_swish", {0, x}}, {"hard_sigmoid alpha=2", {0, 1}}};
    opd_context *context = open_opencl("");
    const opd_desc *pair = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 2);
    for (int i = 0; i < COUNT(table); i++) {
        struct job job =
            one_to_one("activation", "", tensor_of(pair, VALUES(-x, x)), tensor_new(pair));
        job_attr(&job, "activation=%s", table[i].name);
        job_run(context, &job, "opencl_image");
        assert_values(job_get(&job, "output"), table[i].values, 1e-6);
    }
    opd_context_destroy(context);
}

/* After a first term of 1, one running sum would drop every term of 2^-24. */
Test(opencl, a_long_sum_keeps_its_small_terms)
{
    opd_context *context = open_opencl("");
    struct tensor *input = tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 4096, 3, 3), 0x1p-24);
    struct tensor *output = tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1));
    put(input, 0, 1);
    const struct job job = {"conv2d",
                            "",
                            {{"input", input, INPUT},
                             {"filter", tensor_full(&input->desc, 1), CONSTANT},
                             {"output", output, OUTPUT}}};
    job_run(context, &job, "opencl_image");
    assert_values(output, VALUES(1 + (4096 * 9 - 1) * 0x1p-24), 1e-3);
    opd_context_destroy(context);
}

Test(opencl, nan_survives_relu_and_max_pooling_in_every_lane)
{
    opd_context *context = open_opencl("");
    for (int64_t channels = 1; channels <= 17; channels++, tensors_release())
        for (int64_t at = 0; at < 4 * channels; at += (channels > 5 ? 3 : 1)) {
            const struct conv conv = conv_square(channels, 1, 1, 2, 1);
            struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
            put(job_get(&job, "input"), at, NAN);
            job_attr(&job, "activation=relu");
            assert_matches_reference(context, &job, "opencl_image", 2e-5);
            job = one_to_one("pool2d", "kernel=2", job_get(&job, "input"),
                             tensor_full(FLOATS(1, channels, 1, 1), 0));
            assert_matches_reference(context, &job, "opencl_image", 0);
        }
    opd_context_destroy(context);
}

Test(opencl, every_size_from_3_to_20_and_the_known_paddings)
{
    opd_context *context = open_opencl("");
    for (int size = 0; size < 18 * 18; size++, tensors_release()) {
        struct conv conv = size % 5 ? conv_square(1, 3, 4, 3, 3) : conv_square(5, 1, 1, 3, 3);
        conv.axis[0].in += size / 18;
        conv.axis[1].in += size % 18;
        const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        assert_matches_reference(context, &job, "opencl_image", 2e-5);
    }
    const struct axis corner = {4, 3, 2, 1, 0, 1}, dilated = {7, 3, 1, 2, 2, 2},
                      strided = {14, 3, 2, 1, 1, 1};
    const struct conv convs[] = {{1, 1, 1, 1, 2, {corner, corner}},
                                 {1, 1, 1, 1, 2, {dilated, dilated}},
                                 {1, 1, 20, 42, 2, {strided, strided}},
                                 conv_square(2, 1, 3, 3, 3)};
    for (int i = 0; i < COUNT(convs); i++) {
        const struct job job = conv_job(&convs[i], OPD_F32, OPD_NCHW);
        assert_matches_reference(context, &job, "opencl_image", 2e-5);
    }
    opd_context_destroy(context);
}
