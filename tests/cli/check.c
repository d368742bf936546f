/* opdock check: on backends that are broken on purpose, and on all of ours. */
#include "../support/opencl.h"

#include <criterion/parameterized.h>

TestSuite(check, .init = start_opencl, .fini = leave_sandbox);

static int check_broken(const char *fault)
{
    char text[512];
    snprintf(text, sizeof text, "[plugins]\npath = %s\n[broken]\nfault = %s\n", FIXTURES, fault);
    write_text("b.ini", text);
    return shell("opdock check broken --config b.ini --timeout %d",
                 strcmp(fault, "hangs") ? 60 : 1);
}

Test(check, finds_each_kind_of_fault_and_its_command_finds_it_again)
{
    static const char *const faults[][2] = {{"wrong_value", "wrong values: output["},
                                            {"wrong_tail", "wrong values"},
                                            {"loses_nan", "should be NaN"},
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
        char command[512];
        cr_assert_eq(sscanf(strstr(out, "To repeat it: "), "To repeat it: %511[^\n]", command), 1);
        if (strcmp(faults[i][0], "shares_a_buffer") == 0) /* A race needs luck. */
            continue;
        assert_exits(1, "%s", command);
        assert_contains(out, faults[i][1]);
        assert_contains(err, "1 of 1 kernels failed");
    }
}

static int check_sloppy(const char *fault)
{
    char text[512];
    snprintf(text, sizeof text, "[plugins]\npath = %s\n[sloppy]\nfault = %s\n", FIXTURES, fault);
    write_text("s.ini", text);
    return shell("opdock check sloppy --config s.ini --small --cases 60 --json");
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
    cr_assert_eq(check_sloppy("none"), 0, "%s%s", out, err);
    assert_json("j['kernels'][0]['hard'] >= 60");
    for (int i = 0; i < COUNT(faults); i++) {
        cr_assert_eq(check_sloppy(faults[i][0]), 1, "%s: %s", faults[i][0], out);
        assert_contains(out, faults[i][1]);
        assert_contains(out, "sum to S = ");
        assert_contains(out, "The data:");
    }
}

Test(check, passes_a_sound_backend_and_fails_if_nothing_was_checked)
{
    cr_assert_eq(check_broken("none"), 0, "%s%s", out, err);
    assert_contains(out, "broken passed, on 300 problems");
    cr_assert_eq(check_broken("declines_all"), 1);
    assert_contains(err, "nothing was checked");
    assert_contains(out, "not checked; the last refusal: accepted, but did not prepare: never");
    cr_assert_eq(check_broken("misnames_op"), 1);
    assert_contains(err, "kernel 'lost' is ignored: unknown operator 'activate'");
    cr_assert_eq(check_broken("crashes_at_start"), 1);
    assert_contains(err, "while it loads, it crashes");
    assert_exits(1, "opdock check absent.so");
    assert_contains(err, "there is no absent.so");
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
    assert_exits(0, "opdock check %s/gadget.so --small", FIXTURES);
    assert_contains(out, "not compared: there is no reference kernel");
    assert_contains(out, "passed, as a step around the others");
}

Test(check, copes_with_an_operator_whose_inputs_are_all_optional)
{
    assert_exits(0, "opdock check %s/optional.so --small --json", FIXTURES);
    assert_json("j['passed'] and 0 < j['kernels'][0]['accepted']");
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
