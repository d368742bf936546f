/* opdock run */
#include "../cli.h"
#include "../tensors/results.h"

void command_run(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_FILES);
    results_open(loaded->outputs, OPD_MAX_SLOTS);
    must(opd_plan_execute(loaded->plan, NULL, loaded->input_memory, loaded->output_memory));
    must(opd_context_synchronize(context));
    for (struct loaded_tensor *t = loaded->outputs; t + 1 < loaded->outputs + OPD_MAX_SLOTS; t++)
        if (t[1].slot && t[1].flags & OPD_SLOT_TRUE_SHAPE &&
            !take_true_shape(&t->tensor.desc, t[1].tensor.data))
            die("the kernel gave %s a shape that does not fit in %s", t->slot,
                opd_shape_text(&t->tensor.desc).text);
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
