/* Builds a model of each part that the host has fused. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

struct building {
    struct job *job;
    opd_builder *builder;
    int64_t opset;
    bool is_body;
    void *weights; /* For tsearch: the host_values that have been added. */
};

static int by_address(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void keep(void *unused)
{
    (void)unused;
}

static void release_weights(void *building)
{
    tdestroy(((struct building *)building)->weights, keep);
}

static struct building *building_new(struct building model)
{
    struct building *b = NEW(model.job, struct building, 1);
    *b = model;
    job_own(b->job, b, release_weights);
    return b;
}

/* A body finds the constants from outside in the graph around it. */
static void add_constants(struct building *b, struct values values)
{
    for (size_t i = 0; i < values.count; i++) {
        const host_value *value = values.at[i];
        bool is_outer = false;
        if (!is_constant(b->job, value) || tfind(value, &b->weights, by_address))
            continue;
        must(b->job, ort.ValueInfo_IsFromOuterScope(value, &is_outer));
        if (is_outer && b->is_body)
            continue;
        const host_tensor *tensor = NULL;
        must(b->job, ort.ValueInfo_GetInitializerValue(value, &tensor));
        const opd_onnx_tensor weights = describe_tensor(b->job, tensor);
        opd_builder_add_weights(b->builder, name_of(b->job, value), &weights);
        tsearch(value, &b->weights, by_address);
    }
}

/* The host takes a file's word for the shapes of inner tensors and outputs, and runs on if they
 * are wrong. So those are declared by their types alone. */
static opd_onnx_value without_shape(opd_onnx_value value)
{
    return (opd_onnx_value){value.size, value.name, value.type, .rank = OPD_INFER_RANK};
}

static void add_nodes(struct building *b, const host_graph *graph);

static opd_builder *body_of(const struct building *owner, const host_graph *graph)
{
    struct job *job = owner->job;
    struct building *b =
        building_new((struct building){job, .opset = owner->opset, .is_body = true});
    must_be_ok(job, opd_builder_subgraph(owner->builder, &b->builder));
    const struct values inputs = graph_inputs(job, graph), outputs = graph_outputs(job, graph);
    for (size_t i = 0; i < inputs.count; i++)
        opd_builder_add_input(b->builder, (opd_onnx_value[]){describe_value(job, inputs.at[i])});
    add_nodes(b, graph);
    add_constants(b, outputs);
    for (size_t i = 0; i < outputs.count; i++)
        opd_builder_add_output(b->builder, (opd_onnx_value[]){describe_value(job, outputs.at[i])});
    return b->builder;
}

/* A builder keeps its first failure for opd_builder_finish. */
static void add_nodes(struct building *b, const host_graph *graph)
{
    struct job *job = b->job;
    const struct nodes nodes = nodes_of(job, graph);
    for (size_t i = 0; i < nodes.count; i++) {
        const opd_onnx_node node = describe_node(job, nodes.at[i], b->opset);
        const host_graph **body = bodies_of(job, nodes.at[i]).at;
        for (const opd_onnx_attr *const *attr = node.attrs; *attr; attr++)
            if ((*attr)->type == OPD_ONNX_GRAPH)
                ((opd_onnx_attr *)*attr)->g = body_of(b, *body++);
        add_constants(b, inputs_of(job, nodes.at[i]));
        add_constants(b, captures_of(job, nodes.at[i]));
        opd_builder_add_node(b->builder, &node);
    }
}

opd_desc typical_of(const opd_onnx_value *value)
{
    enum { MIDDLING = 56 };
    if (value->rank == OPD_INFER_RANK || value->rank > OPD_MAX_RANK)
        return (opd_desc){0};
    opd_desc desc = {sizeof desc, dtype_for(value->type), .rank = value->rank};
    for (int i = 0; i < value->rank; i++)
        desc.dims[i] = value->dims[i] >= 0 ? value->dims[i] : i > 0 ? MIDDLING : 1;
    return desc;
}

static void add_ports(const struct building *b, struct part *part, struct values inputs,
                      struct values outputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        opd_onnx_value input = describe_value(b->job, inputs.at[i]);
        /* The host lets any shape pass for a scalar. */
        if (input.rank == 0 || !is_models_input(part->provider, input.name)) {
            part->typical[i] = typical_of(&input);
            input = without_shape(input);
        }
        opd_builder_add_input(b->builder, &input);
    }
    for (size_t i = 0; i < outputs.count; i++)
        opd_builder_add_output(
            b->builder, (opd_onnx_value[]){without_shape(describe_value(b->job, outputs.at[i]))});
}

