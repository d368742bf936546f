/* Which of a model's values are sequences, and which of those never have to be made. */
#include "draft.h"

#include <string.h>

/* ---- While nodes are listed ---- */

static void note_items(opd_builder *builder, struct symbol *sequence, const struct list *earlier,
                       struct symbol *const *more, size_t count)
{
    enum { MOST_ITEMS = 256 }; /* Each longer sequence has a copy of the list. */
    struct scope *scope = &builder->draft->temp;
    if (!sequence || !earlier || (size_t)earlier->count + count > MOST_ITEMS)
        return;
    struct list *items = NEW(scope, struct list, 1);
    FOR_EACH (const struct symbol, item, earlier)
        list_push(items, scope, item);
    for (size_t i = 0; i < count; i++)
        list_push(items, scope, more[i]);
    sequence->items = items;
}

static bool reads_directly(opd_builder *builder, const struct source_node *node)
{
    const enum sequence_operation operation = node->importer->on_sequences;
    const struct source_node *split = node->inputs[0]->split;
    const struct list *items = node->inputs[0]->items;
    if (!node->outputs[0] ||
        (operation == SEQUENCE_CONCAT ? !items || !items->count : !items && !split))
        return false;
    const size_t first = operation == SEQUENCE_AT,
                 count = split ? split->input_count : (size_t)items->count;
    struct symbol **inputs = NEW(&builder->draft->temp, struct symbol *, first + count);
    for (size_t i = 0; i < first + count; i++)
        inputs[i] = i < first ? node->inputs[1]
                    : split   ? split->inputs[i - first]
                              : items->items[i - first];
    const struct importer *importer = operation == SEQUENCE_CONCAT ? &item_concat_importer
                                      : operation == SEQUENCE_AT
                                          ? (split ? &split_at_importer : &item_at_importer)
                                          : (split ? &split_length_importer : &item_count_importer);
    struct source_node like = split ? *split : *node;
    like.name = node->name;
    add_own_node(builder, importer, inputs, first + count, node->outputs[0], &like);
    return true;
}

bool skips_sequence(opd_builder *builder, const struct source_node *node)
{
    check_arity(node, node->importer);
    struct symbol *output = node->outputs[0];
    switch (node->importer->on_sequences) {
    case SEQUENCE_MAKE:
        note_items(builder, output, &(struct list){0}, node->inputs, node->input_count);
        return false;
    case SEQUENCE_INSERT:
        if (node->input_count < 3 || !node->inputs[2])
            note_items(builder, output, node->inputs[0]->items, node->inputs + 1, 1);
        return false;
    case SEQUENCE_SPLIT:
        if (output)
            output->split = KEEP(&builder->draft->temp, *node);
        return false;
    default:
        return node->importer->on_sequences != SEQUENCE_ERASE && reads_directly(builder, node);
    }
}

/* ---- Once the model is linked ---- */

static bool is_sequence(const struct symbol *symbol)
{
    return symbol && symbol->is_sequence;
}

static void refuse_input(const struct source_node *node, size_t input)
{
    refuse("node '%s': its input '%s' is %sa sequence, which does not suit %s", node->name,
           node->inputs[input]->name, is_sequence(node->inputs[input]) ? "" : "not ", node->type);
}

/* A Loop's body gets a sequence wherever its first iteration does, and must give one back. */
static void follow_bodies(const struct source_node *node)
{
    const bool is_loop = node->importer->kind == LOOP_NODE;
    const struct source *first = node->bodies[0];
    for (size_t i = 0; i < node->own_inputs; i++) {
        if (is_sequence(node->inputs[i]) && (!is_loop || i < LOOP_CARRIED))
            refuse_input(node, i);
        if (is_loop)
            ((struct symbol *)first->formals.items[i])->is_sequence = is_sequence(node->inputs[i]);
    }
    find_sequences(first);
    if (!is_loop)
        find_sequences(node->bodies[1]);
    for (size_t i = 0; i < first->output_count; i++) {
        const bool is = first->outputs[i]->is_sequence;
        if (is != (is_loop ? i + 1 < node->own_inputs && is_sequence(node->inputs[i + 1])
                           : node->bodies[1]->outputs[i]->is_sequence))
            refuse("node '%s': its subgraph's output '%s' is %sa sequence, which does not suit it",
                   node->name, first->outputs[i]->name, is ? "" : "not ");
        if (i >= is_loop && node->outputs[i - is_loop])
            node->outputs[i - is_loop]->is_sequence = is;
    }
}

static void follow_node(struct source_node *node)
{
    const bool has_sequence = node->input_count && is_sequence(node->inputs[0]);
    if (has_sequence &&
        (strcmp(node->importer->name, "Identity") == 0 || strcmp(node->type, "Optional") == 0 ||
         strcmp(node->type, "OptionalGetElement") == 0))
        node->importer = &sequence_copy_importer;
    if (has_sequence && strcmp(node->type, "OptionalHasElement") == 0)
        node->importer = &sequence_presence_importer;
    const enum sequence_operation operation = node->importer->on_sequences;
    const bool is_stage = node->importer->kind == SEQUENCE_NODE;
    const bool reads_one = is_stage && operation != SEQUENCE_MAKE && operation != SEQUENCE_SPLIT;
    for (size_t i = 0; i < node->input_count; i++) {
        const bool takes_either = node->importer == &map_element_importer ||
                                  (i && node->importer == &map_length_importer);
        if (node->inputs[i] && !takes_either && is_sequence(node->inputs[i]) != (reads_one && !i))
            refuse_input(node, i);
    }
    if (is_stage && node->output_count != 1)
        refuse("node '%s' has %zu outputs, which no %s has", node->name, node->output_count,
               node->type);
    if (is_stage)
        node->outputs[0]->is_sequence = operation <= SEQUENCE_COPY;
}

void find_sequences(const struct source *source)
{
    FOR_EACH (struct symbol, inner, &source->captures)
        inner->is_sequence = inner->outer->is_sequence;
    for (size_t n = 0; n < source->node_count; n++)
        if (has_bodies(source->nodes[n]->importer))
            follow_bodies(source->nodes[n]);
        else
            follow_node(source->nodes[n]);
}
