#include "../support/asserts.h"

static opd_context *context;
static opd_op *product;

static void start(void)
{
    opd_weights *weights = NULL;
    context = open_context("[plugins]\nenable = sizing, reference");
    assert_ok(opd_weights_create(context, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, 1), &(float){2},
                                 OPD_COPY, &weights) ||
              opd_op_create(context, "matmul", &product) ||
              opd_op_set_weights(product, "b", weights) ||
              opd_op_set_tensor(product, "a", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 4, 1)));
    opd_weights_release(weights);
}

static void finish(void)
{
    opd_op_destroy(product);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

TestSuite(reshape, .init = start, .fini = finish);

static opd_status reshape_to(const opd_plan *like, const opd_desc *input, opd_plan **plan)
{
    const opd_desc open = {sizeof open, .rank = OPD_INFER_RANK};
    return opd_plan_reshape(like, (const opd_desc *[]){input, NULL, NULL, NULL},
                            (const opd_desc *[]){&open}, plan);
}

/* Reshapes the plan to that many rows, runs it, and asserts which hooks all that has called. */
static void assert_hooks(const opd_plan *like, int64_t rows, const char *hooks)
{
    const struct tensor *a = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, rows, 1), 1);
    const struct tensor *y = tensor_full(&a->desc, 0);
    opd_plan *plan = NULL;
    warnings[0] = '\0';
    assert_ok(reshape_to(like, &a->desc, &plan) ||
              opd_plan_execute(plan, NULL, (const void *[]){a->data}, &y->data));
    opd_plan_destroy(plan);
    cr_assert_eq(((const float *)y->data)[rows - 1], 2.0F * (float)rows);
    cr_assert_str_eq(warnings, hooks, "%d rows", (int)rows);
}

Test(reshape, it_chooses_as_a_new_plan_would_and_calls_the_kernels_hook)
{
    opd_plan *plan = NULL;
    assert_ok(opd_plan_create(product, &plan));

    assert_hooks(plan, 7, "sizing: reshape few\n");
    assert_hooks(plan, 9, "sizing: prepare many\nsizing: pack many\nsizing: destroy many\n");
    opd_plan_destroy(plan);
}

Test(reshape, a_favorite_keeps_its_packing_until_it_declines_or_is_far_slower)
{
    static const char *const repacks = "sizing: prepare many\nsizing: pack many\n"
                                       "sizing: destroy many\n";
    opd_plan *few = NULL, *many = NULL;
    assert_ok(opd_op_set_favorite(product, "sizing:few") || opd_plan_create(product, &few));
    assert_hooks(few, 100, "sizing: reshape few\n");
    assert_hooks(few, 400, "sizing: prepare few\nsizing: destroy few\n");
    assert_hooks(few, 4000, repacks);
    assert_hooks(few, 6000, repacks);
    assert_ok(opd_op_set_favorite(product, "sizing:many") || opd_plan_create(product, &many));
    assert_contains(opd_plan_describe(many)->verdicts[1]->reason, "packed for it");
    assert_hooks(many, 1, "sizing: prepare many\nsizing: destroy many\n");
    assert_fails(opd_op_set_favorite(product, "sizing:none"), OPD_INVALID_ARGUMENT, "sizing:none");
    opd_plan_destroy(few);
    opd_plan_destroy(many);
}

Test(reshape, a_plan_outlives_the_one_that_it_came_from)
{
    opd_plan *first = NULL, *second = NULL;
    assert_ok(opd_plan_create(product, &first) ||
              reshape_to(first, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5, 1), &second));
    opd_plan_destroy(first);
    opd_op_destroy(product);
    product = NULL;
    assert_hooks(second, 6, "sizing: reshape few\n");
    cr_assert_str_eq(opd_plan_describe(second)->kernel, "few");
    cr_assert_eq(opd_plan_tensor(second, "output")->dims[0], 5);
    opd_plan_destroy(second);
}

Test(reshape, wrong_descriptors_are_refused_with_their_cause)
{
    opd_plan *plan = NULL, *other = NULL;
    assert_ok(opd_plan_create(product, &plan));
    assert_fails(reshape_to(plan, OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 4, 1), &other),
                 OPD_INVALID_ARGUMENT, "a: it is f64, but was f32");
    assert_fails(reshape_to(plan, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 4, 3), &other),
                 OPD_INVALID_ARGUMENT, "matmul: ");
    assert_fails(reshape_to(plan, NULL, &other), OPD_INVALID_ARGUMENT, "a: the descriptor is NULL");
    assert_fails(opd_plan_reshape(plan, NULL, NULL, &other), OPD_INVALID_ARGUMENT, "is NULL");
    cr_assert_null(other);
    opd_plan_destroy(plan);
}
