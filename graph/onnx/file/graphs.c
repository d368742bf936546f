/* Hands a parsed graph to the builder, with its subgraphs and the calls of its functions. */
#include "reader.h"

#include <string.h>

/* Where nodes are being added. */
struct position {
    struct origin *origin;
    struct expansion *expansion;
    opd_builder *builder;
    int64_t opset;           /* The model's, or the function's. */
    const struct call *call; /* NULL outside any function. */
    const Onnx__ModelProto *model;
};

/* The version of ONNX's own domain. */
static int64_t opset_among(Onnx__OperatorSetIdProto *const *imports, size_t count,
                           int64_t otherwise)
{
    for (size_t i = count; i-- > 0;)
        if (is_standard(imports[i]->domain))
            return imports[i]->version;
    return otherwise;
}

/* `untyped` is the type for a value that declares none. */
static opd_onnx_value value_for(const struct position *at, const Onnx__GraphProto *graph,
                                const Onnx__ValueInfoProto *info, int untyped)
{
    struct scope *scope = at->origin->temp;
    opd_onnx_value value = {sizeof value, info->name, untyped, .rank = OPD_INFER_RANK};
    if (!info->type || !info->type->value_case)
        return value;
    const Onnx__TypeProto *type = info->type;
    /* An optional value is taken to be there, and a run that lacks it is refused. */
    if (type->value_case == ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE && type->optional_type->elem_type)
        type = type->optional_type->elem_type;
    value.is_sequence =
        type->value_case == ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE && type->sequence_type->elem_type;
    type = value.is_sequence ? type->sequence_type->elem_type : type;
    const bool is_tensor = type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? type->tensor_type->shape : NULL;
    value.type = is_tensor ? type->tensor_type->elem_type : OPD_ONNX_NO_TENSOR;
    if (!shape)
        return value;
    int64_t *dims = NEW(scope, int64_t, shape->n_dim);
    const char **names = NEW(scope, const char *, shape->n_dim);
    for (size_t i = 0; i < shape->n_dim; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[i];
        const bool is_number =
            dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        dims[i] = is_number && dim->dim_value >= 0 ? dim->dim_value : -1;
        if (dims[i] < 0 && graph == at->model->graph)
            dims[i] = fixed_size(at->origin, dim);
        names[i] = dim->value_case && !is_number ? dim->dim_param : NULL;
    }
    return (opd_onnx_value){sizeof value, value.name, value.type,       (int)shape->n_dim,
                            dims,         names,      value.is_sequence};
}

static void add_graph(const struct position *at, const Onnx__GraphProto *graph, int untyped);

static void give_strings(opd_onnx_attr *attr, struct scope *scope, const ProtobufCBinaryData *given)
{
    const char **strings = NEW(scope, const char *, attr->count);
    size_t *lengths = NEW(scope, size_t, attr->count);
    for (size_t i = 0; i < attr->count; i++) {
        strings[i] = (const char *)given[i].data;
        lengths[i] = given[i].len;
    }
    attr->s = attr->count ? *strings : NULL;
    attr->strings = strings;
    attr->lengths = lengths;
}

static const opd_onnx_attr *attr_for(const struct position *at, const Onnx__AttributeProto *given)
{
    struct scope *scope = at->origin->temp;
    const int type = given->t ? OPD_ONNX_TENSOR : given->g ? OPD_ONNX_GRAPH : (int)given->type;
    opd_onnx_attr attr = {sizeof attr,        given->name, type,
                          given->f,           given->i,    .floats = given->floats,
                          .ints = given->ints};
    attr.count = type == OPD_ONNX_FLOATS    ? given->n_floats
                 : type == OPD_ONNX_INTS    ? given->n_ints
                 : type == OPD_ONNX_STRINGS ? given->n_strings
                                            : 1;
    if (type == OPD_ONNX_STRING || type == OPD_ONNX_STRINGS) {
        give_strings(&attr, scope, type == OPD_ONNX_STRING ? &given->s : given->strings);
    } else if (given->t) {
        const opd_onnx_tensor tensor = tensor_for(at->origin, given->t);
        attr.t = KEEP(scope, tensor);
    } else if (given->g) {
        struct position inside = *at;
        must(opd_builder_subgraph(at->builder, &inside.builder));
        add_graph(&inside, given->g, 0);
        attr.g = inside.builder;
    }
    return KEEP(scope, attr);
}

static const char *const *name_list(struct scope *scope, char *const *names, size_t count)
{
    return count ? memcpy(NEW(scope, char *, count + 1), names, count * sizeof *names) : NULL;
}

