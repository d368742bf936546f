/* Adds one of the caller's nodes: as itself, as its function's nodes, or as several of our own. */
#include "../../model/program.h"
#include "draft.h"

#include <string.h>

static void take_strings(struct attribute *attr, struct scope *scope, const char *const *strings,
                         const size_t *lengths)
{
    const char **texts = NEW(scope, const char *, attr->count);
    for (size_t i = 0; i < attr->count; i++) {
        const char *text = or_empty(strings[i]);
        const size_t length = lengths && strings[i] ? lengths[i] : strlen(text);
        texts[i] = memcpy(NEW(scope, char, length + 1), text, length);
        attr->has_nul |= strlen(texts[i]) != length;
    }
    attr->texts = texts;
}

static struct attribute take_attr(const struct draft *draft, const opd_onnx_attr *theirs,
                                  const char *node)
{
    TAKE(opd_onnx_attr, given, theirs);
    const int type = given.type;
    const bool is_list = type >= OPD_ONNX_FLOATS && type <= OPD_ONNX_STRINGS;
    struct attribute attr = {scope_text(draft->kept, or_empty(given.name)), type,
                             .count = is_list ? given.count : 1};
    const void *values = type == OPD_ONNX_FLOATS    ? (const void *)given.floats
                         : type == OPD_ONNX_INTS    ? (const void *)given.ints
                         : type == OPD_ONNX_STRINGS ? (const void *)given.strings
                         : type == OPD_ONNX_TENSOR  ? (const void *)given.t
                         : type == OPD_ONNX_FLOAT   ? (const void *)&given.f
                         : type == OPD_ONNX_INT     ? (const void *)&given.i
                                                    : &given.s;
    if (attr.count > INT32_MAX || (attr.count && !values))
        refuse("node '%s': the attribute %s has a count of %zu, and no values to match", node,
               attr.name, attr.count);
    if (type == OPD_ONNX_FLOAT || type == OPD_ONNX_FLOATS)
        attr.floats = scope_copy(draft->kept, values, attr.count * sizeof *attr.floats);
    else if (type == OPD_ONNX_INT || type == OPD_ONNX_INTS)
        attr.ints = scope_copy(draft->kept, values, attr.count * sizeof *attr.ints);
    else if (type == OPD_ONNX_STRING || type == OPD_ONNX_STRINGS)
        take_strings(&attr, draft->kept, values, given.lengths);
    else if (type == OPD_ONNX_TENSOR)
        attr.tensor = take_weights(draft, given.t, node);
    return attr;
}

static struct symbol **symbols_named(opd_builder *builder, const char *const *names, size_t count)
{
    struct symbol **symbols = NEW(builder->draft->kept, struct symbol *, count);
    for (size_t i = 0; i < count; i++)
        symbols[i] = *or_empty(names[i]) ? symbol_named(builder, names[i]) : NULL;
    return symbols;
}

struct source_node take_node(opd_builder *builder, const opd_onnx_node *given)
{
    struct scope *scope = builder->draft->kept;
    struct source_node node = {
        .name = scope_text(scope, or_empty(given->name)),
        .domain = is_standard(given->domain) ? domain_name(NULL) : scope_text(scope, given->domain),
        .type = scope_text(scope, or_empty(given->type)),
        .attribute_count = (size_t)count_pointers(given->attrs),
        .input_count = (size_t)count_pointers(given->inputs),
        .output_count = (size_t)count_pointers(given->outputs),
        .opset = given->opset};
    node.own_inputs = node.input_count;
    node.inputs = symbols_named(builder, given->inputs, node.input_count);
    node.outputs = symbols_named(builder, given->outputs, node.output_count);
    for (size_t i = 0; i < node.output_count && !*node.name; i++)
        node.name = node.outputs[i] ? node.outputs[i]->name : "";
    struct attribute *attributes = NEW(scope, struct attribute, node.attribute_count);
    for (size_t i = 0; i < node.attribute_count; i++)
        attributes[i] = take_attr(builder->draft, given->attrs[i], node.name);
    node.attributes = attributes;
    return node;
}

