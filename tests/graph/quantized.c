/* Quantized models: where they stay in integers, and that they give what they spell out. */
#include "fixture.h"

#include <stdarg.h>

GRAPH_SUITE(quantized);

/* Two models at once. In the twin, rounding and clamping are spelled out in floats, so nothing
 * there is int8. The scales are powers of two, which leaves both exact. */
static char texts[2][16384];
enum { MODEL = 1, TWIN = 2, BOTH = 3 };

__attribute__((format(printf, 2, 3))) static void say(int where, const char *format, ...)
{
    for (int i = 0; i < 2; i++) {
        va_list args;
        va_start(args, format);
        if (where >> i & 1)
            vsnprintf(strchr(texts[i], '\0'), sizeof texts[i] - strlen(texts[i]), format, args);
        va_end(args);
    }
}

struct form {
    bool is_signed;
    double scale;
    int zero_point;
};

static struct form form_random(void)
{
    const bool is_signed = one_in(3);
    return (struct form){is_signed, 1.0 / (16 << between(0, 2)),
                         (one_in(4) ? 0 : (int)between(60, 200)) - 128 * is_signed};
}

/* From the floats f<n> to the floats t<n>. */
static void round_trip(int n, struct form f)
{
    const int low = -128 * f.is_signed - f.zero_point;
    say(BOTH, "const s%d f32 - %.9g; const z%d %s - %d; ", n, f.scale, n, f.is_signed ? "s8" : "u8",
        f.zero_point);
    say(MODEL, "QuantizeLinear f%d s%d z%d -> q%d; DequantizeLinear q%d s%d z%d -> t%d; ", n, n, n,
        n, n, n, n, n);
    say(TWIN, "const l%d f32 - %d; const h%d f32 - %d; Div f%d s%d -> d%d; Round d%d -> r%d; ", n,
        low, n, low + 255, n, n, n, n, n);
    say(TWIN, "Clip r%d l%d h%d -> c%d; Mul c%d s%d -> t%d; ", n, n, n, n, n, n, n);
}

/* The floats <name><n>, of 8 channels along `axis`. */
static void weights(char name, int n, const char *type, const char *shape, int axis, double scale)
{
    const bool varies = axis >= 0;
    say(BOTH, "const %ci%d %s %s; const %cs%d f32 %s ", name, n, type, shape, name, n,
        varies ? "8" : "-");
    for (int c = 0; c < (varies ? 8 : 1); c++)
        say(BOTH, "%s%.9g", c ? "," : "", scale / (1 + c % 2));
    say(MODEL, "; DequantizeLinear %ci%d %cs%d -> %c%d axis=%d; ", name, n, name, n, name, n,
        varies ? axis : 0);
    say(TWIN, "; const %cd%d s64 %s; Reshape %cs%d %cd%d -> %cr%d; ", name, n,
        varies && axis == 0 && strchr(shape, ',') ? "4 -1,1,1,1" : "1 -1", name, n, name, n, name,
        n);
    say(TWIN, "Cast %ci%d -> %cf%d to=1; Mul %cf%d %cr%d -> %c%d; ", name, n, name, n, name, n,
        name, n, name, n);
}

static void add_convolution(int n, int x, double input_scale)
{
    static const char *const shapes[][2] = {{"8,8,1,1", ""},
                                            {"8,8,3,3", "pads=1,1,1,1"},
                                            {"8,1,3,3", "pads=1,1,1,1 group=8"},
                                            {"8,4,3,3", "pads=2,2,2,2 dilations=2,2 group=2"}};
    const char *const *shape = PICK(shapes);
    const int axis = one_in(2) ? 0 : -1;
    weights('w', n, "s8", shape[0], axis, 1.0 / 256);
    weights('b', n, "s32", "8", axis, one_in(4) ? 1.0 / 1024 : input_scale / 256);
    say(BOTH, "Conv t%d w%d b%d -> a%d %s; ", x, n, n, n, shape[1]);
}

