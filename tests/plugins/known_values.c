/* Pooling, LRN, int8 and transposition with known answers. `reference` must give them, and so must
 * whichever of `mkldnn` and `tensor_simd` a case names. The other must decline it. */
#include "common.h"

enum takers { NEITHER = 0, MKLDNN = 1 << 1, TENSOR_SIMD = 1 << 2, BOTH = MKLDNN | TENSOR_SIMD };

static void assert_gives(const struct job *job, const char *slot, const double *values,
                         enum takers takers)
{
    opd_context *context = open_context("");
    static const char *const backends[] = {"reference", "mkldnn", "tensor_simd"};
    for (int i = 0; i < COUNT(backends); i++) {
        if (i && !(takers >> i & 1)) {
            cr_assert_not(job_is_taken(context, job, backends[i]), "%s", backends[i]);
            continue;
        }
        struct job fresh = *job;
        const struct tensor *output =
            job_set(&fresh, slot, OUTPUT, tensor_new(&job_get(job, slot)->desc));
        job_run(context, &fresh, backends[i]);
        assert_values(output, values, 1e-6);
    }
    opd_context_destroy(context);
}

static void assert_pools(const char *attrs, int64_t outputs, const double *values,
                         enum takers takers)
{
    struct tensor *row = tensor_of(FLOATS(1, 1, 1, 5), VALUES(1, 2, 3, 4, 5));
    struct job job = one_to_one("pool2d", "kernel=1,2", row, tensor_new(FLOATS(1, 1, 1, outputs)));
    job_attr(&job, "%s", attrs);
    assert_gives(&job, "output", values, takers);
}

Test(mkldnn, pooling_has_its_known_values)
{
    assert_pools("mode=avg ceil_mode=true count_include_pad=true", 3, VALUES(1.5, 3.5, 5), BOTH);
    assert_pools("mode=max ceil_mode=true paddings=0,1", 3, VALUES(1, 3, 5), BOTH);
    assert_pools("mode=avg kernel=1,3 paddings=0,0,2,0 ceil_mode=true count_include_pad=true", 3,
                 VALUES(1.0 / 3, 3, 5), TENSOR_SIMD);
    assert_pools("mode=avg paddings=0,1", 3, VALUES(1, 2.5, 4.5), BOTH);
    assert_pools("mode=avg paddings=0,1 count_include_pad=true", 3, VALUES(0.5, 2.5, 4.5), BOTH);
    assert_pools("dilations=3 strides=1", 2, VALUES(4, 5), BOTH);
    assert_pools("mode=avg global=true", 1, VALUES(3), BOTH);
}

Test(mkldnn, a_tie_sends_the_gradient_to_the_first)
{
    const opd_desc *square = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 2, 2);
    const struct job job = {
        "pool2d_grad",
        "kernel=2",
        {{"input", tensor_of(square, VALUES(0, 7, 7, 7)), INPUT},
         {"output_grad", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1), 3), INPUT},
         {"input_grad", tensor_new(square), OUTPUT}}};
    assert_gives(&job, "input_grad", VALUES(0, 3, 0, 0), BOTH);
}

Test(pooling, nan_survives_the_maximum_in_every_place)
{
    opd_context *context = open_context("");
    for (int64_t channels = 1; channels <= 17; channels++, tensors_release())
        for (int64_t i = 0; i < 8 * channels; i++) {
            const int64_t at = i / 2;
            const struct job job = one_to_one(
                "pool2d", "kernel=2", tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 1, channels, 2, 2)),
                tensor_full(OPD_DESC(OPD_F32, OPD_NHWC, 1, channels, 1, 1), 0));
            put(job_get(&job, "input"), at, NAN);
            job_run(context, &job, i % 2 ? "tensor_simd" : "reference");
            for (int64_t c = 0; c < channels; c++)
                cr_assert_eq(isnan(get(job_get(&job, "output"), c)) != 0, c == at / 4);
        }
    opd_context_destroy(context);
}

Test(mkldnn, a_long_average_of_halves_does_not_overflow)
{
    enum { TWO = 0x4000 };
    const struct job job = one_to_one("pool2d", "mode=avg global=true",
                                      tensor_full(OPD_DESC(OPD_F16, OPD_NCHW, 1, 4, 256, 256), TWO),
                                      tensor_new(OPD_DESC(OPD_F16, OPD_NCHW, 1, 4, 1, 1)));
    assert_gives(&job, "output", VALUES(TWO, TWO, TWO, TWO), TENSOR_SIMD);
}

