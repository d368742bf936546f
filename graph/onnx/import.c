/* Runs each node's importer, for one set of input shapes. */
#include "importer.h"

enum { SPARE_SLOTS = 10 }; /* More than any operator has, if it has a limit. */

struct importing {
    const struct source *source;
    struct graph *g;
    struct value **values; /* By symbol. */
    const struct source_node *node;
};

static struct value **value_of(const struct importing *im, const struct symbol *symbol)
{
    return &im->values[symbol - im->source->symbols];
}

static void import_node(void *arg)
{
    const struct importing *im = arg;
    const struct source_node *node = im->node;
    const Onnx__NodeProto *proto = node->proto;
    struct site site = {im->g,
                        node,
                        proto,
                        node->opset,
                        node->importer->ours,
                        (int)proto->n_input,
                        (int)proto->n_output,
                        NEW(im->g->scope, struct value *, proto->n_input + SPARE_SLOTS),
                        NEW(im->g->scope, struct value *, proto->n_output + SPARE_SLOTS)};
    bool per_shape = false;
    for (int i = 0; i < site.input_count; i++) {
        site.in[i] = node->inputs[i] ? *value_of(im, node->inputs[i]) : NULL;
        per_shape |= site.in[i] && site.in[i]->per_shape;
    }
    im->g->name = node->name;
    im->g->sources = proto->op_type;
    site.out[0] = node->importer->lower(&site);
    for (int i = 0; i < site.output_count; i++) {
        if (!node->outputs[i] || !node->outputs[i]->readers)
            continue;
        if (!site.out[i])
            refuse("it has no output number %d", i);
        site.out[i]->per_shape |= per_shape && is_constant(site.out[i]);
        *value_of(im, node->outputs[i]) = site.out[i];
    }
}

struct value **import_model(const opd_model *model, struct graph *g, struct value *const *inputs)
{
    const struct source *source = model->source;
    struct importing im = {source, g,
                           .values = NEW(g->scope, struct value *, source->symbol_count)};
    for (size_t i = 0; i < source->symbol_count; i++) {
        const struct symbol *symbol = &source->symbols[i];
        if (symbol->input >= 0)
            im.values[i] = inputs[symbol->input];
        else if (is_constant(&symbol->constant))
            im.values[i] = scope_copy(g->scope, &symbol->constant, sizeof symbol->constant);
    }
    for (size_t i = 0; i < source->node_count; i++) {
        im.node = source->nodes[i];
        const opd_status status = im.node->importer->lower ? attempt(import_node, &im) : OPD_OK;
        if (status != OPD_OK)
            give_up(opd_fail(status, "node '%s' (%s): %s", im.node->name, im.node->proto->op_type,
                             opd_last_error()));
    }
    struct value **outputs = NEW(g->scope, struct value *, model->outputs.count);
    for (int i = 0; i < model->outputs.count; i++)
        outputs[i] = *value_of(&im, source->outputs[i]);
    return outputs;
}
