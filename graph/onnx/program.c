/* Cuts a graph into stages: a network for each level, and after it the level's If or Loop. */
#include "levels.h"

#include <stdlib.h>

/* Every stage that needs a constant node imports it again, and a small file can ask for a lot. */
enum { MOST_IMPORTS = 1 << 22 };

struct cutter {
    struct scope *scope;
    const opd_model *model;
    struct levels levels;
    size_t imports;
    int networks;
    /* By a symbol's number: */
    int *slots;
    const struct stage **taken_by,
        **fixed_in;                   /* The last stage that takes it, or needs its values. */
    const struct stage **imported_by; /* By a node's number. */
};

/* One graph, while it is cut. */
struct cutting {
    struct cutter *cutter;
    const struct source *source;
    struct program *program;
    struct level {
        struct stage network;
        struct list nodes;                 /* struct source_node */
        const struct source_node *control; /* The stage after it, or NULL. */
        struct stage *control_stage;
        struct list slots; /* int: those of the network's outputs. */
    } * levels;
};

static const struct timing *timing_of(const struct cutter *c, const struct symbol *symbol)
{
    return &c->levels.symbols[symbol->number];
}

static opd_port *open_port(struct scope *scope, const struct symbol *symbol)
{
    static const opd_desc open = {sizeof open, .rank = OPD_INFER_RANK};
    const opd_port port = {sizeof port, symbol->name, .desc = &open};
    return KEEP(scope, port);
}

/* One of the model's own inputs keeps the sizes that it declares. */
static const opd_port *input_port(const struct cutter *c, const struct symbol *symbol,
                                  bool fixes_shapes)
{
    const struct part *whole = &c->model->whole;
    opd_port *port = open_port(c->scope, symbol);
    port->fixes_shapes = fixes_shapes;
    while (symbol->outer)
        symbol = symbol->outer;
    if (symbol->input >= 0 && symbol->input < whole->inputs.count &&
        whole->input_symbols.items[symbol->input] == symbol)
        port->desc = ((const opd_port *)whole->inputs.items[symbol->input])->desc;
    return port;
}

/* Has the network of the symbol's level write it to a new slot. `port` may be NULL. */
static int add_output(const struct cutting *g, const struct symbol *symbol, const opd_port *port)
{
    struct scope *scope = g->cutter->scope;
    struct level *level = &g->levels[timing_of(g->cutter, symbol)->level];
    const int slot = g->program->slot_count++;
    list_push(&level->network.part.outputs, scope, port ? port : open_port(scope, symbol));
    list_push(&level->network.part.output_symbols, scope, symbol);
    list_push(&level->slots, scope, KEEP(scope, slot));
    return slot;
}

static int slot_of(const struct cutting *g, const struct symbol *symbol)
{
    int *slot = &g->cutter->slots[symbol->number];
    return *slot = *slot == NO_SLOT ? add_output(g, symbol, NULL) : *slot;
}

/* Marks the values that planning this level needs, from its last node back. */
static void find_fixed(const struct cutter *c, const struct level *level)
{
    for (int n = level->nodes.count - 1; n >= 0; n--) {
        const struct source_node *node = level->nodes.items[n];
        bool all = has_bodies(node->importer);
        for (size_t i = 0; node->importer->kind == PLAIN_NODE && i < node->output_count; i++)
            all |= node->outputs[i] && c->fixed_in[node->outputs[i]->number] == &level->network;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && (needs_value(node, i) ||
                                    (all && timing_of(c, node->inputs[i])->knowledge == STATIC)))
                c->fixed_in[node->inputs[i]->number] = &level->network;
    }
}

/* Makes a symbol available in a level's network: as an input, or by importing a constant's node. */
static void provide(const struct cutting *g, struct level *level, const struct symbol *symbol)
{
    struct cutter *c = g->cutter;
    struct stage *stage = &level->network;
    const struct timing *timing = timing_of(c, symbol);
    if (timing->knowledge == CONSTANT) {
        while (symbol->outer)
            symbol = symbol->outer;
        if (symbol->producer && symbol->producer->importer->lower &&
            c->imported_by[symbol->producer->number] != stage) {
            c->imported_by[symbol->producer->number] = stage;
            list_push(&level->nodes, c->scope, symbol->producer);
        }
    } else if ((timing->stands_apart || &g->levels[timing->level] != level) &&
               c->taken_by[symbol->number] != stage) {
        c->taken_by[symbol->number] = stage;
        list_push(&stage->part.inputs, c->scope,
                  input_port(c, symbol, c->fixed_in[symbol->number] == stage));
        list_push(&stage->part.input_symbols, c->scope, symbol);
    }
}

