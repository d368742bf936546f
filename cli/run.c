/* opdock run */
#include "cli.h"
#include "report.h"
#include "results.h"

void command_run(opd_context *context, const struct args *args)
{
    struct job *job = job_create(context, args, NEEDS_FILES);
    results_open(job->outputs, OPD_MAX_SLOTS);
    must(opd_plan_execute(job->plan, NULL, job->input_memory, job->output_memory));
    must(opd_context_synchronize(context));
    results_save(job->outputs, OPD_MAX_SLOTS);

    struct json json = {0};
    if (args->json) {
        json_open(&json, NULL, '{');
        json_string(&json, "backend", opd_plan_describe(job->plan)->backend);
        json_string(&json, "kernel", opd_plan_describe(job->plan)->kernel);
    }
    results_print(job->outputs, OPD_MAX_SLOTS, args->json ? &json : NULL);
    if (args->json)
        json_close(&json, '}');
    job_destroy(job);
}
