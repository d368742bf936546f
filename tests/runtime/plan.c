/* Plans, their memory checks, their states and their weights. */
#include "../support/asserts.h"

static opd_context *context;
static struct job job;

static void set_up(void)
{
    context = open_context("");
    const struct conv conv = conv_square(24, 1, 1, 40, 5);
    job = conv_job(&conv, OPD_F32, OPD_NCHW);
}

static void tear_down(void)
{
    opd_context_destroy(context);
    cr_expect_eq(heap_use.bytes, 0, "%ld bytes leaked", heap_use.bytes);
}

TestSuite(plan, .init = set_up, .fini = tear_down);

Test(plan, a_warm_execution_allocates_nothing)
{
    static const char *const backends[] = {"depthwise_simd", "gemm_cpu", "reference"};
    const struct job_memory memory = job_memory(context, &job);
    for (int i = 0; i < COUNT(backends); i++) {
        opd_op *op = NULL;
        assert_ok(job_op(context, &job, backends[i], &op) ||
                  opd_op_run(op, memory.inputs, memory.outputs));
        const long calls = heap_use.calls;
        assert_ok(opd_op_run(op, memory.inputs, memory.outputs));
        cr_assert_eq(heap_use.calls, calls, "%s", backends[i]);
        opd_op_destroy(op);
    }
}

Test(plan, inferring_gives_a_plans_descriptor_even_where_no_kernel_would_run)
{
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    opd_desc desc = {.size = sizeof desc};
    assert_ok(opd_op_create(context, "conv2d", &op) || opd_op_set(op, "data_format", "NHWC") ||
              opd_op_set(op, "strides", "2") || opd_op_set_backends(op, "tensor_simd") ||
              opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 9, 7, 3)));
    assert_fails(opd_op_infer(op, "output", &desc), OPD_INVALID_ARGUMENT, "'filter' is required");
    assert_ok(opd_op_set_tensor(op, "filter", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5, 3, 3, 3)));
    cr_assert_eq(opd_plan_create(op, &plan), OPD_DECLINED);
    assert_ok(opd_op_infer(op, "output", &desc));
    cr_assert(desc.dtype == OPD_F32 && desc.layout == OPD_ROW_MAJOR && desc.rank == 4);
    cr_assert_arr_eq(desc.dims, ((int64_t[]){2, 4, 3, 5}), sizeof(int64_t[4]));
    cr_assert_arr_eq(desc.strides, ((int64_t[]){60, 15, 5, 1}), sizeof(int64_t[4]));
    assert_fails(opd_op_infer(op, "bias", &desc), OPD_INVALID_ARGUMENT, "'bias' is empty");
    assert_fails(opd_op_infer(op, "outptu", &desc), OPD_INVALID_ARGUMENT, "outptu");
    assert_fails(opd_op_infer(op, "output", &(opd_desc){0}), OPD_INVALID_ARGUMENT, "size is 0");
    assert_fails(opd_op_infer(op, "output", NULL), OPD_INVALID_ARGUMENT, "NULL");
    opd_op_destroy(op);
}

Test(plan, runs_in_the_callers_scratch)
{
    opd_plan *plan = NULL;
    opd_state *state = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    const int64_t bytes = (int64_t)opd_plan_describe(plan)->scratch_bytes;
    struct tensor *scratch = tensor_new(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, bytes));
    struct tensor *output = job_get(&job, "output"), *actual = tensor_new(&output->desc);
    assert_fails(opd_state_create(plan, scratch->memory + 4, &state), OPD_INVALID_ARGUMENT,
                 "aligned to 64");
    assert_ok(opd_state_create(plan, scratch->data, &state));
    const long calls = heap_use.calls;
    assert_ok(opd_plan_execute(plan, state, job_memory(context, &job).inputs, &actual->data));
    cr_assert_eq(heap_use.calls, calls);
    job_run(context, &job, "reference");
    cr_assert_leq(relative_error(actual, output), 2e-5);
    opd_plan_destroy(plan);
    opd_state_destroy(state);
}

Test(plan, refuses_missing_misaligned_and_overlapping_memory)
{
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    const struct job_memory m = job_memory(context, &job);
    char *input = job_get(&job, "input")->data;
    assert_fails(opd_plan_execute(plan, NULL, m.inputs, NULL), OPD_INVALID_ARGUMENT,
                 "output is NULL");
    assert_fails(opd_plan_execute(plan, NULL, (const void *[]){input + 1, m.inputs[1]}, m.outputs),
                 OPD_INVALID_ARGUMENT, "input is not aligned");
    assert_fails(opd_plan_execute(plan, NULL, m.inputs, (void *[]){input + 64}),
                 OPD_INVALID_ARGUMENT, "output overlaps that of input");
    opd_plan_destroy(plan);
}

