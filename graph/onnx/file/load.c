/* From a file to a model: what does not depend on the inputs' shapes. */
#include "../levels.h"

#include <inttypes.h>
#include <string.h>

/* A Loop's body gets all of its inputs, and gives a condition before its outputs. */
static void check_bodies(const struct source_node *node)
{
    const bool is_loop = node->importer->kind == LOOP_NODE;
    const size_t inputs = is_loop ? node->own_inputs : 0, outputs = node->proto->n_output + is_loop;
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++) {
        const struct source *body = node->bodies[i];
        if ((size_t)body->formals.count != inputs || body->graph->n_output != outputs ||
            outputs + 1 < inputs)
            refuse("node '%s' has %zu inputs and %zu outputs, which do not suit a subgraph with %d "
                   "and %zu",
                   node->name, node->own_inputs, node->proto->n_output, body->formals.count,
                   body->graph->n_output);
    }
}

static struct value read_constant_node(struct scope *scope, const struct source_node *node,
                                       struct origin *origin)
{
    if (node->proto->n_attribute != 1)
        refuse("node '%s' has %zu values, but a Constant has one", node->name,
               node->proto->n_attribute);
    const Onnx__AttributeProto *attr = node->proto->attribute[0];
    if (attr->t)
        return read_tensor(scope, attr->t, node->outputs[0]->name, origin);
    const bool floats = strstr(attr->name, "float"),
               list = attr->name[strlen(attr->name) - 1] == 's';
    const int64_t count = (int64_t)(floats ? attr->n_floats : attr->n_ints);
    const opd_desc desc = shape_of(floats ? OPD_F32 : OPD_S64, list, &count);
    if (floats)
        return constant_at(scope, &desc, list ? attr->floats : &attr->f);
    return constant_at(scope, &desc, list ? attr->ints : &attr->i);
}

static void read_constants(opd_model *model, const struct source *source, struct origin *origin)
{
    for (struct symbol *symbol = source->symbols; symbol < source->symbols + source->symbol_count;
         symbol++) {
        const struct source_node *node = symbol->producer;
        if (symbol->readers && symbol->tensor)
            symbol->constant = read_tensor(&model->scope, symbol->tensor, symbol->name, origin);
        else if (symbol->readers && node && !node->importer->lower && node->outputs[0] == symbol)
            symbol->constant = read_constant_node(&model->scope, node, origin);
        model->weight_bytes += symbol->constant.blob ? symbol->constant.blob->bytes : 0;
    }
}

static void read_attributes(struct scope *scope, struct source_node *node, struct origin *origin)
{
    const Onnx__AttributeProto *attr = find_attr(node->proto, "value");
    if (node->importer == &foreign_importer)
        node->attrs = read_attrs(scope, node, origin);
    if (attr && attr->t && node->importer->lower && (!node->attrs || node->fallback)) {
        const struct value value = read_tensor(scope, attr->t, node->name, origin);
        node->value = KEEP(scope, value);
    }
}

static void warn_of_newer_opset(const struct source *source, const opd_context *context,
                                const char *path)
{
    int64_t newest = opset_among(source->proto->opset_import, source->proto->n_opset_import, 0);
    for (size_t i = 0; i < source->node_count; i++)
        newest = source->nodes[i]->opset > newest ? source->nodes[i]->opset : newest;
    if (newest > NEWEST_OPSET)
        opd_context_warn(context,
                         "%s: opset %" PRId64 " is newer than this opdock knows, so its operators "
                         "run as opset %d defines them",
                         path, newest, NEWEST_OPSET);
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
    const char *name = or_empty(node->proto->op_type);
    const Onnx__AttributeProto *to = find_attr(node->proto, strcmp(name, "Cast") ? "dtype" : "to");
    if (to)
        return dtype_of(to->i);
    if (node->value)
        return node->value->desc.dtype;
    if (node->bodies[0]) {
        output += node->importer->kind == LOOP_NODE;
        return dtype_of(tensor_type(node->bodies[0]->graph->output[output])->elem_type);
    }
    const size_t from = typing_input(name);
    const bool follows = node->importer->kind != SHAPE_NODE && strcmp(name, "ConstantOfShape") != 0;
    return follows && from < node->own_inputs && node->inputs[from] ? node->inputs[from]->half : 0;
}

/* f16 and bf16 are computed as f32, but CastLike and plugins need the file's own types. */
static void find_halves(const struct source *source)
{
    for (struct symbol *symbol = source->symbols; symbol < source->symbols + source->symbol_count;
         symbol++) {
        const opd_dtype dtype = symbol->outer ? symbol->outer->half : dtype_of(symbol->type);
        symbol->half = is_half(dtype) ? dtype : 0;
    }
    for (size_t n = 0; n < source->node_count; n++) {
        const struct source_node *node = source->nodes[n];
        for (size_t i = 0; i < node->proto->n_output; i++)
            if (node->outputs[i] && is_half(result_type(node, i)))
                node->outputs[i]->half = result_type(node, i);
    }
}

