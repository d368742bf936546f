/* Masks, positions and tables of indices follow from sizes alone, and exporters compute them anew
 * in each layer. This marks such nodes, and keeps only the first of those that are the same. */
#include "passes.h"

static bool is_static(const struct value *value)
{
    return !value || is_known(value) || (value->producer && value->producer->is_static);
}

static void add_size(struct graph *g, struct key *key, struct size size)
{
    key_add(key, &(int){size_slot(g->sizes, size)}, sizeof(int));
}

/* A small known value goes by its elements, and any other by what it is a view of. */
static void add_value(struct graph *g, struct key *key, const struct value *value, bool is_input)
{
    const bool by_elements = is_input && is_known(value) && count_of(value) <= MOST_ELEMENTS &&
                             (value->elements || is_at_hand(value->blob));
    const void *identity = value->quantization.count  ? (const void *)value
                           : by_elements || !is_input ? NULL
                           : value->blob              ? (const void *)value->blob
                                                      : value;
    const int64_t words[] = {value->shape.dtype, value->shape.rank, (intptr_t)identity};
    KEY_ADD(key, words);
    for (int i = 0; i < value->shape.rank; i++)
        add_size(g, key, value->shape.dims[i]);
    for (int64_t i = 0; by_elements && i < count_of(value); i++)
        add_size(g, key, element_at(value, i));
    if (!by_elements && value->blob) {
        KEY_ADD(key, value->offset);
        KEY_ADD(key, value->strides);
    }
}

static void describe(struct graph *g, struct key *key, const struct node *node)
{
    key_add_operator(g, key, node);
    for (int i = 0; node->kind == REMAP && i < OPD_MAX_RANK; i++)
        add_size(g, key, node->starts[i]);
    if (node->kind == REMAP)
        KEY_ADD(key, *node->remap);
    for (int i = 0; i < node->input_count; i++) {
        key_add(key, &(bool){node->inputs[i] != NULL}, sizeof(bool));
        if (node->inputs[i])
            add_value(g, key, node->inputs[i], true);
    }
    add_value(g, key, node->outputs[0], false);
}

void merge_repeats(struct graph *g)
{
    struct lru *seen = NEW(g->scope, struct lru, 1);
    struct key key = {.scope = g->scope};
    FOR_EACH (struct node, node, &g->nodes) {
        node->is_static = node->kind != OUTPUT && !node->is_random;
        for (struct value **input = node->inputs; input < node->inputs + node->input_count;
             input++) {
            *input = *input && (*input)->repeats ? (*input)->repeats : *input;
            node->is_static &= is_static(*input);
        }
        if (!node->is_static || node->output_count > 1)
            continue;
        key.count = 0;
        describe(g, &key, node);
        const struct lru_key wanted = LRU_KEY(&key);
        if (!(node->outputs[0]->repeats = lru_find(seen, &wanted)))
            lru_add(seen, scope_array(g->scope, wanted.entry_bytes, 1), &wanted, node->outputs[0],
                    0);
    }
}
