/* opd_op_run: an op is its own key to the plan cache. Weights are in the key by address, which
 * cannot come back while a cached plan holds a reference to them. */
#include "cache.h"
#include "op.h"

#include <string.h>

/* The piece of a key that says which other pieces it has. */
struct outline {
    const struct op_type *type;
    uint64_t slots, weights, scales, zero_points; /* Masks of the slots that have them. */
    uint64_t backends_bytes, favorite_bytes, precision;
    double memory_price;
    uint64_t attr_bytes[MAX_ATTRS]; /* 0 where the preset holds. */
};

/* Writes the piece at `next`, unless `start` is NULL. Returns where the following one goes. */
static struct piece *add(struct piece *next, const void *start, size_t bytes)
{
    *next = (struct piece){start, bytes};
    return next + (start != NULL);
}

static struct piece *add_slot(struct piece *next, struct outline *outline,
                              const struct binding *binding, uint64_t bit)
{
    const opd_desc *desc = &binding->desc;
    outline->slots |= bit;
    if (binding->weights) {
        outline->weights |= bit;
        return add(next, &binding->weights, sizeof(void *));
    }
    outline->scales |= desc->scales ? bit : 0;
    outline->zero_points |= desc->zero_points ? bit : 0;
    next = add(next, desc, offsetof(opd_desc, scales));
    next = add(next, desc->scales, (size_t)desc->quant_count * sizeof *desc->scales);
    return add(next, desc->zero_points, (size_t)desc->quant_count * sizeof *desc->zero_points);
}

static struct lru_key key_of(const opd_op *op, struct outline *outline, struct piece *pieces)
{
    struct piece *next = pieces + 1;
    memset(outline, 0, offsetof(struct outline, attr_bytes));
    outline->type = op->type;
    outline->precision = op->precision;
    outline->memory_price = op->memory_price;
    add(pieces, outline, offsetof(struct outline, attr_bytes[op->type->attrs.count]));
    for (int i = 0; i < op_slot_count(op); i++)
        if (op->slots[i].desc.size)
            next = add_slot(next, outline, &op->slots[i], UINT64_C(1) << i);
    for (int i = 0; i < op->type->attrs.count; i++) {
        const struct span value = op->attrs[i] ? value_contents(op->attrs[i]) : (struct span){0};
        outline->attr_bytes[i] = value.bytes;
        next = add(next, value.start, value.bytes);
    }
    outline->backends_bytes = op->backends ? strlen(op->backends) + 1 : 0;
    outline->favorite_bytes = op->favorite ? strlen(op->favorite) + 1 : 0;
    next = add(next, op->favorite, outline->favorite_bytes);
    next = add(next, op->backends, outline->backends_bytes);
    return lru_key(pieces, (int)(next - pieces));
}

opd_status opd_op_run(const opd_op *op, const void *const *inputs, void *const *outputs)
{
    if (!op)
        return invalid("opd_op_run: op is NULL");
    struct piece pieces[3 + MAX_ATTRS + 3 * OPD_MAX_SLOTS];
    struct outline outline;
    const struct lru_key key = key_of(op, &outline, pieces);
    opd_plan *plan = cache_find(op->runtime->cache, &key);
    if (!plan) {
        TRY(opd_plan_create(op, &plan));
        cache_insert(op->runtime->cache, &key, plan);
    }
    const opd_status status = opd_plan_execute(plan, NULL, inputs, outputs);
    opd_plan_destroy(plan);
    return status;
}