/* From t<x> and t<y> to a<n>, which is 1x8x6x8 as they are. */
static void add_operator(int n, int x, int y, double input_scale)
{
    static const char *const functions[] = {"Add", "Sub", "Mul"};
    switch (between(0, 9)) {
    case 0:
        say(BOTH, "%s t%d t%d -> a%d; ", PICK(functions), x, y, n);
        return;
    case 1:
        say(BOTH, "MaxPool t%d -> a%d kernel_shape=3,3 pads=1,1,1,1; ", x, n);
        return;
    case 2:
        say(BOTH, "LeakyRelu t%d -> k%d alpha=0.25; Mul k%d t%d -> a%d; ", x, n, n, x, n);
        return;
    case 3:
        say(BOTH, "Concat t%d t%d -> k%d axis=1; Slice k%d four twelve one -> a%d; ", x, y, n, n,
            n);
        return;
    case 4:
        say(BOTH, "Transpose t%d -> k%d perm=0,3,2,1; Abs k%d -> a%d; ", x, n, n, n);
        return;
    case 5:
        say(BOTH,
            "AveragePool t%d -> k%d kernel_shape=2,2 strides=2,2; Resize k%d _ twice -> a%d; ", x,
            n, n, n);
        return;
    case 6:
        weights('w', n, "s8", "8,8", one_in(2) ? 1 : -1, 1.0 / 256);
        say(BOTH, "Transpose t%d -> k%d perm=0,3,2,1; MatMul k%d w%d -> a%d; ", x, n, n, n, n);
        return;
    case 7:
        say(BOTH, "Concat t%d t%d -> k%d axis=2; MaxPool k%d -> a%d kernel_shape=2,1 strides=2,1; ",
            x, y, n, n, n);
        return;
    default:
        add_convolution(n, x, input_scale);
    }
}

static void write_pair(void)
{
    struct form forms[8];
    const int count = (int)between(2, COUNT(forms));
    *texts[0] = *texts[1] = '\0';
    say(BOTH, "in f0 f32 1,8,6,8; const one s64 1 1; const four s64 1 4; const twelve s64 1 12; "
              "const twice f32 4 1,1,2,2; ");
    round_trip(0, forms[0] = form_random());
    for (int n = 1; n < count; n++) {
        const int x = one_in(4) ? (int)between(0, n - 1) : n - 1, y = (int)between(0, n - 1);
        add_operator(n, x, y, forms[x].scale);
        if (one_in(5))
            say(BOTH, "Add a%d t%d -> e%d; Relu e%d -> f%d; ", n, y, n, n, n);
        else
            say(BOTH, "%s a%d -> f%d; ", one_in(4) ? "Relu" : "Identity", n, n);
        round_trip(n, forms[n] = one_in(3) ? forms[x] : form_random());
    }
    say(BOTH, "out t%d", count - 1);
    if (one_in(3))
        say(BOTH, " a%d", (int)between(1, count - 1));
}

Test(quantized, random_graphs_give_exactly_what_they_spell_out)
{
    static const char *const orders[] = {"dense_simd,depthwise_simd,tensor_simd", "reference"};
    int in_integers = 0;
    for (long seed = 0; seed < 300; seed++, tensors_release()) {
        random_seed(seed);
        write_pair();
        struct tensor *inputs[] = {tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 1, 8, 6, 8)), NULL};
        struct net nets[2];
        for (int i = 1; i >= 0; i--) {
            random_seed(seed);
            nets[i] = net_run_model(model_of(context, texts[i]), inputs, orders[i]);
        }
        for (int i = 0; nets[0].outputs[i]; i++)
            cr_assert_eq(difference(nets[0].outputs[i], nets[1].outputs[i]), 0, "seed %ld: %s",
                         seed, texts[0]);
        in_integers += strstr(net_text(&nets[0]), "Conv+") != NULL;
    }
    cr_assert_gt(in_integers, 60);
}

/* Each step's operator and output type, and then the remarks. */
static const char *steps_of(const char *text)
{
    static char steps[1024];
    char remarks[512] = "";
    const struct net net = net_run(context, text, NULL);
    *steps = '\0';
    for (const opd_node_info *const *node = net.info->nodes; *node; node++) {
        if (strcmp((*node)->sources, "output") == 0) /* It only changes the layout. */
            continue;
        APPEND(steps, "%s:%s ", (*node)->op_name,
               opd_dtype_name(opd_plan_tensor((*node)->plan, "output")->dtype));
        APPEND(remarks, "%s", (*node)->remark);
    }
    APPEND(steps, "%s", remarks);
    return steps;
}

