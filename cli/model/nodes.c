/* opdock explain, for a model, and the table of nodes that bench shares with it. */
#include "../cli.h"
#include "../tensors/results.h"
#include "loaded_model.h"

opd_text slot_name(const opd_slot *const *slots, int index)
{
    opd_text name = {""};
    int first = 0;
    while (first < index && slots[first] && !(slots[first]->flags & OPD_SLOT_REPEATED))
        first++;
    if (slots[first] && slots[first]->flags & OPD_SLOT_REPEATED)
        COPY(name.text, "%s%d", slots[first]->name, index - first);
    else if (slots[first])
        COPY(name.text, "%s", slots[first]->name);
    return name;
}

const opd_op_info *op_of(const opd_node_info *node)
{
    return opd_plan_describe(node->plan)->op_info;
}

static const opd_desc *first_of(const opd_node_info *node, const opd_slot *const *slots)
{
    return opd_plan_tensor(node->plan, slot_name(slots, 0).text);
}

static opd_text tensor_text(const opd_desc *desc)
{
    static const char *const layouts[] = {"", " NHWC", " view", " private"};
    opd_text text = opd_shape_text(desc);
    if (desc->dtype == OPD_BF16 || desc->dtype == OPD_F16)
        APPEND(text.text, " %s", opd_dtype_name(desc->dtype));
    APPEND(text.text, "%s", desc->place ? " device" : layouts[desc->layout]);
    return text;
}

static double sum_of(const double *values, int count)
{
    double sum = 0;
    for (int i = 0; values && i < count; i++)
        sum += values[i];
    return sum;
}

/* The verdict on the first bf16 kernel, if the node was allowed one and has none. */
static const opd_verdict *unused_bf16(opd_context *context, const opd_plan_info *plan)
{
    if (plan->precision != OPD_BF16 || plan->accuracy == OPD_ACCURACY_BF16)
        return NULL;
    for (const opd_kernel_info *const *kernel = find_op(context, plan->op)->kernels; *kernel;
         kernel++)
        for (const opd_verdict *const *at = plan->verdicts; *at; at++)
            if ((*kernel)->accuracy == OPD_ACCURACY_BF16 &&
                strcmp((*at)->backend, (*kernel)->backend) == 0 &&
                strcmp((*at)->kernel, (*kernel)->name) == 0)
                return *at;
    return NULL;
}

static void print_why_not_bf16(const opd_verdict *verdict)
{
    say("; in f32: ");
    if (verdict->outcome == OPD_UNABLE || verdict->outcome == OPD_EXCLUDED)
        say("%s: ", verdict->kernel);
    say("%s",
        verdict->outcome == OPD_PASSED_OVER ? "bf16 would be no faster here" : verdict->reason);
}

static void print_node(const struct loaded_model *loaded, const opd_node_info *node)
{
    const opd_op_info *op = op_of(node);
    const opd_plan_info *plan = opd_plan_describe(node->plan);
    opd_text tasks = {"-"};
    if (plan->tasks)
        COPY(tasks.text, "%lld", (long long)plan->tasks);
    say("%-24s %-24s %-25s %5s %-22s %s", tensor_text(first_of(node, op->inputs)).text,
        tensor_text(first_of(node, op->outputs)).text,
        kernel_text(plan->backend, plan->kernel).text, tasks.text, on_one_line(node->sources).text,
        on_one_line(node->name).text);
    for (const opd_verdict *const *verdict = plan->verdicts; *verdict; verdict++)
        if ((*verdict)->outcome == OPD_CHOSEN && strncmp((*verdict)->reason, "tuned", 5) == 0)
            say("; tuned");
    for (const opd_step_info *const *step = plan->steps; *step; step++)
        if (!(*step)->once && *(*step)->purpose) /* It is not the chosen kernel. */
            say("; %s on %s: %s", (*step)->op, (*step)->backend, (*step)->purpose);
    const opd_verdict *unused = unused_bf16(loaded->context, plan);
    if (unused)
        print_why_not_bf16(unused);
    if (node->bands)
        say("; in %d bands, with %d other node%s", node->bands, node->group_size - 1,
            node->group_size > 2 ? "s" : "");
    else if (node->group_size)
        say("; beside %d other node%s", node->group_size - 1, node->group_size > 2 ? "s" : "");
    if (*node->remark)
        say("; %s", on_one_line(node->remark).text);
    say("\n");
}

