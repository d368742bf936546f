/* Files that cannot be run, and weights that are elsewhere. */
#include "fixture.h"

#include <sys/resource.h>
#include <unistd.h>

GRAPH_SUITE(loading);

Test(loading, one_message_lists_all_that_is_missing)
{
    assert_not_loaded(
        "in x f32 1,1,4,4; ImageDecoder x -> a; ImageDecoder a -> b; acme/Frob b -> c; "
        "Resize c -> d mode=area; Relu d -> e color=3; "
        "Cast e -> f to=14; out f",
        OPD_DECLINED,
        "m.onnx: opdock lacks Resize with mode = area, Relu's attribute color, the type complex64, "
        "and the operators ImageDecoder and Frob of acme");
    assert_not_loaded("opset 5; in x f32 1; Relu x -> y; out y", OPD_DECLINED, "opset 5");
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
    for (int i = 0; i < COUNT(cases); i++)
        assert_not_loaded(TEXT("in x f32 2; %s", cases[i][0]), OPD_INVALID_ARGUMENT, cases[i][1]);
    cr_assert_str_eq(assert_matches_unfused(context, "in x f32 2; Tanh a -> y; Exp x -> a; out y"),
                     "Exp Tanh");
}

Test(loading, what_no_output_needs_is_ignored)
{
    const struct net net = net_run(
        context,
        "in x f32 2; external w f32 2 absent 0; ImageDecoder w -> d; acme/Frob d x -> f; const c "
        "bool - 1; "
        "graph a; ImageDecoder f -> g; Neg x -> n; out n; graph b; out x; "
        "If c -> y then_branch=&a else_branch=&b; out y",
        (struct tensor *[]){tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2), VALUES(1, 2)), NULL});
    assert_values(net.outputs[0], VALUES(-1, -2), 0);
}

/* Subgraphs inside one another. Each adds 1 to x, and the innermost does nothing else. */
static const char *nest_of(int depth, bool loops)
{
    static char text[16384];
    const char *ports = loops ? "in i s64 -; in c bool -; in x f32 1; " : "";
    const char *results = loops ? "c y" : "y";
    snprintf(text, sizeof text, "graph a; %s Add x one -> y; out %s", ports, results);
    for (int level = 1; level <= depth; level++) {
        APPEND(text, loops ? "; " : "; graph z; out x; ");
        if (level < depth)
            APPEND(text, "graph %c; %s", 'a' + level % 2, ports);
        APPEND(text, "%s=&%c; Add r one -> y; out %s",
               loops ? "Loop n _ x -> r body" : "If c -> r else_branch=&z then_branch",
               'b' - level % 2, level < depth ? results : "y");
    }
    APPEND(text, "; in x f32 1; const one f32 - 1; const n s64 - 1; "
                 "ReduceMax x -> top keepdims=0; Less top one -> c");
    return text;
}