#define BYTES                                                                                      \
    "in q u8 1,8,6,6; in p u8 1,8,6,6; const s f32 - 0.03; const o f32 - 0.05; const z u8 - 120; " \
    "const i s8 8,8,1,1; const m s8 6,6; const ws f32 - 0.002; const wz s8 - 0; out y; "
#define REALS \
    BYTES "DequantizeLinear q s z -> x; DequantizeLinear p o z -> v; DequantizeLinear i ws -> w; "
#define THEN_BYTES "; QuantizeLinear f o z -> y"

Test(quantized, each_form_runs_in_integers)
{
    static const char *const graphs[][2] = {
        {REALS "Conv x w -> a; Add a v -> b; Relu b -> f" THEN_BYTES, "conv2d:u8 "},
        {REALS "const k f32 8 +; Conv x w -> a; BatchNormalization a k k k k -> f" THEN_BYTES,
         "conv2d:u8 "},
        {REALS "Sigmoid x -> a; QuantizeLinear a s z -> b; DequantizeLinear b s z -> c; "
               "Mul x c -> f" THEN_BYTES,
         "lookup:u8 "},
        {REALS "Concat x v -> f axis=1" THEN_BYTES, "lookup:u8 reorder:u8 "},
        {REALS "MatMul x v -> f" THEN_BYTES, "matmul:u8 "},
        {REALS "const k f32 4 1,1,2,2; Resize v _ k -> f mode=linear" THEN_BYTES, "resize:u8 "},
        {REALS "MaxPool x -> a kernel_shape=2,2; Conv a w -> f" THEN_BYTES, "pool2d:u8 conv2d:u8 "},
        {BYTES "QLinearMatMul q s z m ws wz o z -> y", "matmul:u8 "},
        {BYTES "com.microsoft/QLinearAdd q s z p s z o z -> y", "binary:u8 "},
        {BYTES "com.microsoft/QLinearMul q s z p s z o z -> y", "binary:u8 "},
        {BYTES "com.microsoft/QLinearSigmoid q s z o z -> y", "lookup:u8 "},
        {BYTES "com.microsoft/QLinearLeakyRelu q s z o z -> y alpha=0.1", "lookup:u8 "},
        {BYTES "com.microsoft/QLinearSoftmax q s z o z -> y axis=1 opset=13", "softmax:u8 "},
        {BYTES "com.microsoft/QLinearGlobalAveragePool q s z o z -> y", "pool2d:u8 "},
        {BYTES "com.microsoft/QLinearAveragePool q s z o z -> y kernel_shape=2,2", "pool2d:u8 "},
        {BYTES "com.microsoft/QLinearConcat o z q s z p s z -> y axis=1", "lookup:u8 lookup:u8 "},
        {BYTES "in a u8 4,6; const c s32 6; com.microsoft/QGemm a s z m ws wz c o z -> y transB=1",
         "matmul:u8 "},
        {BYTES
         "in x f32 1,8,6,6; const b f32 8,1,1; DynamicQuantizeLinear x -> a as az; Mul as ws -> k; "
         "ConvInteger a i az wz -> n; Cast n -> c to=1; Mul c k -> d; Add d b -> e; Relu e -> y",
         "dynamic_quantize:u8 conv2d:f32 leaves int8: an output is f32"},
        {REALS "const k f32 6; LayerNormalization x k -> y",
         "reorder:f32 layer_norm_chain:f32 leaves int8: LayerNormalization has no int8 form"},
        {REALS "const k f32 8,8,1,1; Conv x k -> y",
         "reorder:f32 conv2d:f32 leaves int8: Conv has an operand that is not quantized"}};
    for (int i = 0; i < COUNT(graphs); i++)
        cr_expect_str_eq(steps_of(graphs[i][0]), graphs[i][1], "%s became %s",
                         strstr(graphs[i][0], "out y"), steps_of(graphs[i][0]));
}

