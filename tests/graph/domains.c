/* What a node means: one of ONNX's operators, a function of the model's, or a plugin's operator. */
#include "fixture.h"

GRAPH_SUITE(domains);

#define PAIR "in x f32 2; const ten f32 2 10,20; "
#define WITH_BLEND "[plugins]\nenable = blend, " DEFAULT_BACKENDS

/* With x = [-1, 2], in a network and in a session. Returns the network's remarks. */
static const char *assert_gives(const char *nodes, float first, float second)
{
    static char remarks[4096];
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2), VALUES(-1, 2));
    opd_model *model = model_of(context, TEXT(PAIR "%s; out y", nodes));
    opd_session *session = NULL;
    opd_results *results = NULL;
    assert_ok(opd_session_create(model, NULL, &session) ||
              opd_session_run(session, NULL, (const void *[]){x->data}, &results));
    const struct net net = net_run_model(model, &x, NULL);
    const float *y = net.out[0];
    cr_assert(net.outputs[0]->count == 2 && y[0] == first && y[1] == second, "%s gives %g and %g",
              nodes, y[0], y[1]);
    cr_assert_arr_eq(results->data[0], y, 2 * sizeof *y, "%s", nodes);
    *remarks = '\0';
    for (const opd_node_info *const *node = net.info->nodes; *node; node++)
        APPEND(remarks, "%s", (*node)->remark);
    opd_results_destroy(results);
    opd_session_destroy(session);
    return remarks;
}

static void assert_refused(const char *nodes, const char *words)
{
    const char *text = TEXT(PAIR "%s; out y", nodes);
    cr_assert_neq(try_model(context, text, &(opd_model *){NULL}), OPD_OK, "%s", nodes);
    assert_contains(opd_last_error(), words);
}

Test(domains, no_standard_operator_runs_by_a_likeness_of_names)
{
    for (const opd_op_info *const *op = opd_context_describe(context)->ops; *op; op++)
        assert_refused(TEXT("org.caffe/%s x -> y", (*op)->name), "of org.caffe");
    assert_refused("org.caffe/Normalize x -> y", "the operator Normalize of org.caffe");
    assert_refused("Trunc x -> y", "the operator Trunc");
    assert_gives("function Trunc a -> b; Neg a -> b; end; Trunc x -> y", 1, -2);
    assert_gives("opdock/activation x -> y activation=relu", 0, 2);
}

Test(domains, a_schema_that_declares_its_nodes_gets_those_alone)
{
    use_settings(WITH_BLEND);
    assert_gives("com.blend/SoftMix x ten -> y", 10, 20);
    assert_gives("acme/SoftMix x ten -> y share=0.", -1, 2);
    assert_gives("Halfway x ten -> y", 4.5F, 11);
    assert_refused("acme/second x ten -> y", "the operator second of acme");
    assert_refused("com.blend/second x ten -> y", "the operator second of com.blend");
    assert_refused("acme/Halfway x ten -> y", "the operator Halfway of acme");
    assert_refused("SoftMix x ten -> y share=0.", "the operator SoftMix");
}

Test(domains, a_function_comes_after_a_declared_operator_and_before_a_like_name)
{
    use_settings(WITH_BLEND);
#define SOFT_MIX \
    "function com.blend/SoftMix a b -> c; Add a b -> c; end; com.blend/SoftMix x ten -> y"
    assert_gives(SOFT_MIX, 10, 20);
    const char *remarks = assert_gives(SOFT_MIX " color=1", 9, 22);
    assert_contains(remarks,
                    "SoftMix is not run by blend's operator second: it takes no attribute");
    assert_gives("function acme/SoftMix a b -> c; Add a b -> c; end; "
                 "acme/SoftMix x ten -> y share=0.",
                 9, 22);
    assert_gives("function acme/SoftMix a b -> c; Neg a -> n; Unheard n b -> c; end; "
                 "acme/SoftMix x ten -> y share=0.",
                 -1, 2);
}