Test(mkldnn, lrn_has_its_known_values)
{
    const opd_desc *pixel = OPD_DESC(OPD_F32, OPD_NCHW, 1, 5, 1, 1);
    struct job job =
        one_to_one("lrn", "size=5 alpha=5 beta=1 k=1", tensor_full(pixel, 1), tensor_new(pixel));
    assert_gives(&job, "output", VALUES(1.0 / 4, 1.0 / 5, 1.0 / 6, 1.0 / 5, 1.0 / 4), BOTH);
    job_attr(&job, "size=2 alpha=2");
    assert_gives(&job, "output", VALUES(1.0 / 3, 1.0 / 3, 1.0 / 3, 1.0 / 3, 1.0 / 2), TENSOR_SIMD);
}

static struct job int8_job(struct tensor *input, struct tensor *filter, int64_t side)
{
    return (struct job){
        "conv2d",
        "",
        {{"input", input, INPUT},
         {"filter", filter, CONSTANT},
         {"output", tensor_new(OPD_DESC(OPD_S32, OPD_NCHW, 1, 1, side, side)), OUTPUT}}};
}

Test(mkldnn, int8_has_its_known_values)
{
    struct job job = int8_job(tensor_full(OPD_DESC(OPD_U8, OPD_NCHW, 1, 8, 1, 1), 255),
                              tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 1, 8, 1, 1), 127), 1);
    assert_gives(&job, "output", VALUES(259080), MKLDNN);
    job_set(&job, "output", OUTPUT,
            quantized(tensor_new(OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 1, 1)), 1, 2048, 0));
    assert_gives(&job, "output", VALUES(127), MKLDNN);

    const opd_desc *window = OPD_DESC(OPD_S8, OPD_NCHW, 1, 3, 5, 5);
    job = int8_job(tensor_full(window, 1), tensor_full(window, 1), 1);
    assert_gives(&job, "output", VALUES(75), MKLDNN);

    job = int8_job(quantized(tensor_full(OPD_DESC(OPD_U8, OPD_NCHW, 1, 2, 2, 2), 50), 1, 1, 50),
                   tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 1, 2, 3, 3), 1), 2);
    job_attr(&job, "paddings=1");
    assert_gives(&job, "output", VALUES(0, 0, 0, 0), MKLDNN);
}

/* 0.5 * 0.25 * ((13 - 3) * (8 - 2) + 4) + 2 * 0.5 * (7 - 10) = 5, which is 2.5 output steps. */
Test(mkldnn, int8_fuses_in_the_documented_order)
{
    const opd_desc *one = OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 1, 1);
    struct job job = int8_job(quantized(tensor_full(one, 13), 1, 0.5, 3),
                              quantized(tensor_full(one, 8), 1, 0.25, 2), 1);
    job_set(&job, "bias", INPUT, tensor_full(OPD_DESC(OPD_S32, OPD_NCHW, 1), 4));
    assert_gives(&job, "output", VALUES(64), MKLDNN);
    job_set(&job, "residual", INPUT, quantized(tensor_full(one, 7), 1, 0.5, 10));
    job_attr(&job, "residual_weight=2 activation=relu6");
    job_set(&job, "output", OUTPUT, tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1)));
    assert_gives(&job, "output", VALUES(5), MKLDNN);
    job_set(&job, "output", OUTPUT,
            quantized(tensor_new(OPD_DESC(OPD_S8, OPD_NCHW, 1, 1, 1, 1)), 1, 2, -7));
    assert_gives(&job, "output", VALUES(-5), MKLDNN);
}

Test(mkldnn, transposes_are_numpys)
{
    struct job job =
        one_to_one("transpose", "axes=1,-1,0",
                   tensor_of(FLOATS(2, 3, 2), VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)),
                   tensor_new(FLOATS(3, 2, 2)));
    assert_gives(&job, "output", VALUES(0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11), BOTH);
    job.attrs[0] = '\0';
    job_set(&job, "output", OUTPUT, tensor_new(FLOATS(2, 3, 2)));
    assert_gives(&job, "output", VALUES(0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11), BOTH);
}

Test(mkldnn, int8_relu_before_cuts_at_the_zero_point)
{
    struct job job = int8_job(
        quantized(tensor_of(OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 2, 2), VALUES(10, 200, 100, 101)), 1,
                  1, 100),
        tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 1, 1, 1, 1), 1), 2);
    job_attr(&job, "relu_before=true");
    assert_gives(&job, "output", VALUES(0, 100, 0, 1), NEITHER);
}

Test(mkldnn, a_long_average_keeps_its_accuracy)
{
    const struct job job = one_to_one("pool2d", "mode=avg global=true",
                                      tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 224, 224), 0.1),
                                      tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1)));
    assert_gives(&job, "output", VALUES(0.1), TENSOR_SIMD);
}
