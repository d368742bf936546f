/* Fused operators: where a network takes them, and that `opdock check` judges them. */
#include "fixture.h"

GRAPH_SUITE(chains);

#define ROWS                                                                                    \
    "in x f32 2,7,19; const g f32 19; const b f32 19; const two f32 - 2; const e f32 - 0.001; " \
    "out y; "
#define BLOCK(side)                                                                              \
    "in x f32 2,16,9,37; const w f32 76,16,1,1; const b f32 76; const d f32 76,1," side "," side \
    "; "                                                                                         \
    "const c f32 76; out y; "
#define SPELLED_OUT(axis)                                                 \
    "opset 13; ReduceMean x -> u axes=" axis                              \
    ",; Sub x u -> d; Pow d two -> s; ReduceMean s -> w axes=" axis ",; " \
    "Add w e -> a; Sqrt a -> r; Div d r -> n; Mul n g -> t; Add t b -> y"

static int count_ops(const char *text, const char *op)
{
    const struct net net = net_run(context, text, NULL);
    int count = 0;
    for (const opd_node_info *const *node = net.info->nodes; *node; node++)
        count += strcmp((*node)->op_name, op) == 0;
    return count;
}

Test(chains, are_fused_only_where_they_match)
{
    static const struct {
        const char *op;
        int count;
        const char *text;
    } graphs[] = {
        {"expand_depthwise_chain", 1,
         BLOCK("3") "Conv x w b -> e; Relu e -> r; Conv r d c -> f group=76 pads=1,1,1,1; "
                    "Relu f -> y"},
        {"expand_depthwise_chain", 1,
         BLOCK("5") "Conv x w -> e; HardSwish e -> r; "
                    "Conv r d -> f group=76 pads=1,2,2,0 strides=2,2; HardSwish f -> y"},
        {"expand_depthwise_chain", 0,
         BLOCK("3") "Conv x w b -> e; Relu e -> r; Conv r d c -> y group=76"},
        {"expand_depthwise_chain", 0,
         BLOCK("3") "Conv x w b -> e; Conv e d c -> y group=76 dilations=2,2"},
        {"expand_depthwise_chain", 0,
         BLOCK("3") "Conv x w b -> e pads=1,0,0,0; Conv e d c -> y group=76"},
        {"expand_depthwise_chain", 0,
         BLOCK("3") "Conv x w -> e; LeakyRelu e -> r; Conv r d -> f group=76; LeakyRelu f -> y"},
        {"layer_norm_chain", 1, ROWS "LayerNormalization x g b -> y epsilon=0.1"},
        {"layer_norm_chain", 1, ROWS "LayerNormalization x g -> y"},
        {"layer_norm_chain", 1, ROWS SPELLED_OUT("-1")},
        {"layer_norm_chain", 0, ROWS SPELLED_OUT("1")},
        {"layer_norm_chain", 0, ROWS "LayerNormalization x g b -> n; Relu n -> y"},
        {"layer_norm_chain", 0, ROWS "const h f32 7; InstanceNormalization x h h -> y"}};
    for (int i = 0; i < COUNT(graphs); i++) {
        assert_matches_unfused(context, graphs[i].text);
        cr_expect_eq(count_ops(graphs[i].text, graphs[i].op), graphs[i].count, "%s",
                     strstr(graphs[i].text, "out y"));
    }
}

Test(chains, do_not_overrule_the_ini_file)
{
    use_settings("[priority]\nnormalize = reference\nbinary = reference");
    cr_assert_eq(count_ops(ROWS "LayerNormalization x g b -> y", "layer_norm_chain"), 0);
    static const char *const settings[] = {"[priority]\ndepthwise_conv2d = reference",
                                           "[plugins]\nenable = mkldnn, " DEFAULT_BACKENDS};
    for (int i = 0; i < COUNT(settings); i++) {
        use_settings(settings[i]);
        cr_assert_eq(
            count_ops(BLOCK("3") "Conv x w -> e; Conv e d -> y group=76", "expand_depthwise_chain"),
            0);
    }
}

Test(chains, a_fusion_is_left_out_where_its_kernel_is_reluctant)
{
    cr_assert_eq(count_ops("in x f32 1,16,14,14; const w f32 96,16,1,1; const d f32 96,1,3,3; "
                           "out y; Conv x w -> e; Conv e d -> y group=96",
                           "expand_depthwise_chain"),
                 0);
}

Test(chains, mobilenets_first_block_is_right_at_its_real_size)
{
    const char *const text = "in x f32 1,16,112,112; const w f32 96,16,1,1; const b f32 96; "
                             "const d f32 96,1,3,3; out y; Conv x w b -> e; Relu e -> r; "
                             "Conv r d b -> f group=96 pads=1,1,1,1 strides=2,2; Relu f -> y";
    cr_assert_eq(count_ops(text, "expand_depthwise_chain"), 1);
    assert_matches_unfused(context, text);
}

Test(chains, a_strangers_is_found_in_a_network_and_judged_by_its_links)
{
    use_settings("[plugins]\nenable = gated, " DEFAULT_BACKENDS);
    const char *const text = "in x f32 3,50; in g f32 3,50; Sigmoid g -> s; Mul s x -> y; out y";
    cr_assert_eq(count_ops(text, "sigmoid_gate"), 1);
    assert_matches_unfused(context, text);
    cr_assert_eq(count_ops("in x f32 3,50; in g f32 50; Sigmoid g -> s; Mul s x -> y; out y",
                           "sigmoid_gate"),
                 0);
    cr_assert_eq(
        count_ops("in x f32 3,50; in g f32 3,50; Tanh g -> s; Mul s x -> y; out y", "sigmoid_gate"),
        0);

    configure_commands("");
    assert_exits(0, "opdock check " FIXTURES "/gated.so --cases 20");
    cr_assert_null(strstr(out, "not compared"), "%s", out);
    assert_exits(1, "opdock check " FIXTURES "/gated_wrongly.so --cases 20");
    assert_contains(out, "wrong values");
}

Test(chains, two_backends_may_declare_the_same_one)
{
    use_settings("[plugins]\nenable = gated, gated_wrongly");
    const opd_op_info *const *op = opd_context_describe(context)->ops;
    while (*op && strcmp((*op)->name, "sigmoid_gate") != 0)
        op++;
    cr_assert_not_null(*op);
    cr_assert_str_eq((*op)->kernels[0]->backend, "gated");
    cr_assert_str_eq((*op)->kernels[1]->backend, "gated_wrongly");
}
