/* Whether opdock takes a node at every size. Beyond what loading checks, that asks for the ranks
 * and types that an importer would only meet later. */
#include "draft.h"

#include <string.h>

struct question {
    struct draft draft;
    const opd_onnx_node *given;
    const opd_onnx_value *const *known;
    struct source_node node;
    struct list missing; /* Strings. */
};

#define lack(q, ...) \
    list_push(&(q)->missing, &(q)->draft.temp, scope_print(&(q)->draft.temp, __VA_ARGS__))

static opd_onnx_value known_of(const struct question *q, const struct symbol *symbol)
{
    for (int i = 0; symbol && q->known && q->known[i]; i++) {
        TAKE(opd_onnx_value, value, q->known[i]);
        if (strcmp(or_empty(value.name), symbol->name) == 0)
            return value;
    }
    return (opd_onnx_value){.rank = OPD_INFER_RANK};
}

static void learn(struct question *q, struct symbol *const *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const opd_onnx_value value = known_of(q, symbols[i]);
        if (symbols[i])
            symbols[i]->type = value.type;
        if (value.rank > OPD_MAX_RANK)
            lack(q, "a tensor of %d axes, where %d is the limit", value.rank, OPD_MAX_RANK);
    }
}

static void ask(void *arg)
{
    struct question *q = arg;
    struct source_node *node = &q->node;
    opd_builder builder = {&q->draft, .source = &(struct source){0}};
    TAKE(opd_onnx_node, given, q->given);
    *node = take_node(&builder, &given);
    find_importer(&q->draft.temp, node, false);
    learn(q, node->inputs, node->input_count);
    learn(q, node->outputs, node->output_count);
    check_support_alone(node, &q->missing);
    pad_loop_inputs(&builder, node);
    check_arity(node, node->importer->search ? node->importer->search : node->importer);
}

opd_status opd_onnx_supports(opd_context *context, const opd_onnx_node *node,
                             const opd_onnx_value *const *known)
{
    if (!context)
        return invalid("opd_onnx_supports: context is NULL");
    struct question q = {{.temp.context = context, .kept = &q.draft.temp}, node, .known = known};
    const opd_status status = attempt(ask, &q);
    scope_release(&q.draft.temp);
    return status;
}
