/* --precision, --keep-f32 and --compare. Naming the kernel has any processor run in bf16. */
#include "../support/onnx.h"
#include "files.h"

#include <math.h>

#define IN_BF16 "m.onnx -i x=x.npy --precision bf16 --backend dense_simd:bf16_direct"

static void enter(void)
{
    enter_sandbox();
    write_model(
        "m.onnx",
        "in x f32 1,16,6,6; const w f32 16,16,1,1; Conv x w -> first; Conv first w -> second; "
        "Softmax second -> y axis=1; out y",
        false);
    random_seed(1);
    save("x.npy", tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 1, 16, 6, 6)));
}

TestSuite(cli_precision, .init = enter, .fini = leave_sandbox);

Test(cli_precision, compare_gives_the_true_error_and_the_nodes_that_make_it)
{
    assert_prints("y: error 0.0e+00", "opdock run m.onnx -i x=x.npy -o y=full.npy --compare");
    assert_contains(out, "--precision bf16 is not given");
    assert_exits(0, "opdock run " IN_BF16 " -o y=low.npy");
    const opd_desc *shape = OPD_DESC(OPD_F32, OPD_NCHW, 1, 16, 6, 6);
    const struct tensor *full = load("full.npy", shape), *low = load("low.npy", shape);
    double off = 0, size = 0;
    for (int64_t i = 0; i < full->count; i++) {
        off += pow(get(low, i) - get(full, i), 2);
        size += pow(get(full, i), 2);
    }
    char condition[256];
    snprintf(condition, sizeof condition,
             "abs(j['comparison']['outputs'][0]['error'] / %g - 1) < 0.01 and "
             "{n['name'] for n in j['comparison']['nodes'] if n['bf16']} == {'first', 'second'}",
             sqrt(off / size));
    assert_exits(0, "opdock run " IN_BF16 " --compare --json");
    assert_json(condition);
    assert_prints("with 2 of", "opdock run " IN_BF16 " --compare --seed 1");
    assert_contains(out, "Where the error grows most");
}

Test(cli_precision, named_nodes_stay_in_f32)
{
    assert_exits(0, "opdock explain " IN_BF16 " --keep-f32 first --json");
    assert_json("[n['name'] for n in j['nodes'] if n['bf16']] == ['second']");
    assert_prints("y: error 0.0e+00", "opdock run " IN_BF16 " --keep-f32 'first,s*d' --compare");
    assert_complains(1, "no node with a name like 'third'",
                     "opdock run " IN_BF16 " --keep-f32 third");
}

Test(cli_precision, explain_says_why_it_changes_nothing)
{
    write_text("c.ini", "[runtime]\nisa = baseline\nprecision = bf16");
    assert_prints("in f32: bf16_direct: the caller did not name it",
                  "opdock explain m.onnx --config c.ini --backend dense_simd:direct");
    write_model("g.onnx", "in x f32 1,16,6,6; const w f32 16,1,3,3; Conv x w -> y group=16; out y",
                false);
    assert_prints("in f32: a depthwise filter would leave lanes",
                  "opdock explain g.onnx --config c.ini");
    assert_exits(0, "opdock explain m.onnx --config c.ini --precision f32");
    cr_assert_null(strstr(out, "bf16"), "%s", out);
    assert_complains(2, "takes f32 or bf16, not 'f16'", "opdock explain m.onnx --precision f16");
}

Test(cli_precision, each_has_its_own_saved_winners)
{
    write_text("c.ini", "[runtime]\ntuning_file = winners");
    const char *layer = "conv2d -i input=1x8x6x6 -i filter=8x8x3x3 --config c.ini";
    assert_exits(0, "opdock tune %s && opdock explain %s --precision bf16", layer, layer);
    cr_assert_null(strstr(out, "tuned: "), "%s", out);
    assert_exits(0, "opdock tune %s --precision bf16 && grep -c conv2d winners", layer);
    assert_exits(0, "grep -c precision=bf16 winners && grep -c ^conv2d winners");
    cr_assert_str_eq(out, "1\n2\n");
    for (int i = 0; i < 2; i++) {
        assert_prints("tuned: ", "opdock explain %s --precision %s", layer, i ? "bf16" : "f32");
    }
}