/* A node that calls one of the model's functions. */
struct calling {
    struct position at;
    struct call call;
    const char **results;
};

static void add_node(const struct position *at, const Onnx__NodeProto *proto);

static void add_function(void *arg)
{
    struct calling *c = arg;
    struct expansion *e = c->at.expansion;
    const Onnx__FunctionProto *function = c->call.function;
    begin_call(e, &c->call);
    c->at.opset = opset_among(function->opset_import, function->n_opset_import, c->at.opset);
    c->at.call = &c->call;
    for (size_t i = 0; i < function->n_node; i++)
        add_node(&c->at, bind_node_of(e, &c->call, function->node[i]));
    for (size_t i = 0; i < c->call.node->n_output; i++)
        c->results[i] = tensor_name(e, &c->call, function->output[i]);
    e->nodes += (int)c->call.node->n_output; /* The builder adds an Identity for each. */
}

static opd_status expand(void *user, opd_builder *builder, const char **results)
{
    struct calling *c = user;
    c->at.builder = builder;
    c->results = results;
    return attempt(add_function, c);
}

static void add_node(const struct position *at, const Onnx__NodeProto *proto)
{
    struct scope *scope = at->origin->temp;
    struct calling calling = {
        *at, .call = {at->call, proto, .function = find_function(at->expansion, proto)}};
    at->expansion->nodes += !calling.call.function;
    spend(at->expansion, 0);
    const opd_onnx_attr **attrs = NEW(scope, const opd_onnx_attr *, proto->n_attribute + 1);
    for (size_t i = 0; i < proto->n_attribute; i++)
        attrs[i] = attr_for(at, proto->attribute[i]);
    const opd_onnx_node node = {.size = sizeof node,
                                .type = proto->op_type,
                                .opset = at->opset,
                                .inputs = name_list(scope, proto->input, proto->n_input),
                                .outputs = name_list(scope, proto->output, proto->n_output),
                                .attrs = attrs,
                                .domain = proto->domain,
                                .name = proto->name,
                                .expand = calling.call.function ? expand : NULL,
                                .user = &calling};
    must(opd_builder_add_node(at->builder, &node));
}

/* Whether the application feeds the input of that name. Before IR version 4, every initializer had
 * to be listed among the inputs, and was a constant all the same. */
static bool gives_way(const struct position *at, const Onnx__GraphProto *graph, const char *name)
{
    if (!at->origin->options->is_fed || graph != at->model->graph || at->model->ir_version < 4)
        return false;
    for (size_t i = 0; i < graph->n_input; i++)
        if (strcmp(or_empty(graph->input[i]->name), or_empty(name)) == 0) {
            const opd_onnx_value input = value_for(at, graph, graph->input[i], 0);
            return is_fed(at->origin, &input);
        }
    return false;
}

static void add_graph(const struct position *at, const Onnx__GraphProto *graph, int untyped)
{
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const opd_onnx_tensor tensor = weights_for(at->origin, graph->initializer[i]);
        if (!gives_way(at, graph, graph->initializer[i]->name))
            must(opd_builder_add_weights(at->builder, graph->initializer[i]->name, &tensor));
    }
    const opd_onnx_tensor sparse = {sizeof sparse, .type = OPD_ONNX_SPARSE};
    for (size_t i = 0; i < graph->n_sparse_initializer; i++)
        if (graph->sparse_initializer[i]->values)
            must(opd_builder_add_weights(at->builder, graph->sparse_initializer[i]->values->name,
                                         &sparse));
    for (size_t i = 0; i < graph->n_input; i++) {
        const opd_onnx_value input = value_for(at, graph, graph->input[i], untyped);
        must(opd_builder_add_input(at->builder, &input));
    }
    for (size_t i = 0; i < graph->n_node; i++)
        add_node(at, graph->node[i]);
    for (size_t i = 0; i < graph->n_output; i++) {
        const opd_onnx_value output = value_for(at, graph, graph->output[i], 0);
        must(opd_builder_add_output(at->builder, &output));
    }
}

void add_model(opd_builder *builder, const Onnx__ModelProto *model, struct origin *origin)
{
    struct expansion expansion = {.scope = origin->temp};
    if (model->graph->n_node > MOST_NODES)
        decline("it has %zu nodes, and the limit is %d", model->graph->n_node, MOST_NODES);
    sort_functions(&expansion, model);
    const struct position at = {origin, &expansion, builder,
                                .opset = opset_among(model->opset_import, model->n_opset_import, 0),
                                .model = model};
    begin_changes(origin);
    add_graph(&at, model->graph, OPD_ONNX_NO_TENSOR);
    end_changes(origin);
}
