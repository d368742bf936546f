/* Each ONNX operator on values that can be checked in one's head. */
#include "fixture.h"

#include <math.h>
#include <opdock/desc.h>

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
    {"const a s64 1 0; Unsqueeze x a -> u; const g f32 2 1,2; "
     "InstanceNormalization u g g -> y epsilon=0.33333333",
     "1x2x3",
     {0, 1, 2, 0, 2, 4}},
    {"const g f32 3 1,2,3; const v f32 3 3,3,3; BatchNormalization x g g g v -> y epsilon=1.",
     "2x3",
     {1, 2, 3, 2.5, 5, 7.5}},
    {"const a s64 1 0; Unsqueeze x a -> u; const w f32 1,2,2 1,0,0,10; "
     "Conv u w -> y auto_pad=SAME_LOWER",
     "1x1x3",
     {40, 51, 62}},
    {"const a s64 1 1; Unsqueeze x a -> u; const w f32 1,1,1 2; "
     "ConvTranspose u w -> y strides=2, output_shape=6,",
     "2x1x6",
     {2, 0, 4, 0, 6, 0, 8, 0, 10, 0, 12, 0}},
    {"const a s64 1 0; Unsqueeze x a -> u; MaxPool u -> y kernel_shape=2, strides=2, ceil_mode=1",
     "1x2x2",
     {2, 3, 5, 6}},
    {"const a s64 1 0; Unsqueeze x a -> u; "
     "AveragePool u -> y kernel_shape=2, pads=1,0 count_include_pad=1",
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
    {"const s s64 2 3,2; "
     "Resize x _ _ s -> y mode=linear coordinate_transformation_mode=align_corners",
     "3x2",
     {1, 3, 2.5, 4.5, 4, 6}},
    {"const r f64 4 0,0,1,1; const s f32 2 1,.7; Resize x r s -> y mode=", "2x2", {1, 3, 4, 6}},
    {"const r f64 - .5; Dropout x r -> y", "2x3", {1, 2, 3, 4, 5, 6}},
    {"const a s64 1 0; Unsqueeze x a -> u; MaxPool u -> y kernel_shape=2, pads=1,0 auto_pad=",
     "1x2x3",
     {1, 2, 3, 4, 5, 6}},
    {"opset 10; const s f32 2 1,1.5; Resize x s -> y", "2x4", {1, 1, 2, 3, 4, 4, 5, 6}},
    {"const s f32 2 1,1.5; "
     "Resize x _ s -> y mode=linear coordinate_transformation_mode=align_corners",
     "2x4",
     {1, 5.0 / 3, 7.0 / 3, 3, 4, 14.0 / 3, 16.0 / 3, 6}},
    {"const s f32 2 1,.55; "
     "Resize x _ s -> y mode=linear coordinate_transformation_mode=pytorch_half_pixel",
     "2x1",
     {1, 4}},
    {"opset 10; const s f32 2 1.5,.7; Resize x s -> y", "3x2", {1, 3, 1, 3, 4, 6}},
    {"Concat x x -> c axis=0; const s s64 4 1,4,1,3; Reshape c s -> r; "
     "DepthToSpace r -> y blocksize=2",
     "1x1x2x6",
     {1, 4, 2, 5, 3, 6, 1, 4, 2, 5, 3, 6}},
    {"Shape x -> s; const i s64 - 1; Gather s i -> n; const z s64 - 0; Range z n i -> r; "
     "Expand r s -> y",
     "2x3",
     {0, 1, 2, 0, 1, 2}},
    {"Shape x -> s start=1; ConstantOfShape s -> z; Constant -> k value_float=2.; Add z k -> y",
     "3",
     {2, 2, 2}},
    {"const s f32 2 4,0.5; const z s8 2 1,120; QuantizeLinear x s z -> q axis=0; "
     "DequantizeLinear q s z -> y axis=0",
     "2x3",
     {0, 0, 4, 3.5, 3.5, 3.5}},
    {"const a s64 2 0,1; Unsqueeze x a -> u; Cast u -> q to=2; const z u8 - 1; "
     "const w u8 1,1,2,1 3,11; ConvInteger q w z z -> y",
     "1x1x1x3",
     {30, 42, 54}},
    {"const a s64 2 0,1; Unsqueeze x a -> u; Cast u -> q to=2; const z u8 - 1; "
     "const w u8 1,1,2,1 3,11; const s f32 - 2; QLinearConv q s z w s z s z -> y",
     "1x1x1x3",
     {61, 85, 109}},
    {"const m f32 - 4; Less x m -> l; Neg x -> n; Where l x n -> y", "2x3", {1, 2, 3, -4, -5, -6}},
    {"const a f32 - 2; const b f32 - 5; GreaterOrEqual x a -> p; LessOrEqual x b -> q; "
     "And p q -> r; Not r -> s; Equal x b -> e; Or s e -> o; Greater x b -> g; Xor o g -> y",
     "2x3",
     {1, 0, 0, 0, 1, 0}},
    {"const c f32 3 1,0,3; Sub x c -> d; const z f32 - 0; Div d z -> q; IsNaN q -> a; "
     "IsInf q -> b detect_negative=0; Concat a b -> y axis=1",
     "2x6",
     {1, 0, 1, 0, 1, 0, 0, 0, 0, 1, 1, 1}},
    {"const d f32 - 4; Div x d -> q; Cast q -> y to=9", "2x3", {1, 1, 1, 1, 1, 1}},
    {"const d f32 - -2; Div x d -> q; Round q -> r; Abs r -> y", "2x3", {0, 1, 2, 2, 2, 3}},
    {"Cast x -> i to=7; const b s64 - 3; Sub i b -> d; Sign d -> s; Abs d -> a; Add s a -> y",
     "2x3",
     {1, 0, 0, 2, 3, 4}},
    {"Cast x -> i to=6; const m s32 - -4; Mod i m -> y", "2x3", {-3, -2, -1, 0, -3, -2}},
    {"const m f32 - -4; Mod x m -> y fmod=1", "2x3", {1, 2, 3, 0, 1, 2}},
    {"Log x -> l; Exp l -> e; Reciprocal e -> r; Mul r x -> o; Mean o x -> y",
     "2x3",
     {1, 1.5, 2, 2.5, 3, 3.5}},
    {"Sin x -> s; Cos x -> c; Div s c -> q; Tan x -> t; Div q t -> o; Atan o -> y",
     "2x3",
     {M_PI_4, M_PI_4, M_PI_4, M_PI_4, M_PI_4, M_PI_4}},
    {"Softsign x -> y", "2x3", {0.5, 2. / 3, 0.75, 0.8, 5. / 6, 6. / 7}},
    {"Log x -> l; Softplus l -> s; Exp s -> y", "2x3", {2, 3, 4, 5, 6, 7}},
    {"Log x -> l; Neg l -> n; Selu n -> y alpha=2. gamma=3.", "2x3", {0, -3, -4, -4.5, -4.8, -5}},
    {"const d f32 - 0.000244140625; Add x d -> s; Cast s -> h to=10; CastLike s h -> l; "
     "Add h l -> t; Cast t -> y to=11",
     "2x3",
     {2, 4, 6, 8, 10, 12}},
    {"const a s64 1 1; ReduceSum x a -> y keepdims=0", "2", {6, 15}},
    {"opset 11; ReduceProd x -> y axes=0,", "1x3", {4, 10, 18}},
    {"ReduceSumSquare x -> y", "1x1", {91}},
    {"opset 13; Neg x -> n; ReduceL1 n -> a axes=1,; ReduceMin n -> b axes=1,; "
     "ReduceMax n -> c axes=1,; Concat a b c -> y axis=1",
     "2x3",
     {6, -3, -1, 15, -6, -4}},
    {"const s s64 3 2,1,3; Reshape x s -> r; const t s64 3 1,2,1; Tile r t -> w; "
     "const a s64 2 0,2; ReduceSum w a -> y",
     "1x2x1",
     {21, 21}},
    {"Log x -> l; ReduceLogSumExp l -> r; Exp r -> e; Round e -> y", "1x1", {21}},
    {"const b s64 1 0; Slice x b b b -> e; ReduceProd e b -> y", "1x3", {1, 1, 1}},
    {"const c f32 - 2; Min x c -> m; ArgMax m -> y axis=1 select_last_index=1 keepdims=0",
     "2",
     {2, 2}},
    {"const c f32 - 2; Min x c -> m; ArgMax m -> y axis=1", "2x1", {1, 0}},
    {"const k s64 1 2; TopK x k -> v y", "2x2", {2, 1, 2, 1}},
    {"const a s64 - 1; CumSum x a -> y exclusive=1 reverse=1", "2x3", {5, 3, 0, 11, 6, 0}},
    {"Log x -> l; LogSoftmax l -> s; Exp s -> y",
     "2x3",
     {1. / 6, 2. / 6, 3. / 6, 4. / 15, 5. / 15, 6. / 15}},
    {"LpNormalization x -> y axis=0 p=1", "2x3", {0.2, 2. / 7, 1. / 3, 0.8, 5. / 7, 2. / 3}},
    {"const i s64 2,2 2,-3,1,1; GatherElements x i -> y axis=1", "2x2", {3, 1, 5, 5}},
    {"const i s64 2,2 1,0,-2,-1; GatherND x i -> y", "2", {4, 3}},
    {"const i s64 2,1 2,0; GatherND x i -> y batch_dims=1", "2", {3, 4}},
    {"const i s64 1,2 1,1; const u f32 1,2 10,20; ScatterElements x i u -> y axis=1 reduction=add",
     "2x3",
     {1, 32, 3, 4, 5, 6}},
    {"const i s64 3,1 1,-2,1; const s s64 2 3,3; Expand i s -> e; GatherElements x e -> y",
     "3x3",
     {4, 5, 6, 1, 2, 3, 4, 5, 6}},
    {"Shape x -> s; ArgMin x -> i axis=1; Expand i s -> e; ScatterElements x e x -> y "
     "reduction=add",
     "2x3",
     {6, 9, 12, 4, 5, 6}},
    {"Shape x -> s; ArgMin x -> i axis=1; Expand i s -> e; GatherElements x e -> y",
     "2x3",
     {1, 2, 3, 1, 2, 3}},
    {"Shape x -> s; Resize x _ _ s -> y mode=linear", "2x3", {1, 2, 3, 4, 5, 6}},
    {"const i s64 1,1 -1; const u f32 1,3 7,8,9; ScatterND x i u -> y", "2x3", {1, 2, 3, 7, 8, 9}},
    {"const k s64 - 1; Trilu x k -> y", "2x3", {0, 2, 3, 0, 0, 6}},
    {"const d s64 - 3; const v f32 2 5,7; OneHot x d v -> y axis=0",
     "3x2x3",
     {5, 5, 5, 5, 5, 5, 7, 5, 5, 5, 5, 5, 5, 7, 5, 5, 5, 5}},
    {"const p s64 4 0,2,0,1; Pad x p -> y mode=wrap", "2x6", {2, 3, 1, 2, 3, 1, 5, 6, 4, 5, 6, 4}},
    {"const c f32 - 2.5; Greater x c -> g; NonZero g -> y", "2x4", {0, 1, 1, 1, 2, 0, 1, 2}},
    {"const c bool 3 1,0,1; Compress x c -> y axis=1", "2x2", {1, 3, 4, 6}},
    {"Einsum x x -> y equation=ij,kj->ik", "2x2", {14, 32, 32, 77}},
    {"Einsum x x -> s equation=ij,ik; Einsum s -> y equation=ii->i", "3", {17, 29, 45}},
    {"const s s64 4 1,1,2,3; Reshape x s -> r; "
     "MaxPool r -> m y kernel_shape=2,2 strides=1,1 pads=0,1,0,0 storage_order=1",
     "1x1x1x3",
     {1, 3, 5}},
    {"const s s64 4 1,1,2,3; Reshape x s -> r; MaxPool r -> m i kernel_shape=1,2 strides=1,2; "
     "MaxUnpool m i s -> y kernel_shape=1,2 strides=1,2",
     "1x1x2x3",
     {0, 2, 0, 0, 5, 0}},
    {"const s s64 4 1,1,2,3; Reshape x s -> r; const g f32 1,1,3,2 0,0,-1,1,2,-1; "
     "GridSample r g -> y align_corners=1",
     "1x1x1x3",
     {3.5, 4, 0}},
    {"const s s64 4 1,1,2,3; Reshape x s -> r; const b f32 1,4 0.5,0.5,2.5,1.5; const i s64 1 0; "
     "RoiAlign r b i -> y output_width=2",
     "1x1x1x2",
     {3, 4}},
    {"const z s64 2 2,1; Resize x _ _ z -> y mode=linear antialias=1 exclude_outside=1",
     "2x1",
     {2, 5}},
    {"const z s64 2 3,3; "
     "Resize x _ _ z -> y mode=cubic coordinate_transformation_mode=align_corners",
     "3x3",
     {1, 2, 3, 2.5, 3.5, 4.5, 4, 5, 6}},
    {"opset 9; const s f32 2 1,2; Upsample x s -> y", "2x6", {1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6}},
    {"Cast x -> i to=2; const w s8 3,1 127,-128,1; const z u8 - 255; MatMulInteger i w z -> y",
     "2x1",
     {-126, -126}},
    {"const o f32 - 2; Sub x o -> d; DynamicQuantizeLinear d -> y s z",
     "2x3",
     {0, 51, 102, 153, 204, 255}},
    {"const s s64 3 1,1,6; Reshape x s -> c; "
     "const b f32 1,6,4 0,0,1,1,0,0,1,1,5,5,6,6,0,0,1,1.1,9,9,8,8,5,5,6,6; const m s64 1 9; "
     "const t f32 1 0.5; NonMaxSuppression b c m t -> y",
     "3x3",
     {0, 0, 5, 0, 0, 4, 0, 0, 3}},
    {"Cast x -> h to=10; const d s64 - 2; const v f32 2 0,1; OneHot h d v -> o; "
     "const b f32 - 2049; CastLike b o -> y",
     "scalar",
     {2049}},
    {"opset 23; const s s64 4 1,1,2,3; Reshape x s -> v; Sub v v -> q; const m f32 2,1; "
     "Attention q q v m -> y",
     "1x1x2x3",
     {2.5, 3.5, 4.5, 2.5, 3.5, 4.5}},
    {"Cast x -> q to=3; const s f32 2 0,-2; const z s8 2 1,5; DequantizeLinear q s z -> y axis=0",
     "2x3",
     {0, 0, 0, 2, 0, -2}},
    {"opset 23; const d s64 3 1,2,3; Reshape x d -> v; const c f32 2,1 0,1; const s f32 2,1 1,2; "
     "const p s64 1,2 1,0; RotaryEmbedding v c s p -> y num_heads=1 rotary_embedding_dim=2",
     "1x2x3",
     {-3, 4, 3, -5, 4, 6}},
    {"const s s64 4 1,1,2,3; Reshape x s -> v; Sub v v -> q; Attention q q v -> y is_causal=1",
     "1x1x2x3",
     {1, 2, 3, 2.5, 3.5, 4.5}},
    {"const s s64 3 2,1,3; Reshape x s -> r; const w f32 1,1,3 1,1,-0.5; const u f32 1,1,1 2; "
     "RNN r w u -> y activations=[Relu direction=reverse",
     "2x1x1x1",
     {13.5, 6}},
};

