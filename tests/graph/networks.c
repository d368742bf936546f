/* Preparing and running: shapes, memory, threads and devices. */
#include "fixture.h"

GRAPH_SUITE(networks);

#define CLASSIFIER                                                                           \
    "in x f32 n,64,6,w; const k f32 128,64,1,1; const b f32 128; const v f32 128 +; "        \
    "const m f32 5,128; Conv x k -> c; BatchNormalization c b v b v -> d; Relu d -> r; "     \
    "GlobalAveragePool r -> p; Shape p -> s end=1; const rest s64 1 -1; Concat s rest -> f " \
    "axis=0; "                                                                               \
    "Reshape p f -> q; Gemm q m -> y transB=1; out y"

Test(networks, each_row_of_a_batch_is_as_if_it_ran_alone_and_weights_are_packed_once)
{
    opd_model *model = model_of(context, CLASSIFIER);
    long kept = 0;
    for (int64_t width = 3; width < 40; width += 5) {
        struct tensor *batch = tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 6, 64, 6, width));
        const struct net whole = net_of(model, &batch, NULL);
        assert_ok(opd_network_run(whole.network, whole.in, whole.out));
        for (int64_t n = 0; n < 6; n += 5) {
            struct tensor row = *batch;
            row.desc.dims[0] = 1;
            row.data = (float *)batch->data + n * batch->desc.strides[0];
            const struct net alone = net_of(model, (struct tensor *[]){&row}, NULL);
            assert_ok(opd_network_run(alone.network, alone.in, alone.out));
            struct tensor expected = *alone.outputs[0];
            expected.data = (float *)whole.out[0] + n * 5;
            cr_assert_leq(relative_error(alone.outputs[0], &expected), 2e-5);
            opd_network_destroy(alone.network);
        }
        opd_network_destroy(whole.network);
        kept = kept ? kept : heap_use.bytes;
        cr_assert_lt(heap_use.bytes - kept, 16 << 10);
    }
}

static void *run_often(void *arg)
{
    const struct net *net = arg;
    float own[10];
    for (int i = 0; i < 200; i++)
        if (opd_network_run(net->network, net->in, (void *[]){own}) != OPD_OK ||
            memcmp((char *)own, net->out[0], sizeof own) != 0)
            return arg;
    return NULL;
}

Test(networks, a_run_allocates_nothing_and_threads_share_a_network_that_outlives_its_context)
{
    opd_context *own = open_context("");
    opd_model *model = NULL;
    assert_ok(try_model(own, CLASSIFIER, &model));
    struct net net = net_of(
        model, (struct tensor *[]){tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 2, 64, 6, 9))}, NULL);
    opd_model_destroy(model);
    opd_context_destroy(own);
    const long calls = heap_use.calls;
    assert_ok(opd_network_run(net.network, net.in, net.out));
    cr_assert_eq(heap_use.calls, calls);

    assert_holds_on_threads(run_often, &net);
    opd_network_destroy(net.network);
}

Test(networks, a_long_chain_takes_the_memory_of_two_tensors)
{
    char text[4096] = "in t0 f32 1,16,64,64; const w f32 16,16,1,1; out t40; ";
    for (int i = 0; i < 40; i++)
        APPEND(text, i % 2 ? "Softmax t%d -> t%d axis=1;" : "Conv t%d w -> t%d;", i, i + 1);
    const struct net net = net_run(context, text, NULL);
    cr_assert_lt(net.info->memory_bytes, 4 * net.inputs[0]->bytes);
    for (int i = 1; i < 39; i++)
        cr_assert_null(strstr(steps_text(net.info->nodes[i]->plan), "reorder"), "node %d", i);
}

