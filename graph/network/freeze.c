/* Copies what the passes have left into a blueprint, with each value's lifetime. */
#include "../passes/passes.h"
#include "blueprint.h"

static struct frozen_value *frozen_of(struct blueprint *b, struct graph *g, struct value *value)
{
    if (value->frozen)
        return value->frozen;
    struct frozen_value *frozen = value->frozen = freeze_value(g, value);
    frozen->number = b->value_count++;
    b->buffer_count++;
    frozen->readers = value->readers;
    frozen->layout = value->has_layout ? value->layout : OPD_ANY;
    frozen->source = is_constant(value)      ? STORED
                     : value->elements       ? KNOWN
                     : value == g->noise_key ? NOISE
                                             : COMPUTED;
    if (value->elements)
        frozen->elements = freeze_elements(g, value);
    return frozen;
}

/* Brings a constant into memory for good, for a view or a copy to read at each run. */
static void keep_data(struct graph *g, const struct value *value)
{
    struct blob *blob = value->blob;
    opd_desc view = desc_of(value);
    opd_drop_quantization(&view);
    if (!blob->permanent && !blob->copy)
        blob->copy = scope_copy(g->home, blob->data, blob->bytes);
    if (blob->permanent)
        blob->data = blob_data(blob, g->model_scope);
    value->frozen->view = KEEP(g->home, view);
    value->frozen->data = (blob->permanent ? blob->data : blob->copy) + value->offset;
}

static bool has_weights(const opd_op_info *op)
{
    return op->inputs[1] && op->inputs[1]->flags & OPD_SLOT_WEIGHTS;
}

static void freeze_operands(struct blueprint *b, struct graph *g, const struct node *node,
                            struct frozen_node *frozen)
{
    for (int i = 0; i < node->input_count; i++) {
        struct value *input = node->inputs[i];
        struct frozen_value *value = frozen->inputs[i] = input ? frozen_of(b, g, input) : NULL;
        if (value && value->source == STORED && node->kind == COMPUTE && !value->weights) {
            value->weights = weights_of(g, input);
            value->weight_bytes = (size_t)opd_bytes_for(value->dtype, count_of(input));
        }
        if (value && value->source == STORED && node->kind != COMPUTE && !value->data)
            keep_data(g, input);
        const opd_slot *slot = value && frozen->op ? input_slot(frozen->op, i) : NULL;
        if (slot && i == 0 && slot->flags & OPD_SLOT_IMAGE && has_weights(frozen->op) &&
            ++value->image_readers == 2) {
            /* Its readers may share a copy. */
            b->buffer_count++;
            b->step_count++;
            b->operand_count += 2;
        }
        if (slot && slot->flags & OPD_SLOT_IN_PLACE)
            frozen->in_place |= UINT64_C(1) << i;
    }
    for (int i = 0; i < node->output_count; i++)
        frozen->outputs[i] = node->outputs[i] ? frozen_of(b, g, node->outputs[i]) : NULL;
}

struct freezing {
    struct blueprint *blueprint;
    struct graph *g;
    struct lru *families; /* The first node of each. */
    int number;
};

/* A model's layers repeat, and those with no weights of their own can share their plans. */
static int family_of(const struct freezing *f, const struct node *node)
{
    struct frozen_node *frozen = &f->blueprint->nodes[f->number];
    struct key key = {.scope = f->g->scope};
    key_add_operator(f->g, &key, node);
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const struct frozen_value *value =
            i < node->input_count ? frozen->inputs[i] : frozen->outputs[i - node->input_count];
        const void *const identity[] = {value ? value->weights : NULL,
                                        value && value->quantization.count ? value : NULL};
        key_add(&key, &(bool){value != NULL}, sizeof(bool));
        KEY_ADD(&key, identity);
    }
    const struct lru_key wanted = LRU_KEY(&key);
    const struct frozen_node *first = lru_find(f->families, &wanted);
    if (!first)
        lru_add(f->families, scope_array(f->g->scope, wanted.entry_bytes, 1), &wanted, frozen, 0);
    scope_free(f->g->scope, key.bytes);
    return first ? first->family : 1 + f->number;
}

static void freeze_one(void *arg)
{
    const struct freezing *f = arg;
    struct blueprint *b = f->blueprint;
    const struct node *node = node_at(f->g, f->number);
    struct frozen_node *frozen = &b->nodes[f->number];
    *frozen = freeze_node(f->g, node);
    freeze_operands(b, f->g, node, frozen);
    frozen->is_static = node->is_static;
    frozen->is_cast = node_is(node, "reorder", NULL);
    frozen->family = node->kind == COMPUTE ? family_of(f, node) : 0;
    frozen->first_plan = b->plan_count;
    /* Nodes that are no operator copy their inputs. */
    b->plan_count += node->kind == COMPUTE ? PLANS_PER_NODE : node->input_count;
    b->step_count += node->kind == COMPUTE ? 1 : node->input_count;
    b->operand_count +=
        node->kind == COMPUTE ? node->input_count + node->output_count : 2 * node->input_count;
}

