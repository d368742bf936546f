/* Each ONNX operator on values that can be checked in one's head. */
#include "fixture.h"

#include <math.h>

GRAPH_SUITE(onnx_operators);

/* Those that compute get x = [[1, 2, 3], [4, 5, 6]] as an input, and then as a constant. */
static const struct example {
    const char *nodes, *shape;
    double values[20];
} examples[] = {
    {"const b f32 2,1 1,2; Sub x b -> y", "2x3", {0, 1, 2, 2, 3, 4}},
    {"opset 6; const b f32 2 1,2; Mul x b -> y broadcast=1 axis=0", "2x3", {1, 2, 3, 8, 10, 12}},
    {"const b f32 - 4; Max x b x -> m; Min m x -> n; Sum m n x -> y",
     "2x3",
     {6, 8, 10, 12, 15, 18}},
    {"const e s64 - 3; Pow x e -> y", "2x3", {1, 8, 27, 64, 125, 216}},
    {"const e f32 - 2; Pow x e -> p; Sqrt p -> r; Neg r -> y", "2x3", {-1, -2, -3, -4, -5, -6}},
    {"const d f32 - -2; Div x d -> q; Floor q -> f; Ceil q -> c; Add f c -> y",
     "2x3",
     {-1, -2, -3, -4, -5, -6}},
    {"const d f32 - -4; Div x d -> q; Cast q -> y to=7", "2x3", {0, 0, 0, -1, -1, -1}},
    {"Cast x -> i to=6; const d s32 - -2; Div i d -> y", "2x3", {0, -1, -1, -2, -2, -3}},
    {"Cast x -> i to=7; const b s64 3 4294967300,2147483647,-4294967300; Add i b -> s; "
     "Cast s -> y to=6",
     "2x3",
     {5, -2147483647, -1, 8, -2147483644, 2}},
    {"Cast x -> i to=6; const b s32 3 126,254,-4; Add i b -> s; Cast s -> y to=2",
     "2x3",
     {127, 0, 255, 130, 3, 2}},
    {"Cast x -> i to=2; const b u8 3 126,250,0; Add i b -> s; Cast s -> y to=3",
     "2x3",
     {127, -4, 3, -126, -1, 6}},
    {"const b f32 - -5; Add x b -> s; Cast s -> i to=3; Cast i -> y to=2",
     "2x3",
     {252, 253, 254, 255, 0, 1}},
    {"const h f32 - 4; Clip x _ h -> y", "2x3", {1, 2, 3, 4, 4, 4}},
    {"opset 6; Clip x -> y min=2.5 max=5.5", "2x3", {2.5, 2.5, 3, 4, 5, 5.5}},
    {"Neg x -> n; const s f32 3 1,2,3; PRelu n s -> y", "2x3", {-1, -4, -9, -4, -10, -18}},
    {"HardSigmoid x -> y", "2x3", {0.7, 0.9, 1, 1, 1, 1}},
    {"Dropout x -> d mask; Identity d -> y", "2x3", {1, 2, 3, 4, 5, 6}},
    {"const c f32 1 10; Gemm x x c -> y transB=1 alpha=2. beta=.5", "2x2", {33, 69, 69, 159}},
    {"Cast x -> i to=6; const c s32 2 1,-75; Gemm i i c -> y transB=1 alpha=1.5 beta=.75",
     "2x2",
     {21, -8, 48, 59}},
    {"const v f32 3 1,0,-1; MatMul x v -> y", "2", {-2, -2}},
    {"Cast x -> i to=7; const v s64 2 1,10; MatMul v i -> y", "3", {41, 52, 63}},
    {"opset 13; ReduceMean x -> y axes=0, keepdims=0", "3", {2.5, 3.5, 4.5}},
    {"ReduceMean x -> y", "1x1", {3.5}},
    {"Softmax x -> y axis=0",
     "2x3",
     {0.0474259, 0.0474259, 0.0474259, 0.952574, 0.952574, 0.952574}},
    {"opset 11; Softmax x -> s axis=0; ReduceMean s -> y", "1x1", {1.0 / 6}},
    {"const g f32 3 1,1,2; LayerNormalization x g g -> y epsilon=0.33333333",
     "2x3",
     {0, 1, 4, 0, 1, 4}},
    {"const g f32 3 1,1,2; LayerNormalization x g -> n y", "2x1", {2, 5}},
    {"const a s64 1 0; Unsqueeze x a -> u; const g f32 2 1,2; InstanceNormalization u g g -> y "
     "epsilon=0.33333333",
     "1x2x3",
     {0, 1, 2, 0, 2, 4}},
    {"const g f32 3 1,2,3; const v f32 3 3,3,3; BatchNormalization x g g g v -> y epsilon=1.",
     "2x3",
     {1, 2, 3, 2.5, 5, 7.5}},
    {"const a s64 1 0; Unsqueeze x a -> u; const w f32 1,2,2 1,0,0,10; Conv u w -> y "
     "auto_pad=SAME_LOWER",
     "1x1x3",
     {40, 51, 62}},
    {"const a s64 1 1; Unsqueeze x a -> u; const w f32 1,1,1 2; ConvTranspose u w -> y strides=2, "
     "output_shape=6,",
     "2x1x6",
     {2, 0, 4, 0, 6, 0, 8, 0, 10, 0, 12, 0}},
    {"const a s64 1 0; Unsqueeze x a -> u; MaxPool u -> y kernel_shape=2, strides=2, ceil_mode=1",
     "1x2x2",
     {2, 3, 5, 6}},
    {"const a s64 1 0; Unsqueeze x a -> u; AveragePool u -> y kernel_shape=2, pads=1,0 "
     "count_include_pad=1",
     "1x2x3",
     {0.5, 1.5, 2.5, 2, 4.5, 5.5}},
    {"const a s64 1 0; Unsqueeze x a -> u; GlobalMaxPool u -> p; Squeeze p -> y", "2", {3, 6}},
    {"Transpose x -> t; const s s64 2 -1,0; Reshape t s -> r; Flatten r -> y axis=0",
     "1x6",
     {1, 4, 2, 5, 3, 6}},
    {"const s s64 1 -1; const e s64 1 -9223372036854775808; const a s64 1 1; const p s64 1 -2; "
     "Slice x s e a p -> y",
     "2x2",
     {3, 1, 6, 4}},
    {"opset 9; Slice x -> y starts=1,1 ends=9,9", "1x2", {5, 6}},
    {"Split x -> a b axis=1 num_outputs=2; Concat b a b -> y axis=-1",
     "2x4",
     {3, 1, 2, 3, 6, 4, 5, 6}},
    {"const i s32 2,1 -1,0; Gather x i -> y axis=1", "2x2x1", {3, 1, 6, 4}},
    {"const p s64 4 1,-1,0,1; const v f32 - 9; Pad x p v -> y", "3x3", {9, 9, 9, 2, 3, 9, 5, 6, 9}},
    {"const p s64 4 -1,5,0,1; Pad x p -> y mode=reflect", "1x9", {5, 4, 5, 6, 5, 4, 5, 6, 5}},
    {"opset 6; Pad x -> y mode=edge pads=0,1,-1,2", "1x6", {1, 1, 2, 3, 3, 3}},
    {"const s f32 2 1,2; Resize x _ s -> y mode=linear",
     "2x6",
     {1, 1.25, 1.75, 2.25, 2.75, 3, 4, 4.25, 4.75, 5.25, 5.75, 6}},
    {"const s s64 2 3,2; Resize x _ _ s -> y mode=linear "
     "coordinate_transformation_mode=align_corners",
     "3x2",
     {1, 3, 2.5, 4.5, 4, 6}},
    {"const r f64 4 0,0,1,1; const s f32 2 1,.7; Resize x r s -> y mode=", "2x2", {1, 3, 4, 6}},
    {"const r f64 - .5; Dropout x r -> y", "2x3", {1, 2, 3, 4, 5, 6}},
    {"const a s64 1 0; Unsqueeze x a -> u; MaxPool u -> y kernel_shape=2, pads=1,0 auto_pad=",
     "1x2x3",
     {1, 2, 3, 4, 5, 6}},
    {"opset 10; const s f32 2 1,1.5; Resize x s -> y", "2x4", {1, 1, 2, 3, 4, 4, 5, 6}},
    {"const s f32 2 1,1.5; Resize x _ s -> y mode=linear "
     "coordinate_transformation_mode=align_corners",
     "2x4",
     {1, 5.0 / 3, 7.0 / 3, 3, 4, 14.0 / 3, 16.0 / 3, 6}},
    {"const s f32 2 1,.55; Resize x _ s -> y mode=linear "
     "coordinate_transformation_mode=pytorch_half_pixel",
     "2x1",
     {1, 4}},
    {"opset 10; const s f32 2 1.5,.7; Resize x s -> y", "3x2", {1, 3, 1, 3, 4, 6}},
    {"Concat x x -> c axis=0; const s s64 4 1,4,1,3; Reshape c s -> r; DepthToSpace r -> y "
     "blocksize=2",
     "1x1x2x6",
     {1, 4, 2, 5, 3, 6, 1, 4, 2, 5, 3, 6}},
    {"Shape x -> s; const i s64 - 1; Gather s i -> n; const z s64 - 0; Range z n i -> r; Expand r "
     "s -> y",
     "2x3",
     {0, 1, 2, 0, 1, 2}},
    {"Shape x -> s start=1; ConstantOfShape s -> z; Constant -> k value_float=2.; Add z k -> y",
     "3",
     {2, 2, 2}},
    {"const s f32 2 4,0.5; const z s8 2 1,120; QuantizeLinear x s z -> q axis=0; DequantizeLinear "
     "q s z -> y axis=0",
     "2x3",
     {0, 0, 4, 3.5, 3.5, 3.5}},
    {"const a s64 2 0,1; Unsqueeze x a -> u; Cast u -> q to=2; const z u8 - 1; const w u8 1,1,2,1 "
     "3,11; ConvInteger q w z z -> y",
     "1x1x1x3",
     {30, 42, 54}},
    {"const a s64 2 0,1; Unsqueeze x a -> u; Cast u -> q to=2; const z u8 - 1; const w u8 1,1,2,1 "
     "3,11; const s f32 - 2; "
     "QLinearConv q s z w s z s z -> y",
     "1x1x1x3",
     {61, 85, 109}},
};

