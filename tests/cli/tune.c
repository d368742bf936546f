#include "../support/shell.h"

#include <unistd.h>

#define LAYER "conv2d -i input=1x8x6x6 -i filter=8x8x3x3"

static void configure(const char *more)
{
    char text[1024];
    snprintf(text, sizeof text, "[plugins]\npath = %s\n%s\n[runtime]\ntuning_file = winners\n",
             FIXTURES, more);
    write_text("opdock.ini", text);
}

static void enter(void)
{
    enter_sandbox();
    setenv("OPDOCK_CONFIG", in_sandbox("opdock.ini"), 1);
    configure("");
}

TestSuite(tune, .init = enter, .fini = leave_sandbox);

static void assert_chosen(const char *flags, const char *backend)
{
    assert_exits(0, "opdock explain " LAYER " --json %s", flags);
    char condition[64];
    snprintf(condition, sizeof condition, "j['backend'] == '%s'", backend);
    assert_json(condition);
}

Test(tune, nothing_is_written_unless_asked)
{
    assert_exits(0, "opdock bench " LAYER " --backend gemm_cpu && opdock explain " LAYER);
    cr_assert_neq(access("winners", F_OK), 0);
    assert_complains(1, "add `tuning_file = opdock.tuning` under [runtime]",
                     "opdock tune " LAYER " --config /dev/null");
    write_text("elsewhere.ini", "[runtime]\ntuning_file = no/such/folder");
    assert_complains(1, "no/such/folder", "opdock tune " LAYER " --config elsewhere.ini");
}

Test(tune, the_fastest_right_kernel_wins_and_a_wrong_one_cannot)
{
    configure("enable = moody, dense_simd, tensor_simd, gemm_cpu");
    assert_complains(0, "moody:cheap is wrong here", "opdock tune " LAYER " --json");
    assert_contains(err, "dense_simd:winograd_2x2");
    assert_json("len(c := j['winners'][0]['candidates']) == 9 and j['winners'][0]['median_ms'] == "
                "min(k['median_ms'] for k in c if k['eligible']) and "
                "not any(k['eligible'] for k in c if k['backend'] == 'moody')");
    assert_exits(0, "opdock explain " LAYER " --json");
    assert_json("j['backend'] != 'moody'");
}

Test(tune, a_winner_beats_the_default_order_but_not_a_priority_line_or_the_caller)
{
    assert_chosen("", "dense_simd");
    assert_exits(0, "opdock tune " LAYER " --backend gemm_cpu --threads 2");
    assert_chosen("--threads 2", "gemm_cpu");
    assert_prints("tuned: the saved winner at ", "opdock explain " LAYER " --threads 2");
    assert_chosen("--threads 1", "dense_simd");
    assert_chosen("--threads 2 -a paddings=1", "dense_simd");
    assert_chosen("--threads 2 -a activation=relu", "dense_simd");
    assert_chosen("--threads 2 --backend mkldnn,gemm_cpu", "mkldnn");
    configure("[priority]\nconv2d = mkldnn");
    assert_chosen("--threads 2", "mkldnn");
}

Test(tune, each_output_of_a_gradient_has_its_own_winner)
{
    const char *gradient = "conv2d_grad -i input=1x8x6x6 -i filter=8x8x3x3 -i output_grad=1x8x4x4 "
                           "-a accumulate=true -o filter_grad";
    assert_exits(0, "opdock tune %s -o input_grad --backend mkldnn", gradient);
    assert_exits(0, "opdock tune %s --backend gemm_cpu", gradient);
    assert_exits(0, "opdock explain %s -o input_grad --json", gradient);
    assert_json("[v['backend'] for v in j['verdicts'] if v['outcome'] == 'chosen'] == "
                "['mkldnn', 'gemm_cpu']");
}

Test(tune, stale_entries_are_skipped_with_a_warning)
{
    static const char *const edits[][2] = {
        {"s/ | [^|]* | \\([0-9]* thread\\)/ | Z80 | \\1/", "another processor"},
        {"s/reference [0-9.]*/reference 0.0.0/", "other versions"},
        {"s/gemm_cpu:im2col_n.../gemm_cpu:gone/", "gemm_cpu:gone cannot run"},
        {"s/version 1/version 99/", "version 99"}};
    assert_exits(0, "opdock tune " LAYER " --backend gemm_cpu && cp winners fresh");
    for (int i = 0; i < 4; i++) {
        assert_complains(0, edits[i][1], "sed '%s' fresh >winners && opdock explain " LAYER,
                         edits[i][0]);
        assert_chosen("", "dense_simd");
    }
    assert_exits(1, "cp winners newer && opdock tune " LAYER);
    assert_exits(0, "cmp winners newer");
}

Test(tune, an_entry_that_names_the_version_of_openblas_holds)
{
    assert_exits(0, "opdock tune " LAYER " --backend gemm_cpu && cp winners fresh");
    assert_exits(0, "sed 's/(OpenBLAS)/(OpenBLAS 0.3.21, Zen kernels, OpenMP flavour)/' fresh "
                    ">winners && ! cmp -s fresh winners");
    assert_chosen("", "gemm_cpu");
    cr_assert_str_empty(err);
    assert_exits(0, "sed 's/(OpenBLAS)/(OpenBLAS2)/' fresh >winners");
    assert_chosen("", "dense_simd");
}

Test(tune, a_damaged_entry_costs_only_itself)
{
    assert_exits(0, "opdock tune " LAYER " --backend gemm_cpu && echo 'half | a line' >>winners");
    assert_complains(0, "skipped a damaged entry", "opdock explain " LAYER);
    assert_chosen("", "gemm_cpu");
    assert_exits(0, "opdock tune " LAYER " -a strides=2 --backend mkldnn && grep half winners");
    assert_chosen("", "gemm_cpu");
    assert_chosen("-a strides=2", "mkldnn");
}

Test(tune, runs_at_the_same_time_lose_nothing)
{
    assert_exits(0, "for p in 1 2 3 4 5 6 7 8; do opdock tune " LAYER
                    " -a paddings=$p --threads 1 --backend gemm_cpu:im2col_nhwc & done; wait");
    assert_exits(0, "grep -c gemm_cpu:im2col_nhwc winners");
    cr_assert_str_eq(out, "8\n");
}
