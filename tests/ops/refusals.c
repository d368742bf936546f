/* What is wrong with a gradient, a transposed or int8 convolution, a pool, an LRN, a transpose,
 * attention or rotary. */
#include "../support/asserts.h"

struct fault {
    const char *message, *attrs, *slot;
    const opd_desc *desc; /* What the slot gets instead. */
};

static void assert_refused(const struct job *valid, const struct fault *faults)
{
    opd_context *context = open_context("");
    job_run(context, valid, NULL);
    for (; faults->message; faults++) {
        struct job job = *valid;
        job_attr(&job, "%s", faults->attrs);
        const bool is_output =
            faults->slot && (strstr("input_grad filter_grad bias_grad", faults->slot) &&
                             strstr(faults->slot, "_grad"));
        if (faults->slot)
            job_set(&job, faults->slot,
                    is_output ||
                            (strcmp(faults->slot, "output") == 0 && !job_get(&job, "output_grad"))
                        ? OUTPUT
                        : INPUT,
                    faults->desc ? tensor_new(faults->desc) : NULL);
        for (struct operand *o = job.operands; o->slot; o++)
            o->tensor = o->role == OUTPUT ? tensor_full(&o->tensor->desc, 42) : o->tensor;
        assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, faults->message);
        for (const struct operand *o = job.operands; o->slot; o++)
            cr_assert(o->role != OUTPUT ||
                      difference(o->tensor, tensor_full(&o->tensor->desc, 42)) == 0);
    }
    opd_context_destroy(context);
}

#define FAULTS(...) ((const struct fault[]){__VA_ARGS__, {0}})
#define F32(...) OPD_DESC(OPD_F32, OPD_NCHW, __VA_ARGS__)

Test(refusals, of_gradients)
{
    const struct conv conv = conv_square(2, 2, 3, 5, 3);
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NCHW), job = job_gradient(&forward);
    assert_refused(
        &job,
        FAULTS(
            {"output_grad has shape 1x6x4x5, but the output has 1x6x5x5", "", "output_grad",
             F32(1, 6, 4, 5)},
            {"output_grad is f64, but input is f32", "", "output_grad",
             OPD_DESC(OPD_F64, OPD_NCHW, 1, 6, 5, 5)},
            {"filter_grad has shape 6x2x3x2, but the result has 6x2x3x3", "", "filter_grad",
             F32(6, 2, 3, 2)},
            {"bias_grad has shape 4, but the result has 6", "", "bias_grad", F32(4)},
            {"filter is f32, but input is u8", "", "input", OPD_DESC(OPD_U8, OPD_NCHW, 1, 4, 5, 5)},
            {"input has 4 channels, which 3 groups do not divide", .attrs = "groups=3"},
            {"a fused relu needs the forward 'output'", "activation=relu", "output", NULL},
            {"a fused gelu has no gradient here; use activation_grad", .attrs = "activation=gelu"},
            {"leaky_relu with the slope -1", .attrs = "activation=leaky_relu alpha=-1"}));
    const struct job second = conv_grad_grad_job(&conv, OPD_F32, 31);
    assert_refused(&second,
                   FAULTS({"a fused relu has no double gradient", .attrs = "activation=relu"},
                          {"filter_grad_grad has shape 6x2x1x1, but filter has 6x2x3x3", "",
                           "filter_grad_grad", F32(6, 2, 1, 1)}));
}

Test(refusals, of_transposed_convolutions)
{
    const struct conv conv = conv_square(2, 2, 3, 5, 3);
    const struct job job = conv_transposed_job(&conv, OPD_F32, OPD_NCHW);
    assert_refused(
        &job,
        FAULTS({"filter 4x3x3x3 is [in, out / groups, window], but input has 6 channels", "",
                "filter", F32(4, 3, 3, 3)},
               {"output_padding 2 must be less than the stride 2 or the dilation 1",
                .attrs = "strides=2 output_padding=2"},
               {"padding 4 and 4 leaves nothing of the output's height 7", .attrs = "paddings=4"},
               {"unknown attribute 'filter_format'", .attrs = "filter_format=HWIO"}));
}

Test(refusals, of_int8_convolutions)
{
    const opd_desc *image = OPD_DESC(OPD_U8, OPD_NCHW, 2, 2, 1, 1),
                   *sums = OPD_DESC(OPD_S32, OPD_NCHW, 2, 2, 1, 1);
    const struct job job = {"conv2d",
                            "",
                            {{"input", tensor_random(image), INPUT},
                             {"filter", tensor_random(image), INPUT},
                             {"output", tensor_new(image), OUTPUT}}};
    assert_refused(&job,
                   FAULTS({"filter is f32, but input is u8", "", "filter", F32(2, 2, 1, 1)},
                          {"bias adds to the accumulator, and takes no scale", "", "bias",
                           &quantized(tensor_new(OPD_DESC(OPD_S32, OPD_NCHW, 2)), 1, 3, 0)->desc},
                          {"bias is f64, but input is u8, so it must be s32 or f32", "", "bias",
                           OPD_DESC(OPD_F64, OPD_NCHW, 2)},
                          {"input_scale is 2 f32, but must be", "", "input_scale", F32(2)},
                          {"input has 2 scales along axis 0, but takes one", "", "input",
                           &quantized(tensor_new(image), 2, 1, 0)->desc},
                          {"input has the zero point -1, which u8 cannot hold", "", "input",
                           &quantized(tensor_new(image), 1, 1, -1)->desc},
                          {"scale 0 is 0, but must be positive", "", "filter",
                           &quantized(tensor_new(image), 1, 0, 0)->desc},
                          {"output is f64, but must be u8, s8, s32 or f32", "", "output",
                           OPD_DESC(OPD_F64, OPD_NCHW, 2, 2, 1, 1)},
                          {"s32 is the raw accumulator", "activation=relu", "output", sums}));
}

