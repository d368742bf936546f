/* ONNX operators where a shortcut would give a wrong value, or take far more than the job needs. */
#include "fixture.h"

#include <math.h>
#include <opdock/desc.h>

GRAPH_SUITE(onnx_values);

#define LONGS(...) ((const int64_t[]){__VA_ARGS__})

/* An array of values, and their count. */
#define THESE(...) VALUES(__VA_ARGS__), COUNT(VALUES(__VA_ARGS__))

static void assert_gives(const char *text, struct tensor *x, const double *expected, int count,
                         double tolerance)
{
    const struct net net = net_run(context, text, &x);
    cr_assert_eq(net.outputs[0]->count, count, "%s", text);
    for (int64_t i = 0; i < count; i++) {
        const double got = get(net.outputs[0], i);
        cr_assert(isnan(expected[i]) ? isnan(got)
                                     : got == expected[i] ||
                                           fabs(got - expected[i]) <= tolerance * fabs(expected[i]),
                  "%s: element %ld is %g", text, (long)i, got);
    }
}

/* The channels' means are 3 and 10, and their variances 4 and 16. */
Test(onnx_values, batch_norm_in_training_form_uses_the_batchs_statistics)
{
    static const struct {
        const char *opset, *rest;
        double values[4];
    } forms[] = {{"13", "y a b c d", {-1, -1, 3, 3}},
                 {"13", "a y b c d momentum=.5", {2, 5.5}},
                 {"13", "a b c y d", {3, 10}},
                 {"13", "a b c d y", {0.5, 0.25}},
                 {"15", "y a b training_mode=1", {-1, -1, 3, 3}},
                 {"15", "a b y training_mode=1 momentum=.75", {1.75, 4.75}},
                 {"13", "y _ _ _ _", {1, 11, 9, 27}},
                 {"6", "y a b c d is_test=1", {1, 11, 9, 27}}};
    for (int i = 0; i < COUNT(forms); i++) {
        const char *text = TEXT("opset %s; in x f32 2,2; const one f32 2 1,1; const two f32 2 2,2; "
                                "BatchNormalization x two one one one -> %s epsilon=0.; out y",
                                forms[i].opset, forms[i].rest);
        assert_gives(text, tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 2), VALUES(1, 6, 5, 14)),
                     forms[i].values, forms[i].rest[0] == 'y' ? 4 : 2, 1e-6);
    }
}

/* The spectrum of -1 -1 is -2 0, with no imaginary part. */
Test(onnx_values, the_exported_phase_of_a_negative_mean_is_pi)
{
    assert_gives(
        "in x f32 1,2,1; const two s64 - 2; const a s64 - 0; const b s64 - 1; const zero f32 - 0; "
        "const pi f32 - 3.14159265; STFT x two _ two -> s; Gather s a -> t axis=2; "
        "Gather t a -> re axis=2; Gather t b -> im axis=2; Div im re -> q; Atan q -> p; "
        "Add p pi -> up; Sub p pi -> down; Greater im zero -> g; Where g up down -> y; out y",
        tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, 2, 1), -1), THESE(M_PI), 1e-6);
}

Test(onnx_values, empty_tensors_get_the_shapes_that_full_ones_would)
{
    static const char *const cases[][2] = {
        {"in x f32 0,5,4; const s s64 2 0,-1; Reshape x s -> y", "0x20"},
        {"in x f32 1,0,32; const s s64 4 1,0,-1,8; Reshape x s -> y", "1x0x4x8"},
        {"in x f32 5,0,4; const s s64 2 0,-1; Reshape x s -> y", "5x0"},
        {"in x f32 0,0,4; const s s64 2 0,-1; Reshape x s -> y", "0x0"},
        {"in x f32 0,5,4; const s s64 2 -1,0; Reshape x s -> y allowzero=1", "20x0"},
        {"in x f32 1,0,2,3; DepthToSpace x -> y blocksize=2", "1x0x4x6"},
        {"in x f32 1,3,0,4; SpaceToDepth x -> y blocksize=2", "1x12x0x2"},
        {"in x f32 2,0,3; NonZero x -> y", "3x0"}};
    for (int i = 0; i < COUNT(cases); i++) {
        const struct net net = net_run(context, TEXT("%s; out y", cases[i][0]), NULL);
        cr_assert_str_eq(opd_shape_text(&net.outputs[0]->desc).text, cases[i][1], "%s",
                         cases[i][0]);
    }
}

