/* The model's own functions. Each call gets a copy of the function's nodes, in which its tensors
 * have names of their own, and attributes that refer to the call's have their values. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

/* A small file can call for an enormous graph. A step is a byte written or compared. */
enum { DEEPEST_CALL = 64, MOST_STEPS = 1 << 28 };

void spend(struct expansion *e, size_t steps)
{
    e->steps += steps;
    if (e->steps > MOST_STEPS || e->calls > MOST_NODES || e->nodes > 2 * MOST_NODES)
        decline("its functions expand past the limit of %d nodes, or of %d MB of names", MOST_NODES,
                MOST_STEPS >> 20);
}

static bool is_named(struct expansion *e, const char *candidate, const char *name)
{
    spend(e, 1 + strlen(or_empty(candidate)));
    return strcmp(or_empty(candidate), name) == 0;
}

static int by_identity(const void *a, const void *b)
{
    const Onnx__FunctionProto *f = *(const Onnx__FunctionProto *const *)a,
                              *g = *(const Onnx__FunctionProto *const *)b;
    const int name = strcmp(or_empty(f->name), or_empty(g->name)),
              domain = strcmp(domain_name(f->domain), domain_name(g->domain));
    return name ? name : domain ? domain : strcmp(or_empty(f->overload), or_empty(g->overload));
}

void sort_functions(struct expansion *e, const Onnx__ModelProto *model)
{
    e->functions = model->functions;
    e->function_count = model->n_functions;
    if (e->function_count)
        qsort(e->functions, e->function_count, sizeof(void *), by_identity);
    for (size_t i = 1; i < e->function_count; i++)
        if (by_identity(&e->functions[i - 1], &e->functions[i]) == 0)
            refuse("the function %s is defined twice", or_empty(e->functions[i]->name));
}

const Onnx__FunctionProto *find_function(const struct expansion *e, const Onnx__NodeProto *node)
{
    if (!e->function_count)
        return NULL;
    const Onnx__FunctionProto *wanted = &(Onnx__FunctionProto){
        .name = node->op_type, .domain = node->domain, .overload = node->overload};
    const Onnx__FunctionProto *const *found =
        bsearch(&wanted, e->functions, e->function_count, sizeof(void *), by_identity);
    return found ? *found : NULL;
}

static char *inner_name(struct expansion *e, const struct call *call, const char *name)
{
    spend(e, 64 + strlen(name));
    return scope_print(e->scope, "%.40s#%d/%s", or_empty(call->node->op_type), call->number, name);
}

char *tensor_name(struct expansion *e, const struct call *call, char *name)
{
    for (size_t i = 0; *name && i < call->function->n_input; i++)
        if (is_named(e, call->function->input[i], name))
            return i < call->node->n_input ? call->node->input[i] : "";
    return *name ? inner_name(e, call, name) : name;
}

static char **tensor_names(struct expansion *e, const struct call *call, char **names, size_t count)
{
    spend(e, count * sizeof *names);
    char **renamed = NEW(e->scope, char *, count);
    for (size_t i = 0; i < count; i++) {
        renamed[i] = tensor_name(e, call, names[i]);
        spend(e, strlen(renamed[i]));
    }
    return renamed;
}

static Onnx__ValueInfoProto **bind_ports(struct expansion *e, const struct call *call,
                                         Onnx__ValueInfoProto *const *ports, size_t count)
{
    Onnx__ValueInfoProto **bound = NEW(e->scope, Onnx__ValueInfoProto *, count);
    for (size_t i = 0; i < count; i++) {
        spend(e, sizeof **ports);
        bound[i] = scope_copy(e->scope, ports[i], sizeof **ports);
        bound[i]->name = tensor_name(e, call, (char *)or_empty(ports[i]->name));
    }
    return bound;
}

/* A graph inside the function has its names changed as the function's own are. */
static Onnx__GraphProto *bind_graph(struct expansion *e, const struct call *call,
                                    const Onnx__GraphProto *inner)
{
    Onnx__GraphProto *graph = KEEP(e->scope, *inner);
    graph->input = bind_ports(e, call, inner->input, inner->n_input);
    graph->output = bind_ports(e, call, inner->output, inner->n_output);
    graph->initializer = NEW(e->scope, Onnx__TensorProto *, inner->n_initializer);
    for (size_t i = 0; i < inner->n_initializer; i++) {
        spend(e, sizeof **inner->initializer);
        graph->initializer[i] =
            scope_copy(e->scope, inner->initializer[i], sizeof **inner->initializer);
        graph->initializer[i]->name =
            tensor_name(e, call, (char *)or_empty(inner->initializer[i]->name));
    }
    graph->node = NEW(e->scope, Onnx__NodeProto *, inner->n_node);
    for (size_t i = 0; i < inner->n_node; i++)
        graph->node[i] = (Onnx__NodeProto *)bind_node_of(e, call, inner->node[i]);
    return graph;
}

/* The caller's attribute or else the function's default, if it refers to one. NULL if neither. */
static Onnx__AttributeProto *bind_attr(struct expansion *e, const struct call *call,
                                       Onnx__AttributeProto *attr)
{
    if (attr->g) {
        attr = KEEP(e->scope, *attr);
        attr->g = bind_graph(e, call, attr->g);
    }
    if (!*or_empty(attr->ref_attr_name))
        return attr;
    const size_t given = call->node->n_attribute;
    for (size_t i = 0; i < given + call->function->n_attribute_proto; i++) {
        const Onnx__AttributeProto *value =
            i < given ? call->node->attribute[i] : call->function->attribute_proto[i - given];
        if (is_named(e, value->name, attr->ref_attr_name)) {
            Onnx__AttributeProto *bound = KEEP(e->scope, *value);
            bound->name = attr->name;
            return bound;
        }
    }
    return NULL;
}

const Onnx__NodeProto *bind_node_of(struct expansion *e, const struct call *call,
                                    const Onnx__NodeProto *inner)
{
    spend(e, sizeof *inner + inner->n_attribute * sizeof **inner->attribute +
                 strlen(or_empty(inner->op_type)) + strlen(or_empty(inner->domain)) +
                 strlen(or_empty(inner->overload)));
    Onnx__NodeProto *node = KEEP(e->scope, *inner);
    node->name = *or_empty(inner->name) ? inner_name(e, call, inner->name) : NULL;
    node->input = tensor_names(e, call, inner->input, inner->n_input);
    node->output = tensor_names(e, call, inner->output, inner->n_output);
    node->attribute = NEW(e->scope, Onnx__AttributeProto *, inner->n_attribute);
    node->n_attribute = 0;
    for (size_t i = 0; i < inner->n_attribute; i++)
        if ((node->attribute[node->n_attribute] = bind_attr(e, call, inner->attribute[i])))
            node->n_attribute++;
    return node;
}

void begin_call(struct expansion *e, struct call *call)
{
    call->number = ++e->calls;
    call->depth = call->caller ? call->caller->depth + 1 : 1;
    const Onnx__NodeProto *node = call->node;
    const Onnx__FunctionProto *function = call->function;
    if (node->n_input > function->n_input || node->n_output > function->n_output)
        refuse("the function %s has %zu inputs and %zu outputs, but a call of it has %zu and %zu",
               or_empty(node->op_type), function->n_input, function->n_output, node->n_input,
               node->n_output);
    for (const struct call *outer = call->caller; outer; outer = outer->caller)
        if (outer->function == function)
            refuse("the function %s calls itself", or_empty(node->op_type));
    if (call->depth > DEEPEST_CALL)
        decline("its functions are nested over %d deep", DEEPEST_CALL);
    spend(e, function->n_opset_import);
}
