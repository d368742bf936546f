/* What a node outside ONNX's own operators means: a function of the model's, or a plugin's. */
#include "fixture.h"

GRAPH_SUITE(domains);

#define PAIR "in x f32 2; const ten f32 2 10,20; "
#define WITH_BLEND "[plugins]\nenable = blend, " DEFAULT_BACKENDS

/* With x = [-1, 2]. */
static void assert_gives(opd_context *own, const char *nodes, double first, double second)
{
    char text[1024];
    snprintf(text, sizeof text, PAIR "%s; out y", nodes);
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2), VALUES(-1, 2));
    const struct net net = net_run(own, text, &x);
    cr_assert(get(net.outputs[0], 0) == first && get(net.outputs[0], 1) == second,
              "%s gives %g and %g", nodes, get(net.outputs[0], 0), get(net.outputs[0], 1));
    opd_network_destroy(net.network);
}

static void assert_refused(opd_context *own, const char *nodes, const char *words)
{
    char *text = NULL;
    opd_model *model = NULL;
    cr_assert_gt(asprintf(&text, PAIR "%s; out y", nodes), 0);
    cr_assert_neq(try_model(own, text, &model), OPD_OK, "%s", nodes);
    assert_contains(opd_last_error(), words);
    free(text);
}

Test(domains, no_built_in_operator_runs_by_a_likeness_of_names)
{
    for (const opd_op_info *const *op = opd_context_describe(context)->ops; *op; op++) {
        char node[128];
        snprintf(node, sizeof node, "org.caffe/%s x -> y", (*op)->name);
        assert_refused(context, node, "of org.caffe, which no enabled backend has");
    }
    assert_refused(context, "org.caffe/Normalize x -> y", "the operator Normalize of org.caffe");
    assert_gives(context, "opdock/activation x -> y activation=relu", 0, 2);
}

Test(domains, a_schema_that_declares_its_nodes_gets_those_alone)
{
    opd_context *own = open_context(WITH_BLEND);
    assert_gives(own, "com.blend/SoftMix x ten -> y", 10, 20);
    assert_gives(own, "acme/SoftMix x ten -> y share=0.", -1, 2);
    assert_gives(own, "Halfway x ten -> y", 4.5, 11);
    assert_refused(own, "acme/second x ten -> y", "the operator second of acme");
    assert_refused(own, "com.blend/second x ten -> y", "the operator second of com.blend");
    assert_refused(own, "acme/Halfway x ten -> y", "the operator Halfway of acme");
    assert_refused(own, "SoftMix x ten -> y share=0.", "the operator SoftMix");
    opd_context_destroy(own);
}

Test(domains, a_function_comes_after_a_declared_operator_and_before_a_like_name)
{
    opd_context *own = open_context(WITH_BLEND);
    assert_gives(own,
                 "function com.blend/SoftMix a b -> c; Add a b -> c; end; "
                 "com.blend/SoftMix x ten -> y",
                 10, 20);
    assert_gives(own,
                 "function acme/SoftMix a b -> c; Add a b -> c; end; "
                 "acme/SoftMix x ten -> y share=0.",
                 9, 22);
    assert_gives(own,
                 "function acme/SoftMix a b -> c; Neg a -> n; Unheard n b -> c; end; "
                 "acme/SoftMix x ten -> y share=0.",
                 -1, 2);
    opd_context_destroy(own);
}

Test(domains, functions_are_expanded)
{
    assert_gives(context, "function mine/Softmax a -> b; Neg a -> b; end; mine/Softmax x -> y", 1,
                 -2);
    /* The names inside are the same as those outside, and there are two calls of each. */
    assert_gives(context,
                 "function my/Twice x -> y; Add x x -> ten; Identity ten -> y; end; "
                 "function my/Four y -> x; my/Twice y -> ten; my/Twice ten -> x; end; "
                 "my/Four x -> a; my/Four ten -> b; Add a b -> y",
                 36, 88);
    assert_gives(context, "function my/Swap a b -> b a; end; my/Swap x ten -> _ y", -1, 2);
    assert_gives(context,
                 "function my/Cap a low high -> b; Clip a low high -> b; end; const one f32 - 1; "
                 "my/Cap x _ one -> a; my/Cap ten -> b; Add a b -> y",
                 9, 21);
    assert_gives(context,
                 "function my/F:minus a -> b; Neg a -> b; end; function my/F:plus a -> b; "
                 "Relu a -> b; end; my/F:minus x -> a; my/F:plus a -> y",
                 1, 0);
    assert_gives(
        context,
        "function my/Old a -> b; opset 6; Pad a -> b pads=1,-1 value=5.; end; my/Old x -> y", 5,
        -1);
}

Test(domains, a_functions_attributes_come_from_the_call_or_the_default)
{
#define LEAK                                                                     \
    "function my/Inner a -> b; LeakyRelu a -> b alpha=@slope; end; "             \
    "function my/Leak a -> b k=4.; Constant -> c value_float=@k; Mul a c -> m; " \
    "my/Inner m -> b slope=@k; end; "
    assert_gives(context, LEAK "my/Leak x -> y k=3.", -9, 6);
    assert_gives(context, LEAK "my/Leak x -> y", -16, 8);
    assert_gives(context, LEAK "my/Inner x -> y", -0.01F, 2);
}

Test(domains, a_broken_or_enormous_function_gets_its_cause)
{
    assert_refused(
        context,
        "function my/A a -> b; my/B a -> b; end; function my/B a -> b; my/A a -> b; end; "
        "my/A x -> y",
        "the function A calls itself");
    assert_refused(context, "function my/A a -> a; end; my/A x x -> y",
                   "but a call of it has 2 and 1");
    assert_refused(context, "function my/A a -> a; end; function my/A b -> b; end; my/A x -> y",
                   "the function A is defined twice");
    assert_refused(context, "function my/A a -> b; Add a ten -> b; end; my/A x -> y",
                   "reads 'A#1/ten', which nothing defines");
    assert_refused(context, "function my/A a -> b; Unheard a -> b; end; my/A x -> y",
                   "the operator Unheard");
    for (int depth = 40; depth <= 70; depth += 30) {
        char text[8192] = "my/F0 x -> y";
        for (int i = 0; i < depth; i++)
            sprintf(text + strlen(text),
                    "; function my/F%d a -> c; my/F%d a -> b; my/F%d b -> c; end", i, i + 1, i + 1);
        assert_refused(context, text,
                       depth == 40 ? "expand past the limit" : "nested over 64 deep");
    }
}

Test(domains, a_plugin_keeps_a_name_that_a_built_in_operator_took_later)
{
    opd_context *own = open_context("[plugins]\nenable = " DEFAULT_BACKENDS ", namesake");
    cr_assert(backend_info(own, "namesake")->loaded, "%s", warnings);
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 3), VALUES(2, 3, 5));
    const struct job job = {
        "reduce", "", {{"input", x, INPUT}, {"output", tensor_new(&x->desc), OUTPUT}}};
    job_run(own, &job, NULL);
    assert_values(job_get(&job, "output"), VALUES(1, 2, 4), 0);
    const struct net net = net_run(own, "in x f32 3; mine/Reduce x -> a; ReduceSum a -> y; out y",
                                   (struct tensor *[]){x, NULL});
    assert_values(net.outputs[0], VALUES(7), 0);
    opd_network_destroy(net.network);
    opd_context_destroy(own);
}