void print_nodes(const struct loaded_model *loaded, const double *ms)
{
    const double total = sum_of(ms, loaded->node_count);
    say("%4s %s%-24s %-24s %-25s %5s %-22s %s\n", "", ms ? "       ms  share GFLOP/s  " : "",
        "input", "output", "kernel", "tasks", "operators", "name; added steps");
    for (int i = 0; i < loaded->node_count; i++) {
        say("%4d ", i);
        if (ms)
            say("%9.4f %5.1f%% %7.1f  ", ms[i], 100 * ms[i] / total,
                opd_plan_describe(loaded->info->nodes[i]->plan)->flops / ms[i] * 1e-6);
        print_node(loaded, loaded->info->nodes[i]);
    }
}

static json_t *json_node(const opd_node_info *node)
{
    const opd_op_info *op = op_of(node);
    json_t *json =
        json_pack("{so so so so}", "name", json_text(node->name), "sources",
                  json_text(node->sources), "input", json_shape(first_of(node, op->inputs)),
                  "output", json_shape(first_of(node, op->outputs)));
    if (*node->remark)
        json_object_set_new(json, "remark", json_text(node->remark));
    json_object_update_new(json, json_pack("{sI si si}", "tasks",
                                           (json_int_t)opd_plan_describe(node->plan)->tasks,
                                           "group_size", node->group_size, "bands", node->bands));
    json_object_update_new(json, json_plan(opd_plan_describe(node->plan)));
    return json;
}

json_t *json_network(const struct loaded_model *loaded, const double *ms)
{
    const double total = sum_of(ms, loaded->node_count);
    json_t *json = json_object(), *nodes = json_array();
    for (int i = 0; i < loaded->node_count; i++) {
        const double flops = opd_plan_describe(loaded->info->nodes[i]->plan)->flops;
        json_t *node = json_node(loaded->info->nodes[i]);
        if (ms)
            json_object_update_new(node, json_pack("{sf so so}", "median_ms", ms[i], "share",
                                                   json_double(ms[i] / total), "gflops",
                                                   json_double(flops / ms[i] * 1e-6)));
        json_array_append_new(nodes, node);
    }
    if (!loaded->session)
        json_object_set_new(json, "memory_bytes", json_double((double)loaded->info->memory_bytes));
    json_object_set_new(json, "nodes", nodes);
    return json;
}

static void print_ports(const char *kind, const opd_port *const *ports)
{
    for (; *ports; ports++)
        say("%-7s%s: %s %s%s\n", kind, on_one_line((*ports)->name).text,
            opd_shape_text((*ports)->desc).text, opd_dtype_name((*ports)->desc->dtype),
            (*ports)->fixes_shapes ? ", whose values fix a shape or a scale" : "");
}

void model_explain(opd_context *context, const struct args *args)
{
    struct loaded_model loaded = loaded_model_create(context, args, NEEDS_PLAN);
    if (args->json) {
        json_t *json = json_network(&loaded, NULL), *metadata = json_object();
        for (const opd_property *const *entry = opd_model_describe(loaded.model)->metadata; *entry;
             entry++) {
            json_auto_t *key = json_text((*entry)->key);
            json_object_set_new(metadata, json_string_value(key), json_text((*entry)->value));
        }
        json_object_set_new(json, "metadata", metadata);
        json_print(json, stdout);
    } else {
        print_ports("input", loaded.info->inputs);
        print_ports("output", loaded.info->outputs);
        if (loaded.session)
            say("%d nodes, as they ran on these inputs\n\n", loaded.node_count);
        else
            say("%d nodes, in %.1f MB of tensors and scratch\n\n", loaded.node_count,
                (double)loaded.info->memory_bytes * 1e-6);
        print_nodes(&loaded, NULL);
    }
    loaded_model_destroy(&loaded);
}
