#include "steps.h"

/* A node that none of the caller's backends takes keeps the configured order. Then `*fell_back`. */
static opd_plan *plan_op(opd_op *op, const char *backends, bool *fell_back)
{
    opd_plan *plan = NULL;
    must(opd_op_set_backends(op, backends));
    opd_status status = opd_plan_create(op, &plan);
    *fell_back = status == OPD_DECLINED && backends;
    if (*fell_back) {
        must(opd_op_set_backends(op, NULL));
        status = opd_plan_create(op, &plan);
    }
    must(status);
    return plan;
}

/* Puts the plan in `*kept`, which the network owns. */
static opd_op *plan_afresh(const struct planner *p, const struct posing *posing, opd_plan **kept,
                           bool *fell_back)
{
    const struct frozen_node *node = posing->node;
    struct favorites *favorites = p->request->favorites;
    /* The caller's list of backends is for computing, so a copy may come from any backend. */
    const char *backends = node == p->node ? p->network->blueprint->backends : NULL;
    const char *favorite = favorites ? favorite_for(favorites, node) : NULL;
    opd_op *op = posed_op(p->request->is_explained ? &p->network->scope : p->temp, posing);
    must(opd_op_set_favorite(op, favorite));
    *kept = plan_op(op, backends, fell_back);
    if (favorite || !favorites || !favorites->is_choosing ||
        !(favorite = choose_favorite(favorites, node, *kept)))
        return op;
    /* Other sizes will be planned from this plan, so it has to know its favorite too. */
    must(opd_op_set_favorite(op, favorite));
    opd_plan *again = plan_op(op, backends, fell_back);
    opd_plan_destroy(*kept);
    *kept = again;
    return op;
}

/* A plan of the same op for other sizes, or NULL. */
static const opd_plan *plan_like(const struct planner *p, int number, const struct posing *posing)
{
    const opd_network *previous = p->request->previous;
    if (p->request->is_explained)
        return NULL;
    if (previous && previous->plans[number] &&
        has_same_attrs(posing->node, posing->sizes, previous->sizes))
        return previous->plans[number];
    return p->network->blueprint->first_plans[number];
}

/* Offers a fresh plan to later networks. It returns what this one is to use. */
static const opd_plan *share(const struct planner *p, int number, const struct posing *posing,
                             bool fell_back)
{
    opd_plan **kept = &p->network->plans[number], *plan = *kept, *none = NULL;
    if (fell_back) { /* At other sizes, the caller's backends have to be asked again. */
        *kept = NULL;
        scope_own(&p->network->scope, plan, release_plan);
    } else if (!posing->node->has_open_attrs && !p->request->is_explained &&
               atomic_compare_exchange_strong(&p->network->blueprint->first_plans[number], &none,
                                              plan)) {
        /* The blueprint has that reference now, and the same descriptors give another. */
        must(opd_plan_reshape(plan, posing->inputs, posing->outputs, kept));
    }
    return plan;
}

struct planned plan_for(const struct planner *p, int number, const struct posing *posing)
{
    enum { OP_BYTES = 1536 }; /* About those of an op. */
    number += p->node->first_plan;
    opd_plan **kept = &p->network->plans[number];
    const opd_plan *like = plan_like(p, number, posing);
    const opd_status status =
        like ? opd_plan_reshape(like, posing->inputs, posing->outputs, kept) : OPD_DECLINED;
    struct planned planned = {.plan = *kept};
    if (status == OPD_DECLINED) {
        bool fell_back = false;
        opd_op *op = plan_afresh(p, posing, kept, &fell_back);
        planned.plan = share(p, number, posing, fell_back);
        planned.op = p->request->is_explained ? op : NULL;
    } else {
        must(status);
    }
    const opd_plan_info *info = opd_plan_describe(planned.plan);
    p->network->other_bytes += info->memory_bytes + (planned.op ? OP_BYTES : 0);
    for (const opd_step_info *const *step = info->steps; *step; step++)
        planned.step_count += !(*step)->once;
    return planned;
}

struct step *add_step(struct planner *p, const struct frozen_node *as, struct planned planned,
                      const struct placed *const *operands)
{
    opd_network *network = p->network;
    const struct frozen_node *node = p->node;
    if (!planned.step_count)
        return NULL;
    struct step *step = &network->steps[network->step_count];
    *step = (struct step){{sizeof step->info, node->name, node->sources, as->op->name, planned.op,
                           planned.plan, node->remark},
                          as->input_count,
                          as->output_count,
                          .operands = p->next_operand};
    for (int i = 0; i < as->input_count + as->output_count; i++) {
        const struct placed *value = operands[i];
        *p->next_operand++ =
            value ? (struct operand){value->buffer, value->offset} : (struct operand){0};
        if (value)
            value->buffer->last = network->step_count;
    }
    if (opd_plan_describe(planned.plan)->scratch_bytes > network->scratch_bytes)
        network->scratch_bytes = opd_plan_describe(planned.plan)->scratch_bytes;
    network->step_count++;
    return step;
}

struct buffer *new_buffer(const struct planner *p, struct buffer model)
{
    struct buffer *buffer = &p->network->buffers[p->network->buffer_count++];
    *buffer = model;
    return buffer;
}

void add_buffer(const struct planner *p, struct placed *value, int last_read)
{
    opd_network *network = p->network;
    const int now = network->step_count;
    struct buffer *buffer = value->buffer =
        new_buffer(p, (struct buffer){.first = now, .last = now, .last_read = last_read});
    if (!value->desc.place) {
        buffer->bytes =
            value->desc.layout == OPD_STRIDED || value->desc.layout == OPD_PRIVATE
                ? desc_bytes(&value->desc)
                : (size_t)opd_bytes_for(value->desc.dtype, opd_element_count(&value->desc));
        return;
    }
    buffer->kind = ON_DEVICE;
    buffer->at = (size_t)network->device_buffers.count;
    buffer->desc = KEEP(&network->scope, value->desc);
    list_push(&network->device_buffers, &network->scope, buffer);
}

struct step *add_copy(struct planner *p, int number, const struct placed *from,
                      const struct placed *to)
{
    const struct frozen_node *copy = &p->network->blueprint->copy;
    const struct posing posing = {copy, p->network->sizes, (const opd_desc *[]){&from->desc},
                                  (const opd_desc *[]){&to->desc}};
    return add_step(p, copy, plan_for(p, number, &posing), (const struct placed *[]){from, to});
}
