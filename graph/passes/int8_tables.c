/* Any function of one byte is a table of 256. The nodes that spell it out are run on every byte, so
 * the table gives just what they would, with all their roundings. */
#include "passes.h"

enum { DEEPEST = 6, ENTRIES = 256 };

static bool is_lookup(const struct value *bytes)
{
    return node_is(bytes->producer, "lookup", NULL);
}

/* Whether `x` depends on `*root` alone. If that is NULL, it becomes the first that is found. */
static bool find_root(const struct value *x, struct value **root, int depth)
{
    if (is_bytes(x->stored, PER_TENSOR) && !is_constant(x)) {
        struct value *own = is_lookup(x->stored) ? x->stored->producer->inputs[0] : x->stored;
        *root = *root ? *root : own;
        return *root == own;
    }
    const struct node *node = x->producer;
    bool found = depth < DEEPEST && x->desc.dtype == OPD_F32 &&
                 (node_is(node, "activation", NULL) || node_is(node, "unary", NULL) ||
                  node_is(node, "binary", NULL));
    for (int i = 0; found && i < node->input_count; i++)
        found = !node->inputs[i] || is_number(node->inputs[i]) ||
                find_root(node->inputs[i], root, depth + 1);
    return found;
}

static struct value *every_byte(struct graph *g, const struct value *model)
{
    struct blob *blob = &g->derived->every_byte;
    if (!blob->data) {
        uint8_t *bytes = NEW(g->model_scope, uint8_t, ENTRIES);
        for (int i = 0; i < ENTRIES; i++)
            bytes[i] = (uint8_t)i;
        *blob = (struct blob){(const char *)bytes, .bytes = ENTRIES, .permanent = true};
    }
    const opd_desc desc = stored_like(OPD_DESC(0, OPD_ROW_MAJOR, ENTRIES), model);
    struct value *value = value_new(g, &desc);
    value->blob = blob;
    return value;
}

/* The floats that `x` has for each byte of its root. */
static struct value *tabulate(struct graph *g, const struct value *x)
{
    if (is_bytes(x->stored, PER_TENSOR))
        return dequantized(g, is_lookup(x->stored) ? x->stored->producer->inputs[OPD_LOOKUP_TABLE]
                                                   : every_byte(g, x->stored));
    struct node *copy = node_copy(g, x->producer);
    for (struct value **input = copy->inputs; input < copy->inputs + copy->input_count; input++)
        if (*input)
            *input = is_number(*input) ? RESHAPE_TO(g, *input, 1) : tabulate(g, *input);
    return node_emit(g, copy, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, ENTRIES));
}

struct value *by_table(struct graph *g, const struct value *x, const struct value *model)
{
    struct value *root = NULL;
    if (!find_root(x, &root, 0) || !root || !opd_same_shape(&root->desc, &x->desc))
        return NULL;
    g->per_shape = g->scales_vary;
    struct node *node = node_of(g, "lookup", root, quantized_like(g, tabulate(g, x), model));
    g->per_shape = false;
    node->sources = x->producer->sources;
    const opd_desc result = stored_like(&x->desc, model);
    return node_emit(g, node, &result);
}
