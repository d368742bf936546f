/* opencl_image around its kernels: residence, caches, tuning and failures. */
#include "../../support/chain.h"
#include "../../support/opencl.h"

#include <sys/wait.h>
#include <unistd.h>

TestSuite(opencl_runtime, .init = start_opencl, .fini = leave_sandbox);

static struct job layer(struct conv conv)
{
    struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    job_set(&job, "bias", CONSTANT,
            tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, conv.groups * conv.group_out)));
    return job;
}

static struct job small_layer(void)
{
    return layer(conv_square(1, 8, 8, 12, 1));
}

Test(opencl_runtime, a_network_stays_on_the_device_with_no_copy_or_wait)
{
    opd_context *context = open_opencl("");
    const opd_desc *image = OPD_DESC(OPD_F32, OPD_NCHW, 1, 6, 5, 5);
    struct job links[] = {
        layer(conv_square(1, 3, 6, 10, 3)),
        {"pool2d", "kernel=2", {{"output", tensor_new(image), OUTPUT}}},
        layer(conv_square(6, 1, 1, 5, 3)),
        {"activation", "activation=sigmoid", {{"output", tensor_new(image), OUTPUT}}},
        layer(conv_square(1, 6, 7, 5, 1))};
    const struct tensor *expected = link_up(context, links, COUNT(links));
    struct held held = {0};
    for (int i = 0; i < COUNT(links); i++) {
        const int waits = driver.waits, weights = job_get(&links[i], "filter") ? 2 : 0;
        const char *steps = run_link(context, links[i], &held, i == COUNT(links) - 1);
        const bool at_an_end = i == 0 || i == COUNT(links) - 1;
        cr_assert_eq(strstr(steps, "reorder") != NULL, at_an_end, "%s", steps);
        cr_assert_eq(driver.waits - waits, weights + at_an_end, "link %d", i);
    }
    cr_assert_leq(relative_error(job_get(&links[4], "output"), expected), 2e-5);
    opd_context_destroy(context);
}

Test(opencl_runtime, an_image_can_be_its_own_residual_and_go_to_a_device_buffer)
{
    opd_context *context = open_opencl("");
    struct job first = small_layer(), second = small_layer();
    job_run(context, &first, "reference");
    job_set(&second, "residual", INPUT, job_get(&first, "output"));
    job_run(context, &second, "reference");
    struct held held = {0};
    run_link(context, first, &held, false);

    opd_desc buffer = *OPD_DESC(OPD_F32, OPD_NHWC, 1, 8, 12, 12);
    struct tensor *actual = tensor_new(&buffer);
    buffer.place = held.desc.place;
    opd_op *conv = NULL, *copy = NULL;
    void *memory = NULL;
    assert_ok(
        job_op(context, &second, NULL, &conv) || opd_op_set_tensor(conv, "residual", &held.desc) ||
        opd_op_set_tensor(conv, "output", &held.desc) ||
        opd_op_run(conv, (const void *[]){job_get(&second, "input")->data, NULL, NULL, held.memory},
                   &held.memory));
    assert_ok(opd_memory_allocate(context, &buffer, &memory) ||
              opd_op_create(context, "reorder", &copy) ||
              opd_op_set_tensor(copy, "input", &held.desc) ||
              opd_op_set_tensor(copy, "output", &buffer) ||
              opd_op_run(copy, (const void *[]){held.memory}, &memory) ||
              opd_op_set_tensor(copy, "input", &buffer) ||
              opd_op_set_tensor(copy, "output", &actual->desc) ||
              opd_op_run(copy, (const void *[]){memory}, &actual->data));
    cr_assert_leq(relative_error(actual, job_get(&second, "output")), 2e-5);
    opd_memory_release(context, &buffer, memory);
    opd_memory_release(context, &held.desc, held.memory);
    opd_op_destroy(conv);
    opd_op_destroy(copy);
    opd_context_destroy(context);
}

