/* opdock run */
#include "../cli.h"
#include "../report.h"
#include "../tensors/results.h"

static void trim(struct loaded_tensor *result, const int64_t *sizes)
{
    if (!take_true_shape(&result->tensor.desc, sizes))
        die("the kernel gave %s a shape that does not fit in %s", result->slot,
            opd_shape_text(&result->tensor.desc).text);
}

void command_run(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_FILES);
    results_open(loaded->outputs, OPD_MAX_SLOTS);
    must(opd_plan_execute(loaded->plan, NULL, loaded->input_memory, loaded->output_memory));
    must(opd_context_synchronize(context));
    for (int i = 1; i < OPD_MAX_SLOTS; i++)
        if (loaded->outputs[i].slot && loaded->outputs[i].flags & OPD_SLOT_TRUE_SHAPE)
            trim(&loaded->outputs[i - 1], loaded->outputs[i].tensor.data);
    results_save(loaded->outputs, OPD_MAX_SLOTS);
    const opd_plan_info *plan = opd_plan_describe(loaded->plan);
    if (args->json)
        json_print(json_pack("{so so so}", "backend", json_text(plan->backend), "kernel",
                             json_text(plan->kernel), "outputs",
                             json_results(loaded->outputs, OPD_MAX_SLOTS)),
                   stdout);
    else
        results_print(loaded->outputs, OPD_MAX_SLOTS);
    loaded_op_destroy(loaded);
}
