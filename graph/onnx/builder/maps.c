/* Scan and SequenceMap become Loops. The body gets the iteration's number and a condition as its
 * first inputs, and picks its own elements from the tensors or sequences outside it. */
#include "draft.h"

struct rewriting {
    opd_builder *outer, *body;
    struct source_node *node;
    struct list inputs, outputs; /* opd_onnx_value: those that the body is to have. */
    struct symbol *number;
};

/* A tensor that has a name, so that a body can declare it or take it from outside. */
static const opd_onnx_value *new_value(const struct rewriting *r, struct list *list)
{
    struct draft *draft = r->outer->draft;
    const opd_onnx_value made = {
        sizeof made, scope_print(draft->kept, "%.40s##%d", r->node->type, draft->symbols),
        .rank = OPD_INFER_RANK};
    const opd_onnx_value *value = KEEP(draft->kept, made);
    symbol_named(r->body, value->name);
    if (list)
        list_push(list, draft->kept, value);
    return value;
}

static struct symbol *inside(const struct rewriting *r, const opd_onnx_value *value)
{
    return symbol_named(r->body, value->name);
}

/* One of the node's inputs, under a name that none of the body's own can hide. */
static struct symbol *taken_inside(const struct rewriting *r, struct symbol *input)
{
    const opd_onnx_value *alias = new_value(r, NULL);
    add_own_node(r->outer, standard_importer("Identity"), &input, 1,
                 symbol_named(r->outer, alias->name), NULL);
    return inside(r, alias);
}

/* Room for the Loop's inputs, with a symbol for its count. It has no condition. */
static struct symbol **loop_inputs(const struct rewriting *r, size_t carried)
{
    struct symbol **inputs = NEW(r->outer->draft->kept, struct symbol *, LOOP_CARRIED + carried);
    inputs[LOOP_COUNT] = new_symbol(r->outer, r->node->name);
    return inputs;
}

static void need_body(const struct rewriting *r, size_t inputs, size_t outputs)
{
    if ((size_t)r->body->inputs.count != inputs ||
        (size_t)r->body->source->declared_outputs.count < outputs)
        refuse(
            "node '%s' has %zu inputs and %zu outputs, which do not suit a subgraph with %d and %d",
            r->node->name, inputs, outputs, r->body->inputs.count,
            r->body->source->declared_outputs.count);
}

/* ---- Scan ---- */

/* A node with the attributes `axis` and `reverse`, from entry `index` of the Scan's two lists. */
static struct source_node course_of(const struct rewriting *r, const char *side, size_t index,
                                    size_t count)
{
    static const int64_t zero = 0;
    struct attribute *attrs = NEW(r->outer->draft->kept, struct attribute, 2);
    for (int i = 0; i < 2; i++) {
        const struct attribute *list =
            find_attr(r->node, label("scan_%s_%s", side, i ? "directions" : "axes").text);
        if (list && (list->type != OPD_ONNX_INTS || list->count != count))
            refuse("node '%s': %s needs %zu integers", r->node->name, list->name, count);
        attrs[i] = (struct attribute){i ? "reverse" : "axis", OPD_ONNX_INT, .count = 1,
                                      .ints = list ? list->ints + index : &zero};
    }
    return (struct source_node){r->node->name, .attributes = attrs, .attribute_count = 2};
}

static struct symbol **rewrite_scan(struct rewriting *r, size_t *carried)
{
    struct source_node *node = r->node;
    const struct attribute *given = find_attr(node, "num_scan_inputs");
    const size_t scanned = given ? (size_t)int_in(given) : 0,
                 states = *carried = node->input_count - scanned;
    if (!scanned || scanned > node->input_count || node->output_count < states)
        refuse("node '%s': num_scan_inputs does not suit its %zu inputs and %zu outputs",
               node->name, node->input_count, node->output_count);
    need_body(r, node->input_count, node->output_count);
    struct symbol **inputs = loop_inputs(r, states), *count = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const opd_onnx_value *formal = r->body->inputs.items[i];
        if (i < states) {
            inputs[LOOP_CARRIED + i] = node->inputs[i];
            list_push(&r->inputs, r->outer->draft->kept, formal);
            continue;
        }
        const struct source_node course = course_of(r, "input", i - states, scanned);
        struct symbol *so_far = count;
        count = i + 1 == node->input_count ? inputs[LOOP_COUNT] : new_symbol(r->outer, node->name);
        add_own_node(r->outer, &scan_length_importer, (struct symbol *[]){node->inputs[i], so_far},
                     2, count, &course);
        add_own_node(r->body, &scan_element_importer,
                     (struct symbol *[]){taken_inside(r, node->inputs[i]), r->number}, 2,
                     inside(r, formal), &course);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        list_push(&r->outputs, r->outer->draft->kept, r->body->source->declared_outputs.items[i]);
        if (i < states || !node->outputs[i])
            continue;
        const struct source_node course = course_of(
            r, "output", i - states, (size_t)r->body->source->declared_outputs.count - states);
        struct symbol *result = node->outputs[i];
        node->outputs[i] = new_symbol(r->outer, result->name);
        add_own_node(r->outer, &scan_result_importer, node->outputs + i, 1, result, &course);
    }
    return inputs;
}

/* ---- SequenceMap: each output is a sequence that the Loop carries, and appends to ---- */

static struct symbol **rewrite_map(struct rewriting *r, size_t *carried)
{
    const struct source_node *node = r->node;
    need_body(r, node->input_count, *carried = node->output_count);
    struct symbol **inputs = loop_inputs(r, node->output_count);
    add_own_node(r->outer, &map_length_importer, node->inputs, node->input_count,
                 inputs[LOOP_COUNT], NULL);
    for (size_t i = 0; i < node->input_count; i++)
        add_own_node(r->body, &map_element_importer,
                     (struct symbol *[]){taken_inside(r, node->inputs[i]), r->number}, 2,
                     inside(r, r->body->inputs.items[i]), NULL);
    for (size_t i = 0; i < node->output_count; i++) {
        inputs[LOOP_CARRIED + i] = new_symbol(r->outer, node->name);
        add_own_node(r->outer, standard_importer("SequenceEmpty"), NULL, 0,
                     inputs[LOOP_CARRIED + i], NULL);
        struct symbol *both[] = {inside(r, new_value(r, &r->inputs)),
                                 inside(r, r->body->source->declared_outputs.items[i])};
        add_own_node(r->body, standard_importer("SequenceInsert"), both, 2,
                     inside(r, new_value(r, &r->outputs)), NULL);
    }
    return inputs;
}

void become_loop(opd_builder *builder, struct source_node *node, opd_builder *body)
{
    struct rewriting r = {builder, body, .node = node};
    check_arity(node, node->importer);
    r.number = inside(&r, new_value(&r, &r.inputs));
    list_push(&r.outputs, builder->draft->kept, new_value(&r, &r.inputs));
    size_t carried = 0;
    node->inputs = (node->importer->ours ? rewrite_map : rewrite_scan)(&r, &carried);
    node->input_count = node->own_inputs = LOOP_CARRIED + carried;
    node->importer = standard_importer("Loop");
    node->attribute_count = 0;
    body->inputs = r.inputs;
    body->source->declared_outputs = r.outputs;
}