Test(opencl_runtime, weights_are_packed_and_programs_built_once)
{
    const struct job job = small_layer();
    for (int i = 0; i < 2; i++) {
        opd_context *context = open_opencl("");
        const struct job_memory memory = job_memory(context, &job);
        opd_op *op = NULL;
        assert_ok(job_op(context, &job, NULL, &op) ||
                  opd_op_run(op, memory.inputs, memory.outputs));
        const struct driver before = driver;
        assert_ok(opd_op_run(op, memory.inputs, memory.outputs));
        cr_assert(driver.launches == before.launches + 3 && driver.images == before.images);
        assert_ok(opd_op_set(op, "activation", "relu") ||
                  opd_op_run(op, memory.inputs, memory.outputs));
        cr_assert_eq(driver.launches, before.launches + 6);
        cr_assert_eq(driver.compiles, 2);
        opd_op_destroy(op);
        opd_context_destroy(context);
        assert_exits(0, "rm -r cache/opdock || true");
    }
}

/* Runs a layer in a process of its own, and returns its counts. */
static struct driver in_a_new_process(const char *settings)
{
    int ends[2], status = -1;
    struct driver counts = {0};
    cr_assert_eq(pipe(ends), 0);
    const struct job job = small_layer();
    const pid_t child = fork();
    if (child == 0) {
        char text[256];
        snprintf(text, sizeof text, OPENCL_FIRST "%s\n[runtime]\nthreads = 1", settings);
        const opd_options options = test_options(text);
        opd_context *context = NULL;
        struct job expected = job;
        const struct tensor *actual = job_get(&job, "output");
        job_set(&expected, "output", OUTPUT, tensor_clone(actual));
        _exit(opd_context_create(&options, &context) || job_try(context, &job, "opencl_image") ||
              job_try(context, &expected, "reference") ||
              relative_error(actual, job_get(&expected, "output")) > 2e-5 ||
              write(ends[1], &driver, sizeof driver) != sizeof driver);
    }
    cr_assert(waitpid(child, &status, 0) == child && status == 0 &&
              read(ends[0], &counts, sizeof counts) == sizeof counts);
    return counts;
}

Test(opencl_runtime, a_second_process_compiles_nothing_and_a_bad_cache_only_costs_time)
{
    cr_assert_eq(in_a_new_process("").compiles, 2);
    cr_assert_eq(in_a_new_process("").compiles, 0);
    assert_exits(0, "truncate -s -100 cache/opdock/opencl/*");
    cr_assert_eq(in_a_new_process("").compiles, 2);
    assert_exits(0, "for f in cache/opdock/opencl/*; do printf damage | dd of=$f bs=1 seek=500 "
                    "conv=notrunc; done");
    cr_assert_eq(in_a_new_process("").compiles, 2);
    cr_assert_eq(in_a_new_process("").compiles, 0);
    assert_exits(0,
                 "rm -r cache/opdock && touch cache/opdock"); /* Not even root can write there. */
    cr_assert_eq(in_a_new_process("").compiles, 2);
}

Test(opencl_runtime, groups_are_timed_only_on_request_and_only_once)
{
    cr_assert_eq(in_a_new_process("").timed_launches, 0);
    cr_assert_gt(in_a_new_process("tune = true").timed_launches, 20);
    cr_assert_eq(in_a_new_process("tune = true").timed_launches, 0);
}

Test(opencl_runtime, groups_are_timed_after_the_work_that_is_queued)
{
    opd_context *context = open_opencl("tune = true");
    struct held held = {0};
    run_link(context, small_layer(), &held, false);
    cr_assert_gt(driver.unfinished, 0);
    driver.timed_launches = 0;
    const struct conv other = conv_square(1, 8, 8, 12, 1);
    const struct job job = conv_job(&other, OPD_F32, OPD_NHWC);
    assert_selects(context, &job, "opencl_image");
    cr_assert(driver.timed_launches > 0 && driver.timed_too_early == 0);
    opd_memory_release(context, &held.desc, held.memory);
    opd_context_destroy(context);
}

