#include "levels.h"

struct levels levels_new(const struct source *root, struct scope *scope)
{
    return (struct levels){NEW(scope, struct timing, root->all_symbols),
                           NEW(scope, struct timing, root->all_nodes)};
}

static enum knowledge knowledge_of(const struct levels *l, const struct symbol *symbol)
{
    return symbol ? l->symbols[symbol->number].knowledge : CONSTANT;
}

static enum knowledge lesser(enum knowledge a, enum knowledge b)
{
    return a > b ? a : b;
}

static int time_nodes(const struct levels *l, const struct source *source);

static bool has_sequences(const struct source *source)
{
    FOR_EACH (const struct symbol, symbol, &source->symbols)
        if (symbol->is_sequence)
            return true;
    return false;
}

/* Whether an If's branch can lie inside its owner's network, where no data is known beforehand. */
static bool fits_inside(const struct levels *l, const struct source *body)
{
    FOR_EACH (const struct symbol, inner, &body->captures)
        l->symbols[inner->number] = (struct timing){.knowledge = knowledge_of(l, inner->outer)};
    return !has_sequences(body) && time_nodes(l, body) == 0;
}

static struct timing time_inputs(const struct levels *l, const struct source_node *node,
                                 bool waits_for_values)
{
    const bool reads_values = node->importer->kind != SHAPE_NODE;
    struct timing timing = {.knowledge = node->is_random ? DATA : CONSTANT};
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        struct timing input = l->symbols[node->inputs[i]->number];
        const bool waits = waits_for_values && needs_value(node, i) && input.knowledge == DATA;
        if (input.knowledge == DATA && (waits || !reads_values))
            input.knowledge = STATIC;
        input.level += waits && !input.stands_apart;
        timing.knowledge = lesser(timing.knowledge, input.knowledge);
        timing.level = input.level > timing.level ? input.level : timing.level;
    }
    return timing;
}

/* For an If inside a network. An output is known as well as its two branches' results are. */
static void time_branches(const struct levels *l, const struct source_node *node,
                          struct timing *timing)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (lesser(knowledge_of(l, node->bodies[0]->outputs[i]),
                   knowledge_of(l, node->bodies[1]->outputs[i])) == DATA)
            timing->knowledge = DATA;
    for (size_t i = 0; i < node->output_count; i++) {
        const enum knowledge results = lesser(knowledge_of(l, node->bodies[0]->outputs[i]),
                                              knowledge_of(l, node->bodies[1]->outputs[i]));
        if (node->outputs[i])
            l->symbols[node->outputs[i]->number] =
                (struct timing){timing->knowledge == CONSTANT ? CONSTANT : lesser(results, STATIC),
                                .level = timing->level};
    }
}

/* Each node that is a stage gets a level to itself, from `free_level` on. What follows from
 * one of them alone can then run without the others. */
static void time_node(const struct levels *l, const struct source_node *node, int *free_level)
{
    struct timing *timing = &l->nodes[node->number];
    *timing = time_inputs(l, node, true);
    if (node->importer->kind == IF_NODE && fits_inside(l, node->bodies[0]) &&
        fits_inside(l, node->bodies[1])) {
        time_branches(l, node, timing);
        return;
    }
    if (has_bodies(node->importer) || node->importer->kind == SEQUENCE_NODE) {
        const int earliest = time_inputs(l, node, false).level;
        *timing = (struct timing){DATA, earliest > *free_level ? earliest : *free_level, true};
        *free_level = timing->level + 1;
    }
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            l->symbols[node->outputs[i]->number] = (struct timing){
                timing->knowledge, timing->level + timing->stands_apart, timing->stands_apart};
}

static int time_nodes(const struct levels *l, const struct source *source)
{
    int last = 0, free_level = 0;
    for (size_t i = 0; i < source->node_count; i++) {
        time_node(l, source->nodes[i], &free_level);
        const struct timing *timing = &l->nodes[source->nodes[i]->number];
        last = timing->level + timing->stands_apart > last ? timing->level + timing->stands_apart
                                                           : last;
    }
    return last;
}

int find_levels(const struct levels *levels, const struct source *source)
{
    const struct timing given = {DATA, 0, true}, constant = {.knowledge = CONSTANT};
    FOR_EACH (const struct symbol, input, &source->formals)
        levels->symbols[input->number] = given;
    FOR_EACH (const struct symbol, inner, &source->captures)
        levels->symbols[inner->number] =
            knowledge_of(levels, inner->outer) == CONSTANT ? constant : given;
    return time_nodes(levels, source);
}

bool is_dynamic(const struct source *root, struct scope *scope)
{
    const struct levels levels = levels_new(root, scope);
    return find_levels(&levels, root) > 0 || has_sequences(root);
}
