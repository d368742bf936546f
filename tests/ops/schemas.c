/* What a stranger's schema can do. */
#include "../support/asserts.h"

#define F32(...) OPD_DESC(OPD_F32, OPD_ROW_MAJOR, __VA_ARGS__)

static opd_context *context;

static void open_author(void)
{
    context = open_context("[plugins]\nenable = " DEFAULT_BACKENDS ", author");
    cr_assert_str_empty(warnings);
}

static void close_author(void)
{
    opd_context_destroy(context);
}

TestSuite(schemas, .init = open_author, .fini = close_author);

static struct job one_to_one(const char *op, struct tensor *input, const opd_desc *output)
{
    return (struct job){op, "", {{"input", input, INPUT}, {"output", tensor_new(output), OUTPUT}}};
}

/* One of the operators that run as several steps. */
static struct job lowered_job(int kind)
{
    const struct conv conv = one_in(2) ? conv_random(2) : conv_random_depthwise();
    struct job job = kind == 0   ? conv_random_gradient(&conv, OPD_F32, one_in(2))
                     : kind == 1 ? conv_grad_grad_job(&conv, OPD_F32, ~0U)
                     : kind == 2 ? pool_random(2, OPD_F32, layout_random())
                                 : conv_job(&conv, OPD_F32, layout_random());
    if (kind == 3)
        conv_vary(&job, &conv);
    return job;
}

Test(schemas, the_standard_operators_work_as_a_plugin)
{
    opd_context *again = open_context("[plugins]\nenable = " DEFAULT_BACKENDS ", standard_again");
    cr_assert_str_empty(warnings);
    for (int i = 0; i < 60; i++) {
        const struct job job = lowered_job(i % 4);
        const struct job copy = job_clone(&job);
        opd_plan *ours = NULL, *theirs = NULL;
        assert_ok(job_plan(context, &job, NULL, &ours) || job_plan(again, &copy, NULL, &theirs));
        cr_assert_str_eq(opd_plan_describe(theirs)->op_info->backend, "standard_again");
        cr_assert_str_eq(opd_plan_describe(theirs)->op_info->replaces->backend, "opdock");
        char steps[1024];
        snprintf(steps, sizeof steps, "%s", steps_text(ours));
        cr_assert_str_eq(steps_text(theirs), steps);
        job_run(context, &job, NULL);
        job_run(again, &copy, NULL);
        EACH_OPERAND (o, &job)
            cr_assert_eq(difference(job_get(&copy, o->slot), o->tensor), 0, "%s", job_text(&job));
        opd_plan_destroy(ours);
        opd_plan_destroy(theirs);
    }
    opd_context_destroy(again);
}

Test(schemas, a_lowering_runs_as_other_operators_unless_its_reference_is_named)
{
    struct tensor *x = tensor_of(F32(2, 3), VALUES(1, 2, 3, -4, 0, 1));
    const struct job job = one_to_one("gram", tensor_as(x, OPD_STRIDED), F32(2, 2));
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(14, 0, 0, 17), 0);
    assert_contains(assert_selects(context, &job, "dense_simd"), "matmul:dense_simd activation:");
    job_run(context, &job, "author:plain");
    assert_values(job_get(&job, "output"), VALUES(7, 7, 7, 7), 0);
}

Test(schemas, a_constant_and_its_conversion_are_packed_apart)
{
    const struct job job = one_to_one("skew", tensor_of(F32(2, 2), VALUES(1, 0, 0, 1)), F32(2, 2));
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(0, -5, 5, 0), 0);
}

Test(schemas, a_faulty_lowering_is_told_its_fault)
{
    static const char *const messages[] = {
        "gram: its step activation: unknown attribute 'activaton'; the nearest is 'activation'",
        "input is a temporary that no step has written",
        "output is read-only",
        "a view of 3x3 reaches outside its tensor of 2x3",
        "its steps nest over 16 deep",
        "output is 2x2 f32, but the result is 2x1 f32",
        "gram: no step writes its output",
        "output overlaps a"};
    for (int i = 0; i < COUNT(messages); i++) {
        struct job job = one_to_one("gram", tensor_random(F32(2, 3)), F32(2, 2));
        job_attr(&job, "fault=%d", i + 1);
        assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, messages[i]);
    }
}

Test(schemas, a_shape_may_follow_from_a_constant_or_from_the_data)
{
    struct job sevens = {
        "sevens",
        "",
        {{"count", tensor_full(F32(1), 3), INPUT}, {"output", tensor_new(F32(3)), OUTPUT}}};
    assert_fails(job_try(context, &sevens, NULL), OPD_INVALID_ARGUMENT,
                 "count, so that must be constant");
    sevens.operands[0].role = CONSTANT;
    job_run(context, &sevens, NULL);
    assert_values(job_get(&sevens, "output"), VALUES(7, 7, 7), 0);

    struct job job = one_to_one("positives", tensor_of(F32(4), VALUES(-1, 2, 0, 5)), F32(4));
    assert_ok(job_add_output(context, &job, "shape", OPD_ROW_MAJOR));
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "shape"), VALUES(2), 0);
    cr_assert_eq(get(job_get(&job, "output"), 1), 5);
    job_set(&job, "output", OUTPUT, tensor_new(OPD_DESC(OPD_F32, OPD_STRIDED, 4)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "must be a row-major tensor");
}

