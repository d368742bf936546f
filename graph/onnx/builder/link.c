/* Resolves a graph's names, and puts its nodes in an order in which they can run. */
#include "draft.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_TENSORS = 4 * MOST_NODES };

struct symbol *new_symbol(opd_builder *builder, const char *name)
{
    struct draft *draft = builder->draft;
    /* A name that a deep subgraph takes from outside has a symbol in each graph on the way. */
    if (++draft->symbols > 4 * MOST_TENSORS)
        decline("its graphs name over %d tensors in all", 4 * MOST_TENSORS);
    const struct symbol made = {scope_text(draft->kept, name), .input = -1};
    struct symbol *symbol = KEEP(draft->kept, made);
    list_push(&builder->source->symbols, draft->kept, symbol);
    return symbol;
}

/* Where the name is in the table, or would go. The seed differs from one process to the next, so
 * that a file cannot choose names that collide. */
static struct symbol **place_of(const opd_builder *builder, const char *name)
{
    size_t at = XXH3_64bits_withSeed(name, strlen(name), (uintptr_t)builder);
    while (builder->table[at &= builder->room - 1] && strcmp(builder->table[at]->name, name) != 0)
        at++;
    return &builder->table[at];
}

static void grow_table(opd_builder *builder)
{
    struct symbol *const *old = builder->table;
    const size_t count = builder->room;
    builder->room = count ? 4 * count : 16;
    builder->table = NEW(&builder->draft->temp, struct symbol *, builder->room);
    for (size_t i = 0; i < count; i++)
        if (old[i])
            *place_of(builder, old[i]->name) = old[i];
}

struct symbol *symbol_named(opd_builder *builder, const char *name)
{
    if (2 * (size_t)builder->source->symbols.count >= builder->room)
        grow_table(builder);
    struct symbol **place = place_of(builder, name);
    return *place = *place ? *place : new_symbol(builder, name);
}

static bool is_defined(const struct symbol *symbol)
{
    return symbol->weights || symbol->input >= 0 || symbol->producer;
}

struct symbol *undefined(struct symbol *symbol)
{
    if (is_defined(symbol))
        refuse("the name '%s' is a duplicate: two tensors have it", symbol->name);
    return symbol;
}

/* An input with an initializer is a weight. */
static void define_inputs(opd_builder *builder)
{
    struct source *source = builder->source;
    FOR_EACH (const opd_onnx_value, input, &builder->inputs) {
        struct symbol *symbol = symbol_named(builder, input->name);
        if (symbol->weights)
            continue;
        undefined(symbol)->input = source->formals.count;
        symbol->type = input->type;
        symbol->is_sequence = input->is_sequence;
        list_push(&source->declared_inputs, builder->draft->kept, input);
        list_push(&source->formals, builder->draft->kept, symbol);
    }
}

static void define_results(const struct source *source)
{
    FOR_EACH (struct source_node, node, &source->listed)
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                undefined(node->outputs[i])->producer = node;
}

/* Depth first, which leaves a file that is in order as it is. */
static void sort_nodes(struct source *source, struct draft *draft)
{
    struct source_node *const *nodes = list_items(&source->listed);
    struct source_node **stack = NEW(&draft->temp, struct source_node *, source->node_count);
    source->nodes = NEW(draft->kept, struct source_node *, source->node_count);
    for (size_t i = 0, depth = 0, sorted = 0; i < source->node_count; i++) {
        if (nodes[i]->state == UNSEEN)
            stack[depth++] = nodes[i];
        while (depth) {
            struct source_node *node = stack[depth - 1];
            const bool ready = node->next_input == node->input_count;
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

/* Counts a reader. A name that a body reads and does not define is that of a tensor outside it.
 * Returns whether the symbol stands for anything. */
static bool add_reader(opd_builder *builder, struct symbol *symbol)
{
    if (!symbol->readers++ && !is_defined(symbol))
        list_push(&builder->source->captures, builder->draft->kept, symbol);
    return is_defined(symbol) || builder->owner;
}

static bool is_read(const struct source_node *node)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->readers)
            return true;
    return false;
}

/* From the last node back, so that each is looked at after all that could read it. */
static void keep_needed_nodes(opd_builder *builder)
{
    struct source *source = builder->source;
    size_t first = source->node_count;
    for (size_t n = first; n-- > 0;) {
        struct source_node *node = source->nodes[n];
        if (!is_read(node))
            continue;
        source->nodes[--first] = node;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && !add_reader(builder, node->inputs[i]))
                refuse("node '%s' reads '%s', which nothing defines", node->name,
                       node->inputs[i]->name);
    }
    source->nodes += first;
    source->node_count -= first;
}

void link_graph(opd_builder *builder)
{
    struct source *source = builder->source;
    builder->is_complete = true;
    source->node_count = (size_t)source->listed.count;
    if (source->node_count > MOST_NODES || source->symbols.count > MOST_TENSORS)
        decline("it has %zu nodes and %d tensors, and the limits are %d and %d", source->node_count,
                source->symbols.count, MOST_NODES, MOST_TENSORS);
    define_inputs(builder);
    define_results(source);
    sort_nodes(source, builder->draft);
    source->outputs = NEW(builder->draft->kept, struct symbol *, source->declared_outputs.count);
    FOR_EACH (const opd_onnx_value, output, &source->declared_outputs)
        if (!add_reader(builder, source->outputs[source->output_count++] =
                                     symbol_named(builder, output->name)))
            refuse("nothing defines the output '%s'", output->name);
    keep_needed_nodes(builder);
}

void number_graphs(struct source *root, struct scope *scope)
{
    list_push(&root->graphs, scope, root);
    for (int next = 0; next < root->graphs.count; next++) {
        const struct source *source = root->graphs.items[next];
        FOR_EACH (struct symbol, symbol, &source->symbols)
            symbol->number = root->all_symbols++;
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
        FOR_EACH (const struct source_node, node, &graph->listed)
            if (name_matches(node->name, pattern))
                return true;
    return false;
}