Test(onnx_operators, give_known_values_whether_run_or_folded)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 3), VALUES(1, 2, 3, 4, 5, 6));
    for (int i = 0; i < 2 * COUNT(examples); i++) {
        const struct example *example = &examples[i / 2];
        const char *text =
            TEXT("%s; %s; out y", i % 2 ? "const x f32 2,3 1,2,3,4,5,6" : "in x f32 n,-1",
                 example->nodes);
        const struct net net = net_run(context, text, &x);
        cr_assert_str_eq(opd_shape_text(&net.outputs[0]->desc).text, example->shape, "%s", text);
        for (int64_t e = 0; e < net.outputs[0]->count; e++)
            cr_assert_leq(fabs(get(net.outputs[0], e) - example->values[e]), 1e-5,
                          "%s: element %ld is %g", text, (long)e, get(net.outputs[0], e));
        if (i % 2)
            cr_assert_str_eq(net_text(&net), "output", "%s", text);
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
        const char *text = TEXT(
            "in x f32 30; const s f32 1 %.9f; Resize x _ s -> y %s; out y", (double)p / (double)q,
            i % 2 ? "" : "coordinate_transformation_mode=asymmetric nearest_mode=floor");
        const struct net net = net_run(context, text, &x);
        cr_assert_eq(net.outputs[0]->count, 30 * p / q);
        for (int64_t o = 0; o < net.outputs[0]->count; o++) {
            const int64_t expected = i % 2 ? ((2 * o + 1) * q - 1) / (2 * p) : o * q / p;
            cr_assert_eq(get(net.outputs[0], o), expected, "element %ld of %s", (long)o, text);
        }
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
        const char *text = TEXT(
            "in x f32 a,b,c,d; Transpose x -> t perm=%d,%d,%d,%d; const s s64 4 %ld,%ld,%ld,%ld; "
            "Reshape t s -> y; out y",
            order[0], order[1], order[2], order[3], (long)to[0], (long)to[1], (long)to[2],
            (long)to[3]);
        const struct net net = net_run(context, text, &x);
        cr_assert_arr_eq(net.out[0], tensor_transposed(x, order)->data, 120 * sizeof(float), "%s",
                         text);
    }
}

