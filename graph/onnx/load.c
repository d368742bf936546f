/* From a file to a model: what does not depend on the inputs' shapes. */
#include "importer.h"

#include <inttypes.h>
#include <string.h>

static void check_arity(const struct source_node *node)
{
    const struct importer *importer = node->importer;
    const size_t least = (size_t)importer->least_inputs, count = node->proto->n_input;
    const size_t outputs = node->proto->n_output;
    if (count < least || count > (size_t)importer->most_inputs || !outputs ||
        (outputs > 1 && !importer->lower))
        refuse("node '%s' has %zu inputs and %zu outputs, which no %s has", node->name, count,
               outputs, node->proto->op_type);
    for (size_t i = 0; i < (importer->most_inputs == ANY_NUMBER ? count : least); i++)
        if (!node->inputs[i])
            refuse("node '%s' omits input %zu, which %s needs", node->name, i, importer->name);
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

static void read_constants(opd_model *model, struct source *source, struct origin *origin)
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

static void read_value_attr(struct scope *scope, struct source_node *node, struct origin *origin)
{
    const Onnx__AttributeProto *attr = find_attr(node->proto, "value");
    if (attr && attr->t && node->importer->lower && !node->op) {
        const struct value value = read_tensor(scope, attr->t, node->name, origin);
        node->value = scope_copy(scope, &value, sizeof value);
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

/* Whatever a fixed value is computed from is fixed too, unless only its shape is read. */
static void find_fixed_inputs(const struct source *source)
{
    for (size_t n = source->node_count; n-- > 0;) {
        const struct source_node *node = source->nodes[n];
        bool all = false;
        for (size_t i = 0; strcmp(node->importer->name, "Shape") != 0 && i < node->proto->n_output;
             i++)
            all |= node->outputs[i] && node->outputs[i]->fixes_shapes;
        for (size_t i = 0; i < node->proto->n_input; i++)
            if (node->inputs[i] && (all || (i < 32 && node->importer->fixed_inputs >> i & 1)))
                node->inputs[i]->fixes_shapes = true;
    }
}

static opd_port *port_for(struct scope *scope, const Onnx__ValueInfoProto *info)
{
    const bool is_tensor =
        info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? info->type->tensor_type->shape : NULL;
    if (shape && shape->n_dim > OPD_MAX_RANK)
        decline("'%s' has %zu axes, and the limit is %d", or_empty(info->name), shape->n_dim,
                OPD_MAX_RANK);
    opd_desc desc = {sizeof desc, dtype_of(is_tensor ? info->type->tensor_type->elem_type : 0),
                     .rank = shape ? (int)shape->n_dim : OPD_INFER_RANK};
    for (int i = 0; i < desc.rank; i++) {
        const bool known =
            shape->dim[i]->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
            shape->dim[i]->dim_value >= 0;
        desc.dims[i] = known ? shape->dim[i]->dim_value : -1;
    }
    const opd_port port = {sizeof port, or_empty(info->name),
                           .desc = scope_copy(scope, &desc, sizeof desc)};
    return scope_copy(scope, &port, sizeof port);
}

static void list_ports(opd_model *model, const struct source *source)
{
    const Onnx__GraphProto *graph = source->proto->graph;
    for (int i = 0; i < source->inputs.count; i++)
        list_add(&model->inputs, &model->scope, port_for(&model->scope, source->inputs.items[i]));
    for (size_t i = 0; i < graph->n_output; i++)
        list_add(&model->outputs, &model->scope, port_for(&model->scope, graph->output[i]));
    for (size_t i = 0; i < source->symbol_count; i++)
        if (source->symbols[i].input >= 0)
            ((opd_port *)model->inputs.items[source->symbols[i].input])->fixes_shapes =
                source->symbols[i].fixes_shapes;
}

void load_model(opd_model *model, const char *path)
{
    struct source *source = NEW(&model->scope, struct source, 1);
    struct origin origin = {.path = path};
    model->source = source;
    source->proto = (const Onnx__ModelProto *)read_message_file(&model->scope, &origin,
                                                                &onnx__model_proto__descriptor);
    if (!source->proto->graph || !source->proto->graph->n_output)
        refuse("it is truncated, or no ONNX model: it has no graph with an output");
    if (!source->proto->n_opset_import)
        refuse("it is truncated, or from before ONNX had opsets: it names none");
    list_nodes(source, &model->scope);
    link_graph(source, &model->scope);
    warn_of_newer_opset(source, model->scope.context, path);
    check_support(source);
    for (size_t i = 0; i < source->node_count; i++) {
        check_arity(source->nodes[i]);
        read_value_attr(&model->scope, source->nodes[i], &origin);
    }
    read_constants(model, source, &origin);
    find_fixed_inputs(source);
    list_ports(model, source);
}
