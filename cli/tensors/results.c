#include "results.h"

#include "../report.h"
#include "npy.h"
#include "output_file.h"

void results_open(struct loaded_tensor *outputs, int count)
{
    for (struct loaded_tensor *output = outputs; output < outputs + count; output++) {
        if (output->path && !*npy_type_code(output->tensor.desc.dtype).text)
            die("cannot write %s: NumPy has no %s", output->path,
                opd_dtype_name(output->tensor.desc.dtype));
        output->file = output->path ? output_file_open(output->path) : NULL;
    }
}

void results_save(const struct loaded_tensor *outputs, int count)
{
    for (const struct loaded_tensor *output = outputs; output < outputs + count; output++)
        if (output->file)
            npy_write(output->file, &output->tensor);
    output_files_commit();
}

void results_print(const struct loaded_tensor *outputs, int count)
{
    for (const struct loaded_tensor *output = outputs; output < outputs + count; output++) {
        if (!output->slot || output->path)
            continue;
        const opd_desc *desc = &output->tensor.desc;
        const struct summary summary = tensor_summarize(&output->tensor);
        say("%s: %s %s", on_one_line(output->slot).text, opd_shape_text(desc).text,
            opd_dtype_name(desc->dtype));
        if (desc_bytes(desc))
            say(", min %g, max %g, mean %g", summary.min, summary.max, summary.mean);
        if (summary.nans)
            say(", %zu NaN", summary.nans);
        say("\n");
    }
}

json_t *json_shape(const opd_desc *desc)
{
    json_t *sizes = json_array();
    for (int i = 0; i < desc->rank; i++)
        json_array_append_new(sizes, json_integer(desc->dims[i]));
    return sizes;
}

static json_t *json_summary(const struct loaded_tensor *output)
{
    const opd_desc *desc = &output->tensor.desc;
    const struct summary summary = tensor_summarize(&output->tensor);
    return json_pack("{so so ss so so so so sI}", "slot", json_text(output->slot), "file",
                     json_text(output->path), "dtype", opd_dtype_name(desc->dtype), "shape",
                     json_shape(desc), "min", json_double(summary.min), "max",
                     json_double(summary.max), "mean", json_double(summary.mean), "nans",
                     (json_int_t)summary.nans);
}

json_t *json_results(const struct loaded_tensor *outputs, int count)
{
    json_t *summaries = json_array();
    for (const struct loaded_tensor *output = outputs; output < outputs + count; output++)
        if (output->slot)
            json_array_append_new(summaries, json_summary(output));
    return summaries;
}
