/* The contract on sums: every kernel on seeded hard data, and the cases that chance seldom draws.
 */
#include "../../conformance/contract/contract.h"
#include "../../conformance/problems/problems.h"
#include "../support/asserts.h"

#include <float.h>
#include <math.h>
#include <opdock/ops.h>

#ifdef __SANITIZE_ADDRESS__
enum { PROBLEMS = 2, RUNS = 4 };
#else
enum { PROBLEMS = 5, RUNS = 6 };
#endif

/* ---- Seeded properties ---- */

/* Few of the problems that are drawn for any chain suit this one's kernel. */
static struct job random_bottleneck(void)
{
    struct conv deep = conv_square(between(32, 50), 1, 1, between(1, 22), one_in(2) ? 3 : 5);
    deep.axis[0].in = between(1, 5);
    deep.axis[0].stride = deep.axis[1].stride = between(1, 2);
    struct job job = conv_job(&deep, OPD_F32, OPD_NHWC);
    const int64_t channels = 4 * between(1, 3);
    const opd_desc *bias = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, deep.groups);
    job.op = "expand_depthwise_chain";
    job_drop(&job, "groups");
    job_drop(&job, "dilations");
    job_attr(&job, "activation=%s",
             PICK(((const char *[]){"none", "relu", "relu6", "swish", "hard_swish"})));
    job_set(
        &job, "input", INPUT,
        tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 1, channels, deep.axis[0].in, deep.axis[1].in)));
    job_set(&job, "expansion", INPUT,
            tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, deep.groups, channels, 1, 1)));
    job_set(&job, "expansion_bias", INPUT, one_in(2) ? tensor_random(bias) : NULL);
    job_set(&job, "bias", INPUT, one_in(2) ? tensor_random(bias) : NULL);
    return job;
}

static bool is_quick_to_judge(const struct job *job)
{
    int64_t elements = 0;
    EACH_OPERAND (o, job)
        elements += o->tensor->count;
    return elements <= 6000;
}

/* Problems grow with their number. These are past the smallest, and short of the real ones. */
static int hold_to_contract(opd_context *context, const opd_op_info *op,
                            const opd_kernel_info *kernel, long seed)
{
    enum { FIRST = 6, NUMBERS = 21, MOST_DRAWS = 400 };
    char name[128];
    snprintf(name, sizeof name, "%s:%s", kernel->backend, kernel->name);
    int judged = 0;
    for (int i = 0; i < MOST_DRAWS && judged < PROBLEMS * RUNS; i++, tensors_release()) {
        struct job job = strcmp(op->name, "expand_depthwise_chain") == 0
                             ? random_bottleneck()
                             : problem_draw(context, op, kernel, seed + i, FIRST + i * 4 % NUMBERS);
        if (!has_bounds(context, &job) || !is_quick_to_judge(&job))
            continue;
        if (kernel->accuracy == OPD_ACCURACY_BF16)
            job_attr(&job, "precision=bf16");
        if (kernel->stored_dtypes == OPD_DTYPE_BIT(OPD_F16))
            job = job_retyped(&job, 1 << OPD_MATMUL_B, OPD_F16);
        for (int run = 0, before = -1; run < RUNS && judged > before; run++) {
            before = judged;
            const char *fault = judge_hard_data(context, &job, name, kernel, &judged);
            if (fault)
                cr_assert_fail("%s: %s\n%s", name, fault, job_text(&job));
        }
    }
    return judged;
}

static bool sums(const opd_op_info *op)
{
    if (strstr(op->name, "deform") || strstr(op->name, "block_") ||
        strstr(op->name, "attention_grad"))
        return false; /* The contract has no bounds for these. */
    return strstr(op->name, "conv") || strstr(op->name, "pool") || strstr(op->name, "matmul") ||
           strstr(op->name, "reduce") || strstr(op->name, "cumsum") ||
           strstr(op->name, "attention") || strstr(op->name, "expand");
}

/* oneDNN and `rings` have bf16 only on some processors. The wide build of `rings` has it on all. */
static void every_kernel(struct build b)
{
    int kernels = 0;
    for (const opd_op_info *const *op = opd_context_describe(b.context)->ops; *op; op++)
        for (const opd_kernel_info *const *at = (*op)->kernels; *at && sums(*op); at++) {
            const opd_kernel_info *kernel = *at;
            if (strcmp(kernel->backend, b.backend) != 0 || strcmp(kernel->op, (*op)->name) != 0 ||
                !(kernel->dtypes & OPD_DTYPE_BIT(OPD_F32)))
                continue;
            const int judged = hold_to_contract(b.context, *op, kernel, between(0, 1000000));
            const bool may_lack_bf16 =
                strstr(b.backend, "mkldnn") ||
                (strstr(b.backend, "depthwise") && !strstr(b.backend, "wide"));
            cr_assert(judged || (may_lack_bf16 && kernel->accuracy == OPD_ACCURACY_BF16),
                      "%s:%s of %s was never judged", b.backend, kernel->name, kernel->op);
            kernels++;
        }
    cr_assert_gt(kernels, 0);
}

