/* What a plugin can add besides kernels: an operator, a device and a private layout. */
#include "../support/chain.h"

#define WITH_GADGET "[plugins]\nenable = gadget, tensor_simd\n"

static struct job scale_job(opd_layout layout)
{
    const opd_desc *desc = OPD_DESC(OPD_F32, layout, 1, 2, 1, 2);
    return (struct job){"scale",
                        "factor=3",
                        {{"input", tensor_of(desc, VALUES(1, 2, 3, 4)), INPUT},
                         {"output", tensor_new(desc), OUTPUT}}};
}

Test(place, a_plan_takes_tensors_to_the_kernel_and_back)
{
    opd_context *context = open_context(WITH_GADGET);
    for (int i = 0; i < 12; i++) {
        struct job job = scale_job((opd_layout)(i % 3));
        job.operands[0].role = i / 6 ? CONSTANT : INPUT;
        job_run(context, &job, i / 3 % 2 ? "gadget:device" : "gadget:reversed");
        assert_values(job_get(&job, "output"), VALUES(3, 6, 9, 12), 0);
    }
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

/* Runs `scale` into its kernel's own form, and a second operator from there to the host. */
static const char *chain(const char *settings, const char *op, const char *attrs,
                         const double *expected)
{
    opd_context *context = open_context(settings);
    struct job job = scale_job(OPD_NCHW);
    struct held held = {0};
    cr_assert_str_eq(run_link(context, job, &held, false), "reorder:gadget scale:gadget");
    cr_assert(strstr(settings, ":device") ? held.desc.place == opd_context_place(context, "gadget")
                                          : held.desc.layout == OPD_PRIVATE);
    job.op = op;
    snprintf(job.attrs, sizeof job.attrs, "%s", attrs);
    const char *steps = run_link(context, job, &held, true);
    assert_ok(opd_context_synchronize(context));
    assert_values(job_get(&job, "output"), expected, 0);
    opd_context_destroy(context);
    return steps;
}

Test(place, tensors_stay_in_a_kernels_own_form_between_operators)
{
    static const char *const settings[] = {WITH_GADGET "[priority]\nscale = gadget:device",
                                           WITH_GADGET "[priority]\nscale = gadget:reversed"};
    for (int i = 0; i < COUNT(settings); i++) {
        cr_assert_str_eq(chain(settings[i], "scale", "factor=-1", VALUES(-3, -6, -9, -12)),
                         "scale:gadget reorder:gadget");
        cr_assert_str_eq(chain(settings[i], "activation", "activation=relu6", VALUES(3, 6, 6, 6)),
                         "reorder:gadget activation:tensor_simd");
    }
}

Test(place, a_plugins_errors_reach_the_caller)
{
    opd_context *context = open_context(WITH_GADGET "[gadget]\noverheats = on");
    struct job job = scale_job(OPD_NCHW);
    job.attrs[0] = '\0';
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "scale: factor is not set");
    assert_fails(opd_context_synchronize(context), OPD_DEVICE_FAILURE, "it overheated");
    opd_context_destroy(context);
}