struct compiling {
    const struct provider *provider;
    const host_graph *graph;
    const host_node *fused;
    struct host_kernel **kernel;
};

static void release_builder(void *builder)
{
    opd_builder_destroy(builder);
}

/* The host frees its weights once they are copied, and the copies take no memory. Borrowing them
 * would keep each beside its packed form. */
static void compile(struct job *job, void *arg)
{
    const struct compiling *c = arg;
    const struct values inputs = inputs_of(job, c->fused), outputs = outputs_of(job, c->fused);
    struct part *part = part_new(c->provider, inputs.count, outputs.count);
    if (!part)
        lack_memory(job);
    *c->kernel = &part->host;
    const opd_builder_options options = {sizeof options, .copies_to_disk = true};
    struct building *b = building_new((struct building){job, .opset = opset_of(job, c->graph)});
    must_be_ok(job, opd_builder_create(c->provider->context, &options, &b->builder));
    job_own(job, b->builder, release_builder);
    add_ports(b, part, inputs, outputs);
    add_nodes(b, c->graph);
    must_be_ok(job, opd_builder_finish(b->builder, &part->model));
}

host_status compile_parts(struct host_provider *provider, const host_graph **graphs,
                          const host_node **fused, size_t count, struct host_kernel **kernels,
                          host_node **context_nodes)
{
    (void)context_nodes;
    for (size_t i = 0; i < count; i++) {
        kernels[i] = NULL;
        host_status failure =
            do_job(compile, &(struct compiling){(struct provider *)provider, graphs[i], fused[i],
                                                &kernels[i]});
        if (failure) {
            release_parts(provider, kernels, i + 1);
            return failure;
        }
    }
    return NULL;
}

static void release_model(void *model)
{
    opd_model_destroy(model);
}

/* NULL if its shapes are not known well enough. */
static opd_model *model_of_node(struct job *job, const struct provider *p, const host_node *node,
                                int64_t opset)
{
    struct building *b = building_new((struct building){job, .opset = opset});
    must_be_ok(job, opd_builder_create(p->context, NULL, &b->builder));
    job_own(job, b->builder, release_builder);
    const struct values inputs = inputs_of(job, node), outputs = outputs_of(job, node);
    for (size_t i = 0; i < inputs.count; i++) {
        bool is_new = inputs.at[i] && !is_constant(job, inputs.at[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            is_new &= inputs.at[earlier] != inputs.at[i];
        if (!is_new)
            continue;
        opd_onnx_value input = describe_value(job, inputs.at[i]);
        const opd_desc typical = typical_of(&input);
        if (!typical.size)
            return NULL;
        input.dims = typical.dims;
        opd_builder_add_input(b->builder, &input);
    }
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.at[i])
            opd_builder_add_output(
                b->builder, (opd_onnx_value[]){without_shape(describe_value(job, outputs.at[i]))});
    add_constants(b, inputs);
    opd_builder_add_node(b->builder, (opd_onnx_node[]){describe_node(job, node, opset)});
    opd_model *model = NULL;
    opd_builder_finish(b->builder, &model);
    job_own(job, model, release_model);
    return model;
}

struct trial {
    struct provider *provider;
    const host_node *node;
    int64_t opset;
    bool is_slow;
};

static void try_node(struct job *job, void *arg)
{
    struct trial *t = arg;
    opd_model *model = model_of_node(job, t->provider, t->node, t->opset);
    opd_network *network = NULL;
    if (!model || opd_network_create(model, NULL, NULL, t->provider->backends, &network) != OPD_OK)
        return;
    for (const opd_node_info *const *node = opd_network_describe(network)->nodes; *node; node++)
        t->is_slow |= strcmp(opd_plan_describe((*node)->plan)->backend, "reference") == 0;
    opd_network_destroy(network);
}

bool runs_on_reference(struct job *job, struct provider *p, const host_node *node, int64_t opset)
{
    if (bodies_of(job, node).count)
        return false;
    struct trial trial = {p, node, opset, false};
    p->is_trying = true;
    host_status failure = do_job(try_node, &trial); /* Its copies of weights go at once. */
    p->is_trying = false;
    must(job, failure);
    return trial.is_slow;
}
