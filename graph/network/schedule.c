/* Walks a blueprint in order, and gives each value a layout and a buffer. Kernels pick the layouts
 * of their outputs, so a value is converted only where the next kernel cannot read it. */
#include "steps.h"

static void place_constant(const struct planner *p, const struct frozen_value *value,
                           struct placed *placed)
{
    opd_network *network = p->network;
    struct buffer buffer = {value->source == NOISE ? NOISE_KEY : READ_ONLY, .memory = value->data};
    if (value->source == STORED)
        placed->desc = *value->view;
    if (value->source == KNOWN)
        buffer.memory = write_elements(
            value, network->sizes, NEW(&network->scope, int64_t, opd_element_count(&placed->desc)));
    placed->buffer = new_buffer(p, buffer);
}

/* At first a computed value is row-major, and has no buffer. */
static struct placed *placed_of(const struct planner *p, const struct frozen_value *value)
{
    struct placed *placed = &p->values[value->number];
    if (!placed->desc.size) {
        placed->desc = frozen_desc(value, p->network->sizes);
        if (value->source != COMPUTED && value->source != GIVEN_INPUT)
            place_constant(p, value, placed);
    }
    return placed;
}

/* ---- Concatenations and outputs ---- */

static void settle_whole(const struct planner *p, const struct frozen_value *whole,
                         opd_layout layout);

/* The part of a concatenation or output that has the shape of `value`, and starts at `start`. */
static struct placed piece_of(const struct planner *p, const struct frozen_node *node,
                              const struct frozen_value *value, int64_t start, opd_layout layout)
{
    settle_whole(p, node->outputs[0], layout);
    const struct placed *whole = placed_of(p, node->outputs[0]);
    struct placed piece = {whole->desc, whole->buffer, whole->offset, .at_home = true};
    if (node->kind == CONCAT) {
        piece.desc.dims[node->axis] = p->network->sizes[value->dims[node->axis]];
        piece.offset += view_piece(&piece.desc, &whole->desc, node->axis, start);
    }
    return piece;
}

static struct placed home_of(const struct planner *p, const struct frozen_value *value,
                             opd_layout layout)
{
    return piece_of(p, value->home, value, p->network->sizes[value->home_start], layout);
}

/* Gives a buffer to the result of a concatenation. Unless it has a layout, the first piece picks
 * it. An output is row-major, so a result with other readers goes there only if that is its layout.
 */
static void settle_whole(const struct planner *p, const struct frozen_value *whole,
                         opd_layout layout)
{
    enum { DEEPEST = 64 };
    struct placed *placed = placed_of(p, whole);
    int depth = 0;
    if (placed->buffer)
        return;
    layout = whole->layout == OPD_ANY ? layout : whole->layout;
    for (const struct frozen_value *v = whole; v->home && depth < DEEPEST; v = v->home->outputs[0])
        depth++;
    if (whole->home && depth < DEEPEST &&
        (whole->readers == 1 || whole->home->kind != OUTPUT || layout == OPD_ROW_MAJOR ||
         opd_span(&placed->desc, 2, whole->rank) == 1)) {
        *placed = home_of(p, whole, layout);
    } else {
        placed->desc = desc_compact(&placed->desc, layout);
        add_buffer(p, placed, whole->last_read);
    }
}

static void note_append(const struct planner *p, struct step *copy, const struct placed *from,
                        const struct placed *to)
{
    copy->appends = to->buffer->kind == CALLER_OUTPUT && !to->offset &&
                    opd_same_storage(&from->desc, &to->desc);
    if (copy->appends)
        p->network->appends_to[to->buffer->at] = (int)from->buffer->at;
}

static void schedule_pieces(struct planner *p, const struct frozen_node *node)
{
    opd_layout layout = OPD_ROW_MAJOR;
    for (int i = 0; i < node->input_count; i++)
        layout = is_channels_last(&placed_of(p, node->inputs[i])->desc) ? OPD_NHWC : layout;
    settle_whole(p, node->outputs[0], layout);
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        const struct frozen_value *input = node->inputs[i];
        const struct placed *from = placed_of(p, input);
        if (!from->at_home || input->home != node) {
            const struct placed piece = piece_of(p, node, input, start, layout);
            struct step *copy = add_copy(p, i, from, &piece);
            if (copy && input->source == GIVEN_INPUT)
                note_append(p, copy, from, &piece);
        }
        start += node->kind == CONCAT ? from->desc.dims[node->axis] : 0;
    }
}

/* ---- Operators ---- */

/* A node's tensors, as plan_for and add_step take them. */
struct tensors {
    const opd_desc *inputs[OPD_MAX_SLOTS], *outputs[OPD_MAX_SLOTS];
    const struct placed *operands[2 * OPD_MAX_SLOTS];
};

/* Where no pass has, kernels choose their outputs' layouts, except reorder's: a cast keeps channels
 * last. */
