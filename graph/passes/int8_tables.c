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
    bool found = depth < DEEPEST && x->shape.dtype == OPD_F32 &&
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
    struct value value = value_in_blob(OPD_DESC(model->shape.dtype, OPD_ROW_MAJOR, ENTRIES), blob);
    value.quantization = model->quantization;
    return KEEP(g->scope, value);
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
    return node_emit(g, copy, SHAPE(OPD_F32, ENTRIES));
}

struct value *by_table(struct graph *g, const struct value *x, const struct value *model)
{
    struct value *root = NULL;
    if (!find_root(x, &root, 0) || !root || !is_surely_shape(&root->shape, &x->shape))
        return NULL;
    g->per_shape = g->scales_vary;
    struct node *node = node_of(g, "lookup", root, quantized_like(g, tabulate(g, x), model));
    g->per_shape = false;
    node->sources = x->producer->sources;
    return node_emit_like(g, node, &x->shape, model);
}
