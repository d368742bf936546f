#include "results.h"

#include "../report.h"
#include "npy.h"
#include "output_file.h"

void results_open(struct loaded_tensor *outputs, int count)
{
    for (struct loaded_tensor *output = outputs; output < outputs + count; output++) {
        if (output->path && !npy_type_code(output->tensor.desc.dtype))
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

static void print_summary(const struct loaded_tensor *output)
{
    const opd_desc *desc = &output->tensor.desc;
    const struct summary summary = tensor_summarize(&output->tensor);
    say("%s: %s %s", on_one_line(output->slot).chars, shape_text(desc).chars,
        opd_dtype_name(desc->dtype));
    if (desc_bytes(desc))
        say(", min %g, max %g, mean %g", summary.min, summary.max, summary.mean);
    if (summary.nans)
        say(", %zu NaN", summary.nans);
    say("\n");
}

void json_shape(struct json *json, const char *key, const opd_desc *desc)
{
    json_open(json, key, '[');
    for (int i = 0; i < desc->rank; i++)
        json_number(json, NULL, (double)desc->dims[i]);
    json_close(json, ']');
}

static void json_summary(struct json *json, const struct loaded_tensor *output)
{
    const struct summary summary = tensor_summarize(&output->tensor);
    json_open(json, NULL, '{');
    json_string(json, "slot", output->slot);
    json_string(json, "file", output->path);
    json_string(json, "dtype", opd_dtype_name(output->tensor.desc.dtype));
    json_shape(json, "shape", &output->tensor.desc);
    json_number(json, "min", summary.min);
    json_number(json, "max", summary.max);
    json_number(json, "mean", summary.mean);
    json_number(json, "nans", (double)summary.nans);
    json_close(json, '}');
}

void results_print(const struct loaded_tensor *outputs, int count, struct json *json)
{
    if (json)
        json_open(json, "outputs", '[');
    for (const struct loaded_tensor *output = outputs; output < outputs + count; output++)
        if (output->slot && json)
            json_summary(json, output);
        else if (output->slot && !output->path)
            print_summary(output);
    if (json)
        json_close(json, ']');
}
