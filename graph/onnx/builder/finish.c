/* From a complete graph to a model: what does not depend on the inputs' shapes. */
#include "../levels.h"
#include "draft.h"

#include <inttypes.h>
#include <string.h>

/* A Loop's body gets all of its inputs, and gives a condition before its outputs. */
static void check_bodies(const struct source_node *node)
{
    const bool is_loop = node->importer->kind == LOOP_NODE;
    const size_t inputs = is_loop ? node->own_inputs : 0, outputs = node->output_count + is_loop;
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++) {
        const struct source *body = node->bodies[i];
        if ((size_t)body->formals.count != inputs || body->output_count != outputs ||
            outputs + 1 < inputs)
            refuse("node '%s' has %zu inputs and %zu outputs, which do not suit a subgraph with %d "
                   "and %zu",
                   node->name, node->own_inputs, node->output_count, body->formals.count,
                   body->output_count);
    }
}

static const struct value *read_constant_node(struct scope *scope, const struct source_node *node)
{
    if (node->attribute_count != 1)
        refuse("node '%s' has %zu values, but a Constant has one", node->name,
               node->attribute_count);
    const struct attribute *attr = node->attributes;
    if (tensor_in(attr))
        return read_tensor(scope, attr->tensor, node->outputs[0]->name);
    const bool floats = attr->type == OPD_ONNX_FLOAT || attr->type == OPD_ONNX_FLOATS,
               list = attr->type == OPD_ONNX_INTS || attr->type == OPD_ONNX_FLOATS;
    if (!floats && !list && attr->type != OPD_ONNX_INT)
        refuse("node '%s' has a %s that is neither numbers nor a tensor", node->name, attr->name);
    const opd_desc desc =
        desc_new(floats ? OPD_F32 : OPD_S64, list, &(int64_t){(int64_t)attr->count});
    return constant_at(scope, &desc, floats ? (const void *)attr->floats : attr->ints);
}

static void read_constants(opd_model *model, const struct source *source)
{
    FOR_EACH (struct symbol, symbol, &source->symbols) {
        const struct source_node *node = symbol->producer;
        if (symbol->readers && symbol->weights)
            symbol->value = read_tensor(&model->scope, symbol->weights, symbol->name);
        else if (symbol->readers && node && !node->importer->lower)
            symbol->value = read_constant_node(&model->scope, node);
        model->weight_bytes += symbol->value ? symbol->value->blob->bytes : 0;
    }
}

static void read_attributes(struct scope *scope, struct source_node *node)
{
    struct weights *value = tensor_in(find_attr(node, "value"));
    if (node->importer == &foreign_importer)
        node->attrs = read_attrs(scope, node);
    if (value && node->importer->lower && (!node->attrs || node->fallback))
        node->value = read_tensor(scope, value, node->name);
}

static void warn_of_newer_opset(const struct source *source, const opd_context *context,
                                const char *name)
{
    int64_t newest = 0;
    for (size_t i = 0; i < source->node_count; i++)
        newest = source->nodes[i]->opset > newest ? source->nodes[i]->opset : newest;
    if (newest > NEWEST_OPSET)
        opd_context_warn(context,
                         "%s: opset %" PRId64 " is newer than this opdock knows, so its operators "
                         "run as opset %d defines them",
                         name, newest, NEWEST_OPSET);
}

/* The input whose type a node's results have. */
static size_t typing_input(const char *name)
{
    if (strcmp(name, "OneHot") == 0)
        return 2;
    return strcmp(name, "CastLike") == 0 || strcmp(name, "Where") == 0 ||
           strcmp(name, "DequantizeLinear") == 0;
}