static void list_tensors(const struct planner *p, const struct frozen_node *node, struct tensors *t)
{
    for (int i = 0; i < node->input_count; i++) {
        const struct frozen_value *input = node->inputs[i];
        t->operands[i] = input && !input->weights ? placed_of(p, input) : NULL;
        t->inputs[i] = t->operands[i] ? &t->operands[i]->desc : NULL;
    }
    const bool keeps_layout =
        node->is_cast && node->input_count > 0 && t->inputs[0] && is_channels_last(t->inputs[0]);
    for (int i = 0; i < node->output_count; i++) {
        struct placed *output = node->outputs[i] ? placed_of(p, node->outputs[i]) : NULL;
        if (output && !has_true_shape(node->op, i))
            output->desc.layout = node->outputs[i]->layout == OPD_ANY && keeps_layout
                                      ? OPD_NHWC
                                      : node->outputs[i]->layout;
        t->operands[node->input_count + i] = output;
        t->outputs[i] = output ? &output->desc : NULL;
    }
}

/* Changes to a plan that writes the output straight into its home, if that takes no more steps. */
static bool plan_at_home(struct planner *p, struct posing posing, struct planned *planned)
{
    const struct frozen_node *node = posing.node;
    const struct frozen_value *output = node->outputs[0];
    if (!output || !output->home || node->output_count > 1)
        return false;
    const opd_desc *natural = plan_output(planned->shared, 0);
    if (!has_host_strides(natural))
        return false;
    const struct placed home =
        home_of(p, output, is_channels_last(natural) ? OPD_NHWC : OPD_ROW_MAJOR);
    posing.outputs = (const opd_desc *[]){&home.desc};
    const struct planned at_home =
        opd_same_storage(natural, &home.desc) ? *planned : plan_for(p, PLAN_AT_HOME, &posing);
    if (at_home.shared->step_count > planned->shared->step_count)
        return false;
    *placed_of(p, output) = home;
    *planned = at_home;
    return true;
}

/* An input that the node reads for the last time, and that its first output may replace. */
static const struct placed *spent_input(const struct planner *p, const struct tensors *t,
                                        const opd_desc *output)
{
    const struct frozen_node *node = p->node;
    for (int i = 0; i < node->input_count; i++) {
        const struct placed *input = t->operands[i];
        bool spent = node->in_place >> i & 1 && input && input->buffer->kind == IN_ARENA &&
                     input->buffer->is_static == node->is_static && !input->buffer->is_kept &&
                     input->buffer->last_read == node - p->network->blueprint->nodes &&
                     has_host_strides(&input->desc) && has_host_strides(output) &&
                     opd_same_storage(&input->desc, output);
        for (int j = 0; spent && j < node->input_count; j++)
            spent = j == i || !t->operands[j] || t->operands[j]->buffer != input->buffer;
        if (spent)
            return input;
    }
    return NULL;
}

static void settle_outputs(const struct planner *p, const struct tensors *t,
                           const struct shared_plan *plan)
{
    const struct frozen_node *node = p->node;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        struct placed *output = placed_of(p, node->outputs[i]);
        output->desc = *plan_output(plan, i);
        const struct placed *spent = i == 0 ? spent_input(p, t, &output->desc) : NULL;
        if (!spent) {
            add_buffer(p, output, node->outputs[i]->last_read);
            continue;
        }
        output->buffer = spent->buffer;
        output->offset = spent->offset;
        output->buffer->last_read = node->outputs[i]->last_read;
    }
}

/* Where a kernel would convert an image that other layers read too, it is converted once for all.
 * Changes to a plan on that copy, if that has fewer steps. */
static void plan_on_copy(struct planner *p, struct tensors *t, struct planned *planned)
{
    const struct frozen_node *node = p->node;
    struct placed *input = (struct placed *)t->operands[0];
    if (planned->shared->step_count < 2 || !input || node->inputs[0]->image_readers < 2 ||
        node->is_static || !has_host_strides(&input->desc) || is_channels_last(&input->desc) ||
        input->desc.rank < 4)
        return;
    struct placed copy = {.desc = desc_compact(&input->desc, OPD_NHWC)};
    t->inputs[0] = &copy.desc;
    const struct planned other =
        plan_for(p, PLAN_ON_COPY, &(struct posing){node, p->network->sizes, t->inputs, t->outputs});
    if (other.shared->step_count < planned->shared->step_count) {
        if (!input->copy) {
            add_buffer(p, &copy, node->inputs[0]->last_read);
            add_copy(p, PLAN_OF_COPY, input, input->copy = KEEP(p->temp, copy));
        }
        t->operands[0] = input->copy;
        *planned = other;
    }
    t->inputs[0] = &t->operands[0]->desc;
}

static void schedule_compute(struct planner *p, const struct frozen_node *node)
{
    struct tensors t;
    list_tensors(p, node, &t);
    const struct posing posing = {node, p->network->sizes, t.inputs, t.outputs};
    struct planned planned = plan_for(p, PLAN_AS_IT_IS, &posing);
    plan_on_copy(p, &t, &planned);
    if (!plan_at_home(p, posing, &planned))
        settle_outputs(p, &t, planned.shared);
    add_step(p, node, planned, t.operands);
}