/* ---- Lifetimes ---- */

/* Whether the node reads a slice of the channels as fast as it would a compact tensor. */
static bool reads_strided(const struct node *node)
{
    return node->kind == REMAP || node_is(node, "conv2d", NULL) || node_is(node, "pool2d", NULL) ||
           node_is(node, "binary", NULL) || node_is(node, "sum", NULL);
}

/* Whether `input` may be written straight into the result of `node`, its home. Any other readers of
 * a concatenation's piece must come before `node`, as the home may be overwritten after that: in
 * this backward walk, `last_read` is then still 0. An output is never overwritten, so a decoder's
 * joined cache can be read there. */
static bool can_house(const struct node *node, const struct value *input)
{
    if (!input->producer || input->producer->is_static != node->is_static)
        return false;
    if (input->readers == 1)
        return node->kind == CONCAT || node->kind == OUTPUT;
    if (node->kind == OUTPUT)
        return input->producer->kind == CONCAT && !input->frozen->home;
    return node->kind == CONCAT && node->axis == 1 && input->shape.rank == 4 &&
           !input->frozen->last_read && !node->outputs[0]->frozen->home;
}

/* The output that a node's first input may be written to, for the node to work there in place, or
 * NULL. That spares the logits before a softmax a buffer. Pictures are left out, as the input is
 * best left channels-last. */
static const struct frozen_node *output_to_share(const struct frozen_node *frozen,
                                                 const struct node *node)
{
    const struct value *input = node->inputs[0], *result = node->outputs[0];
    if (node->kind != COMPUTE || !(frozen->in_place & 1) || node->output_count > 1)
        return NULL;
    const struct frozen_node *home = result->frozen->home;
    const bool can =
        home && home->kind == OUTPUT && input->producer && input->producer->kind == COMPUTE &&
        !input->producer->is_static && input->readers == 1 && input->shape.rank < 4 &&
        input->shape.dtype == result->shape.dtype && is_surely_shape(&input->shape, &result->shape);
    return can ? home : NULL;
}

static void find_lifetimes(const struct blueprint *b, struct graph *g)
{
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        const struct node *node = node_at(g, i);
        const bool is_view = node->kind == REMAP || node->kind == RESHAPE;
        const int read = is_view ? node->outputs[0]->frozen->last_read : i;
        struct size start = SIZE(0);
        for (int j = 0; j < node->input_count; j++) {
            struct frozen_value *input = b->nodes[i].inputs[j];
            if (!input)
                continue;
            const bool is_output = input->home && input->home->kind == OUTPUT;
            if (!is_output && can_house(node, node->inputs[j])) {
                input->home = &b->nodes[i];
                input->home_start = size_slot(g->sizes, start);
            } else if (!is_output && (!reads_strided(node) || read > input->last_read)) {
                input->home = NULL;
            }
            if (j == 0 && output_to_share(&b->nodes[i], node)) {
                input->home = output_to_share(&b->nodes[i], node);
                input->home_start = size_slot(g->sizes, start);
            }

            input->last_read = read > input->last_read ? read : input->last_read;
            if (node->kind == CONCAT)
                start = plus(start, node->inputs[j]->shape.dims[node->axis]);
        }
    }
}

void freeze(struct blueprint *b, struct graph *g, struct value *const *inputs)
{
    enum { PLAN_BYTES = 4 << 10 };
    static struct frozen_value plain, *ends[] = {&plain};
    b->copy = (struct frozen_node){
        COMPUTE,        .input_count = 1, .output_count = 1,
        .inputs = ends, .outputs = ends,  .op = find_op(b->scope.context, "opdock", "reorder")};
    b->inputs = NEW(&b->scope, struct frozen_value *, b->input_count);
    for (int i = 0; i < b->input_count; i++)
        if (!is_known(inputs[i]))
            (b->inputs[i] = frozen_of(b, g, inputs[i]))->source = GIVEN_INPUT;
    struct lru *families = NEW(g->scope, struct lru, 1);
    b->nodes = NEW(&b->scope, struct frozen_node, b->node_count = g->nodes.count);
    for (int i = 0; i < b->node_count; i++)
        must(blame_node(attempt(freeze_one, &(struct freezing){b, g, families, i}),
                        node_at(g, i)->name, node_at(g, i)->sources));
    find_lifetimes(b, g);
    b->sizes = sizes_program(g->sizes, &b->scope);
    b->first_plans = scope_array(&b->scope, (size_t)b->plan_count, sizeof *b->first_plans);
    b->bytes = b->scope.arena.bytes + g->held_bytes + (size_t)b->node_count * PLAN_BYTES;
}
