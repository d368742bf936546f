/* What is fused, what must not be, and that neither changes the answer. */
#include "fixture.h"

GRAPH_SUITE(passes);

#define LAYER \
    "in x f32 1,8,9,9; const w f32 8,8,1,1; const b f32 8; const v f32 8 +; const c f32 8,1,1; "
#define WIDER "const k f32 16,8,1,1; const e f32 16; Conv x k -> a; "
#define GROUPS "const s s64 3 0,4,-1; Reshape a s -> r; const zero f32 4 0,0,0,0; "
#define BACK                                                                  \
    "InstanceNormalization r one zero -> n; Shape a -> h; Reshape n h -> i; " \
    "const p f32 16,1,1; const q f32 16,1,1; Mul i p -> m; Add m q -> y"

static const char *const graphs[][2] = {
    {"Conv x w b -> a; BatchNormalization a b v b v -> n; Add n x -> s; Relu s -> y",
     "Conv+BatchNormalization+Add+Relu"},
    {"Conv x w -> a; Mul c a -> m; Add m c -> y", "Conv+Mul+Add"},
    {"ConvTranspose x w -> a; BatchNormalization a b v b v -> y",
     "ConvTranspose+BatchNormalization"},
    {"const g f32 8,4,1,1; ConvTranspose x g -> a group=2; BatchNormalization a b v b v -> y",
     "ConvTranspose+BatchNormalization"},
    {"Conv x w -> a; Relu a -> r; BatchNormalization r b v b v -> n; Tanh n -> y",
     "Conv+Relu BatchNormalization+Tanh"},
    {"Conv x w -> a; Relu a -> r; Add r x -> y", "Conv+Relu Add"},
    {"Conv x w -> a; Relu a -> y; out a", "Conv Relu"},
    {"Conv x w -> a; Add a a -> y", "Conv Add"},
    {"Conv x w -> a; const r f32 9; Mul a r -> m; Add m r -> y", "Conv Mul+Add"},
    {"Conv x w -> a; Relu x -> late; Add a late -> y", "Relu Conv+Add"},
    {"Conv x w -> a; Sigmoid a -> s; Mul a s -> y", "Conv+Sigmoid+Mul"},
    {"Conv x w -> a; Sigmoid x -> s; Mul a s -> y", "Conv Sigmoid Mul"},
    {"Conv x w -> a; HardSigmoid a -> s alpha=0.16666667; Mul s a -> y", "Conv+HardSigmoid+Mul"},
    {"Conv x w -> a; HardSigmoid a -> s; Mul s a -> y", "Conv HardSigmoid Mul"},
    {"const r f32 - 1.4142135; const one f32 - 1; const h f32 - 0.5; Div x r -> d; Erf d -> e; "
     "Add e one -> p; Mul x p -> m; Mul m h -> y",
     "Add+Mul"},
    {"const t f32 - 3; const z f32 - 0; const s f32 - 6; Conv x w -> a; Add a t -> p; "
     "Clip p z s -> k; Mul a k -> m; Div m s -> y",
     "Conv+Clip+Div"},
    {"const t f32 - 2; const z f32 - 0; const s f32 - 6; Add x t -> p; Clip p z s -> k; "
     "Mul x k -> m; Div m s -> y",
     "Add+Clip Mul Div"},
    {"const p s64 8 0,0,1,0,0,0,2,1; Pad x p -> z; Conv z w -> y pads=1,1,0,0", "Pad+Conv"},
    {"const p s64 8 0,0,1,0,0,0,0,0; const k f32 - 1; Pad x p k -> z; Conv z w -> y",
     "Pad Pad Conv"},
    {"const p s64 8 0,0,1,0,0,0,0,0; Pad x p -> z; MaxPool z -> y kernel_shape=2,2",
     "Pad Pad MaxPool"},
    {"const a s64 1 1; ReduceMax x a -> m; Sub x m -> d; Exp d -> e; ReduceSum e a -> s; "
     "Log s -> l; Sub d l -> y",
     "ReduceMax+Sub+Exp+ReduceSum+Log+Sub"},
    {"const a s64 1 1; const o s64 1 2; ReduceMax x a -> m; Sub x m -> d; Exp d -> e; "
     "ReduceSum e o -> s; Log s -> l; Sub d l -> y",
     "ReduceMax Sub Exp ReduceSum Log Sub"},
    {"GlobalAveragePool x -> g; Mul x g -> m; Conv m w b -> y", "GlobalAveragePool Mul Conv"},
    {"Conv x w -> a; Conv x w b -> d; Concat a d -> j axis=1; MaxPool j -> y kernel_shape=2,2",
     "Conv Conv Conv MaxPool"}, /* The first converts x for both. */
    {WIDER "InstanceNormalization a e e -> n; Relu n -> y", "Conv InstanceNormalization+Relu"},
    {"opset 21; " WIDER "GroupNormalization a e e -> y num_groups=4 epsilon=0.1",
     "Conv GroupNormalization"},
    {WIDER GROUPS "const one f32 4 1,1,1,1; " BACK, "Conv InstanceNormalization+Mul+Add"},
    {WIDER GROUPS "const one f32 4 1,1,2,1; " BACK,
     "Conv Reshape InstanceNormalization InstanceNormalization Mul+Add"},
    {"Transpose x -> t perm=0,2,3,1; const m f32 8,8; MatMul t m -> p; Add p b -> s; Gelu s -> y",
     "MatMul+Add+Gelu"},
};