Test(networks, an_input_that_fixes_a_shape_says_so_and_is_held_to_its_values)
{
    opd_model *model =
        model_of(context, "in x f32 6; in s s64 2; in like f32 6; Neg s -> t; Reshape x t -> r; "
                          "Shape like -> l; Reshape r l -> y; out r y");
    opd_network *network = NULL;
    const opd_port *const *inputs = opd_model_describe(model)->inputs;
    cr_assert(!inputs[0]->fixes_shapes && inputs[1]->fixes_shapes && !inputs[2]->fixes_shapes);
    assert_fails(opd_network_create(model, NULL, NULL, NULL, &network), OPD_INVALID_ARGUMENT,
                 "the values of input 's' decide a shape");
    struct tensor *x = tensor_random(inputs[0]->desc),
                  *s = tensor_of(inputs[1]->desc, VALUES(-3, -2));
    const struct net net = net_of(model, (struct tensor *[]){x, s, x}, NULL);
    cr_assert_eq(net.outputs[0]->desc.dims[0], 3);
    assert_ok(opd_network_run(net.network, net.in, net.out));
    put(s, 0, -2);
    assert_fails(opd_network_run(net.network, net.in, net.out), OPD_INVALID_ARGUMENT,
                 "have changed");
    assert_fails(opd_network_create(model, NULL, net.in, NULL, &network), OPD_INVALID_ARGUMENT,
                 "node 'r' (Reshape): cannot reshape 6 to 2x2");
    opd_network_destroy(net.network);
}

Test(networks, wrong_inputs_get_their_cause)
{
    opd_model *model = model_of(context, "in x f32 n,3; in i s64 1; Gather x i -> y; out y");
    opd_network *network = NULL;
    assert_fails(opd_network_create(model, NULL, NULL, NULL, &network), OPD_INVALID_ARGUMENT,
                 "input 'x' needs a shape");
    assert_fails(opd_network_create(model, (const opd_desc *[]){OPD_DESC(OPD_F32, 0, 2, 4), NULL},
                                    NULL, NULL, &network),
                 OPD_INVALID_ARGUMENT, "input 'x' is 2x4 f32, but the model takes ?x3 f32");
    const struct net net = net_of(model,
                                  (struct tensor *[]){tensor_random(OPD_DESC(OPD_F32, 0, 2, 3)),
                                                      tensor_full(OPD_DESC(OPD_S64, 0, 1), 2)},
                                  NULL);
    assert_fails(opd_network_run(net.network, net.in, net.out), OPD_INVALID_ARGUMENT,
                 "index 2 is outside an axis of size 2");
    assert_fails(opd_network_run(net.network, (const void *[]){NULL, net.in[1]}, net.out),
                 OPD_INVALID_ARGUMENT, "input 'x' is NULL");
    assert_fails(opd_network_run(net.network, net.in, (void *[]){(float *)net.in[0] + 2}),
                 OPD_INVALID_ARGUMENT, "output 'y' overlaps that of 'x'");
    opd_network_destroy(net.network);
}

Test(networks, the_core_checks_what_a_plugins_operator_declares)
{
    static const char *const cases[][2] = {
        {"const b f32 2; acme/SoftMix a b -> y share=.5", NULL},
        {"const b f32 2; acme/SoftMix a b -> y", "needs the attribute share"},
        {"const b u8 2 1,2; acme/SoftMix a b -> y share=.5", "b is u8, but a is f32"},
        {"const b f32 3; acme/SoftMix a b -> y share=.5", "have 2 and 3"}};
    use_settings("[plugins]\nenable = blend, " DEFAULT_BACKENDS);
    for (int i = 0; i < COUNT(cases); i++) {
        const char *text = TEXT("in a f32 2; %s; out y", cases[i][0]);
        if (cases[i][1])
            assert_fails(opd_network_create(model_of(context, text), NULL, NULL, NULL,
                                            &(opd_network *){NULL}),
                         OPD_INVALID_ARGUMENT, cases[i][1]);
        else
            assert_matches_unfused(context, text);
    }
}

Test(networks, a_plugins_operator_runs_from_a_custom_domain_on_its_device_or_in_its_layout)
{
    static const char *const kernels[] = {"gadget:device", "gadget:reversed"};
    use_settings("[plugins]\nenable = gadget, " DEFAULT_BACKENDS);
    opd_model *model = model_of(
        context, "in x f32 1,2,1,2; acme/Scale x -> a factor=2.; acme/Scale a -> b factor=-5.; "
                 "Flatten b -> f; Neg f -> y; out y a");
    for (int i = 0; i < COUNT(kernels); i++) {
        struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 2, 1, 2), VALUES(1, 2, 3, 4));
        const struct net net = net_run_model(model, &x, kernels[i]);
        assert_values(net.outputs[0], VALUES(10, 20, 30, 40), 0);
        assert_values(net.outputs[1], VALUES(2, 4, 6, 8), 0);
        cr_assert_str_eq(steps_text(net.info->nodes[1]->plan), "scale:gadget");
    }
}
