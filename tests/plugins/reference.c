/* The oracle is itself held to known values, and to other arithmetic than its own. */
#include "common.h"

SUITE_WITH_CONTEXT(reference);

/* Where reference gathers each output's inputs, this scatters each input to its outputs. */
static void scatter(const struct conv *c, const struct job *job, struct tensor *sums)
{
    const struct tensor *input = job_get(job, "input"), *filter = job_get(job, "filter");
    for (int64_t i = 0; i < input->count; i++)
        for (int64_t f = 0; f < filter->count; f++) {
            int64_t pixel = i, tap = f, at = 0, step = 1;
            bool lands = true;
            for (const struct axis *a = c->axis + c->axes - 1; lands && a >= c->axis; a--) {
                const int64_t start = pixel % a->in + a->before - tap % a->kernel * a->dilation;
                lands = start >= 0 && start % a->stride == 0 && start / a->stride < axis_out(a);
                at += start / a->stride * step;
                step *= axis_out(a);
                pixel /= a->in;
                tap /= a->kernel;
            }
            const int64_t channel = pixel % (c->groups * c->group_in), out = tap / c->group_in;
            if (!lands || channel != out / c->group_out * c->group_in + tap % c->group_in)
                continue;
            at += (pixel / (c->groups * c->group_in) * c->groups * c->group_out + out) * step;
            put(sums, at, get(sums, at) + get(input, i) * get(filter, f));
        }
}

Test(reference, convolution_equals_a_scatter_of_the_inputs)
{
    for (int i = 0; i < 150; i++, tensors_release()) {
        struct conv conv = conv_random(i % 3 ? 2 : 3);
        conv.group_in = between(1, 3);
        conv.group_out = between(1, 3);
        const struct job job = conv_job(&conv, OPD_F64, layout_random());
        struct tensor *output = job_get(&job, "output"), *sums = tensor_full(&output->desc, 0);
        job_run(context, &job, "reference");
        scatter(&conv, &job, sums);
        cr_assert_leq(relative_error(output, sums), 1e-12, "%s", job_text(&job));
    }
}

Test(reference, fuses_in_the_documented_order)
{
    const opd_desc *image = OPD_DESC(OPD_F64, OPD_NCHW, 1, 2, 1, 2);
    struct job job = {
        "depthwise_conv2d",
        "relu_before=true residual_weight=2 activation=leaky_relu alpha=0.5",
        {{"input", tensor_of(image, VALUES(-1, 2, 3, -4)), INPUT},
         {"filter", tensor_of(OPD_DESC(OPD_F64, OPD_NCHW, 2, 1, 1, 1), VALUES(10, -10)), INPUT},
         {"bias", tensor_of(OPD_DESC(OPD_F64, OPD_NCHW, 2), VALUES(1, 2)), INPUT},
         {"residual", tensor_of(image, VALUES(-3, 4, 5, 6)), INPUT},
         {"output", tensor_new(image), OUTPUT}}};
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(-2.5, 29, -9, 14), 0);

    job_set(&job, "bias", INPUT, tensor_of(image, VALUES(6, 7, 8, 9)));
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(0, 35, -6, 21), 0);
}

static struct tensor *apply(const char *op, const char *attrs, struct tensor *input,
                            const opd_desc *output)
{
    const struct job job = one_to_one(op, attrs, input, tensor_new(output));
    job_run(context, &job, "reference");
    return job_get(&job, "output");
}

Test(reference, activations_have_their_tabulated_values)
{
    static const struct {
        const char *attrs;
        double values[5];
    } table[] = {
        {"activation=relu", {0, 0, 2, 7, NAN}},
        {"activation=leaky_relu", {-0.04, -0.005, 2, 7, NAN}},
        {"activation=relu6", {0, 0, 2, 6, NAN}},
        {"activation=clip alpha=-1 beta=3", {-1, -0.5, 2, 3, NAN}},
        {"activation=clip beta=1", {-4, -0.5, 1, 1, NAN}},
        {"activation=sigmoid",
         {0.01798620996209, 0.3775406687981, 0.8807970779779, 0.9990889488056, NAN}},
        {"activation=tanh",
         {-0.9993292997391, -0.46211715726, 0.9640275800758, 0.9999983369439, NAN}},
        {"activation=elu", {-0.9816843611113, -0.3934693402874, 2, 7, NAN}},
        {"activation=gelu",
         {-0.0001266849673325, -0.154268769363, 1.954499736104, 6.999999999991, NAN}},
        {"activation=gelu_tanh", {-7.024594819227e-05, -0.1542859901749, 1.954597694088, 7, NAN}},
        {"activation=swish",
         {-0.07194483984837, -0.1887703343991, 1.761594155956, 6.993622641639, NAN}},
        {"activation=hard_sigmoid", {0, 5.0 / 12, 5.0 / 6, 1, NAN}},
        {"activation=hard_sigmoid alpha=0.2", {0, 0.4, 0.9, 1, NAN}},
        {"activation=hard_swish", {0, -5.0 / 24, 5.0 / 3, 7, NAN}}};
    const opd_desc *desc = OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 5);
    for (int i = 0; i < COUNT(table); i++)
        assert_values(
            apply("activation", table[i].attrs, tensor_of(desc, VALUES(-4, -0.5, 2, 7, NAN)), desc),
            table[i].values, 1e-12);
}

