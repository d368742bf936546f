/* opdock run */
#include "../cli.h"
#include "../report.h"
#include "../tensors/results.h"

void command_run(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_FILES);
    results_open(loaded->outputs, OPD_MAX_SLOTS);
    must(opd_plan_execute(loaded->plan, NULL, loaded->input_memory, loaded->output_memory));
    must(opd_context_synchronize(context));
    results_save(loaded->outputs, OPD_MAX_SLOTS);

    struct json json = {0};
    if (args->json) {
        json_open(&json, NULL, '{');
        json_string(&json, "backend", opd_plan_describe(loaded->plan)->backend);
        json_string(&json, "kernel", opd_plan_describe(loaded->plan)->kernel);
    }
    results_print(loaded->outputs, OPD_MAX_SLOTS, args->json ? &json : NULL);
    if (args->json)
        json_close(&json, '}');
    loaded_op_destroy(loaded);
}