Test(onnx_values, integers_keep_every_bit)
{
    const int64_t big = INT64_C(1700000000123456874);
    const struct {
        const char *nodes;
        int64_t values[2];
    } cases[] = {
        {"const w s64 2,2 1,0,0,8; MatMul x w -> y", {big, (int64_t)((uint64_t)(big + 3) * 8)}},
        {"const w s64 2,2 1,0,0,1; Gemm x w x -> y alpha=2. beta=-1.", {big, big + 3}},
        {"const w s64 2,2 1,0,1,-1; Einsum x w -> y equation=ij,kj->ik", {big, -3}},
        {"const r s64 2 1,9; Tile x r -> t; ReduceMean t -> y", {big + 1}},
        {"Neg x -> n; ReduceMean n -> y", {-big - 1}},
        {"const m s64 2 1,-1; Mul x m -> n; ReduceMean n -> y", {-1}},
        {"Neg x -> n; ReduceL1 n -> y", {2 * big + 3}},
        {"const s s64 2 1,1; Resize x _ _ s -> y", {big}},
        {"const w s32 1,2 2147483647,65537; Gemm w w -> p transB=1; Cast p -> y to=7", {131074}}};
    struct tensor *x = tensor_new(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 1, 2));
    memcpy(x->data, LONGS(big, big + 3), 2 * sizeof big);
    for (int i = 0; i < COUNT(cases); i++) {
        const char *text = TEXT("in x s64 1,2; %s; out y", cases[i].nodes);
        const struct net net = net_run(context, text, &x);
        cr_assert_arr_eq(net.out[0], cases[i].values, (size_t)net.outputs[0]->count * sizeof big,
                         "%s", text);
    }
}

Test(onnx_values, log_softmax_keeps_results_near_0)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 3),
                                 VALUES(0, -20, -INFINITY, 7, 7, -INFINITY));
    assert_gives("in x f32 2,3; LogSoftmax x -> y; out y", x,
                 THESE(-exp(-20), -20, -INFINITY, -M_LN2, -M_LN2, -INFINITY), 1e-6);
}

/* Every other output lies on an input, so its neighbours have the weight 0. */
Test(onnx_values, a_cubic_resize_keeps_nan_to_the_outputs_that_weigh_it)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5), VALUES(1, NAN, 3, 3, 3));
    assert_gives("in x f32 5; const s s64 1 9; Resize x _ _ s -> y mode=cubic "
                 "coordinate_transformation_mode=align_corners; out y",
                 x, THESE(1, NAN, NAN, NAN, 3, NAN, 3, 3, 3), 0);
}

/* A ramp keeps its values under any symmetric filter. */
Test(onnx_values, an_antialiased_resize_needs_little_memory)
{
    struct tensor *x = tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 200, 200));
    for (int64_t i = 0; i < x->count; i++)
        put(x, i, (double)(i % 200));
    const struct net net = net_run(
        context,
        "in x f32 200,200; const s s64 2 8,8; Resize x _ _ s -> y mode=cubic antialias=1; out y",
        &x);
    for (int64_t column = 2; column < 6; column++)
        cr_assert_float_eq(get(net.outputs[0], column), 25 * column + 12, 1e-4);
    cr_assert_lt(net.info->memory_bytes, x->bytes / 4);
}

