/* Resolves a graph's names, and puts its nodes in an order in which they can run. */
#include "source.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct symbol *)a)->name, ((const struct symbol *)b)->name);
}

static struct symbol *find(const struct source *source, const char *name)
{
    return bsearch(&(struct symbol){.name = or_empty(name)}, source->symbols, source->symbol_count,
                   sizeof(struct symbol), by_name);
}

static struct symbol *define(struct source *source, const char *name)
{
    struct symbol *symbol = &source->symbols[source->symbol_count++];
    *symbol = (struct symbol){or_empty(name), .input = -1};
    return symbol;
}

static void sort_symbols(struct source *source)
{
    qsort(source->symbols, source->symbol_count, sizeof(struct symbol), by_name);
    for (size_t i = 1; i < source->symbol_count; i++)
        if (by_name(&source->symbols[i - 1], &source->symbols[i]) == 0)
            refuse("the name '%s' is a duplicate: two tensors have it", source->symbols[i].name);
}

/* An input with an initializer is a weight. */
static void define_inputs(struct source *source, struct scope *scope)
{
    const Onnx__GraphProto *graph = source->graph;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        struct symbol *symbol = define(source, graph->initializer[i]->name);
        symbol->tensor = graph->initializer[i];
        symbol->type = symbol->tensor->data_type;
    }
    for (size_t i = 0; i < graph->n_sparse_initializer; i++)
        if (graph->sparse_initializer[i]->values)
            define(source, graph->sparse_initializer[i]->values->name);
    sort_symbols(source);
    const struct source weights = *source;
    for (size_t i = 0; i < graph->n_input; i++)
        if (!find(&weights, graph->input[i]->name)) {
            define(source, graph->input[i]->name)->input = source->inputs.count;
            list_push(&source->inputs, scope, graph->input[i]);
        }
}

static void define_outputs(struct source *source, struct source_node *node)
{
    const Onnx__NodeProto *proto = node->proto;
    node->name = or_empty(proto->name);
    for (size_t i = 0; i < proto->n_output; i++) {
        if (*proto->output[i])
            define(source, proto->output[i])->producer = node;
        node->name = *node->name ? node->name : proto->output[i];
    }
}

/* A name that a body reads and does not define is that of a tensor outside it. */
static void define_captures(struct source *source, struct scope *scope)
{
    const struct source own = *source;
    struct source_node *const *nodes = list_items(&source->listed);
    for (size_t i = 0; i < source->node_count; i++)
        for (size_t j = 0; j < nodes[i]->proto->n_input; j++)
            if (*nodes[i]->proto->input[j] && !find(&own, nodes[i]->proto->input[j]))
                define(source, nodes[i]->proto->input[j]);
    for (size_t i = 0; i < source->graph->n_output; i++)
        if (*or_empty(source->graph->output[i]->name) &&
            !find(&own, source->graph->output[i]->name))
            define(source, source->graph->output[i]->name);
    struct symbol *first = source->symbols + own.symbol_count;
    size_t count = 0;
    qsort(first, source->symbol_count - own.symbol_count, sizeof *first, by_name);
    for (const struct symbol *next = first; next < source->symbols + source->symbol_count; next++)
        if (!count || by_name(next, first + count - 1) != 0)
            first[count++] = *next;
    const struct symbol *names = scope_copy(scope, first, count * sizeof *first);
    source->symbol_count = own.symbol_count + count;
    sort_symbols(source);
    for (size_t i = 0; i < count; i++)
        list_push(&source->captures, scope, find(source, names[i].name));
}

static void bind_captures(const struct source_node *node)
{
    struct symbol *const *next = node->inputs + node->own_inputs;
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++)
        FOR_EACH (struct symbol, inner, &node->bodies[i]->captures)
            inner->outer = *next++;
}

static struct symbol **resolve(const struct source *source, struct scope *scope,
                               const struct source_node *node, char *const *names, size_t count)
{
    struct symbol **symbols = NEW(scope, struct symbol *, count);
    for (size_t i = 0; i < count; i++) {
        symbols[i] = *names[i] ? find(source, names[i]) : NULL;
        if (*names[i] && !symbols[i])
            refuse("node '%s' reads '%s', which nothing defines", node->name, names[i]);
    }
    return symbols;
}