static void on_backend(const char *backend, void (*test)(struct build b))
{
    opd_context *context = open_context("");
    test((struct build){context, backend});
    opd_context_destroy(context);
}

Test(contract, dense_simd_meets_it_on_hard_data)
{
    for_each_build("dense_simd", every_kernel);
}

Test(contract, depthwise_simd_meets_it_on_hard_data)
{
    for_each_build("depthwise_simd", every_kernel);
}

Test(contract, tensor_simd_meets_it_on_hard_data)
{
    for_each_build("tensor_simd", every_kernel);
}

Test(contract, gemm_cpu_meets_it_on_hard_data)
{
    on_backend("gemm_cpu", every_kernel);
}

/* In this suite, it runs at each of oneDNN's instruction sets. */
Test(mkldnn, meets_the_contract_on_hard_data)
{
    on_backend("mkldnn", every_kernel);
}

/* ---- Padding is no term ---- */

/* All ones, but for an infinity at element `index` of one input. */
static struct job ones_but_one(struct job job, const char *slot, int64_t index)
{
    EACH_OPERAND (o, &job)
        for (int64_t i = 0; i < o->tensor->count; i++)
            put(o->tensor, i, 1);
    put(job_get(&job, slot), index, INFINITY);
    return job;
}

static struct job one_gradient(const struct conv *conv, const char *slot)
{
    const struct job forward = conv_job(conv, OPD_F32, OPD_NHWC);
    struct job job = job_gradient(&forward);
    job_set(&job, "output", INPUT, NULL);
    job_set(&job, strcmp(slot, "input_grad") ? "input_grad" : "filter_grad", OUTPUT, NULL);
    return job;
}

static void assert_starts_with(const struct job *job, const char *slot, const double *values,
                               int count)
{
    for (int i = 0; i < count; i++)
        cr_assert_eq(get(job_get(job, slot), i), values[i], "%s[%d] is %g\n%s", slot, i,
                     get(job_get(job, slot), i), job_text(job));
}

/* On a 4x4 image, a tap reads 9, 12 or 16 real pixels. */
static void corners_of_the_filter_gradient(opd_context *context, const char *kernel,
                                           struct conv conv)
{
    const double inf = INFINITY;
    for (int i = 0; i < 2; i++) {
        struct job job =
            ones_but_one(one_gradient(&conv, "filter_grad"), i ? "input" : "output_grad", 0);
        if (strstr(kernel, "bf16"))
            job_attr(&job, "precision=bf16");
        job_run(context, &job, kernel);
        assert_starts_with(&job, "filter_grad",
                           i ? VALUES(inf, inf, 9, inf, inf, 12, 9, 12, 9)
                             : VALUES(9, 12, 9, 12, inf, inf, 9, inf, inf),
                           9);
    }
}

static void depthwise_corners(struct build b)
{
    struct conv conv = conv_square(32, 1, 1, 4, 3);
    corners_of_the_filter_gradient(b.context, b.backend, conv);
    conv.axis[0].stride = conv.axis[1].stride = 2;
    const struct job data = ones_but_one(one_gradient(&conv, "input_grad"), "filter", 3);
    job_run(b.context, &data, b.backend);
    assert_starts_with(&data, "input_grad", VALUES(1, INFINITY, 1, 1), 4);
}

static void ring_corners(struct build b)
{
    const opd_desc *output = OPD_DESC(OPD_F32, OPD_NHWC, 1, 40, 3, 16);
    const struct job job = ones_but_one(
        (struct job){
            "expand_depthwise_chain",
            "paddings=1",
            {{"input", tensor_new(OPD_DESC(OPD_F32, OPD_NHWC, 1, 4, 3, 16)), INPUT},
             {"expansion", tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 40, 4, 1, 1)), CONSTANT},
             {"filter", tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 40, 1, 3, 3)), CONSTANT},
             {"output", tensor_new(output), OUTPUT}}},
        "filter", 3);
    assert_meets_contract(b.context, &job, b.backend);
    assert_starts_with(&job, "output", VALUES(16, INFINITY), 2);
}

