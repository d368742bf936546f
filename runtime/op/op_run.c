/* opd_op_run: an op is its own key to the plan cache. Weights are in the key by address, which
 * cannot come back while a cached plan holds a reference to them. */
#include "cache.h"
#include "op.h"

#include <string.h>

/* The piece of a key that says which other pieces it has. */
struct outline {
    const struct op_type *type;
    uint64_t slots, weights, scales, zero_points; /* Masks of the slots that have them. */
    uint32_t backends_bytes, precision;
    uint64_t attr_bytes[MAX_ATTRS]; /* 0 where the preset holds. */
};

/* One multiplication a word, none of which waits for another. */
static void key_add(struct cache_key *key, const void *start, size_t bytes)
{
    if (!start)
        return;
    key->pieces[key->count++] = (struct span){start, bytes};
    uint64_t sum = 0, factor = UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = 0; at + 8 <= bytes; at += 8, factor += UINT64_C(0x5851f42d4c957f2e)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)start + at, 8);
        sum += (word ^ word >> 32) * factor;
    }
    key->hash = (key->hash ^ key->hash >> 29 ^ sum) * UINT64_C(0xbf58476d1ce4e5b9);
    key->bytes += bytes;
}

static void key_add_slot(struct cache_key *key, struct outline *outline,
                         const struct binding *binding, uint64_t bit)
{
    const opd_desc *desc = &binding->desc;
    outline->slots |= bit;
    if (binding->weights) {
        outline->weights |= bit;
        key_add(key, &binding->weights, sizeof(void *));
        return;
    }
    outline->scales |= desc->scales ? bit : 0;
    outline->zero_points |= desc->zero_points ? bit : 0;
    key_add(key, desc, offsetof(opd_desc, scales));
    key_add(key, desc->scales, (size_t)desc->quant_count * sizeof *desc->scales);
    key_add(key, desc->zero_points, (size_t)desc->quant_count * sizeof *desc->zero_points);
}

static void key_make(struct cache_key *key, struct outline *outline, const opd_op *op)
{
    key->count = 0;
    key->bytes = 0;
    key->hash = 0;
    memset(outline, 0, sizeof *outline);
    outline->type = op->type;
    for (int i = 0; i < op_slot_count(op); i++)
        if (op->slots[i].desc.size)
            key_add_slot(key, outline, &op->slots[i], UINT64_C(1) << i);
    for (int i = 0; i < op->type->attrs.count; i++) {
        const struct span value = op->attrs[i] ? value_contents(op->attrs[i]) : (struct span){0};
        outline->attr_bytes[i] = value.bytes;
        key_add(key, value.start, value.bytes);
    }
    outline->precision = op->precision;
    outline->backends_bytes = op->backends ? (uint32_t)strlen(op->backends) + 1 : 0;
    key_add(key, op->backends, outline->backends_bytes);
    key_add(key, outline, sizeof *outline);
}

opd_status opd_op_run(const opd_op *op, const void *const *inputs, void *const *outputs)
{
    if (!op)
        return invalid("opd_op_run: op is NULL");
    struct cache_key key;
    struct outline outline;
    key_make(&key, &outline, op);
    opd_plan *plan = cache_find(op->runtime->cache, &key);
    if (!plan) {
        TRY(opd_plan_create(op, &plan));
        cache_insert(op->runtime->cache, &key, plan);
    }
    const opd_status status = opd_plan_execute(plan, NULL, inputs, outputs);
    opd_plan_destroy(plan);
    return status;
}
