/* opdock plugins and opdock ops */
#include "cli.h"
#include "op/loaded_op.h"

static json_t *json_plugins(const opd_context_info *info)
{
    json_t *backends = json_array();
    for (const opd_backend_info *const *at = info->backends; *at; at++)
        json_array_append_new(
            backends,
            json_pack("{so sb sb so so so}", "name", json_text((*at)->name), "enabled",
                      (*at)->enabled, "loaded", (*at)->loaded, "version", json_text((*at)->version),
                      "path", json_text((*at)->path), "detail", json_text((*at)->detail)));
    return json_pack("{ss so so si so}", "version", info->version, "config",
                     json_text(info->config_path), "tuning_file", json_text(info->tuning_path),
                     "threads", info->threads, "backends", backends);
}

void command_plugins(opd_context *context, const struct args *args)
{
    const opd_context_info *info = opd_context_describe(context);
    if (args->json) {
        json_print(json_plugins(info), stdout);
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

static opd_text dtypes_text(uint32_t dtypes)
{
    opd_text text = {""};
    for (opd_dtype dtype = OPD_F32; opd_dtype_name(dtype); dtype++)
        if (dtypes & OPD_DTYPE_BIT(dtype))
            APPEND(text.text, "%s%s", *text.text ? ", " : "", opd_dtype_name(dtype));
    return text;
}

static opd_text values_text(const opd_attr *attr)
{
    static const char *const types[] = {
        [OPD_ATTR_INT] = "integer",     [OPD_ATTR_INTS] = "integers",
        [OPD_ATTR_FLOAT] = "number",    [OPD_ATTR_FLOATS] = "numbers",
        [OPD_ATTR_BOOL] = "true|false", [OPD_ATTR_CHOICE] = "",
        [OPD_ATTR_TEXT] = "text",       [OPD_ATTR_TEXTS] = "texts",
        [OPD_ATTR_TENSOR] = "tensor"};
    opd_text text = {""};
    APPEND(text.text, "%s", types[attr->type]);
    for (int i = 0; attr->type == OPD_ATTR_CHOICE && attr->choices[i]; i++)
        APPEND(text.text, "%s%s", i ? "|" : "", attr->choices[i]);
    if (attr->flags & OPD_ATTR_MAY_BE_EMPTY)
        APPEND(text.text, ", or none");
    return text;
}

static const char *const layouts[] = {[OPD_NCHW] = "NCHW",
                                      [OPD_NHWC] = "NHWC",
                                      [OPD_STRIDED] = "any strides",
                                      [OPD_PRIVATE] = "private",
                                      [OPD_ANY] = "its own choice"};

static json_t *json_slots(const opd_slot *const *slots)
{
    json_t *list = json_array();
    for (; *slots; slots++) {
        const uint32_t flags = (*slots)->flags;
        json_array_append_new(list, json_pack("{so sb sb sb sb}", "name", json_text((*slots)->name),
                                              "optional", flags & OPD_SLOT_OPTIONAL, "repeated",
                                              flags & OPD_SLOT_REPEATED, "constant",
                                              flags & OPD_SLOT_CONSTANT, "true_shape",
                                              flags & OPD_SLOT_TRUE_SHAPE));
    }
    return list;
}

static json_t *json_attr(const opd_attr *attr)
{
    return json_pack("{so so so sb so}", "name", json_text(attr->name), "values",
                     json_text(values_text(attr).text), "default", json_text(attr->preset),
                     "required", attr->required, "help", json_text(attr->help));
}

static json_t *json_kernel(const opd_kernel_info *kernel)
{
    return json_pack("{so so ss ss so so}", "backend", json_text(kernel->backend), "kernel",
                     json_text(kernel->name), "dtypes", dtypes_text(kernel->dtypes).text, "layout",
                     layouts[kernel->layout], "place", json_text(kernel->place), "features",
                     json_text(kernel->features));
}

static json_t *json_op(const opd_op_info *op)
{
    json_t *attrs = json_array(), *kernels = json_array();
    for (const opd_attr *const *attr = op->attrs; *attr; attr++)
        json_array_append_new(attrs, json_attr(*attr));
    for (const opd_kernel_info *const *kernel = op->kernels; *kernel; kernel++)
        json_array_append_new(kernels, json_kernel(*kernel));
    json_t *json = json_pack("{so so so so so so}", "name", json_text(op->name), "help",
                             json_text(op->help), "inputs", json_slots(op->inputs), "outputs",
                             json_slots(op->outputs), "attributes", attrs, "kernels", kernels);
    json_object_update_new(json, json_origin(op));
    return json;
}

static void print_slots(const char *title, const opd_slot *const *slots)
{
    say("%-9s", title);
    for (const opd_slot *const *at = slots; *at; at++) {
        const char *name = (*at)->name, *end = at[1] ? ", " : "\n";
        if ((*at)->flags & OPD_SLOT_REPEATED)
            say("%s0, %s1...%s", name, name, end);
        else
            say((*at)->flags & OPD_SLOT_OPTIONAL ? "[%s]%s" : "%s%s", name, end);
    }
    for (const opd_slot *const *at = slots; *at; at++)
        if ((*at)->flags & OPD_SLOT_CONSTANT)
            say("%9s%s must be constant, as planning reads its values\n", "", (*at)->name);
        else if ((*at)->flags & OPD_SLOT_TRUE_SHAPE && at > slots)
            say("%9s%s gets the true shape of %s\n", "", (*at)->name, at[-1]->name);
}

/* `width` is that of the column for its name. */
static void print_title(const opd_op_info *op, int width)
{
    const opd_text origin = origin_text(op);
    say("%-*s%s %s%s%s\n", width, op->name, width ? "" : ":", op->help,
        *op->help && *origin.text ? "; " : "", origin.text);
}

static void print_op(const opd_op_info *op)
{
    print_title(op, 0);
    say("\n");
    print_slots("Inputs:", op->inputs);
    print_slots("Outputs:", op->outputs);
    say("\nAttributes:\n");
    for (const opd_attr *const *at = op->attrs; *at; at++) {
        const opd_attr *attr = *at;
        say("  %-16s %s%s%s\n", attr->name, values_text(attr).text,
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
        say("  %-26s %s; %s; %s\n", kernel_text(kernel->backend, kernel->name).text,
            dtypes_text(kernel->dtypes).text, layouts[kernel->layout], kernel->place);
        if (*kernel->features)
            say("    understands %s\n", kernel->features);
    }
}

void command_ops(opd_context *context, const struct args *args)
{
    const opd_op_info *const *ops = opd_context_describe(context)->ops;
    if (args->target && args->json) {
        json_print(json_op(find_op(context, args->target)), stdout);
    } else if (args->target) {
        print_op(find_op(context, args->target));
    } else if (args->json) {
        json_t *list = json_array();
        for (; *ops; ops++)
            json_array_append_new(list, json_op(*ops));
        json_print(json_pack("{so}", "ops", list), stdout);
    } else {
        for (; *ops; ops++)
            print_title(*ops, 18);
    }
}
