/* opdock check: on backends that are broken on purpose, and on all of ours. */
#include "../support/opencl.h"
#include "files.h"

#include <criterion/parameterized.h>

TestSuite(check, .init = start_opencl, .fini = leave_sandbox);

/* Enables the fixture in f.ini, with that fault. */
static int check_faulty(const char *fixture, const char *fault, const char *arguments)
{
    char text[512];
    snprintf(text, sizeof text,
             "[plugins]\npath = %s\nenable = " DEFAULT_BACKENDS ", %s\n[%s]\nfault = %s\n",
             FIXTURES, fixture, fixture, fault);
    write_text("f.ini", text);
    return shell("opdock check %s --config f.ini %s", fixture, arguments);
}

static int check_broken(const char *fault)
{
    return check_faulty("broken", fault, strcmp(fault, "hangs") ? "--timeout 60" : "--timeout 1");
}

static void assert_repeats(const char *fault)
{
    char command[512];
    cr_assert_eq(sscanf(strstr(out, "To repeat it: "), "To repeat it: %511[^\n]", command), 1);
    assert_exits(1, "%s", command);
    assert_contains(out, fault);
    assert_contains(err, "1 of 1 kernels failed");
}

Test(check, finds_each_kind_of_fault_and_its_command_finds_it_again)
{
    static const char *const faults[][2] = {{"wrong_value", "wrong values: output["},
                                            {"wrong_tail", "wrong values"},
                                            {"loses_nan", "should be NaN"},
                                            {"wrong_when_small", "is 0.125, and should be 0"},
                                            {"overruns", "writes outside "},
                                            {"underruns", "writes outside "},
                                            {"changes_input", "changes an input"},
                                            {"skips_output", "unwritten"},
                                            {"adds_to_output", "what the output held"},
                                            {"trusts_scratch", "relies on zeroed scratch"},
                                            {"overruns_scratch", "scratch"},
                                            {"shares_a_buffer", "on two threads"},
                                            {"needs_alignment", "crashes"},
                                            {"crashes", "it crashes: Abort"},
                                            {"exits", "ends the process, with status 0"},
                                            {"hangs", "it hangs"},
                                            {"overruns_packing", "outside memory from the host"},
                                            {"fails", "out of steam"}};
    for (int i = 0; i < COUNT(faults); i++) {
        cr_assert_eq(check_broken(faults[i][0]), 1, "%s: %s", faults[i][0], out);
        assert_contains(out, faults[i][1]);
        assert_contains(err, "2 of 2 kernels failed");
        assert_contains(out, "\n  input: f32 ");
        if (strcmp(faults[i][0], "shares_a_buffer") != 0) /* A race needs luck. */
            assert_repeats(faults[i][1]);
    }
}

Test(check, finds_each_breach_of_the_contract_on_sums)
{
    static const char *const faults[][2] = {
        {"drops_small_inputs", "an error is a small share of S"},
        {"leaves_noise", "the result is exactly the bias"},
        {"is_inexact", "sums of whole numbers are exact"},
        {"skips_zero_weights", "should be nan"},
        {"spreads_nan", "is nan, and should be"},
        {"loses_sign", "is inf, and should be -inf"}};
    cr_assert_eq(check_faulty("sloppy", "none", "--small --cases 60 --json"), 0, "%s%s", out, err);
    assert_json("j['kernels'][0]['hard'] >= 60");
    for (int i = 0; i < COUNT(faults); i++) {
        cr_assert_eq(check_faulty("sloppy", faults[i][0], ""), 1, "%s: %s", faults[i][0], out);
        assert_contains(out, faults[i][1]);
        assert_contains(out, "sum to S = ");
        assert_contains(out, "The data:");
    }
}

Test(check, passes_a_sound_backend_and_fails_if_nothing_was_checked)
{
    cr_assert_eq(check_broken("none"), 0, "%s%s", out, err);
    assert_contains(out, "broken passed, on 300 problems\n");
    assert_contains(err, "activation first: passed\n");
    cr_assert_eq(check_broken("declines_all"), 1);
    assert_contains(err, "nothing was checked");
    assert_contains(out, "not checked; the last refusal: accepted, but did not prepare: never");
    cr_assert_eq(check_broken("misnames_op"), 1);
    assert_contains(err, "kernel 'lost' is ignored: unknown operator 'activate'");
    cr_assert_eq(check_broken("crashes_at_start"), 1);
    assert_contains(err, "while it loads, it crashes");
    assert_complains(1, "there is no absent.so", "opdock check absent.so");
    assert_exits(0, "cp %s/minimal.so . && opdock check minimal.so --small --json", FIXTURES);
    assert_json(
        "j['passed'] and j['kernels'][0]['accepted'] == 150 and j['kernels'][0]['compared'] > 140");
}

Test(check, a_named_file_is_checked_in_place_of_the_enabled_backend_of_its_name)
{
    assert_exits(0, "cp %s/gated_wrongly.so tensor_simd.so", FIXTURES);
    assert_exits(1, "opdock check ./tensor_simd.so --cases 20");
    assert_contains(out, "wrong values");
}