static void append_node(opd_builder *builder, struct source_node *node)
{
    const struct importer *importer = node->fallback ? node->fallback : node->importer;
    node->fixed_inputs = importer ? importer->fixed_inputs : 0;
    for (int i = 0; node->importer == &foreign_importer && i < OPD_MAX_SLOTS; i++)
        if (input_slot(node->op, i) && input_slot(node->op, i)->flags & OPD_SLOT_CONSTANT)
            node->fixed_inputs |= UINT64_C(1) << i;
    list_push(&builder->source->listed, builder->draft->kept, KEEP(builder->draft->kept, *node));
}

void add_own_node(opd_builder *builder, const struct importer *importer,
                  struct symbol *const *inputs, size_t count, struct symbol *output,
                  const struct source_node *like)
{
    struct scope *scope = builder->draft->kept;
    struct source_node node = {output->name,
                               domain_name(NULL),
                               importer->name,
                               .input_count = count,
                               .output_count = 1,
                               .opset = NEWEST_OPSET,
                               .importer = importer,
                               .own_inputs = count,
                               .inputs = NEW(scope, struct symbol *, count),
                               .outputs = NEW(scope, struct symbol *, 1)};
    node.outputs[0] = output;
    for (size_t i = 0; i < count; i++)
        node.inputs[i] = inputs[i];
    if (like) {
        node.name = like->name;
        node.attributes = like->attributes;
        node.attribute_count = like->attribute_count;
    }
    append_node(builder, &node);
}

/* Returns the first of the new inputs, which are omitted. */
static struct symbol **add_inputs(opd_builder *builder, struct source_node *node, size_t count)
{
    struct symbol **inputs = NEW(builder->draft->kept, struct symbol *, node->input_count + count);
    node->inputs = memcpy(inputs, node->inputs, node->input_count * sizeof(void *));
    node->input_count += count;
    return inputs + node->input_count - count;
}

void pad_loop_inputs(opd_builder *builder, struct source_node *node)
{
    if (node->importer->kind == LOOP_NODE && node->input_count < LOOP_CARRIED)
        add_inputs(builder, node, LOOP_CARRIED - node->input_count);
    node->own_inputs = node->input_count;
}

static opd_builder *body_of(const opd_builder *builder, const struct source_node *node,
                            const opd_onnx_node *given, const char *name)
{
    const struct attribute *found = find_attr(node, name);
    opd_builder *body = NULL;
    if (found && found->type == OPD_ONNX_GRAPH) {
        TAKE(opd_onnx_attr, attr, given->attrs[found - node->attributes]);
        body = attr.g;
    }
    if (!body)
        refuse("%s needs a graph as its %s", node->importer->name, name);
    if (body->owner != builder || body->is_complete)
        refuse("node '%s': its %s %s", node->name, name,
               body->owner == builder ? "is in use already" : "is no subgraph of this builder's");
    return body;
}

/* What the body takes from outside becomes more of the node's inputs. */
static struct source *add_body(opd_builder *builder, struct source_node *node, opd_builder *body)
{
    link_graph(body);
    struct symbol **next = add_inputs(builder, node, (size_t)body->source->captures.count);
    FOR_EACH (struct symbol, inner, &body->source->captures)
        *next++ = inner->outer = symbol_named(builder, inner->name);
    return body->source;
}

static void add_bodies(opd_builder *builder, struct source_node *node, const opd_onnx_node *given)
{
    const bool is_loop = node->importer->kind == LOOP_NODE;
    pad_loop_inputs(builder, node);
    node->bodies[0] =
        add_body(builder, node, body_of(builder, node, given, is_loop ? "body" : "then_branch"));
    node->bodies[1] =
        is_loop ? NULL : add_body(builder, node, body_of(builder, node, given, "else_branch"));
}

/* Tensors between the nodes that one of the caller's becomes. */
static struct symbol **new_symbols(opd_builder *builder, const struct source_node *node, int count)
{
    struct symbol **symbols = NEW(builder->draft->kept, struct symbol *, count);
    for (int i = 0; i < count; i++)
        symbols[i] = new_symbol(
            builder, label("%.40s#%d:%d", node->type, builder->source->listed.count, i).text);
    return symbols;
}