Test(schemas, a_packing_takes_in_several_inputs_whether_constant_or_not)
{
    for (int constants = 0; constants < 4; constants++) {
        struct job job = one_to_one("scaled", tensor_of(F32(2), VALUES(1, 2)), F32(2));
        struct tensor *scales = tensor_as(tensor_of(F32(2), VALUES(10, 100)), OPD_STRIDED);
        job_set(&job, "weights", constants & 1 ? CONSTANT : INPUT, tensor_of(F32(2), VALUES(3, 4)));
        job_set(&job, "scales", constants & 2 ? CONSTANT : INPUT, scales);
        job_run(context, &job, NULL);
        assert_values(job_get(&job, "output"), VALUES(30, 800), 0);
        cr_assert_eq(!strstr(assert_selects(context, &job, "author"), "pack"), constants == 3);
    }
}

Test(schemas, weights_are_packed_anew_for_other_scales)
{
    opd_op *op = NULL;
    opd_weights *weights = NULL;
    const float three = 3;
    assert_ok(opd_op_create(context, "scaled", &op) || opd_op_set_tensor(op, "input", F32(1)) ||
              opd_weights_create(context, F32(1), &three, OPD_COPY, &weights) ||
              opd_op_set_weights(op, "weights", weights));
    for (int i = 1; i < 9; i++) {
        opd_weights *scales = NULL;
        float result = 0;
        assert_ok(opd_weights_create(context, F32(1), &(float){(float)i}, OPD_COPY, &scales) ||
                  opd_op_set_weights(op, "scales", scales) ||
                  opd_op_run(op, (const void *[]){&three}, (void *[]){&result}));
        cr_assert_eq(result, 9 * i);
        opd_weights_release(scales);
    }
    opd_weights_release(weights);
    opd_op_destroy(op);
}

Test(schemas, a_plugin_takes_a_name_over_and_the_standard_operator_stays_within_reach)
{
    struct job job = one_to_one("softmax", tensor_full(F32(5), 1), F32(5));
    assert_selects(context, &job, "author");
    job.op = "opdock:softmax";
    job_run(context, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(0.2, 0.2, 0.2, 0.2, 0.2), 1e-6);
    job.op = "autho:softmax";
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "unknown operator");
}

/* One op runs throughout, so that the plan cache has to tell each value from the last. */
static void assert_reports(const opd_op *op, const double *expected)
{
    struct tensor *input = tensor_random(F32(5)), *output = tensor_new(F32(5));
    assert_ok(opd_op_run(op, (const void *[]){input->data}, (void *[]){output->data}));
    assert_values(output, expected, 0);
}

Test(schemas, attributes_may_be_tensors_words_and_lists_of_any_length)
{
    static int64_t many[100000];
    many[COUNT(many) - 1] = 5;
    opd_op *op = NULL;
    assert_ok(opd_op_create(context, "softmax", &op) || opd_op_set_tensor(op, "input", F32(5)));
    assert_reports(op, VALUES(-1, -1, 2, 3, -1));
    assert_ok(opd_op_set_ints(op, "list", 0, NULL));
    assert_reports(op, VALUES(0, -1, 2, 3, -1));
    assert_ok(opd_op_set(op, "list", "0") || opd_op_set(op, "table", "1, 2.5"));
    assert_reports(op, VALUES(1, 0, 2, 3, 2.5));
    assert_ok(opd_op_set_ints(op, "list", COUNT(many), many) ||
              opd_op_set_texts(op, "words", 1, (const char *[]){"a,bcd"}) ||
              opd_op_set_tensor_attr(op, "table", F32(2, 2), (float[]){1, 2, 3, 4}));
    assert_reports(op, VALUES(100000, 5, 1, 5, 4));

    assert_fails(opd_op_set(op, "words", ""), OPD_INVALID_ARGUMENT,
                 "words: takes 1 to 16777216 values, not 0");
    assert_fails(opd_op_set_ints(op, "table", 1, many), OPD_INVALID_ARGUMENT,
                 "takes a tensor, not numbers");
    assert_fails(opd_op_set_tensor_attr(op, "table", F32(2), NULL), OPD_INVALID_ARGUMENT,
                 "data is NULL");
    assert_reports(op, VALUES(100000, 5, 1, 5, 4));
    opd_op_destroy(op);
}
