#include "../../support/asserts.h"

#include <math.h>

static struct tensor *apply(const char *op, const char *attrs, struct tensor *input,
                            const opd_desc *output)
{
    opd_context *context = open_context("");
    struct job job = {
        op, .operands = {{"input", input, INPUT}, {"output", tensor_new(output), OUTPUT}}};
    job_attr(&job, "%s", attrs);
    job_run(context, &job, "reference");
    opd_context_destroy(context);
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
    opd_context *context = open_context("");
    const opd_desc *desc = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2);
    const struct job job = {"sum",
                            "scales=1,-2,0.5",
                            {{"input0", tensor_of(desc, VALUES(1, 2)), INPUT},
                             {"input1", tensor_of(desc, VALUES(10, 20)), INPUT},
                             {"input2", tensor_of(desc, VALUES(100, 200)), INPUT},
                             {"output", tensor_new(desc), OUTPUT}}};
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(31, 62), 0);
    opd_context_destroy(context);
}

Test(reference, halves_round_to_even_and_come_back)
{
    const opd_desc *floats = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 7);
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
    const opd_desc *floats = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 3);
    opd_desc *bytes = OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 2, 3);
    bytes->quant_count = 2;
    bytes->scales = (const float[]){2, 0.5F};
    bytes->zero_points = (const int32_t[]){11, 0};
    struct tensor *quantized =
        apply("reorder", "", tensor_of(floats, VALUES(1, 3, -99, 1.25, 1.75, 999)), bytes);
    assert_values(quantized, VALUES(11, 13, 0, 2, 4, 255), 0);
    assert_values(apply("reorder", "", quantized, floats), VALUES(0, 4, -22, 1, 2, 127.5), 0);
}