/* The data is a view of two numbers, so only a table could be large. */
Test(onnx_values, indexing_a_long_axis_builds_no_table_of_it)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2), VALUES(39999999, -40000000));
    assert_gives("in x s64 2; const d f32 1,1 7; const s s64 2 1,40000000; Expand d s -> e; "
                 "const i s64 2,1 0,0; const a s64 1 1; Unsqueeze x a -> u; "
                 "Concat i u -> c axis=1; GatherND e c -> y; out y",
                 x, THESE(7, 7), 0);
}

Test(onnx_values, indices_along_a_long_axis_are_counted_and_checked)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2, 1), VALUES(-1, 4999));
    const struct net net =
        net_run(context,
                "in x s64 2,1; const a s64 - 0; const b s64 - 10000; const c s64 - 1; "
                "Range a b c -> r; const s s64 2 2,5000; Reshape r s -> d; "
                "GatherElements d x -> y axis=1; out y",
                &x);
    assert_values(net.outputs[0], VALUES(4999, 9999), 0);
    put(x, 0, 5000);
    assert_fails(opd_network_run(net.network, net.in, net.out), OPD_INVALID_ARGUMENT,
                 "index 5000 is outside an axis of size 5000");
}

Test(onnx_values, one_hot_and_trilu_only_choose)
{
    assert_gives("in x f32 2; const i s64 4 -1,3,-4,1; const d s64 - 3; OneHot i d x -> y; out y",
                 tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2), VALUES(2, NAN)),
                 THESE(2, 2, NAN, 2, 2, 2, 2, 2, 2, 2, NAN, 2), 0);
    assert_gives("in x f32 2,2; const k s64 - 9223372036854775807; Trilu x k -> l upper=0; "
                 "Trilu l -> y; out y",
                 tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 2), VALUES(1, 2, NAN, 4)),
                 THESE(1, 2, 0, 4), 0);
}

/* The values have many ties, and the first in row-major order wins. */
static void check_places_of_maxima(int64_t side)
{
    const int64_t out = (side + 1) / 2;
    struct tensor *x = tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, 2, side, side));
    float *values = x->data;
    for (int64_t i = 0; i < x->count; i++)
        values[i] = (float)between(0, 3);
    const struct net net = net_run(context,
                                   "in x f32 1,2,h,w; MaxPool x -> m y kernel_shape=3,3 "
                                   "strides=2,2 dilations=2,2 pads=1,1,3,3; out y",
                                   &x);
    cr_assert_eq(net.outputs[0]->count, 2 * out * out);
    int64_t wrong = 0;
    for (int64_t i = 0; i < net.outputs[0]->count; i++) {
        int64_t best = -1;
        for (int64_t tap = 0; tap < 9; tap++) {
            const int64_t row = 2 * (i / out % out + tap / 3) - 1,
                          column = 2 * (i % out + tap % 3) - 1,
                          at = (i / out / out * side + row) * side + column;
            if (row >= 0 && row < side && column >= 0 && column < side &&
                (best < 0 || values[at] > values[best]))
                best = at;
        }
        wrong += ((const int64_t *)net.out[0])[i] != best;
    }
    cr_assert_eq(wrong, 0, "with a side of %ld", (long)side);
}

/* The larger has too many taps for one table. */
Test(onnx_values, max_pool_finds_the_places_that_a_search_does)
{
    check_places_of_maxima(7);
    check_places_of_maxima(685);
}

Test(onnx_values, a_factor_stays_out_of_a_filter_that_it_would_spoil)
{
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 1, 1), VALUES(7, 7, 7));
    assert_gives("in x f32 1,3,1,1; const w f32 1,3,1,1 3,7,-10; const k f32 - 0.3; "
                 "Conv x w -> c; Mul c k -> y; out y",
                 x, THESE(0), 0);
    assert_gives("in x f32 1,3,1,1; const w f32 1,3,1,1 1.5,0,-0.5; const k f32 - inf; "
                 "Conv x w -> c; Mul c k -> y; out y",
                 x, THESE(INFINITY), 0);
}
