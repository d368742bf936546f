/* Every public function, given what it should not be. */
#include "../support/onnx.h"

#include <math.h>

TestSuite(misuse, .init = enter_sandbox, .fini = leave_sandbox);

#define assert_refused(call)                               \
    do {                                                   \
        opd_fail(OPD_OK, "%s", "");                        \
        cr_assert_eq((call), OPD_INVALID_ARGUMENT, #call); \
        cr_assert_str_not_empty(opd_last_error(), #call);  \
    } while (0)

#define FOUR OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 4)

static float data[8];

static opd_status read_nothing(void *user, void *to)
{
    (void)user, (void)to;
    return opd_fail(OPD_IO_ERROR, "the tape has snapped");
}

static void refuse_nulls_before_a_plan(opd_context *context, opd_op *op)
{
    opd_weights *weights = NULL;
    opd_op *made = NULL;
    void *memory = NULL;
    size_t bytes = 0;
    assert_refused(opd_context_create(NULL, NULL));
    assert_refused(opd_context_synchronize(NULL));
    assert_refused(opd_context_save_winner(NULL, NULL, 1));
    assert_refused(opd_context_save_winner(context, NULL, NAN));
    assert_refused(opd_desc_bytes(NULL, &bytes));
    assert_refused(opd_desc_bytes(FOUR, NULL));
    assert_refused(opd_memory_allocate(NULL, FOUR, &memory));
    assert_refused(opd_memory_allocate(context, NULL, &memory));
    assert_refused(opd_memory_allocate(context, FOUR, NULL));
    assert_refused(opd_weights_create(NULL, FOUR, data, OPD_COPY, &weights));
    assert_refused(opd_weights_create(context, NULL, data, OPD_COPY, &weights));
    assert_refused(opd_weights_create(context, FOUR, NULL, OPD_COPY, &weights));
    assert_refused(opd_weights_create(context, FOUR, data, OPD_COPY, NULL));
    assert_refused(opd_weights_create_lazy(context, FOUR, NULL, NULL, &weights));
    assert_refused(opd_op_create(NULL, "sum", &made));
    assert_refused(opd_op_create(context, NULL, &made));
    assert_refused(opd_op_create(context, "sum", NULL));
    assert_refused(opd_op_set(NULL, "scales", "1"));
    assert_refused(opd_op_set(op, NULL, "1"));
    assert_refused(opd_op_set(op, "scales", NULL));
    assert_refused(opd_op_set_ints(op, "scales", 1, NULL));
    assert_refused(opd_op_set_floats(op, "scales", 1, NULL));
    assert_refused(opd_op_set_floats(op, "scales", -1, VALUES(1)));
    assert_refused(opd_op_set_floats(op, "scales", INT32_MAX, VALUES(1)));
    assert_refused(opd_op_set_tensor(NULL, "input0", FOUR));
    assert_refused(opd_op_set_tensor(op, NULL, FOUR));
    assert_refused(opd_op_set_tensor(op, "input99999999999999999999", FOUR));
    assert_refused(opd_op_set_weights(op, "input0", NULL));
    assert_refused(opd_op_set_backends(NULL, "reference"));
}

Test(misuse, null_is_refused_or_means_nothing)
{
    opd_context *context = open_context("");
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    opd_state *state = NULL;
    assert_ok(opd_op_create(context, "sum", &op) || opd_op_set_tensor(op, "input0", FOUR));
    refuse_nulls_before_a_plan(context, op);
    assert_refused(opd_plan_create(NULL, &plan));
    assert_refused(opd_plan_create(op, NULL));
    assert_ok(opd_plan_create(op, &plan));
    assert_refused(opd_state_create(NULL, NULL, &state));
    assert_refused(opd_state_create(plan, NULL, NULL));
    assert_refused(opd_plan_execute(NULL, NULL, NULL, NULL));
    assert_refused(opd_plan_execute(plan, NULL, NULL, (void *[]){data}));
    assert_refused(opd_plan_execute(plan, NULL, (const void *[]){data}, NULL));
    assert_refused(opd_op_run(NULL, NULL, NULL));
    assert_refused(opd_op_run(op, NULL, NULL));
    assert_refused(opd_op_run(op, (const void *[]){data}, (void *[]){data + 1}));
    cr_assert(!opd_plan_tensor(NULL, "output") && !opd_plan_tensor(plan, NULL) &&
              !opd_plan_describe(NULL) && !opd_context_describe(NULL) &&
              !opd_context_place(NULL, "x") && !opd_context_place(context, NULL) &&
              !opd_dtype_name((opd_dtype)-1) && !opd_model_describe(NULL) &&
              !opd_network_describe(NULL));
    opd_memory_release(NULL, NULL, NULL);
    opd_memory_release(context, FOUR, NULL);
    opd_state_destroy(NULL);
    opd_plan_destroy(NULL);
    opd_op_destroy(NULL);
    opd_weights_release(NULL);
    opd_context_destroy(NULL);
    opd_network_destroy(NULL);
    opd_model_destroy(NULL);
    opd_plan_destroy(plan);
    opd_op_destroy(op);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

Test(misuse, a_descriptor_that_cannot_be_is_refused_wherever_one_is_taken)
{
    const int64_t big = INT64_C(1) << 32;
    const size_t size = sizeof(opd_desc);
    const opd_desc wrong[] = {
        {0, OPD_F32, .rank = 1},
        {size, (opd_dtype)99, .rank = 1},
        {size, OPD_F32, (opd_layout)-1, .rank = 1},
        {size, OPD_F32, .rank = 9},
        {size, OPD_F32, .rank = -2},
        {size, OPD_F32, .rank = 1, .dims = {-1}},
        {size, OPD_F32, .rank = 1, .dims = {INT64_MAX}},
        {size, OPD_F32, .rank = 3, .dims = {big, big, 0}},
        {size, OPD_F32, OPD_STRIDED, 1, .dims = {2}, .strides = {INT64_MIN}},
        {size, OPD_F32, OPD_PRIVATE, 1, .dims = {2}},
        {size, OPD_U8, .rank = 1, .dims = {2}, .quant_count = -1},
        {size, OPD_U8, .rank = 1, .dims = {2}, .quant_count = 2, .quant_axis = 8}};
    opd_context *context = open_context("");
    opd_op *op = NULL;
    opd_model *model = NULL;
    assert_ok(opd_op_create(context, "reorder", &op) ||
              try_model(context, "in x f32 n; out x", &model));
    for (const opd_desc *desc = wrong; desc < wrong + COUNT(wrong); desc++) {
        assert_refused(opd_desc_bytes(desc, &(size_t){0}));
        assert_refused(opd_memory_allocate(context, desc, &(void *){NULL}));
        assert_refused(opd_weights_create(context, desc, data, OPD_COPY, &(opd_weights *){NULL}));
        assert_refused(
            opd_weights_create_lazy(context, desc, read_nothing, NULL, &(opd_weights *){NULL}));
        assert_refused(opd_op_set_tensor(op, "input", desc));
        assert_refused(opd_network_create(model, &desc, NULL, NULL, &(opd_network *){NULL}));
    }
    assert_refused(opd_model_load(NULL, "m.onnx", &(opd_model *){NULL}));
    assert_refused(opd_model_load(context, NULL, &(opd_model *){NULL}));
    assert_refused(opd_model_load(context, "m.onnx", NULL));
    assert_refused(opd_network_create(NULL, NULL, NULL, NULL, &(opd_network *){NULL}));
    assert_refused(opd_network_create(model, NULL, NULL, NULL, NULL));
    assert_refused(opd_network_run(NULL, NULL, NULL));
    const struct net net = net_of(model, (struct tensor *[]){tensor_random(FOUR)}, NULL);
    assert_refused(opd_network_run(net.network, NULL, net.out));
    assert_refused(opd_network_watch(net.network, net.in, NULL, NULL, NULL));
    assert_refused(opd_network_run(net.network, net.in, (void *[]){(char *)data + 1}));
    opd_network_destroy(net.network);
    opd_model_destroy(model);
    opd_op_destroy(op);
    opd_context_destroy(context);
}

Test(misuse, options_that_cannot_be_are_refused)
{
    opd_context *context = NULL;
    opd_options options = test_options("");
    options.release = NULL;
    assert_refused(opd_context_create(&options, &context));
    assert_refused(opd_context_create(&(opd_options){sizeof options, .threads = -1}, &context));
    assert_refused(opd_context_create(&(opd_options){sizeof options, .threads = 1025}, &context));
    assert_refused(opd_context_create(&(opd_options){.threads = 1}, &context));
}

Test(misuse, a_reader_that_fails_fails_the_plan_with_its_words)
{
    opd_context *context = open_context("");
    opd_weights *weights = NULL;
    opd_op *op = NULL;
    assert_ok(opd_weights_create_lazy(context, FOUR, read_nothing, NULL, &weights) ||
              opd_op_create(context, "sum", &op) || opd_op_set_weights(op, "input0", weights));
    assert_fails(opd_plan_create(op, &(opd_plan *){NULL}), OPD_IO_ERROR, "the tape has snapped");
    opd_weights_release(weights);
    opd_op_destroy(op);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}