/* The node becomes two: its search, and itself with the search's three outputs as its inputs. */
static void add_search(opd_builder *builder, struct source_node *node)
{
    struct source_node search = *node;
    search.output_count = node->input_count = node->own_inputs = SEARCH_OUTPUTS;
    search.outputs = node->inputs = new_symbols(builder, node, SEARCH_OUTPUTS);
    search.importer = node->importer->search;
    append_node(builder, &search);
}

/* A node does not list an OPD_SLOT_TRUE_SHAPE output. It gets one, and its readers get the result
 * from another node, which needs that shape beforehand and cuts the result to it. */
static void add_cuts(opd_builder *builder, struct source_node *node)
{
    struct symbol **listed = node->outputs, **end = listed + node->output_count;
    const int slots = count_pointers(node->op->outputs);
    node->outputs = NEW(builder->draft->kept, struct symbol *, node->output_count + (size_t)slots);
    for (node->output_count = 0; listed < end; listed++) {
        const bool is_cut =
            (int)node->output_count < slots && has_true_shape(node->op, (int)node->output_count);
        struct symbol **uncut = is_cut && *listed ? new_symbols(builder, node, 2) : NULL;
        node->outputs[node->output_count++] = uncut ? uncut[0] : *listed;
        if (is_cut)
            node->outputs[node->output_count++] = uncut ? uncut[1] : NULL;
        if (uncut)
            add_own_node(builder, &cut_importer, uncut, 2, *listed, NULL);
        node->fallback = is_cut ? NULL : node->fallback;
    }
}

/* The function's nodes, and an Identity that hands each output to the call's readers. */
static void add_function(opd_builder *builder, const struct source_node *call,
                         const opd_onnx_node *given)
{
    struct draft *draft = builder->draft;
    const char **results = NEW(&draft->temp, const char *, call->output_count);
    draft->expanding++;
    must(given->expand(given->user, builder, results));
    draft->expanding--;
    for (size_t i = 0; i < call->output_count; i++)
        if (call->outputs[i])
            add_own_node(builder, standard_importer("Identity"),
                         symbols_named(builder, results + i, 1), 1, call->outputs[i], NULL);
}

/* False if the function needs what opdock lacks, and an operator stands in for it. */
static bool runs_as_function(opd_builder *builder, const struct source_node *call,
                             const opd_onnx_node *given)
{
    struct list *listed = &builder->source->listed;
    const int first = listed->count;
    add_function(builder, call, given);
    /* If a plugin was passed over for the function, its body says so. */
    for (int i = first; call->op && call->importer != &foreign_importer && i < listed->count; i++) {
        struct source_node *inner = listed->items[i];
        inner->remark = inner->op ? inner->remark : call->remark;
        inner->op = inner->op ? inner->op : call->op;
    }
    for (int i = first; call->importer && i < listed->count; i++)
        if (!is_supported(listed->items[i])) {
            list_truncate(listed, first);
            return false;
        }
    return true;
}

/* A function says what the node means, so it comes before an operator that only has a like name. */
void list_node(opd_builder *builder, const opd_onnx_node *given)
{
    struct source_node node = take_node(builder, given);
    if (!find_importer(builder->draft->kept, &node, given->expand) && given->expand &&
        runs_as_function(builder, &node, given))
        return;
    if (node.importer && node.importer->kind == MAP_NODE && is_supported(&node)) {
        opd_builder *body = body_of(builder, &node, given, "body");
        become_loop(builder, &node, body);
        node.bodies[0] = add_body(builder, &node, body);
    } else if (node.importer && has_bodies(node.importer)) {
        add_bodies(builder, &node, given);
    }
    if (node.importer && node.importer->kind == SEQUENCE_NODE && is_supported(&node) &&
        skips_sequence(builder, &node))
        return;
    if (node.importer && node.importer->search)
        add_search(builder, &node);
    if (node.importer == &foreign_importer)
        add_cuts(builder, &node);
    append_node(builder, &node);
}
