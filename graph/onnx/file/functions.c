/* Lists the graph's nodes, with the body of each of the model's functions in place of its calls.
 * A body's tensors get names of their own, and an Identity hands each output to the caller.
 * The graphs inside an If or a Loop are listed and linked on the way. */
#include "../importer.h"

#include <stdlib.h>
#include <string.h>

/* A small file can call for an enormous graph. A step is a byte written or compared. */
enum { DEEPEST_CALL = 64, MOST_STEPS = 1 << 28 };

struct expansion {
    struct source *source;
    struct scope *scope;
    const Onnx__FunctionProto **functions; /* In the order of by_identity. */
    size_t steps;
    int calls, nodes;
};

struct call {
    const struct call *caller;
    const Onnx__NodeProto *node;
    const Onnx__FunctionProto *function;
    int number, depth;
};

static void spend(struct expansion *e, size_t steps)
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

static const Onnx__FunctionProto *find_function(const struct expansion *e,
                                                const Onnx__NodeProto *node)
{
    const Onnx__FunctionProto *wanted = &(Onnx__FunctionProto){
        .name = node->op_type, .domain = node->domain, .overload = node->overload};
    const Onnx__FunctionProto *const *found =
        bsearch(&wanted, e->functions, e->source->proto->n_functions, sizeof(void *), by_identity);
    return found ? *found : NULL;
}

static char *inner_name(struct expansion *e, const struct call *call, const char *name)
{
    spend(e, 64 + strlen(name));
    return scope_print(e->scope, "%.40s#%d/%s", or_empty(call->node->op_type), call->number, name);
}

static char *tensor_name(struct expansion *e, const struct call *call, char *name)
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

static const Onnx__NodeProto *bind_node_of(struct expansion *e, const struct call *call,
                                           const Onnx__NodeProto *inner);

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