Test(reference, sum_scales_each_input)
{
    const opd_desc *desc = FLOATS(2);
    const struct job job = {"sum",
                            "scales=1,-2,0.5",
                            {{"input0", tensor_of(desc, VALUES(1, 2)), INPUT},
                             {"input1", tensor_of(desc, VALUES(10, 20)), INPUT},
                             {"input2", tensor_of(desc, VALUES(100, 200)), INPUT},
                             {"output", tensor_new(desc), OUTPUT}}};
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(31, 62), 0);
}

Test(reference, halves_round_to_even_and_come_back)
{
    const opd_desc *floats = FLOATS(7);
    struct tensor *input =
        tensor_of(floats, VALUES(1, -2, 65504, 65520, 0x1p-24, 1 + 0x1p-11, 1 + 0x3p-11));
    struct tensor *halves = apply("reorder", "", input, OPD_DESC(OPD_F16, OPD_ROW_MAJOR, 7));
    assert_values(halves, VALUES(0x3c00, 0xc000, 0x7bff, 0x7c00, 0x0001, 0x3c00, 0x3c02), 0);
    assert_values(apply("reorder", "", halves, floats),
                  VALUES(1, -2, 65504, INFINITY, 0x1p-24, 1, 1 + 0x1p-9), 0);
    assert_values(apply("reorder", "", input, OPD_DESC(OPD_BF16, OPD_ROW_MAJOR, 7)),
                  VALUES(0x3f80, 0xc000, 0x4780, 0x4780, 0x3380, 0x3f80, 0x3f80), 0);
}

Test(reference, quantizing_rounds_to_even_and_saturates)
{
    const opd_desc *floats = FLOATS(2, 3);
    opd_desc *bytes = OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 2, 3);
    bytes->quant_count = 2;
    bytes->scales = (const float[]){2, 0.5F};
    bytes->zero_points = (const int32_t[]){11, 0};
    struct tensor *quantized =
        apply("reorder", "", tensor_of(floats, VALUES(1, 3, -99, 1.25, 1.75, 999)), bytes);
    assert_values(quantized, VALUES(11, 13, 0, 2, 4, 255), 0);
    assert_values(apply("reorder", "", quantized, floats), VALUES(0, 4, -22, 1, 2, 127.5), 0);
}

static void assert_gives(const char *op, const char *attrs, struct tensor *first,
                         struct tensor *second, const opd_desc *shape, const double *expected)
{
    const bool binary = strcmp(op, "binary") == 0;
    struct job job = {
        op, "", {{binary ? "a" : "input", first, INPUT}, {"output", tensor_new(shape), OUTPUT}}};
    job_set(&job, binary ? "b" : "indices", INPUT, second);
    job_attr(&job, "%s", attrs);
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), expected, 1e-6);
}

Test(reference, tensor_operators_have_their_known_values)
{
    struct tensor *x = tensor_of(FLOATS(2, 2), VALUES(-1.5, 0, 1, 4));
    struct tensor *row = tensor_of(FLOATS(2), VALUES(2, 0.5));
    assert_gives("binary", "function=pow", x, row, FLOATS(2, 2), VALUES(2.25, 0, 1, 2));
    assert_gives("binary", "function=sub activation=relu", row, x, FLOATS(2, 2),
                 VALUES(3.5, 0.5, 1, 0));
    assert_gives("unary", "function=erf", x, NULL, FLOATS(2, 2),
                 VALUES(-0.9661051, 0, 0.8427008, 1));
    assert_gives("unary", "function=trunc", x, NULL, FLOATS(2, 2), VALUES(-1, 0, 1, 4));
    assert_gives("softmax", "axis=1", x, NULL, FLOATS(2, 2),
                 VALUES(0.1824255, 0.8175745, 0.0474259, 0.9525741));
    assert_gives("normalize", "epsilon=0", x, NULL, FLOATS(2, 2), VALUES(-1, 1, -1, 1));
    assert_gives("resize", "sizes=4 sampling=linear", row, NULL, FLOATS(4),
                 VALUES(2, 1.625, 0.875, 0.5));
    const opd_desc *integers = OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 3);
    struct tensor *a = tensor_of(integers, VALUES(INT32_MIN, -7, 5));
    assert_gives("binary", "function=div", a, tensor_of(integers, VALUES(-1, 2, 0)), integers,
                 VALUES(INT32_MIN, -3, 0));
    assert_gives("gather", "axis=0", row, tensor_of(integers, VALUES(1, -2, 1)), FLOATS(3),
                 VALUES(0.5, 2, 0.5));
}
