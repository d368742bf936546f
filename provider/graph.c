#include "graph.h"

#include <string.h>

/* The host gives each list in two calls: its length, and then its items. */
#define RETURN_LIST(list, item, owner, get_count, get_items) \
    struct list made = {0};                                  \
    must(job, ort.get_count(owner, &made.count));            \
    made.at = NEW(job, const item *, made.count);            \
    must(job, ort.get_items(owner, made.at, made.count));    \
    return made

struct nodes nodes_of(struct job *job, const host_graph *graph)
{
    RETURN_LIST(nodes, host_node, graph, Graph_GetNumNodes, Graph_GetNodes);
}

struct values graph_inputs(struct job *job, const host_graph *graph)
{
    RETURN_LIST(values, host_value, graph, Graph_GetNumInputs, Graph_GetInputs);
}

struct values graph_outputs(struct job *job, const host_graph *graph)
{
    RETURN_LIST(values, host_value, graph, Graph_GetNumOutputs, Graph_GetOutputs);
}

struct values inputs_of(struct job *job, const host_node *node)
{
    RETURN_LIST(values, host_value, node, Node_GetNumInputs, Node_GetInputs);
}

struct values outputs_of(struct job *job, const host_node *node)
{
    RETURN_LIST(values, host_value, node, Node_GetNumOutputs, Node_GetOutputs);
}

struct values captures_of(struct job *job, const host_node *node)
{
    RETURN_LIST(values, host_value, node, Node_GetNumImplicitInputs, Node_GetImplicitInputs);
}

struct bodies bodies_of(struct job *job, const host_node *node)
{
    struct bodies bodies = {0};
    must(job, ort.Node_GetNumSubgraphs(node, &bodies.count));
    bodies.at = NEW(job, const host_graph *, bodies.count);
    bodies.names = NEW(job, const char *, bodies.count);
    must(job, ort.Node_GetSubgraphs(node, bodies.at, bodies.count, bodies.names));
    return bodies;
}

int64_t opset_of(struct job *job, const host_graph *graph)
{
    size_t count = 0;
    must(job, ort.Graph_GetNumOperatorSets(graph, &count));
    const char **domains = NEW(job, const char *, count);
    int64_t *versions = NEW(job, int64_t, count);
    must(job, ort.Graph_GetOperatorSets(graph, domains, versions, count));
    size_t own = 0;
    while (own < count && *domains[own])
        own++;
    return versions[own];
}

/* ---- Tensors ---- */

const char *name_of(struct job *job, const host_value *value)
{
    const char *name = "";
    if (value)
        must(job, ort.GetValueInfoName(value, &name));
    return name;
}

bool is_constant(struct job *job, const host_value *value)
{
    bool is = false;
    if (value)
        must(job, ort.ValueInfo_IsConstantInitializer(value, &is));
    return is;
}

opd_onnx_value describe_value(struct job *job, const host_value *value)
{
    opd_onnx_value made = {sizeof made, name_of(job, value), .rank = OPD_INFER_RANK};
    const host_type *type = NULL;
    const host_shape *shape = NULL;
    ort.ReleaseStatus(ort.GetValueInfoTypeInfo(value, &type)); /* It fails if that is unknown. */
    if (!type)
        return made;
    must(job, ort.CastTypeInfoToTensorInfo(type, &shape));
    unsigned element = 0;
    if (shape)
        must(job, ort.GetTensorElementType(shape, &element));
    made.type = shape ? (int)element : OPD_ONNX_NO_TENSOR;
    if (!shape || !ort.TensorTypeAndShape_HasShape(shape))
        return made;
    size_t rank = 0;
    must(job, ort.GetDimensionsCount(shape, &rank));
    int64_t *dims = NEW(job, int64_t, rank);
    const char **names = NEW(job, const char *, rank);
    must(job, ort.GetDimensions(shape, dims, rank));
    must(job, ort.GetSymbolicDimensions(shape, names, rank));
    for (size_t i = 0; i < rank; i++)
        dims[i] = dims[i] < 0 ? -1 : dims[i];
    made.rank = (int)rank;
    made.dims = dims;
    made.dim_names = names;
    return made;
}

opd_onnx_tensor describe_tensor(struct job *job, const host_tensor *tensor)
{
    opd_onnx_tensor made = {sizeof made, .ownership = OPD_COPY};
    unsigned element = 0;
    size_t rank = 0;
    must(job, ort.GetTensorElementTypeAndShapeDataReference(tensor, &element, &made.dims, &rank));
    made.type = (int)element;
    made.rank = (int)rank;
    /* These fail for strings, which the builder then refuses by their type. */
    ort.ReleaseStatus(ort.GetTensorSizeInBytes(tensor, &made.bytes));
    ort.ReleaseStatus(ort.GetTensorData(tensor, &made.data));
    return made;
}

