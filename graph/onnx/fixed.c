/* Which values a single network has to know beforehand. Whatever a fixed value is computed from is
 * fixed too, unless only its shape is read. */
#include "../model/program.h"
#include "importer.h"

static bool fixes(const struct symbol *symbol)
{
    return symbol && symbol->fixes_shapes;
}

static void fix(struct symbol *symbol, bool does)
{
    if (symbol)
        symbol->fixes_shapes |= does;
}

/* If one carried value is fixed, all are, as each may be made from any other. The body is visited
 * again only if that is news to it: otherwise each level of nested loops would double the work. */
static void fix_carried(const struct source_node *node)
{
    struct source *body = node->bodies[0];
    bool any = false, is_news = false;
    for (int i = LOOP_CARRIED; i < body->formals.count; i++)
        any |= fixes(body->formals.items[i]) || fixes(node->outputs[i - LOOP_CARRIED]);
    for (int i = LOOP_CARRIED; any && i < body->formals.count; i++) {
        is_news |= !fixes(body->outputs[i - 1]);
        fix(body->outputs[i - 1], true);
        fix(node->inputs[i], true);
    }
    if (is_news)
        find_fixed_symbols(body);
}

static void fix_body(const struct source_node *node, struct source *body)
{
    const bool is_loop = node->importer->kind == LOOP_NODE;
    for (size_t i = 0; i < node->output_count; i++)
        fix(body->outputs[is_loop + i], fixes(node->outputs[i]));
    fix(body->outputs[0], is_loop && !never_breaks(node));
    find_fixed_symbols(body);
    if (is_loop)
        fix_carried(node);
    FOR_EACH (struct symbol, inner, &body->captures)
        fix(inner->outer, fixes(inner));
}

void find_fixed_symbols(struct source *source)
{
    for (size_t n = source->node_count; n-- > 0;) {
        const struct source_node *node = source->nodes[n];
        bool all = false;
        for (size_t i = 0; node->importer->kind == PLAIN_NODE && i < node->output_count; i++)
            all |= fixes(node->outputs[i]);
        for (size_t i = 0; i < node->own_inputs; i++)
            fix(node->inputs[i], all || needs_value(node, i));
        for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++)
            fix_body(node, node->bodies[i]);
    }
}