/* ---- Views ---- */

/* A copy of the input in a buffer of the output's. A reshape is laid out for its result, which is
 * channels-last if the source's rows are not along its last axis, as in a channel shuffle. */
static struct placed copy_for_view(struct planner *p, const struct placed *input,
                                   const opd_desc *output)
{
    struct placed copy = {.desc = desc_compact(&input->desc, OPD_ROW_MAJOR)};
    const int last = input->desc.rank - 1;
    if (p->node->kind == RESHAPE && has_host_strides(&input->desc) && output->rank > 3 &&
        input->desc.dims[last] > 1 && input->desc.strides[last] != 1) {
        const opd_desc pixels = desc_compact(output, OPD_NHWC);
        opd_desc view = copy.desc, back = *output;
        if (view_reshape(&view, &pixels) && view_reshape(&back, &view))
            copy.desc = view;
    }
    add_buffer(p, &copy, p->node->outputs[0]->last_read);
    add_copy(p, 0, input, &copy);
    return copy;
}

/* False if no strides into the source would do. */
static bool take_view(const struct planner *p, const struct placed *source, struct placed *view)
{
    const struct frozen_node *node = p->node;
    view->buffer = source->buffer;
    view->offset = source->offset;
    if (!has_host_strides(&source->desc) || node->kind == RESHAPE)
        return has_host_strides(&source->desc) && view_reshape(&view->desc, &source->desc);
    int64_t starts[OPD_MAX_RANK];
    for (int i = 0; i < source->desc.rank; i++)
        starts[i] = p->network->sizes[node->starts[i]];
    view->offset += view_remap(&view->desc, &source->desc, node->remap, starts);
    return true;
}

static void schedule_view(struct planner *p, const struct frozen_node *node)
{
    const struct placed *source = placed_of(p, node->inputs[0]);
    struct placed *view = placed_of(p, node->outputs[0]);
    if (!take_view(p, source, view))
        take_view(p, (const struct placed[]){copy_for_view(p, source, &view->desc)}, view);
}

/* ---- The walk ---- */

static void place_ports(const struct planner *p)
{
    const struct blueprint *b = p->network->blueprint;
    for (int i = 0; i < b->input_count; i++)
        if (b->inputs[i])
            p->values[b->inputs[i]->number] = (struct placed){
                *p->request->inputs[i],
                .buffer = new_buffer(p, (struct buffer){CALLER_INPUT, .at = (size_t)i})};
    for (int i = 0; i < b->output_count; i++) {
        const struct frozen_node *node = output_node(b, i);
        const opd_desc *asked = p->request->outputs ? p->request->outputs[i] : NULL;
        struct placed *output = placed_of(p, node->outputs[0]);
        if (asked && (asked->dtype != output->desc.dtype || !opd_same_shape(asked, &output->desc)))
            refuse("the memory for output '%s' is %s %s, but the output is %s %s", node->name,
                   desc_text(asked).text, opd_dtype_name(asked->dtype),
                   desc_text(&output->desc).text, opd_dtype_name(output->desc.dtype));
        output->desc = p->network->output_descs[i] = asked ? *asked : output->desc;
        output->buffer = new_buffer(p, (struct buffer){CALLER_OUTPUT, .at = (size_t)i});
        p->network->appends_to[i] = -1;
    }
}

static void schedule_nodes(void *arg)
{
    struct planner *p = arg;
    const struct blueprint *b = p->network->blueprint;
    for (p->node = b->nodes; p->node < b->nodes + b->node_count; p->node++) {
        if (p->node->kind == REMAP || p->node->kind == RESHAPE) {
            schedule_view(p, p->node);
            continue;
        }
        must(ask_to_go_on(p->request->options));
        (p->node->kind == COMPUTE ? schedule_compute : schedule_pieces)(p, p->node);
    }
}

/* Room that is not cleared. */
#define ROOM(scope, type, count) ((type *)scope_take((scope), (size_t)(count) * sizeof(type)))

void schedule(opd_network *network, const struct network_request *request, struct scope *temp)
{
    const struct blueprint *b = network->blueprint;
    struct scope *scope = &network->scope;
    network->plans = NEW(scope, struct shared_plan *, b->plan_count);
    network->steps = ROOM(scope, struct step, b->step_count);
    network->buffers = ROOM(scope, struct buffer, b->buffer_count);
    network->output_descs = ROOM(scope, opd_desc, b->output_count);
    network->appends_to = ROOM(scope, int, b->output_count);
    struct planner p = {network, request, temp, NEW(temp, struct placed, b->value_count),
                        .next_operand = ROOM(scope, struct operand, b->operand_count)};
    p.memory_price = memory_price_of(request->favorites, b->nodes, b->node_count, network->sizes);

    place_ports(&p);
    const opd_status status = attempt(schedule_nodes, &p);
    must(status == OPD_OK || status == OPD_CANCELLED
             ? status
             : blame_node(status, p.node->name, p.node->sources));
}
