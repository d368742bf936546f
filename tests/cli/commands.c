#include "files.h"

TestSuite(cli, .init = enter_sandbox, .fini = leave_sandbox);

#define DEPTHWISE "conv2d -i input=1x16x8x8 -i filter=16x1x3x3 -a groups=16"

Test(cli, run_computes_what_the_library_does)
{
    const struct conv conv = {2, 2, 3, 4, 2, {{9, 3, 2, 1, 1, 0}, {8, 2, 1, 2, 2, 1}}};
    struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    save("b.npy", job_set(&job, "bias", INPUT, tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 8))));
    save("x.npy", job_get(&job, "input"));
    save("w.npy", job_get(&job, "filter"));
    job_attr(&job, "activation=relu");
    opd_context *context = open_context("");
    job_run(context, &job, "reference");
    opd_context_destroy(context);

    const char *run =
        "opdock run conv2d -i input=x.npy -i filter=w.npy -i bias=b.npy -o output=y.npy "
        "-a groups=2 -a strides=2,1 -a dilations=1,2 -a paddings=1,0,2,1 -a activation=relu";
    const struct tensor *expected = job_get(&job, "output");
    assert_exits(0, "%s", run);
    cr_assert(!*out && !*err, "%s%s", out, err);
    cr_assert_leq(relative_error(load("y.npy", &expected->desc), expected), 2e-5);

    static const int to_nhwc[] = {0, 2, 3, 1};
    expected = tensor_transposed(expected, to_nhwc);
    assert_exits(0, "%s -a output_format=NHWC", run);
    cr_assert_leq(relative_error(load("y.npy", &expected->desc), expected), 2e-5);
    save("x.npy", tensor_transposed(job_get(&job, "input"), to_nhwc));
    assert_exits(0, "%s -a data_format=NHWC --threads 1", run);
    cr_assert_leq(relative_error(load("y.npy", &expected->desc), expected), 2e-5);
}

Test(cli, run_summarizes_what_it_does_not_save)
{
    save("x.npy", tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 2, 2), VALUES(-1, 1, 2, 5)));
    assert_exits(0, "opdock run activation -i input=x.npy -a activation=relu");
    cr_assert_str_eq(out, "output: 2x2 f32, min 0, max 5, mean 2\n");
    assert_exits(0, "opdock run sum -i input0=x.npy -i input1=x.npy --json");
    assert_json("j['outputs'][0]['max'] == 10 and j['outputs'][0]['shape'] == [2, 2]");
}

Test(cli, an_output_option_that_would_do_nothing_is_refused)
{
    assert_exits(0, "opdock explain matmul -i a=2x2 -i b=2x2 -a output_dtype=f32");
    assert_complains(2, "no choice of output_dtype",
                     "opdock explain matmul -i a=2x2 -i b=2x2 -a output_dtype=f16");
    assert_complains(2, "no output of matmul is an image",
                     "opdock explain matmul -i a=2x2 -i b=2x2 -a output_format=NHWC");
}

Test(cli, a_failed_run_leaves_the_earlier_output)
{
    save("x.npy", tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 300, 300)));
    write_text("y.npy", "earlier");
    assert_complains(1, "cannot write",
                     "ulimit -f 100; opdock run activation -i input=x.npy -o output=y.npy");
    assert_exits(0, "cat y.npy; ls -A | grep opdock; true");
    cr_assert_str_eq(out, "earlier");
}

Test(cli, explain_shows_why_one_ini_line_changes_the_backend)
{
    assert_prints("selected as depthwise_conv2d, runs on depthwise_simd:strips",
                  "opdock explain " DEPTHWISE);
    assert_contains(out, "input from NCHW to NHWC");
    write_text("a.ini", "[priority]\ndepthwise_conv2d = gemm_cpu\n");
    assert_prints("runs on gemm_cpu:im2col_nchw", "opdock explain --config a.ini " DEPTHWISE);
    assert_contains(out, "[priority] depthwise_conv2d, a.ini:2");
    assert_exits(0, "opdock explain --json --backend gemm_cpu:im2col_nhwc " DEPTHWISE);
    assert_json("(j['backend'], j['kernel']) == ('gemm_cpu', 'im2col_nhwc')");
}