/* The answers are worked out by hand. */
Test(quantized, microsofts_operators_have_their_known_values)
{
    static const struct {
        const char *node;
        double values[4];
    } cases[] = {{"QLinearAdd q h z q o z o _", {0, 0, 6, 21}},
                 {"QLinearMul q h z q o z o z", {18, 10, 18, 108}},
                 {"QLinearLeakyRelu q o z h z -> y alpha=0.25", {8, 10, 18, 38}},
                 {"QLinearSigmoid q h z f _", {12, 50, 88, 100}},
                 {"QLinearSoftmax q h z f z -> y axis=2 opset=12", {10, 10, 11, 109}},
                 {"QLinearGlobalAveragePool q o z h z -> y channels_last=1", {10, 24}},
                 {"QLinearSoftmax q h z f z -> y opset=11", {22, 98, 11, 109}},
                 {"QLinearConcat h z q o z -> y axis=0", {2, 10, 18, 38}},
                 {"QLinearWhere c q o z q h z o z", {6, 10, 12, 24}},
                 {"QGemm m o z w v u b -> y transB=1 alpha=2.0", {-6, 13, 66, 45}}};
    for (int i = 0; i < COUNT(cases); i++) {
        const char *text =
            TEXT("in q u8 1,1,2,2; const o f32 - 1; const h f32 - 0.5; const f f32 - 0.01; "
                 "const z u8 - 10; const w s8 2,2 1,2,-3,4; const v f32 2 1,0.5; const u s8 2 0,0; "
                 "const b s32 2 1,1; const c bool 2,2 1,0,0,1; Flatten q -> m axis=3; out y; "
                 "com.microsoft/%s%s",
                 cases[i].node, strstr(cases[i].node, "->") ? "" : " -> y");
        struct tensor *q = tensor_of(OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 2, 2), VALUES(6, 10, 14, 24));
        const struct net net = net_run(context, text, (struct tensor *[]){q, NULL});
        for (int64_t j = 0; j < net.outputs[0]->count; j++)
            cr_expect_eq(get(net.outputs[0], j), cases[i].values[j], "%s gives %g at %ld",
                         cases[i].node, get(net.outputs[0], j), (long)j);
    }
}

Test(quantized, a_bad_scale_or_zero_point_is_named)
{
    static const char *const graphs[][2] = {
        {"const bad f32 - 0; QuantizeLinear x bad z -> y", "the scale 'bad' has 0"},
        {"const bad f32 - -1; QLinearConv q s z i bad wz o z -> y", "the scale 'bad' has -1"},
        {"const bad f32 - inf; com.microsoft/QLinearAdd q s z p s z bad z -> y",
         "the scale 'bad' has inf"},
        {"const bad f32 - nan; QuantizeLinear x bad z -> y", "the scale 'bad' has nan"},
        {"DequantizeLinear q s wz -> y", "the zero point 'wz' is s8, but its tensor is u8"},
        {"QuantizeLinear x s o -> y", "the zero point 'o' is f32"},
        {"MatMulInteger q m z z -> y", "the zero point 'z' is u8, but its tensor is s8"},
        {"const bad f32 3 +; DequantizeLinear q bad -> y", "'bad' is 3, but axis 1 has the size 8"},
        {"com.microsoft/QLinearAdd q s z p _ z o z -> y", "input number 4 is missing"}};
    for (int i = 0; i < COUNT(graphs); i++) {
        opd_model *model = model_of(context, TEXT(REALS "%s", graphs[i][0]));
        assert_fails(opd_network_create(model, NULL, NULL, NULL, &(opd_network *){NULL}),
                     OPD_INVALID_ARGUMENT, graphs[i][1]);
    }
}

Test(quantized, only_a_pools_maximum_passes_bytes_through)
{
    assert_contains(
        steps_of(
            REALS
            "const r f32 1,4 0,0,4,4; const n s64 1 0; RoiAlign x r n -> f mode=max" THEN_BYTES),
        "roi_align:f32");
}

Test(quantized, a_tiny_output_scale_leaves_a_zero_exact)
{
    const struct net net =
        net_run(context,
                REALS "const t f32 - 1e-9; DequantizeLinear q s z -> u; Transpose u -> w1; "
                      "Transpose w1 -> w2; Sub x w2 -> f; QuantizeLinear f t z -> y",
                NULL);
    for (int64_t i = 0; i < net.outputs[0]->count; i++)
        cr_assert_eq(get(net.outputs[0], i), 120);
}
