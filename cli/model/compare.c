/* opdock run --compare: what a lower precision costs. An error is the root mean square of the
 * difference from the run in f32, over that of the tensor itself. */
#include "../cli.h"
#include "loaded_model.h"

#include <math.h>

enum { MOST_SAMPLES = 4096, LISTED_NODES = 10 };

struct sample {
    int64_t elements; /* Of the whole tensor. */
    float *values;
};

/* What one node read and wrote. */
struct trace {
    struct sample inputs[OPD_MAX_SLOTS], output;
};

struct recording {
    const struct loaded_model *loaded;
    struct trace *traces;
};

static bool is_sampled(const opd_desc *desc)
{
    return desc && (desc->dtype == OPD_F32 || desc->dtype == OPD_BF16);
}

/* The golden ratio spreads the samples over every axis, whatever their sizes. */
static struct sample take_sample(opd_context *context, const opd_desc *desc, const void *memory)
{
    const int64_t count = opd_element_count(desc);
    const struct sample sample = {count, allocate(MOST_SAMPLES * sizeof(float))};
    void *all = memory_read(context, desc, memory).data;
    for (int i = 0; i < MOST_SAMPLES && i < count; i++)
        sample.values[i] = (float)load_value(
            desc->dtype, all,
            count <= MOST_SAMPLES ? i : (int64_t)(fmod(i * 0.618033988749895, 1) * (double)count));
    free(all);
    return sample;
}

/* A watcher sees no outputs, so this runs the node once more, into memory of its own. */
static struct sample sample_output(opd_context *context, const opd_node_info *node,
                                   const void *const *inputs)
{
    const opd_desc *desc = output_desc(node->plan, 0);
    if (!is_sampled(desc))
        return (struct sample){0};
    void *outputs[OPD_MAX_SLOTS] = {0};
    outputs_create(context, node->plan, outputs);
    must(opd_plan_execute(node->plan, NULL, inputs, outputs));
    const struct sample sample = take_sample(context, desc, outputs[0]);
    outputs_destroy(context, node->plan, outputs);
    return sample;
}

static void trace_clear(struct trace *trace)
{
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        free(trace->inputs[i].values);
    free(trace->output.values);
    *trace = (struct trace){0};
}

/* In a loop, the last turn counts. */
static void record_node(void *user, int number, const void *const *inputs)
{
    const struct recording *r = user;
    if (number >= r->loaded->node_count)
        return;
    opd_context *context = r->loaded->context;
    const opd_node_info *node = r->loaded->info->nodes[number];
    const opd_slot *const *slots = op_of(node)->inputs;
    struct trace *trace = &r->traces[number];
    trace_clear(trace);
    for (int i = 0; i < OPD_MAX_SLOTS; i++) {
        const opd_text slot = slot_name(slots, i);
        const opd_desc *desc = *slot.text ? opd_plan_tensor(node->plan, slot.text) : NULL;
        if (is_sampled(desc) && inputs[i])
            trace->inputs[i] = take_sample(context, desc, inputs[i]);
    }
    trace->output = sample_output(context, node, inputs);
}

static struct recording record(const struct loaded_model *loaded)
{
    struct recording r = {loaded, allocate((size_t)loaded->node_count * sizeof(struct trace))};
    loaded_model_run(loaded, record_node, &r);
    return r;
}

static void recording_free(const struct recording *r)
{
    for (int i = 0; i < r->loaded->node_count; i++)
        trace_clear(&r->traces[i]);
    free(r->traces);
}

/* Infinite if only one of two values is finite. Integers give the share that differ. */
static double error_of(opd_dtype dtype, const void *got, const void *wanted, int64_t count)
{
    double off = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        const double a = load_value(dtype, got, i), b = load_value(dtype, wanted, i);
        if (a != b && !(isnan(a) && isnan(b)))
            off += !opd_is_float(dtype) ? 1 : isfinite(a - b) ? (a - b) * (a - b) : INFINITY;
        size += !opd_is_float(dtype) ? 1 : isfinite(b) ? b * b : 0;
    }
    return off == 0 ? 0 : opd_is_float(dtype) ? sqrt(off / size) : off / size;
}

static double sample_error(struct sample got, struct sample wanted)
{
    if (!got.values || !wanted.values || got.elements != wanted.elements)
        return 0;
    return error_of(OPD_F32, got.values, wanted.values, MOST_SAMPLES);
}

struct growth {
    const opd_node_info *node;
    double before, after; /* The worst input's error, and the output's. */
};

static bool is_same_node(const opd_node_info *a, const opd_node_info *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->op_name, b->op_name) == 0;
}

/* Later nodes magnify whatever reaches them, so nodes rank by how many times they multiply the
 * error, and not by how much they add. An input's error counts as at least one rounding to bf16. */
static double factor_of(const struct growth *g)
{
    return g->after / fmax(g->before, 0x1p-10);
}

static int by_growth(const void *first, const void *second)
{
    const double a = factor_of(first), b = factor_of(second);
    return (a < b) - (a > b);
}

