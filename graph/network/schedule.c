/* Walks the graph in order, and gives each value a layout and a buffer. Kernels pick the layouts
 * of their outputs, so a value is converted only where the next kernel cannot read it. */
#include "../passes/passes.h"
#include "steps.h"

static bool is_view(const struct node *node)
{
    return node->kind == REMAP || node->kind == RESHAPE;
}

/* Whether the node reads a slice of the channels as fast as it would a compact tensor. */
static bool reads_strided(const struct node *node)
{
    return node->kind == REMAP || node_is(node, "conv2d", NULL) || node_is(node, "pool2d", NULL) ||
           node_is(node, "binary", NULL) || node_is(node, "sum", NULL);
}

/* Whether `input` may be written straight into the result of `node`, its home. Any other readers
 * must come before `node`, as the home may be overwritten after that. */
static bool can_house(const struct node *node, const struct value *input)
{
    if (input->readers == 1)
        return node->kind == CONCAT || node->kind == OUTPUT;
    return node->kind == CONCAT && node->axis == 1 && input->desc.rank == 4 && !input->last_read &&
           !node->outputs[0]->home;
}

static void find_lifetimes(const struct graph *g)
{
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        struct node *node = node_at(g, i);
        const int read = is_view(node) ? node->outputs[0]->last_read : i;
        for (int64_t j = 0, start = 0; j < node->input_count; j++) {
            struct value *input = node->inputs[j];
            if (!input)
                continue;
            if (can_house(node, input)) {
                input->home = node;
                input->home_start = start;
            } else if (!reads_strided(node) || read > input->last_read) {
                input->home = NULL;
            }
            input->last_read = read > input->last_read ? read : input->last_read;
            start += node->kind == CONCAT ? input->desc.dims[node->axis] : 0;
        }
    }
}

static void settle_whole(const struct planner *p, struct value *whole, opd_layout layout);

/* `value` as the part of a concatenation or output that starts at `start`. */
static struct value piece_of(const struct planner *p, const struct node *node,
                             const struct value *value, int64_t start, opd_layout layout)
{
    struct value *whole = node->outputs[0];
    settle_whole(p, whole, layout);
    struct value piece = {whole->desc, .offset = whole->offset, .buffer = whole->buffer};
    if (node->kind == CONCAT) {
        piece.desc = value->desc;
        piece.offset += concat_piece(&piece.desc, &whole->desc, node->axis, start);
    }
    return piece;
}

static void move_home(struct value *value, const struct value *piece)
{
    value->desc = piece->desc;
    value->buffer = piece->buffer;
    value->offset = piece->offset;
    value->at_home = true;
}

/* Gives a buffer to the result of a concatenation. The first piece to ask picks the layout. */
static void settle_whole(const struct planner *p, struct value *whole, opd_layout layout)
{
    enum { DEEPEST = 64 };
    int depth = 0;
    if (whole->buffer)
        return;
    for (const struct value *v = whole; v->home && depth < DEEPEST; v = v->home->outputs[0])
        depth++;
    if (whole->home && depth < DEEPEST) {
        const struct value piece = piece_of(p, whole->home, whole, whole->home_start, layout);
        move_home(whole, &piece);
    } else {
        whole->desc = desc_compact(&whole->desc, layout);
        add_buffer(p, whole);
    }
}

static opd_layout layout_like(const opd_desc *desc)
{
    return is_channels_last(desc) ? OPD_NHWC : OPD_ROW_MAJOR;
}

static void schedule_pieces(const struct planner *p, const struct node *node)
{
    opd_layout layout = OPD_ROW_MAJOR;
    for (int i = 0; i < node->input_count; i++)
        layout = is_channels_last(&node->inputs[i]->desc) ? OPD_NHWC : layout;
    for (int64_t i = 0, start = 0; i < node->input_count; i++) {
        struct value *input = node->inputs[i], piece = piece_of(p, node, input, start, layout);
        if (!input->at_home)
            add_copy(p, node, input, &piece);
        start += node->kind == CONCAT ? input->desc.dims[node->axis] : 0;
    }
}

/* A plan that writes the output straight into its home, if that takes no more steps. */
static opd_plan *plan_at_home(const struct planner *p, const struct node *node, opd_op *op,
                              const char *slot, const opd_plan *free_plan)
{
    struct value *output = node->outputs[0];
    const opd_desc *natural = opd_plan_tensor(free_plan, slot);
    if (!output || !output->home || node->output_count > 1 || !has_host_strides(natural))
        return NULL;
    const struct value piece =
        piece_of(p, output->home, output, output->home_start, layout_like(natural));
    opd_desc desc = quantized(&piece.desc, &output->quantization);
    must(opd_op_set_tensor(op, slot, &desc));
    opd_plan *plan = plan_for(op, p->g->backends);
    if (count_steps(plan) <= count_steps(free_plan)) {
        own_plan(p, plan);
        move_home(output, &piece);
        return plan;
    }
    opd_plan_destroy(plan);
    desc.layout = OPD_ANY;
    must(opd_op_set_tensor(op, slot, &desc));
    return NULL;
}

