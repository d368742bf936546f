/* Files that cannot be run, and weights that are elsewhere. */
#include "fixture.h"

GRAPH_SUITE(loading);

static void assert_refused(const char *text, opd_status status, const char *words)
{
    opd_model *model = NULL;
    assert_fails(try_model(context, text, &model), status, words);
    cr_assert_null(model);
}

Test(loading, one_message_lists_all_that_is_missing)
{
    assert_refused("in x f32 1,1,4,4; Det x -> a; Det a -> b; acme/Frob b -> c; "
                   "Resize c -> d coordinate_transformation_mode=tf_crop_and_resize; Relu d -> e "
                   "color=3; Cast e -> f to=16; "
                   "BatchNormalization f f f f f -> y m training_mode=1; out y m",
                   OPD_DECLINED, "m.onnx: it needs what opdock does not support:\n");
    cr_assert_str_eq(
        strchr(opd_last_error(), '\n'),
        "\n  the operator Det\n  the operator Frob of acme, which no enabled backend has\n"
        "  Resize with coordinate_transformation_mode = tf_crop_and_resize\n  Relu's attribute "
        "color\n"
        "  the type bfloat16\n  BatchNormalization with training_mode = 1\n  BatchNormalization's "
        "training outputs");
    assert_refused("opset 5; in x f32 1; Relu x -> y; out y", OPD_DECLINED, "opset 5");
}

Test(loading, a_broken_graph_gets_its_cause)
{
    static const char *const cases[][2] = {
        {"Add x b -> a; Relu a -> b; out b", "a cycle through"},
        {"Relu x -> y; Tanh x -> y; out y", "'y' is a duplicate"},
        {"Relu x -> x; out x", "'x' is a duplicate"},
        {"Relu z -> y; out y", "reads 'z', which nothing defines"},
        {"Relu x -> y; out z", "nothing defines the output 'z'"},
        {"Add x -> y; out y", "has 1 inputs and 1 outputs, which no Add has"},
        {"Constant -> a b value_float=1.0; Relu b -> y; out y", "2 outputs, which no Constant has"},
        {"Add x _ -> y; out y", "omits input 1"},
        {"const w f32 2,2 1,2,3; out w", "tensor 'w': its shape 2x2 takes 16 bytes, but it has 12"},
        {"const w f32 1000000,1000000 1; out w", "takes 4000000000000 bytes, but it has 4"},
        {"const w f32 -1 1; out w", "the size -1"},
        {"Relu x -> y", "no graph with an output"}};
    for (int i = 0; i < COUNT(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "in x f32 2; %s", cases[i][0]);
        assert_refused(text, OPD_INVALID_ARGUMENT, cases[i][1]);
    }
    cr_assert_str_eq(assert_matches_unfused(context, "in x f32 2; Tanh a -> y; Exp x -> a; out y"),
                     "Exp Tanh");
}

