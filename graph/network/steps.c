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

/* It puts the plan in `*kept`, which the network owns, and returns its op. */
static opd_op *plan_afresh(const struct planner *p, const struct posing *posing,
                           const struct signature *signature, struct shared_plan **kept)
{
    const struct frozen_node *node = posing->node;
    struct scope *scope = &p->network->scope;
    struct favorites *favorites = p->request->favorites;
    /* The caller's list of backends is for computing, so a copy may come from any backend. */
    const char *backends = node == p->node ? p->network->blueprint->backends : NULL;
    struct favorite favorite = favorites ? favorite_for(favorites, node) : (struct favorite){0};
    bool fell_back = false;
    opd_op *op = posed_op(p->request->is_explained ? scope : p->temp, posing);
    must(opd_op_set_favorite(op, favorite.kernel));
    must(opd_op_set_memory_price(op, favorite.kernel ? favorite.memory_price : p->memory_price));
    *kept = plan_share(scope, plan_op(op, backends, &fell_back), node, signature);
    if (!favorite.kernel && favorites && favorites->is_choosing &&
        (favorite.kernel = choose_favorite(favorites, node, (*kept)->plan, p->memory_price))) {
        /* Other sizes will be planned from this plan, so it has to know its favorite too. */
        must(opd_op_set_favorite(op, favorite.kernel));
        struct shared_plan *again =
            plan_share(scope, plan_op(op, backends, &fell_back), node, signature);
        plan_release(scope, *kept);
        *kept = again;
    }
    (*kept)->fell_back = fell_back;
    return op;
}

/* False if `like`, which may be NULL, is of no use for these sizes. */
static bool plan_by_reshaping(const struct planner *p, const struct shared_plan *like,
                              const struct posing *posing, const struct signature *signature,
                              struct shared_plan **kept)
{
    if (!like || !plan_matches(like, signature, signature->attr_count) || like->fell_back)
        return false;
    opd_plan *plan = NULL;
    const opd_status status = opd_plan_reshape(like->plan, posing->inputs, posing->outputs, &plan);
    if (status == OPD_DECLINED)
        return false;
    must(status);
    *kept = plan_share(&p->network->scope, plan, posing->node, signature);
    return true;
}

static struct recent *recent_for(struct planner *p, int family, const struct signature *signature)
{
    const struct piece words = {signature->words, (size_t)signature->count * sizeof(int64_t)};
    return &p->recent[(lru_key(&words, 1).hash + (uint64_t)family) % COUNT(p->recent)];
}

/* The cheapest way comes first: the plan that the node had last time, one that a like node has just
 * been given, a reshaped one, and only then one from its op. All give the same kernels. */
static void find_plan(struct planner *p, int number, const struct posing *posing,
                      const struct signature *signature)
{
    struct shared_plan **kept = &p->network->plans[number];
    struct shared_plan *_Atomic *first = &p->network->blueprint->first_plans[number];
    struct shared_plan *last = p->request->previous ? p->request->previous->plans[number] : NULL;
    if (last && plan_matches(last, signature, signature->count)) {
        (*kept = last)->references++;
        return;
    }
    struct recent *recent = recent_for(p, posing->node->family, signature);
    if (recent->shared && recent->family == posing->node->family &&
        plan_matches(recent->shared, signature, signature->count)) {
        (*kept = recent->shared)->references++;
    } else {
        /* Reshaping keeps the attributes, so open ones may match the last plan and not the first.
         */
        if (!plan_by_reshaping(p, *first, posing, signature, kept) &&
            !plan_by_reshaping(p, posing->node->has_open_attrs ? last : NULL, posing, signature,
                               kept))
            plan_afresh(p, posing, signature, kept);
        p->network->other_bytes += (*kept)->bytes;
        *recent = (struct recent){posing->node->family, *kept};
    }
    if (!*first && atomic_compare_exchange_strong(first, &(struct shared_plan *){NULL}, *kept))
        (*kept)->references++;
}

struct planned plan_for(struct planner *p, int number, const struct posing *posing)
{
    enum { OP_BYTES = 1536, AHEAD = 8 };
    const opd_network *previous = p->request->previous;
    struct signature signature;
    struct planned planned = {0};
    sign(&signature, posing);
    number += p->node->first_plan;
    if (previous && number + AHEAD < p->network->blueprint->plan_count)
        __builtin_prefetch(previous->plans[number + AHEAD]);
    if (p->request->is_explained) {
        planned.op = plan_afresh(p, posing, &signature, &p->network->plans[number]);
        p->network->other_bytes += OP_BYTES + p->network->plans[number]->bytes;
    } else {
        find_plan(p, number, posing, &signature);
    }
    planned.shared = p->network->plans[number];
    return planned;
}

static struct row_layout row_layout_of(const struct placed *value)
{
    const opd_desc *desc = &value->desc;
    const int axis = desc->rank - 2;
    const ptrdiff_t element = opd_element_bytes(desc->dtype);
    if (axis < 0)
        return (struct row_layout){0};
    struct row_layout rows = {desc->dims[axis], desc->strides[axis] * element, true};
    ptrdiff_t end = value->offset + element;
    for (int i = 0; i < desc->rank; i++) {
        rows.is_nested &= desc->strides[i] >= 0;
        end += i == axis ? 0 : (desc->dims[i] - 1) * desc->strides[i] * element;
    }
    rows.is_nested &= end <= rows.pitch;
    return rows;
}

/* NULL unless some operand is large. */
static struct row_layout *list_row_layouts(const struct planner *p,
                                           const struct placed *const *operands, int count)
{
    bool is_large = false;
    for (int i = 0; i < count; i++)
        is_large |= operands[i] && operands[i]->buffer->kind == IN_ARENA &&
                    operands[i]->buffer->bytes >= LEAST_BANDED_BYTES;
    struct row_layout *rows = is_large ? NEW(p->temp, struct row_layout, count) : NULL;
    for (int i = 0; rows && i < count; i++)
        rows[i] = operands[i] ? row_layout_of(operands[i]) : rows[i];
    return rows;
}

struct step *add_step(struct planner *p, const struct frozen_node *as, struct planned planned,
                      const struct placed *const *operands)
{
    opd_network *network = p->network;
    const struct frozen_node *node = p->node;
    if (!planned.shared->step_count)
        return NULL;
    struct step *step = &network->steps[network->step_count];
    *step = (struct step){{sizeof step->info, node->name, node->sources, as->op->name, planned.op,
                           planned.shared->plan, .remark = node->remark},
                          as->input_count,
                          as->output_count,
                          .operands = p->next_operand,
                          .is_static = node->is_static,
                          .tasks = planned.shared->tasks};
    if (planned.shared->has_rows && !node->is_static)
        step->rows = list_row_layouts(p, operands, as->input_count + as->output_count);
    for (int i = 0; i < as->input_count + as->output_count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it has as many as the node. */
        const struct placed *value = operands[i];
        *p->next_operand++ =
            value ? (struct operand){value->buffer, value->offset} : (struct operand){0};
        if (!value)
            continue;
        value->buffer->last = network->step_count;
        value->buffer->is_kept |= value->buffer->is_static && !node->is_static;
    }
    if (planned.shared->scratch_bytes > network->scratch_bytes)
        network->scratch_bytes = planned.shared->scratch_bytes;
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
    struct buffer *buffer = value->buffer = new_buffer(
        p, (struct buffer){
               .first = now, .last = now, .last_read = last_read, .is_static = p->node->is_static});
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
    const struct placed *operands[OPD_MAX_SLOTS] = {from, to};
    return add_step(p, copy, plan_for(p, number, &posing), operands);
}
