#include "blueprint.h"

#include "../passes/passes.h"

#include <string.h>

/* ---- The inputs ---- */

static bool is_open_axis(const opd_port *port, int axis)
{
    return port->desc->rank == OPD_INFER_RANK || port->desc->dims[axis] < 0;
}

static int64_t element_in(const opd_desc *desc, const void *memory, int64_t index)
{
    return element_bits(desc->dtype, (const char *)memory + element_offset(desc, index) *
                                                                opd_element_bytes(desc->dtype));
}

void read_feed(const struct feed *feed, struct key *outline, struct key *symbols)
{
    for (int i = 0; i < feed->part->inputs.count; i++) {
        const opd_port *port = feed->part->inputs.items[i];
        const opd_desc *desc = feed->descs[i];
        const int64_t count = port->fixes_shapes ? opd_element_count(desc) : 0;
        key_add(outline, (const int[]){(int)desc->dtype, desc->rank}, 2 * sizeof(int));
        for (int axis = 0; axis < desc->rank; axis++)
            if (port->fixes_shapes || is_open_axis(port, axis))
                KEY_ADD(port->fixes_shapes ? outline : symbols, desc->dims[axis]);
        if (count > MOST_ELEMENTS)
            copy_elements(key_extend(outline, (size_t)opd_bytes_for(desc->dtype, count)), desc,
                          feed->values[i]);
        for (int64_t e = 0; count <= MOST_ELEMENTS && e < count; e++)
            key_add(symbols, &(int64_t){element_in(desc, feed->values[i], e)}, sizeof(int64_t));
    }
}

struct import {
    struct blueprint *blueprint;
    const struct feed *feed;
    bool is_open;
    struct scope temp;
    struct graph graph;
};

/* It makes its symbols in the order in which read_feed lists them. */
static struct value *take_input(struct import *im, int number)
{
    struct graph *g = &im->graph;
    const opd_port *port = im->feed->part->inputs.items[number];
    const opd_desc *desc = im->feed->descs[number];
    struct shape shape = shape_of_desc(desc);
    for (int i = 0; im->is_open && !port->fixes_shapes && i < desc->rank; i++)
        if (is_open_axis(port, i))
            shape.dims[i] = size_symbol(g->sizes, desc->dims[i], 0);
    struct value *value = value_new(g, &shape);
    if (!port->fixes_shapes)
        return value;
    value->per_shape = true;
    if (im->is_open && count_of(value) <= MOST_ELEMENTS) {
        struct size elements[MOST_ELEMENTS];
        for (int64_t e = 0; e < count_of(value); e++)
            elements[e] =
                size_symbol(g->sizes, element_in(desc, im->feed->values[number], e), INT64_MIN);
        set_elements(g, value, elements);
    } else {
        void *data = NULL;
        become_constant(g, value, &data);
        copy_elements(data, desc, im->feed->values[number]);
    }
    return value;
}

/* ---- The import ---- */

/* A model in f16 or bf16 computes in f32, and its outputs are rounded last. */
static void give_outputs(struct graph *g, const struct list *declared, struct value **values)
{
    g->sources = "output";
    for (int i = 0; i < declared->count; i++) {
        const opd_port *port = declared->items[i];
        g->name = port->name;
        if (is_half(port->desc->dtype) && values[i]->shape.dtype == OPD_F32)
            values[i] = cast(g, values[i], port->desc->dtype);
    }
    for (int i = 0; i < declared->count; i++) {
        g->name = ((const opd_port *)declared->items[i])->name;
        struct node *node = node_new(g, OUTPUT, 1);
        node->inputs[0] =
            is_alias(values[i]->producer) ? values[i]->producer->inputs[0] : values[i];
        node_emit(g, node, &node->inputs[0]->shape);
    }
}

static struct graph *start_graph(struct import *im)
{
    enum { FOLD_BYTES = 64 << 20, TABLE_BYTES = 256 << 20, FOLD_RATIO = 8, UNROLLED = 1 << 16 };
    opd_model *model = im->blueprint->model;
    struct graph *g = &im->graph;
    *g = (struct graph){.scope = &im->temp,
                        .home = &im->blueprint->scope,
                        .sizes = sizes_new(&im->temp),
                        .trials = NEW(&im->temp, struct lru, 1),
                        .backends = im->blueprint->backends,
                        .accuracy_level = model->accuracy_level,
                        .fold_budget = FOLD_BYTES + FOLD_RATIO * model->weight_bytes,
                        .table_budget = TABLE_BYTES + FOLD_RATIO * model->weight_bytes,
                        .derived = &model->derived,
                        .model_scope = &model->scope,
                        .precisions = &model->precisions,
                        .is_guess = im->feed->is_guess,
                        .unroll_budget = UNROLLED};
    g->noise_key = value_new(g, SHAPE(OPD_S64, 2));
    return g;
}

static void import(void *arg)
{
    struct import *im = arg;
    struct blueprint *blueprint = im->blueprint;
    const struct part *part = im->feed->part;
    if (blueprint->backends)
        blueprint->backends = scope_text(&blueprint->scope, blueprint->backends);
    blueprint->outline.scope = &blueprint->scope;
    if (im->is_open)
        read_feed(im->feed, &blueprint->outline, &(struct key){.scope = &im->temp});
    struct graph *g = start_graph(im);
    struct value **inputs = NEW(g->scope, struct value *, part->inputs.count);
    for (int i = 0; i < part->inputs.count; i++)
        inputs[i] = take_input(im, i);
    give_outputs(g, &part->outputs, import_part(blueprint->model, part, g, inputs));
    optimize(g);
    blueprint->input_count = part->inputs.count;
    blueprint->output_count = part->outputs.count;
    freeze(blueprint, g, inputs);
}

struct blueprint *blueprint_new(opd_model *model, const struct feed *feed, const char *backends,
                                bool is_open)
{
    struct blueprint *made = scope_new(model->scope.context, sizeof *made);
    if (!made)
        give_up(OPD_OUT_OF_MEMORY);
    made->model = model;
    made->backends = backends;
    made->references = 1;
    model->references++;
    struct import im = {made, feed, is_open, .temp = {.context = model->scope.context}};
    pthread_mutex_lock(&model->lock);
    const opd_status status = attempt(import, &im);
    pthread_mutex_unlock(&model->lock);
    scope_release(&im.temp);
    if (status != OPD_OK)
        blueprint_release(made);
    must(status);
    return made;
}

void blueprint_release(struct blueprint *blueprint)
{
    if (!blueprint || --blueprint->references > 0)
        return;
    opd_model *model = blueprint->model;
    for (int i = 0; blueprint->first_plans && i < blueprint->plan_count; i++)
        plan_release(&blueprint->scope, blueprint->first_plans[i]);
    scope_release(&blueprint->scope);
    opd_model_destroy(model);
}