Test(check, an_operator_with_no_reference_gets_all_but_its_values_checked)
{
    assert_prints("not compared: there is no reference kernel; give its schema one",
                  "opdock check %s/gadget.so --small", FIXTURES);
    assert_contains(out, "but the values of 2 of its 4 kernels are not fully judged");
    assert_contains(out, "passed, as a step around the others");
}

Test(check, copes_with_an_operator_whose_inputs_are_all_optional)
{
    assert_exits(0, "opdock check %s/optional.so --small --json", FIXTURES);
    assert_json("j['passed'] and 0 < j['kernels'][0]['accepted']");
}

Test(check, judges_a_new_operator_by_its_examples_and_its_reference)
{
    static const char *const faults[][2] = {
        {"wrong_when_long", "novel:fast: wrong values: state["},
        {"loses_last", "novel:fast: wrong values"},
        {"overstates", "shape is unwritten, or has sizes that do not fit in state"},
        {"bad_lowering", "novel:lowering: wrong values"},
        {"table=9 alpha", "the example \"table=9 alpha\" is invalid: 'alpha' is not NAME=VALUE"},
        {"table=9 index=5:s64 most=1:s64", "is invalid: most is constant, so it needs values"},
        {"table=9x2 index=5:s64 most=1:s64:8", "is invalid: gather: it takes vectors"},
        {"table=9 index=1:s64:9 most=1:s64:8", "an index is out of range"}};
    for (int i = 0; i < COUNT(faults); i++) {
        cr_assert_eq(check_faulty("novel", faults[i][0], ""), 1, "%s: %s", faults[i][0], out);
        assert_contains(out, faults[i][1]);
        assert_repeats(faults[i][1]);
    }
    cr_assert_eq(check_faulty("novel", "none", "--json"), 0, "%s%s", out, err);
    assert_json("j['unjudged'] == 0 and [k['compared'] > 100 and k['large'] > 0 for k in "
                "j['kernels']] == [True] * 4");
    assert_exits(0, "opdock check novel:lowering --op twice -i input=3 --config f.ini");
    assert_exits(1, "opdock check novel_guest --config f.ini");
    assert_contains(out, "novel_guest:idle: wrong values");
    assert_prints("tensor_simd passed, on 20 problems\n",
                  "opdock check tensor_simd:copy --op opdock:gather --cases 20 --config f.ini");
}

Test(check, takes_one_given_problem)
{
    const char *relu = "--op activation -a activation=relu -i input=";
    cr_assert_eq(
        check_faulty("broken", "wrong_tail", "--op activation -a activation=relu -i input=32"), 0,
        "%s%s", out, err);
    assert_exits(1, "opdock check broken --config f.ini %s33:-1", relu);
    assert_repeats("output[32] is -1, and should be 0");
    save("x.npy", tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 17), -0.125));
    assert_exits(1, "opdock check broken --config f.ini %sx.npy", relu);
    assert_contains(out, "output[16] is -0.125");
    assert_exits(0, "opdock check depthwise_simd --op conv2d -i input=1x9x9x16 -i filter=16x1x3x3 "
                    "-a groups=16 -a data_format=NHWC --json");
    assert_json("[(k['kernel'], k['compared'], k['hard'] > 0) for k in j['kernels'] if "
                "k['accepted']] == [('strips', 1, True)]");
    assert_exits(1, "opdock check tensor_simd --op gather -i input=4 -i indices=1:s64:4");
    assert_contains(out, "the problem is invalid");
    write_text("t.ini", "[plugins]\nenable = tensor_simd, reference\n");
    assert_complains(2, "gather needs -i indices",
                     "opdock check tensor_simd --config t.ini --op gather -i input=4");
    assert_complains(2, "needs --op", "opdock check tensor_simd -i input=4");
}

struct build_name {
    char backend[32], isa[16];
};

ParameterizedTestParameters(check, every_bundled_backend_passes)
{
    static struct build_name builds[] = {
        {"dense_simd", "auto"},      {"depthwise_simd", "auto"},   {"tensor_simd", "auto"},
        {"tensor_simd", "baseline"}, {"tensor_simd_wide", "auto"}, {"mkldnn", "auto"},
        {"gemm_cpu", "auto"},        {"reference", "auto"},        {"opencl_image", "auto"}};
    return cr_make_param_array(struct build_name, builds, COUNT(builds));
}

/* Case 28 is the first of a real network's size. */
ParameterizedTest(struct build_name *build, check, every_bundled_backend_passes)
{
    char text[512];
    snprintf(text, sizeof text,
             "[plugins]\npath = %s\n[runtime]\nisa = %s\n[opencl_image]\ndevice = any\n", FIXTURES,
             build->isa);
    write_text("c.ini", text);
    assert_exits(0,
                 "opdock check %s --config c.ini --cases %d --timeout 120 $OPDOCK_TEST_CHECK_FLAGS",
                 build->backend, strcmp(build->backend, "reference") ? 29 : 20);
    cr_assert_null(strstr(out, "not compared"), "%s", out);
    const char *idle = strstr(out, "not checked"); /* Its images never take the plain copy. */
    cr_assert(!idle || (strstr(out, "copy_opencl") && idle > strstr(out, "copy_opencl")), "%s",
              out);
}