static int by_number(const void *a, const void *b)
{
    const size_t x = (*(const struct source_node *const *)a)->number,
                 y = (*(const struct source_node *const *)b)->number;
    return (x > y) - (x < y);
}

static void size_stage(struct scope *scope, struct stage *stage, int inputs, int outputs)
{
    stage->input_count = inputs;
    stage->output_count = outputs;
    stage->inputs = NEW(scope, int, inputs);
    stage->outputs = NEW(scope, int, outputs);
    stage->is_last_use = NEW(scope, bool, inputs);
}

/* Levels are finished from the last, so all that later ones read of this one is known. */
static void finish_network(const struct cutting *g, struct level *level)
{
    struct cutter *c = g->cutter;
    struct stage *stage = &level->network;
    find_fixed(c, level);
    FOR_EACH (const struct symbol, output, &stage->part.output_symbols)
        provide(g, level, output);
    for (int n = 0; n < level->nodes.count; n++) {
        const struct source_node *node = level->nodes.items[n];
        if ((c->imports += 1 + node->input_count) > MOST_IMPORTS)
            decline("its stages take over %d nodes and inputs in all", MOST_IMPORTS);
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                provide(g, level, node->inputs[i]);
    }
    if (level->nodes.count)
        qsort(level->nodes.items, (size_t)level->nodes.count, sizeof(void *), by_number);
    stage->part.nodes = level->nodes;
    stage->network_number = c->networks++;
    size_stage(c->scope, stage, stage->part.inputs.count, level->slots.count);
    for (int i = 0; i < stage->input_count; i++)
        stage->inputs[i] = slot_of(g, stage->part.input_symbols.items[i]);
    for (int i = 0; i < stage->output_count; i++)
        stage->outputs[i] = *(const int *)level->slots.items[i];
}

static struct program *cut(struct cutter *c, const struct source *source, const struct list *ports);

static void read_sequence_node(struct stage *stage, const struct source_node *node)
{
    const struct attribute *axis = find_attr(node, "axis"), *keeps = find_attr(node, "keepdims"),
                           *stacks = find_attr(node, "new_axis");
    stage->kind = SEQUENCE;
    stage->operation = node->importer->on_sequences;
    stage->axis = axis ? int_in(axis) : 0;
    stage->has_axis_of_items = keeps ? !int_in(keeps) && (node->input_count < 2 || !node->inputs[1])
                                     : stacks && int_in(stacks);
}

static struct stage *control_stage(const struct cutting *g, const struct source_node *node)
{
    struct cutter *c = g->cutter;
    const size_t outputs = node->output_count;
    struct stage *stage = NEW(c->scope, struct stage, 1);
    *stage = (struct stage){node->importer->kind == IF_NODE ? BRANCH : LOOP, .name = node->name,
                            .own_inputs = (int)node->own_inputs};
    size_stage(c->scope, stage, (int)node->input_count, (int)outputs);
    for (int i = 0; i < stage->input_count; i++) {
        const struct symbol *input = node->inputs[i];
        const bool is_imported =
            input && i >= stage->own_inputs && timing_of(c, input)->knowledge == CONSTANT;
        stage->inputs[i] = !input || is_imported ? NO_SLOT : slot_of(g, input);
    }
    for (size_t i = 0; i < outputs; i++)
        stage->outputs[i] = node->outputs[i] ? c->slots[node->outputs[i]->number] : NO_SLOT;
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++)
        stage->bodies[i] = cut(c, node->bodies[i], NULL);
    if (node->importer->kind == SEQUENCE_NODE)
        read_sequence_node(stage, node);
    if (stage->kind == LOOP) {
        const size_t carried = node->own_inputs - LOOP_CARRIED;
        opd_desc *scans = NEW(c->scope, opd_desc, outputs - carried);
        for (size_t i = carried; i < outputs; i++)
            scans[i - carried] = empty_scan(node, i);
        stage->empty_scans = scans;
        stage->number = number_shape(node);
        stage->never_breaks = never_breaks(node);
    }
    return stage;
}