Test(domains, functions_are_expanded)
{
    assert_gives("function mine/Softmax a -> b; Neg a -> b; end; mine/Softmax x -> y", 1, -2);
    /* The names inside are the same as those outside, and there are two calls of each. */
    assert_gives("function my/Twice x -> y; Add x x -> ten; Identity ten -> y; end; "
                 "function my/Four y -> x; my/Twice y -> ten; my/Twice ten -> x; end; "
                 "my/Four x -> a; my/Four ten -> b; Add a b -> y",
                 36, 88);
    assert_gives("function my/Swap a b -> b a; end; my/Swap x ten -> _ y", -1, 2);
    assert_gives("function my/Cap a low high -> b; Clip a low high -> b; end; const one f32 - 1; "
                 "my/Cap x _ one -> a; my/Cap ten -> b; Add a b -> y",
                 9, 21);
    assert_gives("function my/F:minus a -> b; Neg a -> b; end; function my/F:plus a -> b; "
                 "Relu a -> b; end; my/F:minus x -> a; my/F:plus a -> y",
                 1, 0);
    assert_gives(
        "function my/Old a -> b; opset 6; Pad a -> b pads=1,-1 value=5.; end; my/Old x -> y", 5,
        -1);
}

Test(domains, a_functions_attributes_come_from_the_call_or_the_default)
{
#define LEAK                                                                     \
    "function my/Inner a -> b; LeakyRelu a -> b alpha=@slope; end; "             \
    "function my/Leak a -> b k=4.; Constant -> c value_float=@k; Mul a c -> m; " \
    "my/Inner m -> b slope=@k; end; "
    assert_gives(LEAK "my/Leak x -> y k=3.", -9, 6);
    assert_gives(LEAK "my/Leak x -> y", -16, 8);
    assert_gives(LEAK "my/Inner x -> y", -0.01F, 2);
}

Test(domains, a_broken_or_enormous_function_gets_its_cause)
{
    assert_refused(
        "function my/A a -> b; my/B a -> b; end; function my/B a -> b; my/A a -> b; end; "
        "my/A x -> y",
        "the function A calls itself");
    assert_refused("function my/A a -> a; end; my/A x x -> y", "but a call of it has 2 and 1");
    assert_refused("function my/A a -> a; end; function my/A b -> b; end; my/A x -> y",
                   "the function A is defined twice");
    assert_refused("function my/A a -> b; Add a ten -> b; end; my/A x -> y",
                   "reads 'A#1/ten', which nothing defines");
    assert_refused("function my/A a -> b; Unheard a -> b; end; my/A x -> y",
                   "the operator Unheard");
    for (int depth = 40; depth <= 70; depth += 30) {
        char text[8192] = "my/F0 x -> y";
        for (int i = 0; i < depth; i++)
            APPEND(text, "; function my/F%d a -> c; my/F%d a -> b; my/F%d b -> c; end", i, i + 1,
                   i + 1);
        assert_refused(text, depth == 40 ? "expand past the limit" : "nested over 64 deep");
    }
}

#define TEN "1,1,1,1,1,1,1,1,1,1,"