Test(plan, infers_the_output_and_settles_any_layout)
{
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    const opd_desc any = {sizeof any, .layout = OPD_ANY, .rank = OPD_INFER_RANK};
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    assert_ok(job_op(context, &job, NULL, &op) || opd_op_set(op, "strides", "2,3") ||
              opd_op_set_tensor(op, "output", &any) || opd_plan_create(op, &plan));
    const opd_desc *output = opd_plan_tensor(plan, "output");
    cr_assert(output->layout == OPD_NHWC && output->dtype == OPD_F32 && output->rank == 4);
    cr_assert_arr_eq(output->dims, ((int64_t[]){1, 24, 20, 14}), 4 * sizeof(int64_t));
    cr_assert_str_eq(steps_text(plan), "reorder:tensor_simd depthwise_conv2d:depthwise_simd");
    cr_assert_null(opd_plan_tensor(plan, "bias"));
    opd_plan_destroy(plan);
    opd_op_destroy(op);
}

Test(plan, copied_weights_outlive_their_source_and_their_handle)
{
    struct tensor *filter = job_get(&job, "filter"), *output = job_get(&job, "output");
    struct tensor *actual = tensor_new(&output->desc);
    job_run(context, &job, "reference");
    opd_weights *weights = NULL;
    opd_op *op = NULL;
    assert_ok(opd_weights_create(context, &filter->desc, filter->data, OPD_COPY, &weights));
    memset(filter->data, 0, filter->bytes);
    assert_ok(job_op(context, &job, NULL, &op) || opd_op_set_weights(op, "filter", weights));
    opd_weights_release(weights);
    assert_ok(opd_op_run(op, job_memory(context, &job).inputs, &actual->data));
    cr_assert_leq(relative_error(actual, output), 2e-5);
    opd_op_destroy(op);
}

Test(plan, plans_for_other_sizes_share_a_packing)
{
    const struct conv conv = conv_square(4000, 1, 1, 9, 9);
    struct job wide = conv_job(&conv, OPD_F32, OPD_NHWC);
    const struct tensor *filter = job_set(&wide, "filter", CONSTANT, job_get(&wide, "filter"));
    job_set(&wide, "output", OUTPUT, NULL);
    opd_op *op = NULL;
    opd_plan *plans[2] = {0};
    assert_ok(job_op(context, &wide, NULL, &op));
    for (int i = 0; i < 2; i++) {
        const long before = heap_use.bytes;
        assert_ok(opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_NHWC, 1, 4000, 9 + i, 9)) ||
                  opd_plan_create(op, &plans[i]));
        cr_assert_eq(heap_use.bytes - before >= (long)filter->bytes, i == 0);
    }
    opd_plan_destroy(plans[0]);
    opd_plan_destroy(plans[1]);
    opd_op_destroy(op);
}

Test(plan, a_packing_goes_with_its_last_plan_unless_it_is_the_only_one)
{
    /* The transformed filter, and the plain one that it falls back on. */
    enum { WINOGRAD = 4 + 1 };
    const struct conv conv = conv_square(1, 128, 128, 9, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    const long filter = (long)job_set(&job, "filter", CONSTANT, job_get(&job, "filter"))->bytes;
    opd_op *op = NULL;
    opd_plan *direct = NULL, *winograd = NULL;
    assert_ok(job_op(context, &job, "dense_simd:direct", &op));
    const long bare = heap_use.bytes;
    assert_ok(opd_plan_create(op, &direct) || opd_op_set_backends(op, "dense_simd:winograd_4x4") ||
              opd_plan_create(op, &winograd));
    cr_assert_eq((heap_use.bytes - bare) / filter, 1 + WINOGRAD);
    opd_plan_destroy(winograd);
    cr_assert_eq((heap_use.bytes - bare) / filter, 1);
    opd_plan_destroy(direct);
    cr_assert_eq((heap_use.bytes - bare) / filter, 1);
    assert_ok(opd_plan_create(op, &winograd));
    cr_assert_eq((heap_use.bytes - bare) / filter, WINOGRAD);
    opd_plan_destroy(winograd);
    opd_op_destroy(op);
}

Test(plan, a_descriptor_is_checked_once_and_for_all)
{
    size_t bytes = 0;
    assert_ok(opd_desc_bytes(OPD_DESC(OPD_F16, OPD_NHWC, 2, 3, 5, 7), &bytes));
    cr_assert_eq(bytes, 420);
    assert_fails(opd_desc_bytes(OPD_DESC(OPD_F32, OPD_NCHW, 2, -1), &bytes), OPD_INVALID_ARGUMENT,
                 "2x-1 has a negative size");
    assert_fails(opd_desc_bytes(OPD_DESC(OPD_F32, OPD_NCHW, INT64_MAX, 4), &bytes),
                 OPD_INVALID_ARGUMENT, "past the limit");
    assert_fails(opd_desc_bytes(&(opd_desc){.dtype = OPD_F32}, &bytes), OPD_INVALID_ARGUMENT,
                 "sizeof(opd_desc)");
}