static void give_slots(const struct cutting *g, struct symbol *const *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (symbols[i])
            g->cutter->slots[symbols[i]->number] = g->program->slot_count++;
}

static void sort_into_levels(const struct cutting *g)
{
    const struct source *source = g->source;
    give_slots(g, list_items(&source->formals), (size_t)source->formals.count);
    give_slots(g, list_items(&source->captures), (size_t)source->captures.count);
    g->program->input_count = g->program->slot_count;
    FOR_EACH (const struct symbol, inner, &source->captures)
        if (timing_of(g->cutter, inner)->knowledge == CONSTANT)
            g->cutter->slots[inner->number] = NO_SLOT;
    for (size_t i = 0; i < source->node_count; i++) {
        const struct source_node *node = source->nodes[i];
        const struct timing *timing = &g->cutter->levels.nodes[node->number];
        struct level *level = &g->levels[timing->level];
        if (timing->stands_apart) {
            level->control = node;
            give_slots(g, node->outputs, node->output_count);
        } else if (timing->knowledge != CONSTANT) {
            list_push(&level->nodes, g->cutter->scope, node);
        }
    }
}

static void find_last_uses(struct scope *scope, const struct program *program)
{
    bool *is_read_later = NEW(scope, bool, program->slot_count);
    for (int n = program->stages.count - 1; n >= 0; n--) {
        const struct stage *stage = program->stages.items[n];
        for (int i = 0; i < stage->input_count; i++)
            if (stage->inputs[i] != NO_SLOT) {
                stage->is_last_use[i] = !is_read_later[stage->inputs[i]];
                is_read_later[stage->inputs[i]] = true;
            }
    }
}

/* No network writes a sequence, so a last stage hands it to the output's slot. */
static int add_sequence_output(const struct cutting *g, const struct symbol *symbol,
                               struct list *last_stages)
{
    struct scope *scope = g->cutter->scope;
    struct stage *stage = NEW(scope, struct stage, 1);
    *stage = (struct stage){SEQUENCE, .name = symbol->name, .operation = SEQUENCE_COPY};
    size_stage(scope, stage, 1, 1);
    stage->inputs[0] = slot_of(g, symbol);
    list_push(last_stages, scope, stage);
    return stage->outputs[0] = g->program->slot_count++;
}

/* `ports` has the model's output ports, or is NULL for a body. */
static struct program *cut(struct cutter *c, const struct source *source, const struct list *ports)
{
    const int last = find_levels(&c->levels, source);
    struct program *program = NEW(c->scope, struct program, 1);
    const struct cutting g = {c, source, program, NEW(c->scope, struct level, last + 1)};
    sort_into_levels(&g);
    program->output_count = (int)source->output_count;
    program->outputs = NEW(c->scope, int, program->output_count);
    struct list last_stages = {0};
    for (int i = 0; i < program->output_count; i++)
        program->outputs[i] =
            source->outputs[i]->is_sequence
                ? add_sequence_output(&g, source->outputs[i], &last_stages)
                : add_output(&g, source->outputs[i], ports ? ports->items[i] : NULL);
    for (struct level *level = g.levels + last + 1; level-- > g.levels;) {
        if (level->control)
            level->control_stage = control_stage(&g, level->control);
        finish_network(&g, level);
    }
    for (const struct level *level = g.levels; level <= g.levels + last; level++) {
        if (level->network.output_count)
            list_push(&program->stages, c->scope, &level->network);
        if (level->control)
            list_push(&program->stages, c->scope, level->control_stage);
    }
    FOR_EACH (const struct stage, stage, &last_stages)
        list_push(&program->stages, c->scope, stage);
    find_last_uses(c->scope, program);
    return program;
}

const struct program *program_of(const opd_model *model, struct scope *scope)
{
    const struct source *root = model->source;
    struct cutter c = {scope,
                       model,
                       levels_new(root, scope),
                       .slots = NEW(scope, int, root->all_symbols),
                       .taken_by = NEW(scope, const struct stage *, root->all_symbols),
                       .fixed_in = NEW(scope, const struct stage *, root->all_symbols),
                       .imported_by = NEW(scope, const struct stage *, root->all_nodes)};
    for (size_t i = 0; i < root->all_symbols; i++)
        c.slots[i] = NO_SLOT;
    struct program *program = cut(&c, root, &model->whole.outputs);
    program->network_count = c.networks;
    return program;
}
