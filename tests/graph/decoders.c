/* The parts of a transformer that exporters spell out, and ONNX's own operators for them. */
#include "fixture.h"

#include <math.h>

GRAPH_SUITE(decoders);

/* Each node's operator, apart from the copies, with spaces between. */
static const char *ops_of(const struct net *net)
{
    static char text[TEXT_BYTES];
    *text = '\0';
    for (const opd_node_info *const *node = net->info->nodes; *node; node++)
        if (strcmp((*node)->op_name, "reorder") != 0)
            APPEND(text, "%s%s", *text ? " " : "", (*node)->op_name);
    return text;
}

struct form {
    const char *ops, *text;
};

static void assert_forms(const char *inputs, const struct form *forms, int count)
{
    for (const struct form *form = forms; form < forms + count; form++) {
        const char *text = TEXT("%s; out y; %s", inputs, form->text);
        assert_matches_unfused(context, text);
        const struct net net = net_run(context, text, NULL);
        if (form->ops)
            cr_expect_str_eq(ops_of(&net), form->ops, "%s: %s", ops_of(&net), form->text);
        else
            cr_expect(!strstr(ops_of(&net), "attention") && !strstr(ops_of(&net), "rotary"), "%s",
                      form->text);
    }
}

#define WEIGH "Softmax e -> p; MatMul p v -> y"
#define FLAGS "in r f32 2,1,17,21; Less r z -> f; "

Test(decoders, attention_is_found_in_its_spelled_out_forms)
{
    static const struct form forms[] = {
        {"attention", "MatMul q k -> e; " WEIGH},
        {"attention", "Mul c q -> a; Mul k c -> b; MatMul a b -> e; " WEIGH},
        {"attention", "MatMul q k -> s; Div s c -> d; Add d m -> e; " WEIGH},
        {"attention", "in b f32 3,17,21; MatMul q k -> s; Add m s -> d; Add d b -> e; " WEIGH},
        {"attention", "in b f32 2,3,17,21; MatMul q k -> s; Add s b -> e; " WEIGH},
        {"attention", "const b f32 - 2.5; MatMul q k -> s; Div s c -> d; Tanh d -> t; "
                      "Mul t b -> u; Add u m -> e; " WEIGH},
        {"binary attention", "in b f32 3,1,1; MatMul q k -> s; Mul s b -> e; " WEIGH},
        {"compare attention",
         FLAGS "const n f32 - -inf; Where f z n -> b; MatMul q k -> s; Add s b -> e; "
               "Softmax e -> p; IsNaN p -> i; Where i z p -> w; MatMul w v -> y"},
        {"compare attention", FLAGS "MatMul q k -> s; Where f s c -> d; Add d m -> e; " WEIGH},
        {"compare compare where attention",
         FLAGS "MatMul q k -> s; Add s m -> d; Where f c d -> e; " WEIGH},
        /* The heads are part of the batch, but for the mask. */
        {"attention", "const a s64 3 6,17,8; const b s64 3 6,8,21; const d s64 4 2,3,17,21; "
                      "const g s64 3 6,17,21; const h s64 3 6,21,5; Reshape q a -> i; "
                      "Reshape k b -> l; MatMul i l -> s; Reshape s d -> t; Add t m -> u; "
                      "Reshape u g -> e; Softmax e -> p; Reshape v h -> w; MatMul p w -> y"},
        /* A mask for each window, as in Swin. */
        {"attention", "in b f32 1,2,1,17,21; const d s64 5 1,2,3,17,21; const g s64 4 2,3,17,21; "
                      "MatMul q k -> s; Reshape s d -> t; Add t b -> u; Reshape u g -> e; " WEIGH},
        {"attention", "in b f32 8,21; MatMul q b -> e; " WEIGH},
        {"attention", "in b f32 2,3,5,21; MatMul q k -> e; Softmax e -> p; "
                      "Transpose p -> t perm=0,1,3,2; MatMul b t -> y"},
        {NULL, "MatMul q k -> s; Div c s -> d; Tanh d -> e; " WEIGH},
        {NULL, "in b f32 4,2,3,17,21; MatMul q k -> s; Add s b -> e; " WEIGH},
        {NULL, "MatMul q k -> s; Sub s m -> e; " WEIGH},
        {NULL, "MatMul q k -> s; Mul s m -> e; " WEIGH},
        {NULL, "MatMul q k -> s; Add s m -> d; Mul d c -> e; " WEIGH},
        {NULL, "MatMul q k -> s; Relu s -> e; " WEIGH},
        {NULL, "MatMul q k -> s; Softmax s -> p axis=2; MatMul p v -> y"},
        {NULL, "MatMul q k -> e; " WEIGH "; out p"}};
    const char *inputs = "in q f32 2,3,17,8; in j f32 2,3,21,8; in v f32 2,3,21,5; "
                         "const c f32 - 0.3; const z f32 - 0; const m f32 2,1,1,21; "
                         "Transpose j -> k perm=0,1,3,2";
    assert_forms(inputs, forms, COUNT(forms));
    use_settings("[priority]\nmatmul = reference");
    assert_forms(inputs, &(struct form){NULL, forms->text}, 1);
}

#define HALVES "Slice x zero four last -> a; Slice x four end last -> b; "
#define TURN "Mul x c -> p; Mul t s -> r; Add p r -> y"
#define MEAN_SQUARE "Pow x two -> a; ReduceMean a last -> b; Add b e -> d; Sqrt d -> r; "
#define GELU_GATE "Tanh u -> t; Add t one -> v; Mul x half -> h; Mul h v -> y"