Test(contract, an_infinity_beside_padding_reaches_only_its_own_sums)
{
    for_each_build("depthwise_simd", depthwise_corners);
    for_each_build("depthwise_simd", ring_corners);
    opd_context *context = open_context("");
    const struct conv conv = conv_square(1, 3, 40, 4, 3);
    corners_of_the_filter_gradient(context, "dense_simd:bf16_direct", conv);
    for (int i = 0; i < 2; i++) {
        const char *kernel = i ? "gemm_cpu:im2col_nhwc" : "gemm_cpu:im2col_nchw";
        const struct job job = ones_but_one(conv_job(&conv, OPD_F32, OPD_NCHW), "filter", 0);
        corners_of_the_filter_gradient(context, kernel, conv);
        job_run(context, &job, kernel);
        assert_starts_with(&job, "output", VALUES(12, 18, 18, 12, 18, INFINITY), 6);
    }
    opd_context_destroy(context);
}

/* So many small images that the sum is taken in several stretches. */
static void late_infinities(struct build b)
{
    struct conv conv = conv_square(2, 1, 1, 2, 3);
    conv.batch = 9000;
    struct job job = one_gradient(&conv, "filter_grad");
    struct tensor *input = job_get(&job, "input");
    put(input, input->count - 1, INFINITY);
    put(job_get(&job, "output_grad"), input->count / 2, -INFINITY);
    job_set(&job, "filter_grad", OUTPUT, tensor_random(&job_get(&job, "filter")->desc));
    job_attr(&job, "accumulate=true");
    assert_meets_contract(b.context, &job,
                          strcmp(b.backend, "gemm_cpu") ? b.backend : "gemm_cpu:im2col_nchw");
}

Test(contract, an_infinity_late_in_a_long_sum_reaches_only_its_own_taps)
{
    for_each_build("depthwise_simd", late_infinities);
    on_backend("gemm_cpu", late_infinities);
}

/* The first infinity comes after some vectors of channels have been added, or in the last vector,
 * which overlaps its neighbour. */
static void later_channels(struct build b)
{
    const struct conv conv = conv_square(37, 1, 1, 9, 3);
    for (int64_t channel = 20; channel < 37; channel += 16) {
        const struct job job = one_gradient(&conv, "filter_grad");
        put(job_get(&job, "input"), channel * 81 + 44, INFINITY);
        assert_meets_contract(b.context, &job, b.backend);
    }
}

/* The filter is too large for one product, in either direction. */
static void every_channel(struct build b)
{
    const struct conv conv = conv_square(1, 80, 70, 4, 3);
    for (int i = 0; i < 4; i++) {
        const struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        for (int64_t at = 0; at < 70L * 720; at += 720)
            put(job_get(&job, "filter"), at + between(0, 719), i < 2 ? -INFINITY : NAN);
        assert_meets_contract(b.context, &job,
                              i % 2 ? "gemm_cpu:im2col_nhwc" : "gemm_cpu:im2col_nchw");
    }
}

Test(contract, values_that_are_not_finite_keep_to_their_sums_in_any_channel)
{
    for_each_build("depthwise_simd", later_channels);
    on_backend("gemm_cpu", every_channel);
}

/* ---- Recurrent layers ---- */

/* Of three sequences, the first has an update gate that is wide open, and the second a NaN. */
static void held_states(struct build b)
{
    enum { UNITS = 19, STEPS = 3 };
    const opd_desc *state = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 3, UNITS);
    struct tensor *gates = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, STEPS, 3, 3L * UNITS));
    struct tensor *last = tensor_new(state);
    for (int64_t i = 0; i < (int64_t)STEPS * UNITS; i++)
        put(gates, i / UNITS * 9 * UNITS + i % UNITS, 100);
    put(gates, 3L * UNITS, NAN);
    struct job job = {
        "recurrent",
        "kind=gru_after",
        {{"gates", gates, INPUT},
         {"weights", tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 3L * UNITS, UNITS)), CONSTANT},
         {"hidden", tensor_full(state, 0x1p-40), INPUT},
         {"output", tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, STEPS, 3, UNITS)), OUTPUT},
         {"last_hidden", last, OUTPUT}}};
    assert_matches_reference(b.context, &job, b.backend, tolerance_of(OPD_F32));
    for (int i = 0; i < UNITS; i++)
        cr_assert_eq(get(last, i), 0x1p-40);
}

Test(contract, a_gru_holds_a_tiny_state_exactly_and_keeps_nan_to_its_sequence)
{
    for_each_build("dense_simd", held_states);
}