static void assert_shape(const struct tensor *tensor, const struct example *example)
{
    char shape[100] = "";
    for (int i = 0; i < tensor->desc.rank; i++)
        sprintf(shape + strlen(shape), "%s%ld", i ? "x" : "", (long)tensor->desc.dims[i]);
    cr_assert_str_eq(shape, example->shape, "%s gives %s", example->nodes, shape);
}

Test(onnx_operators, give_known_values_whether_run_or_folded)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 3), VALUES(1, 2, 3, 4, 5, 6));
    for (int i = 0; i < 2 * COUNT(examples); i++) {
        const struct example *example = &examples[i / 2];
        char text[1024];
        snprintf(text, sizeof text, "%s; %s; out y",
                 i % 2 ? "const x f32 2,3 1,2,3,4,5,6" : "in x f32 n,-1", example->nodes);
        const struct net net = net_run(context, text, &x);
        assert_shape(net.outputs[0], example);
        for (int64_t e = 0; e < net.outputs[0]->count; e++)
            cr_assert_leq(fabs(get(net.outputs[0], e) - example->values[e]), 1e-5,
                          "%s: element %ld is %g", text, (long)e, get(net.outputs[0], e));
        if (i % 2)
            cr_assert_str_eq(net_text(&net), "output", "%s", text);
        opd_network_destroy(net.network);
    }
}