/* A clip that never bites takes the path of plain nodes, which shares nothing with the kernels. */
Test(onnx_operators, recurrent_kernels_agree_with_the_steps_spelled_out)
{
    static const struct {
        const char *op, *rest;
        int gates;
    } layers[] = {{"LSTM", "h -> y a b", 4},
                  {"GRU", "-> y a", 3},
                  {"GRU", "-> y a linear_before_reset=1", 3},
                  {"RNN", "-> y a", 1}};
    for (int i = 0; i < 6 * COUNT(layers); i++, tensors_release()) {
        const int units = i < COUNT(layers) ? 256 : (int)between(1, 40),
                  width = layers[i % 4].gates * units;
        struct tensor *inputs[] = {tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5, 4, 7)),
                                   tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 4, units))};
        struct net nets[2];
        for (int plain = 1; plain >= 0; plain--) {
            const char *text = TEXT(
                "in x f32 t,n,7; in h f32 2,n,u; const w f32 2,%d,7; const r f32 2,%d,%d *0.1; "
                "const c f32 2,%d; const l s32 4 5,1,3,0; "
                "%s x w r c l h %s direction=bidirectional %s; out y a %s",
                width, width, units, 2 * width, layers[i % 4].op, layers[i % 4].rest,
                plain ? "clip=1000." : "", i % 4 ? "" : "b");
            nets[plain] = net_run(context, text, inputs);
        }
        cr_assert_lt(strlen(net_text(&nets[0])), 80, "%s", net_text(&nets[0]));
        for (int o = 0; nets[0].outputs[o]; o++)
            cr_assert_leq(relative_error(nets[0].outputs[o], nets[1].outputs[o]), 2e-5,
                          "%s of %d units, output %d", layers[i % 4].op, units, o);
    }
}

Test(onnx_operators, long_integer_products_are_exact)
{
    struct tensor *x[] = {tensor_full(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 1, 3001), 255),
                          tensor_full(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 3001, 1), 255)};
    const struct net net =
        net_run(context, "in a u8 1,k; in b u8 k,1; MatMulInteger a b -> y; out y", x);
    cr_assert_eq(get(net.outputs[0], 0), 3001 * 255 * 255);
}

/* In f16, the sum would overflow. */
Test(onnx_operators, a_half_model_computes_in_f32_and_keeps_its_types)
{
    enum { LARGEST_HALF = 0x7bff };
    struct tensor *x = tensor_full(OPD_DESC(OPD_F16, OPD_ROW_MAJOR, 9), LARGEST_HALF);
    const struct net net =
        net_run(context, "in x f16 9; Add x x -> s; Sub s x -> y; out y:f16", &x);
    cr_assert_eq(net.outputs[0]->desc.dtype, OPD_F16);
    cr_assert_arr_eq(net.out[0], x->data, 9 * sizeof(uint16_t));
}