Test(opencl_runtime, it_is_not_started_unless_enabled)
{
    opd_context_destroy(open_context(""));
    assert_exits(1, "grep 'opencl_image\\|libpocl' /proc/%d/maps", getpid());
    opd_context_destroy(open_opencl(""));
    assert_exits(0, "grep libpocl /proc/%d/maps", getpid());
}

static void assert_skipped(const char *settings, const char *cause)
{
    char text[512];
    snprintf(text, sizeof text, OPENCL_FIRST "%s", settings);
    opd_context *context = open_context(text);
    const struct job job = small_layer();
    assert_matches_reference(context, &job, NULL, 2e-5);
    assert_contains(warnings, cause);
    cr_assert_eq(strchr(warnings, '\n'), warnings + strlen(warnings) - 1, "%s", warnings);
    opd_context_destroy(context);

    snprintf(text, sizeof text,
             OPENCL_FIRST "%s\n[priority]\nconv2d = opencl_image\n[runtime]\nfallback = false",
             settings);
    context = open_context(text);
    assert_fails(job_try(context, &job, NULL), OPD_DECLINED, cause);
    opd_context_destroy(context);
}

Test(opencl_runtime, no_driver_is_one_warning)
{
    setenv("OCL_ICD_VENDORS", in_sandbox("."), 1);
    assert_skipped("", "no OpenCL driver is installed");
}

Test(opencl_runtime, no_matching_device_is_one_warning)
{
    assert_skipped("device = abacus", "matches 'device = abacus'; the drivers offer");
}

Test(opencl_runtime, no_image_support_is_one_warning)
{
    driver.fault = NO_IMAGES;
    assert_skipped("", "with no image support");
}

static void assert_next_backend_runs(enum fault fault, struct job job, const char *reason)
{
    driver.fault = fault;
    opd_context *context = open_opencl("");
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    cr_assert_str_eq(opd_plan_describe(plan)->backend, "dense_simd");
    assert_contains(opd_plan_describe(plan)->verdicts[0]->reason, reason);
    assert_matches_reference(context, &job, NULL, 2e-5);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

Test(opencl_runtime, an_image_past_the_limit_goes_to_the_next_backend)
{
    struct conv conv = conv_square(1, 4, 128, 8, 1);
    conv.axis[1].in = 640;
    assert_next_backend_runs(SMALL_IMAGES, layer(conv),
                             "20480 by 8 texels is past the device's limit of 16384");
}

Test(opencl_runtime, a_failed_build_goes_to_the_next_backend_with_its_log)
{
    assert_next_backend_runs(BAD_BUILD, small_layer(), "the compiler is unwell");
    cr_assert_eq(driver.compiles, 2, "one for 1x1 and one for general, whatever the plans");
}

Test(opencl_runtime, a_failed_allocation_goes_to_the_next_backend)
{
    assert_next_backend_runs(NO_MEMORY, small_layer(), "the device is out of memory");
    assert_next_backend_runs(LATE_NO_MEMORY, small_layer(), "the device is out of memory");
}

Test(opencl_runtime, errors_while_running_and_after_a_fork_are_statuses)
{
    opd_context *context = open_opencl("");
    const struct job job = small_layer();
    const struct job_memory memory = job_memory(context, &job);
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    driver.fault = BAD_LAUNCH;
    assert_fails(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs), OPD_DEVICE_FAILURE,
                 "cannot launch a kernel: the device is out of resources");
    driver.fault = BAD_FINISH;
    assert_fails(opd_context_synchronize(context), OPD_DEVICE_FAILURE,
                 "cannot finish the queued work");
    driver.fault = NO_FAULT;
    assert_ok(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));

    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        const bool refuses =
            opd_plan_execute(plan, NULL, memory.inputs, memory.outputs) == OPD_DEVICE_FAILURE &&
            strstr(opd_last_error(), "forked");
        const bool falls_back =
            job_try(context, &job, NULL) == OPD_OK && opd_context_synchronize(context) == OPD_OK;
        opd_plan_destroy(plan);
        opd_context_destroy(context);
        _exit(!refuses || !falls_back);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}