Test(decoders, rotary_rms_and_gelu_are_found_in_their_spelled_out_forms)
{
    static const struct form forms[] = {
        {"rotary", HALVES "Neg b -> n; Concat n a -> t axis=-1; " TURN},
        {"rotary", "const i s64 1 1; const step s64 1 2; const d s64 4 2,3,5,8; "
                   "Slice x zero end last step -> a; Slice x i end last step -> b; Neg b -> n; "
                   "Unsqueeze n last -> u; Unsqueeze a last -> v; Concat u v -> j axis=-1; "
                   "Reshape j d -> t; " TURN},
        {NULL, HALVES "Neg a -> n; Concat n b -> t axis=-1; " TURN},
        {NULL, HALVES "Concat b a -> t axis=-1; " TURN},
        {"layer_norm_chain", MEAN_SQUARE "Div one r -> i; Mul x i -> n; Mul g n -> y"},
        {"layer_norm_chain", MEAN_SQUARE "Reciprocal r -> i; Mul i x -> n; Mul n g -> y"},
        {"normalize", MEAN_SQUARE "Div x r -> y"},
        {"layer_norm_chain", "RMSNormalization x g -> y"},
        {"activation", "const three f32 - 3; Pow x three -> a; Mul a k -> b; Add x b -> d; "
                       "Mul d root -> u; " GELU_GATE},
        {"activation", "Mul x root -> a; Mul k x -> b; Mul b x -> d; Add d one -> f; "
                       "Mul a f -> u; " GELU_GATE},
        {"binary binary binary binary binary binary",
         "Mul x x -> a; Mul a k -> b; Add x b -> d; Mul d root -> u; " GELU_GATE}};
    assert_forms("opset 23; in x f32 2,3,5,8; in c f32 2,1,5,8; in s f32 2,1,5,8; const g f32 8; "
                 "const zero s64 1 0; const four s64 1 4; const end s64 1 8; const last s64 1 -1; "
                 "const one f32 - 1; const two f32 - 2; const half f32 - 0.5; const e f32 - 0.01; "
                 "const k f32 - 0.044715; const root f32 - 0.7978846",
                 forms, COUNT(forms));
}

static struct tensor *random_heads(int64_t batch, int64_t heads, int64_t length)
{
    return tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, batch, heads, length, 64));
}

#define CACHE                                                                       \
    "in q f32 b,6,s,64; in k f32 b,2,s,64; in v f32 b,2,s,64; in pk f32 b,2,p,64; " \
    "in pv f32 b,2,p,64; out y; "
#define REPEATED(x)                                                                                \
    "Concat p" x " " x " -> a" x " axis=2; Unsqueeze a" x " two -> u" x "; Expand u" x " g -> e" x \
    "; Reshape e" x " h -> r" x "; "

/* Reading the scores keeps ONNX's Attention spelled out. Where nothing reads the joined keys and
 * values, nothing copies them. */
Test(decoders, a_step_reads_its_past_in_place)
{
    static const char *const pairs[][2] = {
        {"const two s64 1 2; const g s64 5 1,1,3,1,1; const h s64 4 0,6,-1,64; const c f32 - "
         "8; " REPEATED("k") REPEATED("v") "Transpose rk -> t perm=0,1,3,2; Div t c -> d; "
                                           "MatMul q d -> e; Softmax e -> w; MatMul w rv -> y",
         "out w"},
        {"opset 25; Attention q k v _ pk pv -> y ak av w is_causal=1 left_window_size=40", "out w"},
        {"opset 25; Attention q k v _ pk pv -> y ak av w right_window_size=2", "out w"}};
    static const int64_t sizes[][3] = {{1, 20, 0}, {1, 1, 20}, {2, 3, 130}};
    for (int i = 0; i < COUNT(pairs) * COUNT(sizes); i++, tensors_release()) {
        const char *const *pair = pairs[i / COUNT(sizes)];
        const int64_t *n = sizes[i % COUNT(sizes)];
        struct tensor *inputs[] = {random_heads(n[0], 6, n[1]), random_heads(n[0], 2, n[1]),
                                   random_heads(n[0], 2, n[1]), random_heads(n[0], 2, n[2]),
                                   random_heads(n[0], 2, n[2]), NULL};
        const struct net net = net_run(context, TEXT(CACHE "%s", pair[0]), inputs);
        cr_assert_str_eq(ops_of(&net), "attention");
        cr_assert_null(net.info->nodes[1] ? net.info->nodes[2] : NULL, "%s", net_text(&net));
        const struct net plain = net_run(context, TEXT(CACHE "%s; %s", pair[0], pair[1]), inputs);
        assert_contains(ops_of(&plain), "softmax");
        cr_assert_leq(relative_error(net.outputs[0], plain.outputs[0]), 2e-5, "%s", pair[0]);
    }
}

/* With a clip of 0.5, every gate of this one unit is 0.5. */
Test(decoders, an_lstm_with_clip_takes_any_number_of_steps)
{
    struct tensor *inputs[] = {tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5000, 1, 1), 9), NULL};
    const struct net net = net_run(context,
                                   "in x f32 5000,1,1; const w f32 1,4,1 1,1,1,1; out y; "
                                   "LSTM x w w -> all y clip=0.5",
                                   inputs);
    const double open = 1 / (1 + exp(-0.5)), cell = open * tanh(0.5) / (1 - open);
    assert_values(net.outputs[0], VALUES(open * tanh(cell)), 1e-5);
}