Test(loading, subgraphs_nest_64_deep)
{
    for (int loops = 0; loops < 2; loops++) {
        opd_session *session = NULL;
        opd_results *results = NULL;
        assert_ok(opd_session_create(model_of(context, nest_of(64, loops)), NULL, &session) ||
                  opd_session_run(session, NULL, (const void *[]){&(float){0.5F}}, &results));
        cr_assert_eq(*(const float *)results->data[0], 65.5F);
        opd_results_destroy(results);
        opd_session_destroy(session);
    }
    /* Here the carried values decide a shape, which must not cost twice as much at each level. */
    model_of(context, TEXT("%s; Cast y -> s to=7; Expand one s -> e; out e", nest_of(64, true)));
    assert_not_loaded(nest_of(65, true), OPD_DECLINED, "subgraphs are nested over 64 deep");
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

Test(loading, another_format_is_named)
{
    static const char cases[][2][32] = {{"\x14\0\0\0ORTM", "ONNX Runtime's .ort format"},
                                        {"\x1c\0\0\0TFL3", "TensorFlow Lite"},
                                        {"GGUF\3", "GGUF"},
                                        {"\x89HDF\r\n\x1a\n", "HDF5"},
                                        {"\x48\1\0\0\0\0\0\0{\"w\":", "safetensors"},
                                        {"PK\3\4", "zip archive"},
                                        {"\x1f\x8b\b", "gzip"}};
    for (int i = 0; i < COUNT(cases); i++) {
        opd_model *model = NULL;
        write_bytes("other", cases[i][0], sizeof cases[i][0]);
        assert_fails(opd_model_load(context, "other", &model), OPD_INVALID_ARGUMENT, cases[i][1]);
        assert_fails(
            opd_model_load_memory(context, cases[i][0], sizeof cases[i][0], OPD_BORROW, &model),
            OPD_INVALID_ARGUMENT, cases[i][1]);
    }
}

static opd_status load_external(const char *dims, const char *location)
{
    opd_model *model = NULL;
    write_model("in/m.onnx", TEXT("external w f32 %s %s 4; out w", dims, location), false);
    const opd_status status = opd_model_load(context, "in/m.onnx", &model);
    if (model)
        assert_values(net_run_model(model, NULL, NULL).outputs[0], VALUES(2, 3), 0);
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
}

Test(loading, an_opset_that_is_newer_than_we_know_earns_a_warning)
{
    assert_matches_unfused(context, "opset 29; in x f32 2; Relu x -> y; out y");
    cr_assert_str_eq(warnings, "");
    assert_matches_unfused(context, "opset 30; in x f32 2; Relu x -> y; out y");
    assert_contains(warnings, "m.onnx: opset 30 is newer than this opdock knows");
    assert_matches_unfused(context, "function my/F a -> b; opset 99; Relu a -> b; end; "
                                    "in x f32 2; my/F x -> y; out y");
    assert_contains(warnings, "m.onnx: opset 99 is newer");
}

enum { SIDE = 200, WEIGHT_BYTES = sizeof(float) * SIDE * SIDE };

static const char inner_weights[] =
    "in x f32 n,200; const w f32 200,200; const v f32 200,200; MatMul x w -> a; MatMul a v -> y; "
    "out y";
static const char outer_weights[] =
    "in x f32 n,200; external w f32 200,200 first 4; external v f32 200,200 second 0; "
    "MatMul x w -> a; MatMul a v -> y; out y";

static void write_files(const char *text)
{
    const opd_desc *desc = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, SIDE * SIDE + 1);
    write_bytes("first", tensor_random(desc)->data, WEIGHT_BYTES + 4);
    write_bytes("second", tensor_random(desc)->data, WEIGHT_BYTES);
    write_model("m.onnx", text, false);
}

/* Returns the memory that the model took. Each backend has to read the weights anew. */
static long assert_outlives(const char *command)
{
    struct tensor *x = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, SIDE));
    opd_model *model = model_in(context, "m.onnx");
    const struct tensor *expected = net_run_model(model, &x, "reference").outputs[0];
    nets_release();

    const long before = heap_use.bytes;
    model = model_in(context, "m.onnx");
    const long taken = heap_use.bytes - before;
    assert_exits(0, "%s", command);
    cr_assert_leq(relative_error(net_run_model(model, &x, NULL).outputs[0], expected), 2e-5, "%s",
                  command);
    cr_assert_eq(difference(net_run_model(model, &x, "reference").outputs[0], expected), 0, "%s",
                 command);
    return taken;
}

static const char overwrite[] = "for f in m.onnx first second; do cp -p $f old && "
                                "head -c $(wc -c <old) /dev/zero 1<>$f && touch -r old $f; done";

Test(loading, nothing_done_to_its_files_affects_a_model_whose_weights_stay_out_of_memory)
{
    const char *commands[] = {overwrite, "truncate -s 10 m.onnx first second",
                              "touch -d yesterday m.onnx first second",
                              "mv first m.onnx && rm second"};
    setenv("TMPDIR", ".", true);
    for (int i = 0; i < 2 * COUNT(commands); i++) {
        write_files(i % 2 ? outer_weights : inner_weights);
        cr_assert_lt(assert_outlives(commands[i / 2]), WEIGHT_BYTES);
    }
}

Test(loading, weights_that_the_temporary_folder_cannot_take_are_kept_in_memory)
{
    setenv("TMPDIR", "absent", true);
    write_files(inner_weights);
    cr_assert_geq(assert_outlives(overwrite), 2L * WEIGHT_BYTES);

    setenv("TMPDIR", ".", true);
    write_files(outer_weights);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){WEIGHT_BYTES + 100, usual.rlim_max});
    cr_assert_eq(assert_outlives(overwrite) / WEIGHT_BYTES, 1);
    setrlimit(RLIMIT_FSIZE, &usual);
}

Test(loading, a_model_holds_no_descriptor_and_the_lack_of_one_is_named)
{
    opd_model *models[40];
    write_files(outer_weights);
    const int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, usual.rlim_max});
    assert_fails(opd_model_load(context, "m.onnx", models), OPD_IO_ERROR, "Too many open files");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 20, usual.rlim_max});
    for (int i = 0; i < COUNT(models); i++)
        assert_ok(opd_model_load(context, "m.onnx", &models[i]));
    setrlimit(RLIMIT_NOFILE, &usual);
    for (int i = 0; i < COUNT(models); i++)
        opd_model_destroy(models[i]);
}
