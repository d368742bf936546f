/* Runs each node's importer, for one set of input shapes. */
#include "importer.h"

struct importing {
    struct graph *g;
    struct value **values; /* By a symbol's number. */
    const struct source_node *node;
};

static bool is_row_major(const struct value *constant)
{
    const opd_desc desc = desc_of(constant), compact = desc_compact(&desc, OPD_ROW_MAJOR);
    return opd_same_storage(&desc, &compact);
}

struct value *widened(struct graph *g, struct value *x)
{
    if (!is_half(x->shape.dtype))
        return x;
    struct value *wide = cast(g, x, OPD_F32);
    wide->half = x;
    if (is_constant(wide) && wide->blob->compute && is_row_major(x)) {
        wide->blob->half = x->blob->permanent ? x->blob : NULL;
        wide->blob->half_dtype = x->shape.dtype;
        wide->blob->half_offset = x->offset;
    }
    return wide;
}

static struct value *one_to_a_byte(struct graph *g, struct value *x)
{
    if (!x->holds)
        return x;
    const struct shape *shape = &x->holds->shape;
    struct value *all = unpacked(g, x, x->holds->bits, shape->dtype);
    struct value *result = reshape_like(g, slice(g, all, 0, 0, 1, element_count(shape)), shape);
    result->packed = x;
    return result;
}

static struct value *value_of(const struct importing *im, const struct symbol *symbol)
{
    while (!im->values[symbol->number] && symbol->outer)
        symbol = symbol->outer;
    struct value **value = &im->values[symbol->number];
    if (!*value)
        *value = KEEP(im->g->scope, *symbol->value);
    im->g->per_shape = false;
    return *value = widened(im->g, one_to_a_byte(im->g, *value));
}

static void import_node(void *arg)
{
    struct importing *im = arg;
    const struct source_node *node = im->node;
    struct graph *g = im->g;
    struct site site = {g, node, node->opset, node->importer->ours, .importing = im};
    site.input_count = (int)node->input_count;
    site.output_count = (int)node->output_count;
    site.in = NEW(g->scope, struct value *, node->input_count + SPARE_SLOTS);
    site.out = NEW(g->scope, struct value *, node->output_count + SPARE_SLOTS);
    g->name = node->name;
    g->sources = node->type;
    bool per_shape = false;
    for (int i = 0; i < site.input_count; i++) {
        site.in[i] = node->inputs[i] ? value_of(im, node->inputs[i]) : NULL;
        per_shape |= site.in[i] && site.in[i]->per_shape;
    }
    /* The constants of a node that computes are its weights, which all imports share. */
    g->per_shape = per_shape;
    for (int i = 0; i < site.input_count; i++)
        g->per_shape &= !site.in[i] || is_known(site.in[i]);
    g->remark = node->importer == &foreign_importer ? NULL : node->remark;
    const opd_dtype first = site.in[0] ? type_in_file(&site, 0) : 0;
    g->half = is_half(first) ? first : 0;
    site.out[0] = node->importer->lower(&site);
    g->remark = NULL;
    g->half = 0;
    for (int i = 0; i < site.output_count; i++) {
        if (!is_wanted(&site, i))
            continue;
        if (!site.out[i])
            refuse("it has no output number %d", i);
        struct value *result = im->values[node->outputs[i]->number] = widened(g, site.out[i]);
        result->per_shape |= per_shape && is_known(result) && !has_bodies(node->importer);
    }
    g->per_shape = false;
}

static void import_nodes(const struct importing *outer, struct source_node *const *nodes,
                         size_t count)
{
    struct importing im = *outer;
    for (size_t i = 0; i < count; i++) {
        im.node = nodes[i];
        if (im.node->importer->lower)
            must(blame_node(attempt(import_node, &im), im.node->name, im.node->type));
    }
}

static void bind_inputs(const struct importing *im, const struct list *symbols,
                        struct value *const *inputs)
{
    for (int i = 0; i < symbols->count; i++)
        im->values[((const struct symbol *)symbols->items[i])->number] = inputs[i];
}

static struct value **values_of(const struct importing *im, struct symbol *const *symbols,
                                size_t count)
{
    struct value **values = NEW(im->g->scope, struct value *, count);
    for (size_t i = 0; i < count; i++)
        values[i] = value_of(im, symbols[i]);
    return values;
}

struct value **import_body(const struct site *s, const struct source *body,
                           struct value *const *inputs)
{
    bind_inputs(s->importing, &body->formals, inputs);
    import_nodes(s->importing, body->nodes, body->node_count);
    s->g->name = s->node->name;
    s->g->sources = s->node->type;
    return values_of(s->importing, body->outputs, body->output_count);
}

struct value **import_part(const opd_model *model, const struct part *part, struct graph *g,
                           struct value *const *inputs)
{
    const struct importing im = {g, .values =
                                        NEW(g->scope, struct value *, model->source->all_symbols)};
    g->name = g->sources = "input";
    bind_inputs(&im, &part->input_symbols, inputs);
    import_nodes(&im, list_items(&part->nodes), (size_t)part->nodes.count);
    return values_of(&im, list_items(&part->output_symbols), (size_t)part->output_symbols.count);
}
