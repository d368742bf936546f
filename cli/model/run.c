/* opdock run, for a model. */
#include "../cli.h"
#include "../report.h"
#include "../results.h"
#include "classes.h"
#include "model_job.h"

static const struct tensor *first_asked_for(const struct model_job *job)
{
    const struct job_tensor *output = job->outputs;
    while (!output->slot)
        output++;
    return &output->tensor;
}

void model_run(opd_context *context, const struct args *args)
{
    struct model_job job = model_job_create(context, args, NEEDS_FILES);
    const bool classifies = args->top || args->labels;
    struct classes classes = {0};
    if (classifies)
        classes = classes_read(args, &first_asked_for(&job)->desc);
    results_open(job.outputs, job.output_count);
    must(opd_network_run(job.network, job.input_memory, job.output_memory));
    results_save(job.outputs, job.output_count);

    struct json object = {0}, *json = args->json ? &object : NULL;
    if (json)
        json_open(json, NULL, '{');
    if (json || !classifies)
        results_print(job.outputs, job.output_count, json);
    if (classifies)
        classes_print(&classes, first_asked_for(&job), json);
    if (json)
        json_close(json, '}');
    classes_free(&classes);
    model_job_destroy(&job);
}