Test(refusals, of_pools_lrn_and_transposes)
{
    const struct job pool = {"pool2d",
                             "kernel=2",
                             {{"input", tensor_random(F32(1, 3, 4, 4)), INPUT},
                              {"output", tensor_new(F32(1, 3, 2, 2)), OUTPUT}}};
    assert_refused(&pool,
                   FAULTS({"so no tensor takes a scale", "", "input",
                           &quantized(tensor_new(F32(1, 3, 4, 4)), 1, 2, 0)->desc},
                          {"spans 5, but input height 4", .attrs = "kernel=5"},
                          {"kernel has 3 values", .attrs = "kernel=2,2,2"},
                          {"'median' is not one of max, avg", .attrs = "mode=median"},
                          {"input has shape 3x4x4, but needs 4 axes", "", "input", F32(3, 4, 4)}));
    const struct job gradient = job_gradient(&pool);
    assert_refused(&gradient, FAULTS({"output_grad has shape 1x3x4x4, but the output has 1x3x2x2",
                                      "", "output_grad", F32(1, 3, 4, 4)},
                                     {"state has shape 9, but the forward operator's has 128", "",
                                      "state", OPD_DESC(OPD_U8, OPD_NCHW, 9)}));

    struct job same = {"lrn",
                       "size=3",
                       {{"input", tensor_random(F32(2, 2, 2)), INPUT},
                        {"output", tensor_new(F32(2, 2, 2)), OUTPUT}}};
    assert_refused(
        &same, FAULTS({"size: 0 is not between 1", .attrs = "size=0"},
                      {"input has shape 8, but needs a batch and channels", "", "input", F32(8)}));
    same.op = "transpose";
    same.attrs[0] = '\0';
    assert_refused(&same,
                   FAULTS({"axes has 1 twice", .attrs = "axes=1,0,-2"},
                          {"axes has 3, but input has 3 axes", .attrs = "axes=0,1,3"},
                          {"axes has 2 values, but input has shape 2x2x2", .attrs = "axes=0,1"}));
}

Test(refusals, of_attention_and_rotary)
{
    struct tensor *query = tensor_random(F32(1, 6, 2, 8)), *key = tensor_random(F32(1, 2, 3, 8));
    struct job job = {"attention",
                      "",
                      {{"query", query, INPUT},
                       {"key", key, INPUT},
                       {"value", key, INPUT},
                       {"output", tensor_new(&query->desc), OUTPUT}}};
    assert_refused(
        &job, FAULTS({"6 heads, which is no multiple of key's 4", "", "key", F32(1, 4, 3, 8)},
                     {"key is 1x2x3x7 f32, but must be 1x2x3x8", "", "key", F32(1, 2, 3, 7)},
                     {"value is 1x2x4x8 f32, but must be 1x2x3x8", "", "value", F32(1, 2, 4, 8)},
                     {"query has shape 6x2x8, but needs 4 axes", "", "query", F32(6, 2, 8)},
                     {"go together", "", "past_key", F32(1, 2, 5, 8)},
                     {"does not broadcast to the scores' 1x6x2x3", "", "mask", F32(2, 4)},
                     {"mask is u8", "", "mask", OPD_DESC(OPD_U8, OPD_NCHW, 3)},
                     {"fill needs a mask of bool", "fill=-1", NULL, NULL},
                     {"softcap 0 or more", "softcap=-1", NULL, NULL},
                     {"left_window is -2", "left_window=-2", NULL, NULL}));
    job.op = "attention_grad";
    job_set(&job, "output", OUTPUT, NULL);
    job_set(&job, "output_grad", INPUT, query);
    job_set(&job, "query_grad", OUTPUT, tensor_new(&query->desc));
    job_set(&job, "key_grad", OUTPUT, tensor_new(&key->desc));
    job_set(&job, "value_grad", OUTPUT, tensor_new(&key->desc));
    assert_refused(&job, FAULTS({"output_grad is 1x6x3x8 f32, but must be 1x6x2x8", "",
                                 "output_grad", F32(1, 6, 3, 8)},
                                {"scale is inf", "scale=inf", NULL, NULL}));
    struct tensor *angles = tensor_random(F32(2, 4));
    job = (struct job){"rotary",
                       "",
                       {{"input", query, INPUT},
                        {"cos", angles, INPUT},
                        {"sin", angles, INPUT},
                        {"output", tensor_new(&query->desc), OUTPUT}}};
    assert_refused(&job, FAULTS({"width is 5, but must be even", "width=5", NULL, NULL},
                                {"must end in 3 or 6", "width=6", NULL, NULL},
                                {"sin has shape 2x8, but cos has 2x4", "", "sin", F32(2, 8)}));
}