Test(cli, a_named_backend_is_loaded_if_need_be)
{
    write_text("a.ini", "[plugins]\nenable = tensor_simd\n");
    assert_complains(1, "no enabled backend has a kernel",
                     "opdock explain --config a.ini " DEPTHWISE);
    assert_prints("runs on reference",
                  "opdock explain --config a.ini --backend reference " DEPTHWISE);
}

Test(cli, bench_compares_every_kernel_that_accepts)
{
    assert_exits(0, "opdock bench --all --json " DEPTHWISE);
    assert_json("j['backend'] == 'depthwise_simd' and j['min_ms'] <= j['median_ms'] and "
                "{'strips', 'im2col_nchw', 'im2col_nhwc', 'loops'} <= {c['kernel'] for c in "
                "j['candidates']}");
}

Test(cli, plugins_says_what_is_loaded_and_why_not)
{
    write_text("a.ini", "[plugins]\npath = " FIXTURES "\nenable = moody, future\n");
    assert_prints("moody loaded 2.5 willing", "opdock plugins --config a.ini | tr -s ' '");
    assert_contains(out, "gemm_cpu not loaded - not in [plugins] enable");
    assert_contains(err, "warning: a.ini:3: backend 'future' is skipped");
    assert_exits(0, "opdock plugins --config a.ini --json");
    assert_json("'ABI version 2' in j['backends'][1]['detail'] and not j['backends'][1]['loaded']");
}

Test(cli, ops_lists_a_plugins_operator_with_the_rest)
{
    write_text("a.ini", "[plugins]\npath = " FIXTURES "\nenable = gadget, gemm_cpu\n");
    assert_exits(0, "opdock ops --config a.ini --json");
    assert_json(
        "{'conv2d', 'conv3d', 'depthwise_conv2d', 'scale'} <= {op['name'] for op in j['ops']}");
    assert_prints("input, filter, [bias], [residual]", "opdock ops conv3d");
    assert_contains(out, "residual_weight");
    assert_contains(out, "gemm_cpu:vol2col_ndhwc");
}

Test(cli, a_plugins_operator_may_take_a_name_read_a_constant_and_find_its_shape)
{
    configure_commands("[plugins]\nenable = novel, reference");
    const char *origin =
                   "defined by the plugin novel, which has taken the name over from opdock:gather",
               *problem = "gather -i table=3:1,-2,3 -i index=3:s64:2,1,0 -i most=scalar:s64";
    assert_prints("state: 2 f32, min 1, max 3", "opdock run %s:9", problem);
    assert_complains(2, "reads the values of most", "opdock explain %s", problem);
    assert_prints(origin, "opdock explain %s:9", problem);
    assert_exits(0, "opdock bench %s:9 --json", problem);
    assert_json("(j['defined_by'], j['replaces']) == ('novel', 'opdock:gather')");
    assert_prints(origin, "opdock ops gather && opdock ops opdock:matmul");
    assert_contains(out, "most must be constant");
    assert_contains(out, "shape gets the true shape of state");
}

Test(cli, wrong_usage_exits_with_2_and_a_failure_with_1)
{
    static const struct {
        int status;
        const char *arguments, *message;
    } table[] = {{2, "", "Usage:"},
                 {2, "walk", "unknown command 'walk'"},
                 {2, "run", "needs an operator"},
                 {2, "run conv2", "the nearest is 'conv2d'"},
                 {2, "run " DEPTHWISE, "run needs a .npy file"},
                 {2, "explain conv2d -i input=1x1x3x3", "needs -i filter"},
                 {2, "explain " DEPTHWISE " -a stride=2", "the nearest is 'strides'"},
                 {2, "explain " DEPTHWISE " --threads many", "--threads takes a number"},
                 {2, "explain " DEPTHWISE " --fast", "unknown option '--fast'"},
                 {2, "explain sum -i input0=3:u8:0..256", "nor LOW..HIGH or a list in u8"},
                 {2, "explain sum -i input0=3:1,2", "2 values do not fill the shape 3"},
                 {1, "explain " DEPTHWISE " -a dilations=9", "spans 19"},
                 {1, "run activation -i input=absent.npy", "cannot open absent.npy"},
                 {1, "plugins --config absent.ini", "cannot open absent.ini"}};
    for (int i = 0; i < COUNT(table); i++) {
        assert_complains(table[i].status, table[i].message, "opdock %s", table[i].arguments);
        cr_assert_str_empty(out);
    }
}