/* The type that the file gives a result. It is only right as to whether that is f16 or bf16. */
static opd_dtype result_type(const struct source_node *node, size_t output)
{
    const char *name = node->type;
    const struct attribute *to =
        find_attr(node, strcmp(name, "Cast") == 0 || strcmp(name, "BitCast") == 0 ? "to" : "dtype");
    if (to)
        return dtype_of(int_in(to));
    if (node->value)
        return node->value->shape.dtype;
    if (node->bodies[0]) {
        output += node->importer->kind == LOOP_NODE;
        const opd_onnx_value *declared = node->bodies[0]->declared_outputs.items[output];
        return dtype_of(declared->type);
    }
    const size_t from = typing_input(name);
    const bool follows = node->importer->kind != SHAPE_NODE && strcmp(name, "ConstantOfShape") != 0;
    return follows && from < node->own_inputs && node->inputs[from] ? node->inputs[from]->half : 0;
}

/* f16 and bf16 are computed as f32, but CastLike and plugins need the file's own types. */
static void find_halves(const struct source *source)
{
    FOR_EACH (struct symbol, symbol, &source->symbols) {
        const opd_dtype dtype = symbol->outer ? symbol->outer->half : dtype_of(symbol->type);
        symbol->half = is_half(dtype) ? dtype : 0;
    }
    for (size_t n = 0; n < source->node_count; n++) {
        const struct source_node *node = source->nodes[n];
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i] && is_half(result_type(node, i)))
                node->outputs[i]->half = result_type(node, i);
    }
}

static opd_port *port_for(struct scope *scope, const opd_onnx_value *declared, bool is_sequence)
{
    if (declared->rank > OPD_MAX_RANK)
        decline("'%s' has %d axes, and the limit is %d", declared->name, declared->rank,
                OPD_MAX_RANK);
    opd_desc desc = {sizeof desc, dtype_of(declared->type), .rank = declared->rank};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = declared->dims[i];
    const opd_port port = {sizeof port, declared->name, .desc = KEEP(scope, desc),
                           .dim_names = declared->dim_names, .is_sequence = is_sequence};
    return KEEP(scope, port);
}

static void list_whole(struct part *whole, struct scope *scope, const struct source *source)
{
    for (int i = 0; i < source->declared_inputs.count; i++) {
        const struct symbol *formal = source->formals.items[i];
        opd_port *port = port_for(scope, source->declared_inputs.items[i], formal->is_sequence);
        port->fixes_shapes = formal->fixes_shapes;
        list_push(&whole->inputs, scope, port);
    }
    whole->input_symbols = source->formals;
    for (size_t i = 0; i < source->output_count; i++) {
        list_push(
            &whole->outputs, scope,
            port_for(scope, source->declared_outputs.items[i], source->outputs[i]->is_sequence));
        list_push(&whole->output_symbols, scope, source->outputs[i]);
    }
    for (size_t i = 0; i < source->node_count; i++)
        list_push(&whole->nodes, scope, source->nodes[i]);
}

static void describe(opd_model *model, const struct source *source, struct scope *temp)
{
    list_whole(&model->whole, &model->scope, source);
    model->info.inputs = list_items(&model->whole.inputs);
    model->info.outputs = list_items(&model->whole.outputs);
    model->info.is_dynamic = is_dynamic(source, temp);
}

static void read_graph(opd_model *model, const struct source *source)
{
    for (size_t i = 0; i < source->node_count; i++) {
        struct source_node *node = source->nodes[i];
        check_arity(node, node->importer);
        check_bodies(node);
        read_attributes(&model->scope, node);
        if (node->op && node->op->onnx_domain && node->importer != &foreign_importer)
            warn_once(&model->derived, &model->scope, node, node->remark);
    }
    read_constants(model, source);
    find_halves(source);
}

void finish_model(opd_builder *builder)
{
    struct draft *draft = builder->draft;
    opd_model *model = draft->model;
    struct source *source = builder->source;
    if (!source->declared_outputs.count)
        refuse("the graph has no output");
    model->source = source;
    link_graph(builder);
    number_graphs(source, &model->scope);
    warn_of_newer_opset(source, model->scope.context, draft->name);
    check_support(source);
    FOR_EACH (const struct source, graph, &source->graphs) {
        mend_phases(graph);
        read_graph(model, graph);
    }
    find_sequences(source);
    find_fixed_symbols(source);
    describe(model, source, &draft->temp);
}