/* The answers are worked out in integers. */
Test(onnx_operators, nearest_resize_takes_a_scale_for_the_fraction_that_it_stands_for)
{
    static const int64_t fractions[][2] = {{3, 5}, {4, 5}, {6, 5}, {8, 5}, {1, 3}, {7, 10}, {7, 3}};
    struct tensor *x = tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 30));
    for (int64_t i = 0; i < x->count; i++)
        put(x, i, (double)i);
    for (int i = 0; i < 2 * COUNT(fractions); i++) {
        const int64_t p = fractions[i / 2][0], q = fractions[i / 2][1];
        char text[256];
        snprintf(text, sizeof text, "in x f32 30; const s f32 1 %.9f; Resize x _ s -> y %s; out y",
                 (double)p / (double)q,
                 i % 2 ? "" : "coordinate_transformation_mode=asymmetric nearest_mode=floor");
        const struct net net = net_run(context, text, &x);
        cr_assert_eq(net.outputs[0]->count, 30 * p / q);
        for (int64_t o = 0; o < net.outputs[0]->count; o++) {
            const int64_t expected = i % 2 ? ((2 * o + 1) * q - 1) / (2 * p) : o * q / p;
            cr_assert_eq(get(net.outputs[0], o), expected, "element %ld of %s", (long)o, text);
        }
        opd_network_destroy(net.network);
    }
}

/* A reshape may be a view or a copy, and either must keep the row-major order. */
Test(onnx_operators, any_transposition_then_any_reshape_keeps_the_order)
{
    static const int64_t factors[] = {2, 3, 1, 2, 5, 2};
    for (int i = 0; i < 300; i++, tensors_release()) {
        int64_t from[4] = {1, 1, 1, 1}, to[4] = {1, 1, 1, 1};
        int order[4] = {0, 1, 2, 3};
        for (int f = 0; f < COUNT(factors); f++) {
            from[between(0, 3)] *= factors[f];
            to[between(0, 3)] *= factors[f];
            const int a = f % 4, b = (int)between(0, 3), displaced = order[a];
            order[a] = order[b];
            order[b] = displaced;
        }
        struct tensor *x = tensor_random(OPD_DESC(OPD_F32, one_in(2) ? OPD_NHWC : OPD_STRIDED,
                                                  from[0], from[1], from[2], from[3]));
        char text[256];
        snprintf(
            text, sizeof text,
            "in x f32 a,b,c,d; Transpose x -> t perm=%d,%d,%d,%d; const s s64 4 %ld,%ld,%ld,%ld; "
            "Reshape t s -> y; out y",
            order[0], order[1], order[2], order[3], (long)to[0], (long)to[1], (long)to[2],
            (long)to[3]);
        const struct net net = net_run(context, text, &x);
        cr_assert_arr_eq(net.out[0], tensor_transposed(x, order)->data, 120 * sizeof(float), "%s",
                         text);
        opd_network_destroy(net.network);
    }
}