Test(cli, a_gradient_accumulates_onto_what_is_given)
{
    const opd_desc *one = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1),
                   *row = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 2);
    save("x.npy", tensor_of(row, VALUES(2, 3)));
    save("w.npy", tensor_full(one, 10));
    const char *run = "opdock run conv2d_grad -i input=x.npy -i filter=w.npy -i output_grad=x.npy";
    assert_prints("input_grad: 1x1x1x2 f32, min 20, max 30", "%s", run);
    assert_contains(out, "bias_grad: 1 f32, min 5");
    assert_exits(0, "%s -a accumulate=true -i filter_grad=w.npy -o filter_grad=dw.npy", run);
    assert_values(load("dw.npy", one), VALUES(23), 0);
    assert_complains(1, "x.npy is 1x1x1x2 f32, but filter_grad is 1x1x1x1 f32",
                     "%s -a accumulate=true -i filter_grad=x.npy -o filter_grad", run);
    assert_exits(2, "%s -i filter_grad=w.npy", run);
    assert_exits(2, "%s -o input_grad=g.npy -o filter_grad=g.npy", run);
}

Test(cli, scales_and_zero_points_are_attributes)
{
    const opd_desc *pair = OPD_DESC(OPD_F32, OPD_NCHW, 1, 2, 1, 1);
    save("x.npy", tensor_full(OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 1, 1), 13));
    save("w.npy", tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 2, 1, 1, 1), -4));
    const char *run = "opdock run conv2d -i input=x.npy -i filter=w.npy -o output=y.npy -a "
                      "input_scale=0.5 -a input_zero_point=3";
    assert_exits(0, "%s -a filter_scale=1,2 -a output_dtype=f32", run);
    assert_values(load("y.npy", pair), VALUES(-20, -40), 0);
    assert_exits(0, "opdock run reorder -i input=y.npy -o output=q.npy -a output_dtype=u8 -a "
                    "output_scale=4,10 -a output_zero_point=100 -a output_format=NHWC");
    assert_values(load("q.npy", OPD_DESC(OPD_U8, OPD_NCHW, 1, 1, 1, 2)), VALUES(95, 96), 0);
    assert_exits(0, "%s -a output_scale=2 -a output_zero_point=50", run);
    assert_values(load("y.npy", OPD_DESC(OPD_U8, OPD_NCHW, 1, 2, 1, 1)), VALUES(40, 40), 0);
    assert_complains(1, "3 scales do not fit axis 0 of shape 2x1x1x1", "%s -a filter_scale=1,2,3",
                     run);
    assert_exits(2, "%s -a output_zero_point=0.5", run);
    assert_complains(2, "the slot residual is empty", "%s -a residual_scale=2", run);

    save("x.npy", tensor_of(OPD_DESC(OPD_U8, OPD_NCHW, 1, 2, 1, 1), VALUES(5, 23)));
    save("w.npy", tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 1, 1, 2, 2), 1));
    assert_exits(
        0, "%s -a groups=2 -a filter_format=HWCM -a filter_scale=1,2,3,4 -a output_dtype=f32", run);
    assert_values(load("y.npy", OPD_DESC(OPD_F32, OPD_NCHW, 1, 4, 1, 1)), VALUES(1, 2, 30, 40), 0);
}

Test(cli, a_pools_state_travels_in_a_file)
{
    const opd_desc *square = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 2, 2);
    save("x.npy", tensor_of(square, VALUES(1, 2, 9, 3)));
    assert_exits(0,
                 "opdock run pool2d -a kernel=2 -i input=x.npy -o output=y.npy -o state=s.npy && "
                 "opdock run pool2d_grad -a kernel=2 -i input=x.npy -i output_grad=y.npy -i "
                 "state=s.npy -o input_grad=dx.npy");
    assert_values(load("dx.npy", square), VALUES(0, 0, 9, 0), 0);
}
