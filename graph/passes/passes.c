#include "passes.h"

#include <math.h>
#include <string.h>

bool node_is(const struct node *node, const char *op, const char *detail)
{
    if (!node || node->kind != COMPUTE || node->foreign || strcmp(node->op, op) != 0)
        return false;
    return !detail || has_text(node, strcmp(op, "activation") ? "function" : op, detail);
}

bool is_layer(const struct node *node)
{
    return node_is(node, "conv2d", NULL) || node_is(node, "conv3d", NULL) ||
           node_is(node, "conv2d_transpose", NULL) || node_is(node, "conv3d_transpose", NULL) ||
           node_is(node, "matmul", NULL);
}

int channel_axis(const struct node *layer)
{
    return strstr(layer->op, "matmul") ? layer->outputs[0]->shape.rank - 1 : 1;
}

int filter_axis_of(const struct node *layer)
{
    return node_is(layer, "matmul", NULL) ? layer->inputs[1]->shape.rank - 1 : 0;
}

bool is_int8(const struct node *layer)
{
    return opd_element_bytes(layer->inputs[0]->shape.dtype) == 1;
}

bool takes_epilogue(const struct node *node)
{
    return (is_layer(node) || node_is(node, "block_matmul", NULL) ||
            node_is(node, "deform_conv2d", NULL)) &&
           node->outputs[0]->shape.dtype == OPD_F32;
}

bool is_linear(const struct node *node)
{
    return takes_epilogue(node) && !node->inputs[OPD_CONV_RESIDUAL] &&
           !node_attr(node, "activation");
}

bool is_bare_binary(const struct node *node, const char *function)
{
    return node_is(node, "binary", function) && !node->inputs[OPD_BINARY_BIAS] &&
           !node_attr(node, "activation");
}

bool is_number_of(const struct value *value, double number)
{
    return is_number(value) && constant_float(value, 0) == number;
}

bool keeps_matrices(const struct node *reshape)
{
    const struct shape *from = &reshape->inputs[0]->shape, *to = &reshape->outputs[0]->shape;
    return from->rank > 1 && to->rank > 1 &&
           is_surely(from->dims[from->rank - 1], to->dims[to->rank - 1]) &&
           is_surely(from->dims[from->rank - 2], to->dims[to->rank - 2]);
}

bool is_transposition(const struct node *node)
{
    if (!node || node->kind != REMAP)
        return false;
    const int rank = node->outputs[0]->shape.rank;
    bool is = rank > 1;
    for (int i = 0; is && i < rank; i++)
        is = node->remap->axis[i] == (i < rank - 2 ? i : 2 * rank - 3 - i) &&
             node->remap->step[i] == 1;
    return is;
}

struct value *without_reshapes(struct value *value)
{
    while (value->producer && value->producer->kind == RESHAPE)
        value = value->producer->inputs[0];
    return value;
}

bool may_be_whole(const struct value *filter)
{
    enum { SAMPLES = 61 };
    const int64_t count = count_of(filter);
    if (filter->blob->compute) /* Reading it would keep it in memory. */
        return false;
    for (int64_t i = 0; i < SAMPLES && i < count; i++) {
        const double weight = constant_float(filter, count > SAMPLES ? i * count / SAMPLES : i);
        if (weight != trunc(weight))
            return false;
    }
    return true;
}

struct node *sole_source(const struct value *value)
{
    return value && value->readers == 1 ? value->producer : NULL;
}

void prepend_sources(struct graph *g, struct node *node, const char *earlier)
{
    if (earlier != node->sources)
        node->sources = scope_print(g->scope, "%.200s+%s", earlier, node->sources);
}

void absorb(struct graph *g, struct node *node, struct node *source)
{
    prepend_sources(g, node, source->sources);
    const struct node own = *node;
    *node = *source;
    node->sources = own.sources;
    node->outputs = own.outputs;
    node->remark = node->remark ? node->remark : own.remark;
    source->removed = true;
}

void become(struct graph *g, struct node *node, const char *op, struct value *x, const char *merged)
{
    prepend_sources(g, node, merged);
    node->op = op;
    node->attrs = NULL;
    node->inputs[0] = x;
    node->inputs[1] = NULL;
}

static void clear_readers(struct value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i])
            values[i]->readers = 0;
}

/* Also counts the readers. Until the passes are done, to read a float is to read its integers too,
 * as one of them may come to do. */
static void prune(struct graph *g, bool is_final)
{
    for (int i = 0; i < g->nodes.count; i++) {
        clear_readers(node_at(g, i)->inputs, node_at(g, i)->input_count);
        clear_readers(node_at(g, i)->outputs, node_at(g, i)->output_count);
    }
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        struct node *node = node_at(g, i);
        bool needed = node->kind == OUTPUT;
        for (int j = 0; j < node->output_count; j++)
            needed |= node->outputs[j] && node->outputs[j]->readers;
        node->removed |= !needed;
        for (int j = 0; !node->removed && j < node->input_count; j++) {
            struct value *input = node->inputs[j];
            if (input)
                input->readers++;
            if (input && input->stored && !is_final)
                input->stored->readers++;
        }
    }
    int kept = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = node_at(g, i);
        g->nodes.items[kept] = node;
        kept += !node->removed;
    }
    list_truncate(&g->nodes, kept);
}

/* The nodes that a pass emits come before the one that it is looking at. */
static void run_pass(struct graph *g, void (*pass)(struct graph *, struct node *))
{
    const struct list nodes = g->nodes;
    g->nodes = (struct list){0};
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        g->name = node->name;
        g->sources = node->sources;
        g->half = node->half;
        if (node->kind == COMPUTE && (!node->foreign || pass == fuse_chain))
            pass(g, node);
        list_push(&g->nodes, g->scope, node);
    }
    prune(g, false);
}

void optimize(struct graph *g)
{
    static void (*const passes[])(struct graph *, struct node *) = {
        merge_padding,     recognize_activation, recognize_norm,       recognize_log_softmax,
        recognize_rotary,  read_integers,        scale_sums,           fold_affine,
        fuse_addend,       fuse_activation,      recognize_group_norm, read_integer_addends,
        move_gate,         write_integers,       fuse_chain,           recognize_attention,
        shorten_attention, prefer_sum,           use_own_types};
    prune(g, false);
    for (size_t p = 0; p < COUNT(passes); p++)
        run_pass(g, passes[p]);
    merge_repeats(g);
    prune(g, true);
    remark_on_floats(g);
    choose_storage(g);
    choose_layouts(g);
}