static opd_port *port_for(struct scope *scope, const Onnx__ValueInfoProto *info)
{
    const Onnx__TensorShapeProto *shape = tensor_type(info)->shape;
    if (shape && shape->n_dim > OPD_MAX_RANK)
        decline("'%s' has %zu axes, and the limit is %d", or_empty(info->name), shape->n_dim,
                OPD_MAX_RANK);
    opd_desc desc = {sizeof desc, dtype_of(tensor_type(info)->elem_type),
                     .rank = shape ? (int)shape->n_dim : OPD_INFER_RANK};
    const char **names = NEW(scope, const char *, shape ? shape->n_dim + 1 : 1);
    for (int i = 0; i < desc.rank; i++) {
        const bool is_named =
            shape->dim[i]->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        names[i] = is_named ? or_empty(shape->dim[i]->dim_param) : "";
        desc.dims[i] = declared_size(shape->dim[i]);
    }
    const opd_port port = {sizeof port, or_empty(info->name), .desc = KEEP(scope, desc),
                           .dim_names = names};
    return KEEP(scope, port);
}

static void list_whole(struct part *whole, struct scope *scope, const struct source *source)
{
    for (int i = 0; i < source->inputs.count; i++) {
        opd_port *port = port_for(scope, source->inputs.items[i]);
        port->fixes_shapes = ((const struct symbol *)source->formals.items[i])->fixes_shapes;
        list_push(&whole->inputs, scope, port);
    }
    whole->input_symbols = source->formals;
    for (size_t i = 0; i < source->graph->n_output; i++) {
        list_push(&whole->outputs, scope, port_for(scope, source->graph->output[i]));
        list_push(&whole->output_symbols, scope, source->outputs[i]);
    }
    for (size_t i = 0; i < source->node_count; i++)
        list_push(&whole->nodes, scope, source->nodes[i]);
}

static void describe(opd_model *model, const struct source *source)
{
    struct list metadata = {0};
    for (size_t i = 0; i < source->proto->n_metadata_props; i++) {
        const Onnx__StringStringEntryProto *entry = source->proto->metadata_props[i];
        const opd_property property = {sizeof property, or_empty(entry->key),
                                       or_empty(entry->value)};
        list_push(&metadata, &model->scope, KEEP(&model->scope, property));
    }
    list_whole(&model->whole, &model->scope, source);
    model->info = (opd_model_info){.size = sizeof(opd_model_info),
                                   .inputs = list_items(&model->whole.inputs),
                                   .outputs = list_items(&model->whole.outputs),
                                   .metadata = list_items(&metadata),
                                   .is_dynamic = is_dynamic(source, &model->scope),
                                   .producer = or_empty(source->proto->producer_name),
                                   .domain = or_empty(source->proto->domain),
                                   .description = or_empty(source->proto->doc_string),
                                   .graph_name = or_empty(source->graph->name),
                                   .graph_description = or_empty(source->graph->doc_string),
                                   .version = source->proto->model_version};
}

static void read_graph(opd_model *model, const struct source *source, struct origin *origin)
{
    for (size_t i = 0; i < source->node_count; i++) {
        struct source_node *node = source->nodes[i];
        check_arity(node, node->importer);
        check_bodies(node);
        read_attributes(&model->scope, node, origin);
        if (node->op && node->op->onnx_domain && node->importer != &foreign_importer)
            warn_once(&model->derived, &model->scope, node, node->remark);
    }
    read_constants(model, source, origin);
    find_halves(source);
}

void load_model(opd_model *model, const struct file *file, const char *path)
{
    struct source *source = NEW(&model->scope, struct source, 1);
    struct origin origin = {path, .file = file};
    model->source = source;
    source->proto = (const Onnx__ModelProto *)read_message_file(&model->scope, file,
                                                                &onnx__model_proto__descriptor);
    source->graph = source->proto->graph;
    if (!source->graph || !source->graph->n_output)
        refuse("it is truncated, or no ONNX model: it has no graph with an output");
    if (!source->proto->n_opset_import)
        refuse("it is truncated, or from before ONNX had opsets: it names none");
    list_nodes(source, &model->scope);
    link_graph(source, &model->scope);
    number_graphs(source, &model->scope);
    warn_of_newer_opset(source, model->scope.context, path ? path : file->what);
    check_support(source);
    FOR_EACH (const struct source, graph, &source->graphs)
        read_graph(model, graph, &origin);
    if (origin.data_file)
        file_close(origin.data_file);
    snapshot_finish(&origin.snapshot);
    find_fixed_symbols(source);
    describe(model, source);
}