static const Onnx__NodeProto *bind_node_of(struct expansion *e, const struct call *call,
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

static void list_node(struct expansion *e, struct source_node node)
{
    e->nodes++;
    spend(e, 0);
    const struct importer *importer = node.fallback ? node.fallback : node.importer;
    node.fixed_inputs = importer ? importer->fixed_inputs : 0;
    for (int i = 0; node.importer == &foreign_importer && i < OPD_MAX_SLOTS; i++)
        if (input_slot(node.op, i) && input_slot(node.op, i)->flags & OPD_SLOT_CONSTANT)
            node.fixed_inputs |= UINT64_C(1) << i;
    list_push(&e->source->listed, e->scope, KEEP(e->scope, node));
}

/* A node with one output that the file does not have, and so no plugin is offered. */
static void add_own_node(struct expansion *e, const struct importer *importer, char **inputs,
                         char **output)
{
    const Onnx__NodeProto proto = {.op_type = (char *)importer->name,
                                   .n_input = (size_t)importer->least_inputs,
                                   .input = inputs,
                                   .n_output = 1,
                                   .output = output};
    list_node(e, (struct source_node){KEEP(e->scope, proto), .opset = NEWEST_OPSET,
                                      .importer = importer, .own_inputs = proto.n_input});
}

static void check_call(const struct call *call)
{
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
}

static void add_node(struct expansion *e, const Onnx__NodeProto *proto, int64_t opset,
                     const struct call *caller);

static void add_body(struct expansion *e, const struct call *call, int64_t callers_opset)
{
    const Onnx__FunctionProto *function = call->function;
    check_call(call);
    spend(e, function->n_opset_import);
    const int64_t opset =
        opset_among(function->opset_import, function->n_opset_import, callers_opset);
    for (size_t i = 0; i < function->n_node; i++)
        add_node(e, bind_node_of(e, call, function->node[i]), opset, call);
    for (size_t i = 0; i < call->node->n_output; i++)
        if (*call->node->output[i])
            add_own_node(e, standard_importer("Identity"),
                         tensor_names(e, call, function->output + i, 1), call->node->output + i);
}

static bool all_supported_from(const struct list *nodes, int first)
{
    while (first < nodes->count && is_supported(nodes->items[first]))
        first++;
    return first == nodes->count;
}

static struct source *read_body(struct expansion *e, const struct source_node *node,
                                const char *name, const struct call *caller)
{
    const Onnx__AttributeProto *attr = find_attr(node->proto, name);
    struct source *owner = e->source, *body = NEW(e->scope, struct source, 1);
    if (!attr || !attr->g)
        refuse("%s needs a graph as its %s", node->importer->name, name);
    if (owner->depth == DEEPEST_BODY)
        decline("its subgraphs are nested over %d deep", DEEPEST_BODY);
    *body = (struct source){owner->proto, attr->g, .depth = owner->depth + 1};
    e->source = body;
    for (size_t i = 0; i < attr->g->n_node; i++)
        add_node(e, attr->g->node[i], node->opset, caller);
    e->source = owner;
    link_graph(body, e->scope);
    spend(e, body->symbol_count * sizeof(void *));
    return body;
}

/* Gives the node a proto of its own, which keeps its name whatever becomes of its outputs. */
static Onnx__NodeProto *own_proto(struct expansion *e, struct source_node *node)
{
    Onnx__NodeProto *proto = KEEP(e->scope, *node->proto);
    proto->name = *or_empty(proto->name) || !proto->n_output ? proto->name : proto->output[0];
    node->proto = proto;
    return proto;
}

/* What its bodies take from outside becomes more of its inputs. */
static void add_bodies(struct expansion *e, struct source_node *node, const struct call *caller)
{
    Onnx__NodeProto *proto = own_proto(e, node);
    struct list inputs = {0};
    const bool is_loop = node->importer->kind == LOOP_NODE;
    while ((size_t)inputs.count < proto->n_input || (is_loop && inputs.count < 2))
        list_push(&inputs, e->scope,
                  (size_t)inputs.count < proto->n_input ? proto->input[inputs.count] : "");
    node->own_inputs = (size_t)inputs.count;
    for (int i = 0; i < 2 - is_loop; i++) {
        const char *branch = i ? "else_branch" : "then_branch";
        node->bodies[i] = read_body(e, node, is_loop ? "body" : branch, caller);
        FOR_EACH (const struct symbol, symbol, &node->bodies[i]->captures)
            list_push(&inputs, e->scope, symbol->name);
    }
    proto->input = (char **)inputs.items;
    proto->n_input = (size_t)inputs.count;
}

/* Names for tensors between the nodes that one of the file's becomes. */
static char **new_names(struct expansion *e, const struct source_node *node, int count)
{
    char **names = NEW(e->scope, char *, count);
    for (int i = 0; i < count; i++)
        names[i] = scope_print(e->scope, "%.40s#%d:%d", node->proto->op_type, e->nodes, i);
    return names;
}

/* The node becomes two: its search, and itself with the search's three outputs as its inputs. */
static void add_search(struct expansion *e, struct source_node *node)
{
    struct source_node first = *node;
    Onnx__NodeProto *search = own_proto(e, &first), *rest = own_proto(e, node);
    search->n_output = rest->n_input = node->own_inputs = SEARCH_OUTPUTS;
    search->output = rest->input = new_names(e, node, SEARCH_OUTPUTS);
    first.importer = node->importer->search;
    list_node(e, first);
}

/* A file does not list an OPD_SLOT_TRUE_SHAPE output. The node gets one, and its readers get the
 * result from another node, which needs that shape beforehand and cuts the result to it. */
static void add_cuts(struct expansion *e, struct source_node *node)
{
    char **listed = node->proto->output, **end = listed + node->proto->n_output;
    const int slots = count_pointers(node->op->outputs);
    Onnx__NodeProto *proto = own_proto(e, node);
    proto->output = NEW(e->scope, char *, proto->n_output + (size_t)slots);
    for (proto->n_output = 0; listed < end; listed++) {
        const bool is_cut =
            (int)proto->n_output < slots && has_true_shape(node->op, (int)proto->n_output);
        char **names = is_cut && **listed ? new_names(e, node, 2) : NULL;
        proto->output[proto->n_output++] = names ? names[0] : *listed;
        if (is_cut)
            proto->output[proto->n_output++] = names ? names[1] : "";
        if (names)
            add_own_node(e, &cut_importer, names, listed);
        node->fallback = is_cut ? NULL : node->fallback;
    }
}

/* A function says what the node means, so it comes before an operator that only has a like name. */
static void add_node(struct expansion *e, const Onnx__NodeProto *proto, int64_t opset,
                     const struct call *caller)
{
    struct list *listed = &e->source->listed;
    struct source_node node = {proto, .opset = opset, .own_inputs = proto->n_input};
    const Onnx__FunctionProto *function = find_function(e, proto);
    if (!find_importer(e->scope, &node, function) && function) {
        const int first = listed->count;
        add_body(
            e, &(struct call){caller, proto, function, ++e->calls, caller ? caller->depth + 1 : 1},
            opset);
        /* If a plugin was passed over for the function, its body says so. */
        for (int i = first; node.op && node.importer != &foreign_importer && i < listed->count;
             i++) {
            struct source_node *inner = listed->items[i];
            inner->remark = inner->op ? inner->remark : node.remark;
            inner->op = inner->op ? inner->op : node.op;
        }
        if (!node.importer || all_supported_from(listed, first))
            return;
        list_truncate(listed, first);
    }
    if (node.importer && has_bodies(node.importer))
        add_bodies(e, &node, caller);
    if (node.importer && node.importer->search)
        add_search(e, &node);
    if (node.importer == &foreign_importer)
        add_cuts(e, &node);
    list_node(e, node);
}

void list_nodes(struct source *source, struct scope *scope)
{
    const Onnx__ModelProto *model = source->proto;
    if (model->graph->n_node > MOST_NODES)
        decline("it has %zu nodes, and the limit is %d", model->graph->n_node, MOST_NODES);
    struct expansion e = {source, scope,
                          .functions = NEW(scope, const Onnx__FunctionProto *, model->n_functions)};
    for (size_t i = 0; i < model->n_functions; i++)
        e.functions[i] = model->functions[i];
    qsort(e.functions, model->n_functions, sizeof(void *), by_identity);
    for (size_t i = 1; i < model->n_functions; i++)
        if (by_identity(&e.functions[i - 1], &e.functions[i]) == 0)
            refuse("the function %s is defined twice", or_empty(e.functions[i]->name));
    const int64_t opset = opset_among(model->opset_import, model->n_opset_import, 0);
    for (size_t i = 0; i < model->graph->n_node; i++)
        add_node(&e, model->graph->node[i], opset, NULL);
}
