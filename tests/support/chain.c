#include "chain.h"

const char *run_link(opd_context *context, struct job job, struct held *held, bool is_last)
{
    const opd_desc any = {sizeof any, .layout = OPD_ANY, .rank = OPD_INFER_RANK};
    struct job_memory memory = job_memory(context, &job);
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    assert_ok(job_op(context, &job, NULL, &op) ||
              (held->memory && opd_op_set_tensor(op, "input", &held->desc)) ||
              (!is_last && opd_op_set_tensor(op, "output", &any)) || opd_plan_create(op, &plan));
    struct held next = {*opd_plan_tensor(plan, "output"), NULL};
    if (!is_last) {
        assert_ok(opd_memory_allocate(context, &next.desc, &next.memory));
        memory.outputs[0] = next.memory;
    }
    memory.inputs[0] = held->memory ? held->memory : memory.inputs[0];
    assert_ok(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
    const char *steps = steps_text(plan);
    opd_memory_release(context, &held->desc, held->memory);
    *held = next;
    opd_plan_destroy(plan);
    opd_op_destroy(op);
    return steps;
}

const struct tensor *link_up(opd_context *context, struct job *links, int count)
{
    for (int i = 0; i < count; i++) {
        if (i)
            job_set(&links[i], "input", INPUT, job_get(&links[i - 1], "output"));
        job_run(context, &links[i], "reference");
    }
    const struct tensor *expected = job_get(&links[count - 1], "output");
    job_set(&links[count - 1], "output", OUTPUT, tensor_new(&expected->desc));
    return expected;
}
