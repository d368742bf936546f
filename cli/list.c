/* opdock plugins and opdock ops */
#include "cli.h"
#include "op/loaded_op.h"
#include "report.h"

#include <string.h>

static void json_plugins(const opd_context_info *info)
{
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_string(&json, "version", info->version);
    json_string(&json, "config", info->config_path);
    json_string(&json, "tuning_file", info->tuning_path);
    json_number(&json, "threads", info->threads);
    json_open(&json, "backends", '[');
    for (const opd_backend_info *const *at = info->backends; *at; at++) {
        json_open(&json, NULL, '{');
        json_string(&json, "name", (*at)->name);
        json_bool(&json, "enabled", (*at)->enabled);
        json_bool(&json, "loaded", (*at)->loaded);
        json_string(&json, "version", (*at)->version);
        json_string(&json, "path", (*at)->path);
        json_string(&json, "detail", (*at)->detail);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

void command_plugins(opd_context *context, const struct args *args)
{
    const opd_context_info *info = opd_context_describe(context);
    if (args->json) {
        json_plugins(info);
        return;
    }
    say("Config:  %s\nThreads: %d\n\n",
        info->config_path ? info->config_path : "the built-in defaults", info->threads);
    for (const opd_backend_info *const *at = info->backends; *at; at++) {
        const opd_backend_info *backend = *at;
        say("%-16s %-11s %-7s %s\n", backend->name, backend->loaded ? "loaded" : "not loaded",
            *backend->version ? backend->version : "-", backend->detail);
    }
}

static void add_word(struct text *text, const char *separator, const char *word)
{
    const size_t length = strlen(text->chars);
    snprintf(text->chars + length, sizeof text->chars - length, "%s%s", length ? separator : "",
             word);
}

static struct text dtypes_text(uint32_t dtypes)
{
    struct text text = {""};
    for (opd_dtype dtype = OPD_F32; opd_dtype_name(dtype); dtype++)
        if (dtypes & OPD_DTYPE_BIT(dtype))
            add_word(&text, ", ", opd_dtype_name(dtype));
    return text;
}

static struct text values_text(const opd_attr *attr)
{
    static const char *const types[] = {
        [OPD_ATTR_INT] = "integer",    [OPD_ATTR_INTS] = "integers",   [OPD_ATTR_FLOAT] = "number",
        [OPD_ATTR_FLOATS] = "numbers", [OPD_ATTR_BOOL] = "true|false", [OPD_ATTR_CHOICE] = "",
        [OPD_ATTR_TEXT] = "text"};
    struct text text = {""};
    add_word(&text, "", types[attr->type]);
    for (int i = 0; attr->type == OPD_ATTR_CHOICE && attr->choices[i]; i++)
        add_word(&text, "|", attr->choices[i]);
    return text;
}

static const char *const layouts[] = {[OPD_NCHW] = "NCHW",
                                      [OPD_NHWC] = "NHWC",
                                      [OPD_STRIDED] = "any strides",
                                      [OPD_PRIVATE] = "private",
                                      [OPD_ANY] = "its own choice"};

static void json_slots(struct json *json, const char *key, const opd_slot *const *slots)
{
    json_open(json, key, '[');
    for (; *slots; slots++) {
        json_open(json, NULL, '{');
        json_string(json, "name", (*slots)->name);
        json_bool(json, "optional", (*slots)->flags & OPD_SLOT_OPTIONAL);
        json_bool(json, "repeated", (*slots)->flags & OPD_SLOT_REPEATED);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void json_op(struct json *json, const opd_op_info *op)
{
    json_open(json, NULL, '{');
    json_string(json, "name", op->name);
    json_string(json, "help", op->help);
    json_slots(json, "inputs", op->inputs);
    json_slots(json, "outputs", op->outputs);
    json_open(json, "attributes", '[');
    for (const opd_attr *const *at = op->attrs; *at; at++) {
        json_open(json, NULL, '{');
        json_string(json, "name", (*at)->name);
        json_string(json, "values", values_text(*at).chars);
        json_string(json, "default", (*at)->preset);
        json_bool(json, "required", (*at)->required);
        json_string(json, "help", (*at)->help);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "kernels", '[');
    for (const opd_kernel_info *const *at = op->kernels; *at; at++) {
        json_open(json, NULL, '{');
        json_string(json, "backend", (*at)->backend);
        json_string(json, "kernel", (*at)->name);
        json_string(json, "dtypes", dtypes_text((*at)->dtypes).chars);
        json_string(json, "layout", layouts[(*at)->layout]);
        json_string(json, "place", (*at)->place);
        json_string(json, "features", (*at)->features);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void print_slots(const char *title, const opd_slot *const *slots)
{
    say("%-9s", title);
    for (; *slots; slots++) {
        const char *name = (*slots)->name, *end = slots[1] ? ", " : "\n";
        if ((*slots)->flags & OPD_SLOT_REPEATED)
            say("%s0, %s1...%s", name, name, end);
        else if ((*slots)->flags & OPD_SLOT_OPTIONAL)
            say("[%s]%s", name, end);
        else
            say("%s%s", name, end);
    }
}

static void print_op(const opd_op_info *op)
{
    say("%s: %s\n\n", op->name, op->help);
    print_slots("Inputs:", op->inputs);
    print_slots("Outputs:", op->outputs);
    say("\nAttributes:\n");
    for (const opd_attr *const *at = op->attrs; *at; at++) {
        const opd_attr *attr = *at;
        say("  %-16s %s%s%s\n", attr->name, values_text(attr).chars,
            attr->required ? "; required"
            : attr->preset ? "; default "
                           : "",
            attr->preset ? attr->preset : "");
        if (attr->help)
            say("  %-16s %s\n", "", attr->help);
    }
    say("\nKernels, in the configured order:\n");
    for (const opd_kernel_info *const *at = op->kernels; *at; at++) {
        const opd_kernel_info *kernel = *at;
        say("  %-26s %s; %s; %s\n", kernel_text(kernel->backend, kernel->name).chars,
            dtypes_text(kernel->dtypes).chars, layouts[kernel->layout], kernel->place);
        if (*kernel->features)
            say("    understands %s\n", kernel->features);
    }
}

void command_ops(opd_context *context, const struct args *args)
{
    const opd_op_info *const *ops = opd_context_describe(context)->ops;
    struct json json = {0};
    if (args->target && args->json) {
        json_op(&json, find_op(context, args->target));
    } else if (args->target) {
        print_op(find_op(context, args->target));
    } else if (args->json) {
        json_open(&json, NULL, '{');
        json_open(&json, "ops", '[');
        for (; *ops; ops++)
            json_op(&json, *ops);
        json_close(&json, ']');
        json_close(&json, '}');
    } else {
        for (; *ops; ops++)
            say("%-18s %s\n", (*ops)->name, (*ops)->help);
    }
}