/* Depth first, which leaves a file that is in order as it is. */
static void sort_nodes(struct source *source, struct scope *scope, struct source_node *const *nodes)
{
    struct source_node **stack = NEW(scope, struct source_node *, source->node_count);
    source->nodes = NEW(scope, struct source_node *, source->node_count);
    for (size_t i = 0, depth = 0, sorted = 0; i < source->node_count; i++) {
        if (nodes[i]->state == UNSEEN)
            stack[depth++] = nodes[i];
        while (depth) {
            struct source_node *node = stack[depth - 1];
            const bool ready = node->next_input == node->proto->n_input;
            const struct symbol *input = ready ? NULL : node->inputs[node->next_input++];
            node->state = ready ? SORTED : WAITING;
            if (ready)
                source->nodes[sorted++] = stack[--depth];
            else if (input && input->producer && input->producer->state == WAITING)
                refuse("the graph has a cycle through '%s', which node '%s' reads", input->name,
                       node->name);
            else if (input && input->producer && input->producer->state == UNSEEN)
                stack[depth++] = input->producer;
        }
    }
}

void link_graph(struct source *source, struct scope *scope)
{
    const Onnx__GraphProto *graph = source->graph;
    size_t names = graph->n_initializer + graph->n_sparse_initializer + graph->n_input;
    struct source_node *const *nodes = list_items(&source->listed);
    source->node_count = (size_t)source->listed.count;
    for (size_t i = 0; i < source->node_count; i++)
        names += nodes[i]->proto->n_output;
    if (source->node_count > MOST_NODES || names > (size_t)4 * MOST_NODES)
        decline("it has %zu nodes and %zu tensors, and the limits are %d and %d",
                source->node_count, names, MOST_NODES, 4 * MOST_NODES);
    for (size_t i = 0; source->depth && i < source->node_count; i++)
        names += nodes[i]->proto->n_input;
    source->symbols = NEW(scope, struct symbol, names + graph->n_output);
    define_inputs(source, scope);
    for (size_t i = 0; i < source->node_count; i++)
        define_outputs(source, nodes[i]);
    sort_symbols(source);
    if (source->depth)
        define_captures(source, scope);
    FOR_EACH (const Onnx__ValueInfoProto, input, &source->inputs)
        list_push(&source->formals, scope, find(source, input->name));
    for (size_t i = 0; i < source->node_count; i++) {
        struct source_node *node = nodes[i];
        node->inputs = resolve(source, scope, node, node->proto->input, node->proto->n_input);
        node->outputs = resolve(source, scope, node, node->proto->output, node->proto->n_output);
        for (size_t j = 0; j < node->proto->n_input; j++)
            if (node->inputs[j])
                node->inputs[j]->readers++;
        bind_captures(node);
    }
    source->outputs = NEW(scope, struct symbol *, graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++) {
        source->outputs[i] = find(source, graph->output[i]->name);
        if (!source->outputs[i])
            refuse("nothing defines the output '%s'", or_empty(graph->output[i]->name));
        source->outputs[i]->readers++;
    }
    sort_nodes(source, scope, nodes);
}

void number_graphs(struct source *root, struct scope *scope)
{
    list_push(&root->graphs, scope, root);
    for (int next = 0; next < root->graphs.count; next++) {
        const struct source *source = root->graphs.items[next];
        for (size_t i = 0; i < source->symbol_count; i++)
            source->symbols[i].number = root->all_symbols++;
        for (size_t i = 0; i < source->node_count; i++) {
            struct source_node *node = source->nodes[i];
            node->number = root->all_nodes++;
            for (size_t j = 0; j < COUNT(node->bodies) && node->bodies[j]; j++)
                list_push(&root->graphs, scope, node->bodies[j]);
        }
    }
}

bool has_node_like(const opd_model *model, const char *pattern)
{
    FOR_EACH (const struct source, graph, &model->source->graphs)
        for (size_t i = 0; i < graph->node_count; i++)
            if (name_matches(graph->nodes[i]->name, pattern))
                return true;
    return false;
}
