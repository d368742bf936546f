/* What a plugin can add besides kernels: an operator, a device and a private layout. */
#include "../support/asserts.h"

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

/* Runs `scale` into its kernel's own form, and `second` from there to the host. */
static const char *chain(const char *kernel, const char *second, const double *expected)
{
    opd_context *context = open_context(WITH_GADGET);
    struct job job = scale_job(OPD_NCHW);
    const opd_desc any = {sizeof any, .layout = OPD_ANY, .rank = OPD_INFER_RANK};
    opd_op *ops[2] = {0};
    opd_plan *plans[2] = {0};
    void *between = NULL;
    assert_ok(job_op(context, &job, kernel, &ops[0]) || opd_op_set_tensor(ops[0], "output", &any) ||
              opd_plan_create(ops[0], &plans[0]));
    const opd_desc *own = opd_plan_tensor(plans[0], "output");
    cr_assert(own->place == opd_context_place(context, "gadget") || own->layout == OPD_PRIVATE);
    cr_assert_str_eq(steps_text(plans[0]), "reorder:gadget scale:gadget");

    const bool scales = strcmp(second, "scale") == 0;
    job.op = second;
    snprintf(job.attrs, sizeof job.attrs, scales ? "factor=-1" : "activation=relu6");
    assert_ok(job_op(context, &job, scales ? kernel : NULL, &ops[1]) ||
              opd_op_set_tensor(ops[1], "input", own) || opd_plan_create(ops[1], &plans[1]) ||
              opd_memory_allocate(context, own, &between) ||
              opd_plan_execute(plans[0], NULL, (const void *[]){job.operands[0].tensor->data},
                               &between) ||
              opd_plan_execute(plans[1], NULL, (const void *[]){between},
                               &job.operands[1].tensor->data) ||
              opd_context_synchronize(context));
    assert_values(job_get(&job, "output"), expected, 0);
    const char *steps = steps_text(plans[1]);
    opd_memory_release(context, own, between);
    for (int i = 0; i < 2; i++) {
        opd_plan_destroy(plans[i]);
        opd_op_destroy(ops[i]);
    }
    opd_context_destroy(context);
    return steps;
}

Test(place, tensors_stay_in_a_kernels_own_form_between_operators)
{
    static const char *const kernels[] = {"gadget:device", "gadget:reversed"};
    for (int i = 0; i < COUNT(kernels); i++) {
        cr_assert_str_eq(chain(kernels[i], "scale", VALUES(-3, -6, -9, -12)),
                         "scale:gadget reorder:gadget");
        cr_assert_str_eq(chain(kernels[i], "activation", VALUES(3, 6, 6, 6)),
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