Test(loading, a_file_that_is_cut_anywhere_or_is_no_model_gets_its_cause)
{
    opd_model *model = NULL;
    size_t length = 0;
    write_model("whole.onnx", "in x f32 2; const w f32 2; Add x w -> y; out y", false);
    char *bytes = read_bytes("whole.onnx", &length);
    for (size_t kept = 0; kept < length; kept++) {
        write_bytes("cut.onnx", bytes, kept);
        assert_fails(opd_model_load(context, "cut.onnx", &model), OPD_INVALID_ARGUMENT,
                     kept ? "truncated" : "empty");
    }
    free(bytes);
    write_text("lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
    assert_fails(opd_model_load(context, "lfs.onnx", &model), OPD_INVALID_ARGUMENT,
                 "Git LFS pointer");
    write_text("page.onnx", "<!DOCTYPE html>");
    assert_fails(opd_model_load(context, "page.onnx", &model), OPD_INVALID_ARGUMENT,
                 "no ONNX file");
    assert_fails(opd_model_load(context, "none.onnx", &model), OPD_IO_ERROR, "No such file");
    assert_fails(opd_model_load(context, ".", &model), OPD_IO_ERROR, "not a regular file");
}

static opd_status load_external(const char *dims, const char *location)
{
    char text[256];
    opd_model *model = NULL;
    snprintf(text, sizeof text, "external w f32 %s %s 4; out w", dims, location);
    write_model("in/m.onnx", text, false);
    const opd_status status = opd_model_load(context, "in/m.onnx", &model);
    if (model) {
        const struct net net = net_of(model, NULL, NULL);
        assert_ok(opd_network_run(net.network, NULL, net.out));
        assert_values(net.outputs[0], VALUES(2, 3), 0);
        opd_network_destroy(net.network);
    }
    opd_model_destroy(model);
    return status;
}

Test(loading, external_data_is_read_only_inside_the_models_folder)
{
    write_bytes("data", (float[]){1, 2, 3}, 12);
    assert_exits(
        0, "mkdir -p in/sub && cp data in/sub && ln -s ../data in/leak && ln -s sub/data in/link");
    assert_ok(load_external("2", "sub/data"));
    assert_ok(load_external("2", "link"));
    assert_fails(load_external("2", "../data"), OPD_INVALID_ARGUMENT, "outside the model's folder");
    assert_fails(load_external("2", in_sandbox("data")), OPD_INVALID_ARGUMENT, "outside");
    assert_fails(load_external("2", "leak"), OPD_INVALID_ARGUMENT, "outside");
    assert_fails(load_external("2", "data"), OPD_IO_ERROR, "cannot open the data file 'data'");
    const long before = heap_use.calls;
    assert_fails(load_external("250000000000", "link"), OPD_INVALID_ARGUMENT, "it has 12 bytes");
    cr_assert_lt(heap_use.calls - before, 20);
}

Test(loading, an_attribute_may_be_external_data)
{
    write_bytes("seven", &(float){7}, 4);
    const struct net net =
        net_run(context, "const s s64 1 2; ConstantOfShape s -> y value=<seven; out y", NULL);
    assert_values(net.outputs[0], VALUES(7, 7), 0);
    opd_network_destroy(net.network);
}

Test(loading, an_opset_that_is_newer_than_we_know_earns_a_warning)
{
    assert_matches_unfused(context, "opset 27; in x f32 2; Relu x -> y; out y");
    cr_assert_str_eq(warnings, "");
    assert_matches_unfused(context, "opset 28; in x f32 2; Relu x -> y; out y");
    assert_contains(warnings, "m.onnx: opset 28 is newer than this opdock knows");
    assert_matches_unfused(context, "function my/F a -> b; opset 99; Relu a -> b; end; "
                                    "in x f32 2; my/F x -> y; out y");
    assert_contains(warnings, "m.onnx: opset 99 is newer");
}

Test(loading, large_weights_stay_in_their_file_and_a_rewritten_one_is_noticed)
{
    const char *text = "in x f32 n,300; const w f32 300,300; Gemm x w -> y transB=1; out y";
    struct tensor *x = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 300));
    opd_model *model = NULL;
    const long before = heap_use.bytes;
    assert_ok(try_model(context, text, &model));
    cr_assert_lt(heap_use.bytes - before, 150000);
    const struct net packed = net_of(model, &x, NULL);
    cr_assert_lt(heap_use.bytes - before, 700000);

    assert_exits(0, "cp m.onnx copy && truncate -s 10 m.onnx");
    opd_network *network = NULL;
    assert_fails(
        opd_network_create(model, (const opd_desc *[]){&x->desc}, NULL, "reference", &network),
        OPD_IO_ERROR, "has changed since the model was loaded");
    opd_model_destroy(model);
    assert_ok(opd_model_load(context, "copy", &model));
    assert_exits(0, "rm copy");
    const struct net plain = net_of(model, &x, "reference");
    assert_ok(opd_network_run(packed.network, packed.in, packed.out) ||
              opd_network_run(plain.network, plain.in, plain.out));
    cr_assert_leq(relative_error(packed.outputs[0], plain.outputs[0]), 2e-5);
    opd_network_destroy(packed.network);
    opd_network_destroy(plain.network);
    opd_model_destroy(model);
}