Test(passes, fuse_only_where_that_is_legal)
{
    for (int i = 0; i < COUNT(graphs); i++) {
        char *nodes = assert_matches_unfused(context, TEXT(LAYER "out y; %s", graphs[i][0]));
        char *copy = strstr(nodes, " output");
        if (copy)
            *copy = '\0';
        cr_assert_str_eq(nodes, graphs[i][1], "%s became %s", graphs[i][0], nodes);
    }
}

Test(passes, a_batch_norm_stays_after_a_relu_and_an_output_keeps_its_negatives)
{
    const struct net net =
        net_run(context,
                "in x f32 1,1,1,1; const w f32 1,1,1,1 -1; const one f32 1 1; const zero f32 1 0; "
                "const shift f32 1 0.5; Conv x w -> a; Relu a -> r; "
                "BatchNormalization r one shift zero one -> y; out y a",
                (struct tensor *[]){tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1), 1)});
    assert_values(net.outputs[0], VALUES(0.5), 0);
    assert_values(net.outputs[1], VALUES(-1), 0);
}

/* Each takes earlier tensors, #1 and #2, and makes #3 in the same shape. */
static const char *const links[] = {
    "Conv t#1 w b -> t#3",
    "Conv t#1 k b -> t#3 pads=1,1,1,1",
    "Conv t#1 d -> t#3 pads=1,1,1,1 group=8",
    "Add t#1 t#2 -> t#3",
    "Add t#2 t#1 -> t#3",
    "Tanh t#1 -> u#3; Sub t#2 u#3 -> t#3", /* A bare one could cancel to its rounding errors. */
    "Mul t#1 c -> t#3",
    "Relu t#1 -> t#3",
    "Tanh t#1 -> t#3",
    "Sigmoid t#1 -> u#3; Mul u#3 t#1 -> t#3",
    "BatchNormalization t#1 b v b v -> t#3",
    "Transpose t#1 -> t#3 perm=0,1,3,2",
    "Transpose t#1 -> t#3 perm=0,3,2,1",
    "Softmax t#1 -> t#3 axis=1",
    "MaxPool t#1 -> t#3 kernel_shape=3,3 pads=1,1,1,1",
    "GlobalAveragePool t#2 -> u#3; Mul t#1 u#3 -> t#3",
    "Concat t#1 t#2 -> u#3 axis=1; Conv u#3 j -> t#3",
    "Concat t#1 t#2 -> u#3 axis=2; AveragePool u#3 -> t#3 kernel_shape=2,1 strides=2,1",
    ("Split t#1 -> u#3 v#3 axis=1 num_outputs=2; Add v#3 u#3 -> w#3; "
     "Concat u#3 v#3 w#3 w#3 -> z#3 axis=1; Relu z#3 -> r#3; Conv r#3 j -> t#3"),
    ("Conv t#1 w -> u#3; Conv u#3 w -> v#3; Concat v#3 u#3 -> z#3 axis=1; Relu z#3 -> r#3; "
     "Conv r#3 j -> t#3"),
    "Split t#1 -> u#3 v#3 axis=1 num_outputs=2; Relu u#3 -> w#3; Concat v#3 w#3 -> t#3 axis=1",
    "Reshape t#1 five -> u#3; Transpose u#3 -> v#3 perm=0,2,1,3,4; Reshape v#3 four -> t#3",
};

static void check_random_graph(void)
{
    char text[4096];
    int length = sprintf(
        text,
        "in t0 f32 %d,8,8,8; const w f32 8,8,1,1; const k f32 8,8,3,3; const d f32 8,1,3,3; "
        "const j f32 8,16,1,1; const b f32 8; const v f32 8 +; const c f32 8,1,1; "
        "const five s64 5 -1,2,4,8,8; const four s64 4 -1,8,8,8; ",
        (int)between(1, 2));
    const int count = (int)between(2, 12);
    for (int t = 1; t <= count; t++) {
        const int numbers[] = {one_in(4) ? (int)between(0, t - 1) : t - 1, (int)between(0, t - 1),
                               t};
        for (const char *at = PICK(links); *at; at++)
            if (*at == '#')
                length += sprintf(text + length, "%d", numbers[*++at - '1']);
            else
                text[length++] = *at;
        length += sprintf(text + length, "; ");
    }
    sprintf(text + length, "out t%d t%d", count, one_in(2) ? count : (int)between(0, count));
    assert_matches_unfused(context, text);
}

Test(passes, random_graphs_survive_fusing_and_sharing_memory)
{
    for (int i = 0; i < 300; i++)
        check_random_graph();
}

Test(passes, a_cast_can_leave_another_backends_layout)
{
    use_settings("[plugins]\nenable = mkldnn, " DEFAULT_BACKENDS);
    assert_matches_unfused(context, "in x f32 1,16,12,12; const w f32 16,1,3,3; "
                                    "ConvTranspose x w -> a group=16; Cast a -> d to=11; "
                                    "Neg d -> y; out y");
}

Test(passes, random_graphs_run_in_other_backends_layouts)
{
    static const char *const firsts[] = {"mkldnn", "gemm_cpu", "minimal"};
    for (int i = 0; i < COUNT(firsts); i++) {
        use_settings(TEXT("[plugins]\nenable = %s, " DEFAULT_BACKENDS, firsts[i]));
        for (int n = 0; n < 60; n++)
            check_random_graph();
    }
}