Test(domains, a_plugin_runs_the_nodes_that_its_schemas_claim_and_no_others)
{
    static const struct {
        const char *nodes;
        float first, second;
        const char *remark;
    } cases[] = {
        /* Wherever the node is, and whatever a pass would have made of it. */
        {"Relu x -> y", -2, 1,
         "Relu is run by namesake's operator activation, in place of opdock's"},
        {"Add x x -> a; Relu a -> y", -3, 3, "Relu is run by"},
        {"Relu ten -> y", 9, 19, ""},
        {"Bernoulli ten -> y", 9, 19, "Bernoulli is run by"},
        {"my/Noise ten -> y", 9, 19, "Noise is run by"},
        {"function my/F a -> b; Relu a -> b; end; my/F x -> y", -2, 1, "Relu is run by"},
        {"const c bool - 1; graph a; Relu x -> r; out r; graph b; out x; "
         "If c -> y then_branch=&a else_branch=&b",
         -2, 1, "Relu is run by"},
        {"const n f32 1 3; Relu n -> m; Cast m -> s to=7; Reshape x s -> y", -1, 2, ""},
        {"com.microsoft/QLinearSigmoid x -> y", -2, 1, "in place of opdock's"},
        /* Forms that it refuses are ours. */
        {"const s s64 2 1,2; Reshape x s -> r; Relu r -> y", 0, 2,
         "is not run by namesake's operator activation: activation: only vectors"},
        {"Cast x -> i to=7; Relu i -> r; Cast r -> y to=1", 0, 2, "Relu is not run by"},
        {"Floor x -> y", -1, 2, "opset is outside"},
        /* A name alone takes neither ONNX's nodes nor the standard operator's work. */
        {"Sub x x -> z; Softmax z -> y", 0.5F, 0.5F, "does not set onnx_domain"},
        {"opdock/activation x -> y activation=relu", 0, 2, ""},
        {"mine/Reduce x -> a; ReduceSum a -> s; Add x s -> y", -2, 1, "Reduce is run by"},
        {"mine/Softmax ten -> a; opdock/softmax ten -> b; Round b -> r; Add a r -> y", 9, 20, ""},
        /* Its chain, which subtracts 1 only once, is of its own softmax. */
        {"mine/Softmax x -> a; mine/Reduce a -> y", -2, 1, ""},
        {"Sub x x -> z; Softmax z -> a; mine/Reduce a -> y", -0.5F, -0.5F, ""},
        /* Attributes, on a form that we refuse. */
        {"Relu x -> y table=<seven words=[a,bc", 35, 38, ""},
        {"Relu ten -> a words=[a; Relu ten -> b words=[bc; Add a b -> y", 48, 68, ""},
        {"Relu x -> y numbers=,", -1.5F, 1.5F, ""},
        {"Relu x -> y numbers=" TEN TEN TEN TEN TEN TEN TEN, 6998, 7001, ""},
        /* A constant input: a view of an initializer, and then data. */
        {"const n s64 1 2; Expand n n -> c; Concat ten x -> j axis=0; my/Head j c -> y", 9, 19, ""},
        {"Cast x -> c to=7; Concat x ten -> j axis=0; my/Head j c -> y", -2, 1, ""},
        {"my/Positives x -> p a; Concat p p -> j axis=0; Add j a -> y", 1, 4, ""},
        {"Neg ten -> n; my/Positives n -> p; Concat p x -> y axis=0", -1, 2, ""},
        {"my/Square x -> y", 1, 4, "Square is run by"},
        /* f16 and bf16 arrive as they are, and f32 results are only rounded if they have to be. */
        {"Cast x -> h to=10; my/Flip h -> y", 1, -2, ""},
        {"Cast x -> h to=16; my/Flip h -> y", 1, -2, ""},
        {"Cast x -> h to=10; Abs h -> a; my/Flip a -> y", 1, 2, ""},
        {"Cast x -> h to=16; Abs h -> a; my/FlipHalves a -> y", -1, -2, ""},
        {"Cast x -> h to=10; Relu h -> y", -2, 1, "Relu is run by"}};
    use_settings("[plugins]\nenable = " DEFAULT_BACKENDS ", namesake");
    write_bytes("seven", &(float){7}, 4);
    for (int i = 0; i < COUNT(cases); i++) {
        const char *remarks = assert_gives(cases[i].nodes, cases[i].first, cases[i].second);
        assert_contains(remarks, cases[i].remark);
    }
    assert_contains(warnings, "node 'y': Relu is not run by namesake's operator activation");
    assert_contains(warnings,
                    "If is not run by namesake's operator if: it takes no GRAPH attribute");
    assert_refused("ImageDecoder x -> y", "the operator ImageDecoder: ImageDecoder is not run by "
                                          "namesake's operator image_decoder: its schema "
                                          "does not set onnx_domain");
    assert_refused("Relu x -> y color=1", "it takes no attribute 'color'");
    assert_refused("graph a; out x; my/Reduce x -> y table=&a",
                   "Reduce's attribute table (no operator can take a GRAPH)");
}