/* ---- Nodes ---- */

static const char *const *names_of(struct job *job, struct values values)
{
    const char **names = NEW(job, const char *, values.count);
    for (size_t i = 0; i < values.count; i++)
        names[i] = name_of(job, values.at[i]);
    return names;
}

static void release_tensor(void *tensor)
{
    ort.ReleaseValue(tensor);
}

static const opd_onnx_tensor *tensor_in(struct job *job, const host_attr *attr)
{
    host_tensor *tensor = NULL;
    must(job, ort.OpAttr_GetTensorAttributeAsOrtValue(attr, &tensor));
    job_own(job, tensor, release_tensor);
    opd_onnx_tensor *made = NEW(job, opd_onnx_tensor, 1);
    *made = describe_tensor(job, tensor);
    return made;
}

/* Each of them ends with a NUL. */
static void take_strings(struct job *job, opd_onnx_attr *attr, const char *joined, size_t bytes)
{
    const char **strings = NEW(job, const char *, bytes);
    for (size_t at = 0; at < bytes; at += strlen(joined + at) + 1)
        strings[attr->count++] = joined + at;
    attr->strings = strings;
}

/* For any kind but a graph. One that the host cannot read keeps the type 0, which is unsupported.
 */
static void read_attr(struct job *job, const host_attr *given, unsigned kind, opd_onnx_attr *attr)
{
    static const int types[] = {[HOST_INT] = OPD_ONNX_INT,       [HOST_INTS] = OPD_ONNX_INTS,
                                [HOST_FLOAT] = OPD_ONNX_FLOAT,   [HOST_FLOATS] = OPD_ONNX_FLOATS,
                                [HOST_STRING] = OPD_ONNX_STRING, [HOST_STRINGS] = OPD_ONNX_STRINGS,
                                [HOST_TENSOR] = OPD_ONNX_TENSOR};
    attr->type = kind <= HOST_TENSOR ? types[kind] : 0;
    attr->t = kind == HOST_TENSOR ? tensor_in(job, given) : NULL;
    if (!attr->type || attr->t)
        return;
    size_t bytes = 0;
    ort.ReleaseStatus(
        ort.ReadOpAttr(given, kind, NULL, 0, &bytes)); /* It fails for lack of room. */
    void *data = NEW(job, int64_t, bytes / sizeof(int64_t) + 1);
    must(job, ort.ReadOpAttr(given, kind, data, bytes, &bytes));
    attr->i = *(attr->ints = data);
    attr->f = *(attr->floats = data);
    attr->s = data;
    if (kind == HOST_STRINGS)
        take_strings(job, attr, data, bytes);
    else
        attr->count = bytes / (kind == HOST_INTS ? sizeof(int64_t) : sizeof(float));
}

static const opd_onnx_attr *const *attrs_of(struct job *job, const host_node *node)
{
    const struct bodies bodies = bodies_of(job, node);
    size_t count = 0, made = 0;
    must(job, ort.Node_GetNumAttributes(node, &count));
    const host_attr **given = NEW(job, const host_attr *, count);
    must(job, ort.Node_GetAttributes(node, given, count));
    opd_onnx_attr *attrs = NEW(job, opd_onnx_attr, count + bodies.count);
    for (size_t i = 0; i < count; i++) {
        unsigned kind = 0;
        ort.ReleaseStatus(ort.OpAttr_GetType(given[i], &kind));
        if (kind == HOST_GRAPH)
            continue;
        must(job, ort.OpAttr_GetName(given[i], &attrs[made].name));
        read_attr(job, given[i], kind, &attrs[made++]);
    }
    for (size_t i = 0; i < bodies.count; i++)
        attrs[made++] = (opd_onnx_attr){.name = bodies.names[i], .type = OPD_ONNX_GRAPH};
    const opd_onnx_attr **list = NEW(job, const opd_onnx_attr *, made);
    for (size_t i = 0; i < made; i++) {
        attrs[i].size = sizeof *attrs;
        list[i] = &attrs[i];
    }
    return list;
}

opd_onnx_node describe_node(struct job *job, const host_node *node, int64_t opset)
{
    opd_onnx_node made = {
        sizeof made, .opset = opset, .inputs = names_of(job, inputs_of(job, node)),
        .outputs = names_of(job, outputs_of(job, node)), .attrs = attrs_of(job, node)};
    must(job, ort.Node_GetOperatorType(node, &made.type));
    must(job, ort.Node_GetDomain(node, &made.domain));
    must(job, ort.Node_GetName(node, &made.name));
    return made;
}
