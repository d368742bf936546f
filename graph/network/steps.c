#include "steps.h"

/* An importer's own small constants are not worth sharing, and some of them follow the shapes. */
static opd_weights *weights_of(const void *user, const struct value *value, const opd_desc *desc)
{
    const struct planner *p = user;
    enum { SMALL_BYTES = 64, HANDLE_BYTES = 1024 };
    opd_model *model = p->network->model;
    if (value->per_shape || (value->blob->bytes <= SMALL_BYTES && !value->blob->permanent)) {
        p->network->other_bytes += HANDLE_BYTES + 2 * desc_bytes(desc); /* A copy, and a packing. */
        return scope_weights(&p->network->scope, desc,
                             blob_data(value->blob, p->g->scope) + value->offset, OPD_COPY);
    }
    struct blob *blob = blob_keep(value->blob, &model->derived, p->g->scope, &model->scope);
    return blob_weights(blob, value->offset, desc, &model->scope);
}

opd_op *op_for(const struct planner *p, const struct node *node, opd_layout layout)
{
    opd_op *op = bind_node(&p->network->scope, node, layout, weights_of, p);
    must(opd_op_set_precision(op, precision_of(p->g, node)));
    return op;
}

opd_plan *plan_for(opd_op *op, const char *backends)
{
    opd_plan *plan = NULL;
    must(opd_op_set_backends(op, backends));
    opd_status status = opd_plan_create(op, &plan);
    if (status == OPD_DECLINED && backends) {
        must(opd_op_set_backends(op, NULL));
        status = opd_plan_create(op, &plan);
    }
    must(status);
    return plan;
}

int count_steps(const opd_plan *plan)
{
    int count = 0;
    for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
        count += !(*step)->once;
    return count;
}

void own_plan(const struct planner *p, opd_plan *plan)
{
    enum { OP_BYTES = 1536 }; /* About those of the op that it was made from. */
    p->network->other_bytes += OP_BYTES + opd_plan_describe(plan)->memory_bytes;
    scope_own(&p->network->scope, plan, release_plan);
}

void add_step(const struct planner *p, const struct node *node, opd_op *op, const opd_plan *plan)
{
    opd_network *network = p->network;
    if (!count_steps(plan))
        return;
    struct step *step = NEW(&network->scope, struct step, 1);
    *step =
        (struct step){{sizeof step->info, node->name, scope_text(&network->scope, node->sources),
                       op_of(p->g->scope->context, node)->name, op, plan,
                       node->remark ? scope_text(&network->scope, node->remark) : ""},
                      node->input_count,
                      node->output_count,
                      NEW(&network->scope, struct operand, node->input_count + node->output_count)};
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const struct value *value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (!value || is_constant(value))
            continue;
        step->operands[i] = (struct operand){value->buffer, value->offset};
        value->buffer->last = network->steps.count;
    }
    if (opd_plan_describe(plan)->scratch_bytes > network->scratch_bytes)
        network->scratch_bytes = opd_plan_describe(plan)->scratch_bytes;
    list_push(&network->steps, &network->scope, step);
}

void add_buffer(const struct planner *p, struct value *value)
{
    opd_network *network = p->network;
    struct buffer *buffer = value->buffer = NEW(&network->scope, struct buffer, 1);
    buffer->first = buffer->last = network->steps.count;
    buffer->last_read = value->last_read;
    if (value->desc.place) {
        buffer->kind = ON_DEVICE;
        buffer->at = (size_t)network->device_buffers.count;
        buffer->desc = KEEP(&network->scope, value->desc);
    } else {
        buffer->bytes = desc_bytes(&value->desc);
    }
    list_push(value->desc.place ? &network->device_buffers : &network->arena_buffers,
              &network->scope, buffer);
}

void add_copy(const struct planner *p, const struct node *node, struct value *from,
              struct value *to)
{
    struct value plain = *from; /* A copy moves integers, whatever they stand for. */
    plain.quantization = (struct quantization){0};
    from = &plain;
    const struct node copy = {COMPUTE, node->name,      node->sources,         1, 1, &from,
                              &to,     .op = "reorder", .remark = node->remark};
    opd_op *op = op_for(p, &copy, OPD_ANY);
    must(opd_op_set_tensor(op, "output", &to->desc));
    /* The caller's list of backends is for computing, so a copy may come from any backend. */
    opd_plan *plan = plan_for(op, NULL);
    own_plan(p, plan);
    add_step(p, &copy, op, plan);
}