/* An input that the node reads for the last time, and that its first output may replace. */
static const struct value *spent_input(const struct node *node, const opd_op_info *info, int number)
{
    const opd_desc *output = &node->outputs[0]->desc;
    for (int i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        bool spent = input && input_slot(info, i)->flags & OPD_SLOT_IN_PLACE &&
                     !is_constant(input) && input->buffer->kind == IN_ARENA &&
                     input->buffer->last_read == number && has_host_strides(&input->desc) &&
                     has_host_strides(output) && opd_same_storage(&input->desc, output);
        for (int j = 0; spent && j < node->input_count; j++)
            spent = j == i || !node->inputs[j] || node->inputs[j]->buffer != input->buffer;
        if (spent)
            return input;
    }
    return NULL;
}

static void settle_outputs(const struct planner *p, const struct node *node, const opd_plan *plan)
{
    const opd_op_info *info = op_of(p->g->scope->context, node);
    for (int i = 0; i < node->output_count; i++) {
        struct value *output = node->outputs[i];
        if (!output)
            continue;
        output->desc =
            quantized(opd_plan_tensor(plan, info->outputs[i]->name), &(struct quantization){0});
        const struct value *spent = i == 0 ? spent_input(node, info, p->number) : NULL;
        if (!spent) {
            add_buffer(p, output);
            continue;
        }
        output->buffer = spent->buffer;
        output->offset = spent->offset;
        output->buffer->last_read = output->last_read;
    }
}

static void schedule_compute(const struct planner *p, const struct node *node)
{
    const opd_op_info *info = op_of(p->g->scope->context, node);
    /* Kernels choose their outputs' layouts, except reorder's: a cast keeps channels last. */
    const bool keeps_layout =
        node_is(node, "reorder", NULL) && is_channels_last(&node->inputs[0]->desc);
    opd_op *op = op_for(p, node, keeps_layout ? OPD_NHWC : OPD_ANY);
    opd_plan *free_plan = plan_for(op, p->g->backends);
    own_plan(p, free_plan);
    const opd_plan *plan = plan_at_home(p, node, op, info->outputs[0]->name, free_plan);
    if (!plan)
        settle_outputs(p, node, free_plan);
    add_step(p, node, op, plan ? plan : free_plan);
}

/* A copy of the input in a buffer of the output's. A reshape is laid out for its result, which is
 * channels-last if the source's rows are not along its last axis, as in a channel shuffle. */
static struct value copy_for_view(const struct planner *p, const struct node *node)
{
    struct value *input = node->inputs[0], *output = node->outputs[0];
    struct value copy = {desc_compact(&input->desc, OPD_ROW_MAJOR), .last_read = output->last_read};
    const int last = input->desc.rank - 1;
    if (node->kind == RESHAPE && has_host_strides(&input->desc) && output->desc.rank > 3 &&
        input->desc.dims[last] > 1 && input->desc.strides[last] != 1) {
        const opd_desc pixels = desc_compact(&output->desc, OPD_NHWC);
        opd_desc view = copy.desc, back = output->desc;
        if (view_reshape(&view, &pixels) && view_reshape(&back, &view))
            copy.desc = view;
    }
    add_buffer(p, &copy);
    add_copy(p, node, input, &copy);
    return copy;
}

static void schedule_view(const struct planner *p, const struct node *node)
{
    struct value source = *node->inputs[0], *output = node->outputs[0];
    opd_desc view = output->desc;
    if (is_constant(&source) || !has_host_strides(&source.desc) ||
        (node->kind == RESHAPE && !view_reshape(&view, &source.desc)))
        source = copy_for_view(p, node);
    output->buffer = source.buffer;
    output->offset = source.offset;
    if (node->kind == REMAP)
        output->offset += view_remap(&output->desc, &source.desc, node->remap);
    else
        view_reshape(&output->desc, &source.desc);
}

static void schedule_node(void *arg)
{
    const struct planner *p = arg;
    const struct node *node = node_at(p->g, p->number);
    if (node->kind == COMPUTE)
        schedule_compute(p, node);
    else if (is_view(node))
        schedule_view(p, node);
    else
        schedule_pieces(p, node);
}

/* The caller's function may take long, or use the model itself. Between two nodes the model is
 * consistent, so its lock can go for that time. */
static void stop_if_cancelled(const struct network_request *request)
{
    if (!request->options || !request->options->is_cancelled)
        return;
    pthread_mutex_unlock(&request->model->lock);
    const opd_status status = ask_to_go_on(request->options);
    pthread_mutex_lock(&request->model->lock);
    must(status);
}

void schedule(opd_network *network, struct graph *g, const struct network_request *request)
{
    find_lifetimes(g);
    for (int i = 0; i < g->nodes.count; i++) {
        stop_if_cancelled(request);
        const opd_status status = attempt(schedule_node, &(struct planner){network, g, i});
        must(blame_node(status, node_at(g, i)->name, node_at(g, i)->sources));
    }
}
