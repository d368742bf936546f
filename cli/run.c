/* opdock run */
#include "cli.h"
#include "job.h"
#include "npy.h"
#include "output_file.h"
#include "report.h"

static void print_summary(const struct job_tensor *output)
{
    const opd_desc *desc = &output->tensor.desc;
    const struct summary summary = tensor_summarize(&output->tensor);
    say("%s: %s %s", output->slot, shape_text(desc).chars, opd_dtype_name(desc->dtype));
    if (desc_bytes(desc))
        say(", min %g, max %g, mean %g", summary.min, summary.max, summary.mean);
    if (summary.nans)
        say(", %zu NaN", summary.nans);
    say("\n");
}

static void print_json(const struct job *job)
{
    const opd_plan_info *plan = opd_plan_describe(job->plan);
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_string(&json, "backend", plan->backend);
    json_string(&json, "kernel", plan->kernel);
    json_open(&json, "outputs", '[');
    for (const struct job_tensor *output = job->outputs; output < job->outputs + OPD_MAX_SLOTS;
         output++) {
        if (!output->slot)
            continue;
        const opd_desc *desc = &output->tensor.desc;
        const struct summary summary = tensor_summarize(&output->tensor);
        json_open(&json, NULL, '{');
        json_string(&json, "slot", output->slot);
        json_string(&json, "file", output->path);
        json_string(&json, "dtype", opd_dtype_name(desc->dtype));
        json_open(&json, "shape", '[');
        for (int i = 0; i < desc->rank; i++)
            json_number(&json, NULL, (double)desc->dims[i]);
        json_close(&json, ']');
        json_number(&json, "min", summary.min);
        json_number(&json, "max", summary.max);
        json_number(&json, "mean", summary.mean);
        json_number(&json, "nans", (double)summary.nans);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

void command_run(opd_context *context, const struct args *args)
{
    struct job *job = job_create(context, args, NEEDS_FILES);
    /* A file that cannot be written is better found before the work than after it. */
    FILE *files[OPD_MAX_SLOTS] = {NULL};
    for (int i = 0; i < OPD_MAX_SLOTS; i++) {
        const struct job_tensor *output = &job->outputs[i];
        if (output->path && !npy_type_code(output->tensor.desc.dtype))
            die("cannot write %s: NumPy has no %s", output->path,
                opd_dtype_name(output->tensor.desc.dtype));
        files[i] = output->path ? output_file_open(output->path) : NULL;
    }
    must(opd_plan_execute(job->plan, NULL, job->input_memory, job->output_memory));
    must(opd_context_synchronize(context));
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        if (files[i])
            npy_write(files[i], &job->outputs[i].tensor);
    output_files_commit();

    if (args->json)
        print_json(job);
    for (int i = 0; !args->json && i < OPD_MAX_SLOTS; i++)
        if (job->outputs[i].slot && !job->outputs[i].path)
            print_summary(&job->outputs[i]);
    job_destroy(job);
}
