/* Each of our allocations fails in its turn. */
#include "../support/onnx.h"

TestSuite(starvation, .init = enter_sandbox, .fini = leave_sandbox);

/* Repeats `work` until it gets through with no failure. Each failure must be an error that says so,
 * unless another kernel could do without that memory, and the next attempt must work. */
static void starve(opd_status (*work)(opd_context *context, const void *arg), const void *arg)
{
    for (long turn = 1, reached = 1; reached; turn++) {
        opd_context *context = open_context("tuning_file = winners");
        heap_use.fails_at = heap_use.calls + turn;
        const opd_status status = work(context, arg);
        reached = heap_use.calls >= heap_use.fails_at;
        heap_use.fails_at = 0;
        if (status != OPD_OK) {
            cr_assert_eq(status, OPD_OUT_OF_MEMORY, "allocation %ld: %s", turn, opd_last_error());
            assert_contains(opd_last_error(), "memory");
            assert_ok(work(context, arg));
        }
        opd_context_destroy(context);
        cr_assert_eq(heap_use.bytes, 0, "allocation %ld", turn);
    }
}

Test(starvation, while_a_context_is_made)
{
    write_text("winners", "opdock tuning, version 1\na | b | 3 threads | d | e:f | 1 ms\n");
    const opd_options options =
        test_options("tuning_file = winners\n[plugins]\nenable = gadget, moody, " DEFAULT_BACKENDS
                     "\n[priority]\nconv2d = gemm_cpu\n[moody]\nfill = 2");
    for (long turn = 1, reached = 1; reached; turn++) {
        opd_context *context = NULL;
        warnings[0] = '\0';
        heap_use.fails_at = heap_use.calls + turn;
        const opd_status status = opd_context_create(&options, &context);
        reached = heap_use.calls >= heap_use.fails_at;
        cr_assert(status == OPD_OK || status == OPD_OUT_OF_MEMORY, "allocation %ld: %s", turn,
                  opd_last_error());
        if (reached)
            assert_contains(status ? opd_last_error() : warnings, "memory");
        opd_context_destroy(context);
        cr_assert_eq(heap_use.bytes, 0, "allocation %ld", turn);
    }
}

struct attempt {
    struct job job, expected;
    const char *backend;
};

static opd_status plan_save_and_run(opd_context *context, const void *arg)
{
    const struct attempt *a = arg;
    const struct job job = job_clone(&a->job);
    const struct job_memory memory = job_memory(context, &job);
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    opd_state *state = NULL;
    opd_status status = job_op(context, &job, a->backend, &op);
    status = status ? status : opd_plan_create(op, &plan);
    status = status ? status : opd_state_create(plan, NULL, &state);
    status = status ? status : opd_context_save_winner(context, plan, 1);
    status = status ? status : opd_op_run(op, memory.inputs, memory.outputs);
    EACH_OPERAND (o, &job)
        if (status == OPD_OK && o->role == OUTPUT)
            cr_assert_leq(difference(o->tensor, job_get(&a->expected, o->slot)), 1, "%s",
                          job_text(&job));
    opd_state_destroy(state);
    opd_plan_destroy(plan);
    opd_op_destroy(op);
    return status;
}

Test(starvation, while_each_backend_plans_and_runs)
{
    static const char *const backends[] = {"dense_simd", "depthwise_simd", "mkldnn", "gemm_cpu",
                                           "mkldnn"};
    for (int i = 0; i < 2 * COUNT(backends) - 1; i++, tensors_release()) {
        const struct conv conv =
            i / 2 == 1 ? conv_square(12, 1, 1, 9, 3) : conv_square(1, 8, 12, 9, 3);
        struct attempt a = {i / 2 == 4 ? int8_random(&conv) : conv_job(&conv, OPD_F32, OPD_NCHW),
                            .backend = backends[i / 2]};
        job_set(&a.job, "filter", CONSTANT, job_get(&a.job, "filter"));
        a.job = i % 2 ? job_gradient(&a.job) : a.job;
        a.expected = job_clone(&a.job);
        opd_context *context = open_context("");
        job_run(context, &a.expected, "reference");
        opd_context_destroy(context);
        starve(plan_save_and_run, &a);
    }
}

static opd_status load_prepare_and_run(opd_context *context, const void *answer)
{
    opd_model *model = NULL;
    opd_network *network = NULL;
    float x[128] = {1, 2, 3}, y = 0;
    static const float unused[8];
    const opd_replacement absent = {sizeof absent, "absent", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 8),
                                    unused, true};
    const opd_fixed_size batch = {sizeof batch, "batch", .value = 1};
    const opd_load_options options = {sizeof options, "m.onnx", .data_folder = ".",
                                      .sizes = (const opd_fixed_size *[]){&batch, NULL},
                                      .replacements = (const opd_replacement *[]){&absent, NULL}};
    opd_status status = opd_model_load_with(context, &options, &model);
    status = status ? status : opd_network_create(model, NULL, NULL, NULL, &network);
    status = status ? status : opd_network_run(network, (const void *[]){x}, (void *[]){&y});
    cr_assert(status != OPD_OK || y == *(const float *)answer);
    opd_network_destroy(network);
    opd_model_destroy(model);
    return status;
}

Test(starvation, while_a_model_is_loaded_prepared_and_run)
{
    opd_context *context = open_context("");
    struct tensor *x = tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 8, 4, 4), 0);
    memcpy(x->data, (float[]){1, 2, 3}, 3 * sizeof(float));
    const struct net net = net_run(
        context,
        "in x f32 1,8,4,4; const w f32 8,8,3,3; const b f32 8; const v f32 8 +; const m f32 "
        "256,128; "
        "Conv x w -> c pads=1,1,1,1; BatchNormalization c b v b v -> n; Concat n x -> j axis=1; "
        "Flatten j -> f; MatMul f m -> p; ReduceMean p -> y; out y",
        &x);
    nets_release();
    opd_context_destroy(context);
    starve(load_prepare_and_run, net.out[0]);
}

static opd_status run_in_a_session(opd_context *context, const void *unused)
{
    (void)unused;
    opd_model *model = NULL;
    opd_session *session = NULL;
    opd_results *results = NULL;
    opd_status status = opd_model_load(context, "m.onnx", &model);
    status = status ? status : opd_session_create(model, NULL, &session);
    status = status ? status
                    : opd_session_run(session, NULL, (const void *[]){(float[]){3, -1}}, &results);
    cr_assert(status != OPD_OK ||
              (results->outputs[0]->desc->dims[0] == 3 && ((float *)results->data[0])[2] == 24));
    opd_results_destroy(results);
    opd_session_destroy(session);
    opd_model_destroy(model);
    return status;
}

Test(starvation, while_a_session_runs_a_loop)
{
    write_model("m.onnx",
                "in x f32 2; const z f32 - 0; const top f32 - 20; const go bool - 1; Greater x z "
                "-> g; Compress x g -> p; "
                "graph b; in i s64 -; in c bool -; in v f32 1; Add v v -> w; Less w top -> more; "
                "out more w w; "
                "Loop _ go p -> y all body=&b; out all",
                false);
    starve(run_in_a_session, NULL);
}