/* The two runs have their nodes in one order, but either may have copies that the other lacks.
 * Returns how many there are whose error grows, the worst first. */
static int list_growth(const struct recording *low, const struct recording *full,
                       struct growth *list)
{
    int count = 0;
    for (int i = 0, next = 0; i < low->loaded->node_count; i++) {
        struct growth g = {low->loaded->info->nodes[i], 0, 0};
        int twin = next;
        while (twin < full->loaded->node_count &&
               !is_same_node(g.node, full->loaded->info->nodes[twin]))
            twin++;
        if (twin == full->loaded->node_count)
            continue;
        next = twin + 1;
        for (int slot = 0; slot < OPD_MAX_SLOTS; slot++)
            g.before = fmax(g.before, sample_error(low->traces[i].inputs[slot],
                                                   full->traces[twin].inputs[slot]));
        g.after = sample_error(low->traces[i].output, full->traces[twin].output);
        if (g.after > g.before && strcmp(g.node->op_name, "reorder") != 0)
            list[count++] = g;
    }
    qsort(list, (size_t)count, sizeof *list, by_growth);
    return count;
}

static bool is_in_bf16(const opd_node_info *node)
{
    const opd_plan_info *plan = opd_plan_describe(node->plan);
    const opd_desc *output = output_desc(node->plan, 0);
    return plan->accuracy == OPD_ACCURACY_BF16 ||
           (plan->precision == OPD_BF16 && output && output->dtype == OPD_BF16);
}

static void report_output(const char *name, const struct tensor *got, const struct tensor *wanted,
                          json_t *json)
{
    const bool alike = opd_same_shape(&got->desc, &wanted->desc);
    const double error =
        alike ? error_of(got->desc.dtype, got->data, wanted->data, opd_element_count(&got->desc))
              : NAN;
    if (json) {
        json_array_append_new(
            json_object_get(json, "outputs"),
            json_pack("{so so}", "slot", json_text(name), "error", json_double(error)));
    } else if (!alike) {
        say("  %s: is %s, but in f32 %s\n", on_one_line(name).text, opd_shape_text(&got->desc).text,
            opd_shape_text(&wanted->desc).text);
    } else if (opd_is_float(got->desc.dtype)) {
        say("  %s: error %.1e\n", on_one_line(name).text, error);
    } else {
        say("  %s: %.2g%% differ\n", on_one_line(name).text, 100 * error);
    }
}

static void report_node(const struct growth *g, json_t *json)
{
    if (json)
        json_array_append_new(json_object_get(json, "nodes"),
                              json_pack("{so sb so so}", "name", json_text(g->node->name), "bf16",
                                        is_in_bf16(g->node), "input_error", json_double(g->before),
                                        "error", json_double(g->after)));
    else
        say("  %7.1e  %7.1e  %-5s %-22s %s\n", g->before, g->after,
            is_in_bf16(g->node) ? "bf16" : "f32", on_one_line(g->node->sources).text,
            on_one_line(g->node->name).text);
}

static void report_outputs(const struct loaded_model *low, const struct loaded_model *full,
                           json_t *json)
{
    int lowered = 0;
    for (int i = 0; i < low->node_count; i++)
        lowered += is_in_bf16(low->info->nodes[i]);
    if (json)
        json_object_set_new(json, "bf16_nodes", json_integer(lowered));
    else
        say("\nAgainst f32, with %d of %d nodes in bf16%s:\n", lowered, low->node_count,
            opd_context_describe(low->context)->precision == OPD_BF16
                ? ""
                : ", as --precision bf16 is not given");
    for (int i = 0; i < low->output_count; i++)
        report_output(low->info->outputs[i]->name, &low->outputs[i].tensor,
                      &full->outputs[i].tensor, json);
}

static void report_nodes(const struct recording *low, const struct recording *full, json_t *json)
{
    struct growth *list = allocate((size_t)low->loaded->node_count * sizeof *list);
    const int count = list_growth(low, full, list);
    if (!json && count)
        say("\nWhere the error grows most:\n  %-7s  %-7s  %-5s %-22s name\n", "input", "output",
            "in", "operators");
    for (int i = 0; i < count && i < LISTED_NODES; i++)
        report_node(&list[i], json);
    free(list);
}

void compare_with_f32(const struct loaded_model *loaded, const struct args *args, json_t *json)
{
    struct loaded_model full = loaded_model_in_f32(loaded, args);
    if (!full.session) /* The other has run once, and each run draws new random numbers. */
        loaded_model_run(&full, NULL, NULL);
    const struct recording ours = record(loaded), theirs = record(&full);
    json_t *comparison = json ? json_pack("{s[] s[]}", "outputs", "nodes") : NULL;
    report_outputs(loaded, &full, comparison);
    report_nodes(&ours, &theirs, comparison);
    if (json)
        json_object_set_new(json, "comparison", comparison);
    recording_free(&ours);
    recording_free(&theirs);
    loaded_model_destroy(&full);
}
