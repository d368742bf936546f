#include "../support/onnx.h"
#include "files.h"

TestSuite(cli_models, .init = enter_sandbox, .fini = leave_sandbox);

#define LAYERS                                                                         \
    "in x f32 n,8,6,6; const w f32 8,8,3,3; Conv x w -> a pads=1,1,1,1; Relu a -> r; " \
    "Conv r w -> b pads=1,1,1,1; Conv b w -> c pads=1,1,1,1; Softmax c -> y axis=1; out y r"

Test(cli_models, run_saves_what_is_asked_for_and_names_what_is_wrong)
{
    write_model("m.onnx", "in x f32 n,2; Neg x -> y; Exp x -> z; out y z", false);
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 2), VALUES(0, 2));
    save("x.npy", x);
    assert_exits(0, "opdock run m.onnx -i x=x.npy -o y=y.npy");
    cr_assert(!*out && !*err);
    assert_values(load("y.npy", &x->desc), VALUES(0, -2), 0);
    assert_prints("z: 1x2 f32, min 1, max 7.389", "opdock run m.onnx -i x=x.npy");
    assert_complains(2, "the model has no input 'input'; it has 'x'",
                     "opdock run m.onnx -i input=x.npy");
    assert_complains(2, "run needs -i x=FILE", "opdock run m.onnx");
    assert_complains(1, "the model takes ?x2", "opdock explain m.onnx -i x=3x3");
    assert_complains(1, "absent.onnx: cannot open", "opdock explain absent.onnx");
}

Test(cli_models, explain_and_bench_have_a_row_for_each_node)
{
    write_model("m.onnx", LAYERS, false);
    assert_prints("1x8x6x6 NHWC", "opdock explain m.onnx");
    assert_contains(out, "Conv+Relu");
    assert_contains(out, "reorder on tensor_simd: input from NCHW to NHWC");
    assert_exits(0, "opdock explain m.onnx -i x=3x8x6x6 --backend gemm_cpu --json");
    assert_json("[n['backend'] for n in j['nodes']][:4] == 3 * ['gemm_cpu'] + ['tensor_simd'] and "
                "j['nodes'][0]['output'] == [3, 8, 6, 6]");
    assert_exits(0, "opdock bench m.onnx --json --trace t.json");
    assert_json(
        "0 < j['min_ms'] <= j['median_ms'] and abs(sum(n['share'] for n in j['nodes']) - 1) < 1e-9 "
        "and [e['name'] for e in json.load(open('t.json'))['traceEvents']] == "
        "[n['name'] for n in j['nodes']]");
}

Test(cli_models, tune_times_each_problem_once_and_its_winners_are_used)
{
    write_model("m.onnx", LAYERS, false);
    write_text("t.ini", "[runtime]\ntuning_file = winners");
    assert_exits(0, "opdock tune m.onnx --config t.ini --json");
    assert_json("len([w for w in j['winners'] if len(w['candidates']) > 5]) == 2");
    assert_exits(0, "opdock explain m.onnx --config t.ini | grep -c 'Conv.*; tuned'");
    cr_assert_str_eq(out, "3\n");
}
