/* An op as the application describes it. It is also the plan cache's key. */
#pragma once

#include "../../core/value.h"
#include "../runtime.h"

struct binding {
    opd_desc desc; /* Its size is 0 if the slot is empty. The op owns its scales. */
    opd_weights *weights;
};

struct opd_op {
    struct runtime *runtime;
    const struct op_type *type;
    char *backends;
    opd_dtype precision;         /* 0: the context's. */
    opd_value *attrs[MAX_ATTRS]; /* NULL where the preset holds. */
    struct binding slots[];      /* As slot_find numbers them. */
};

static inline int op_slot_count(const opd_op *op)
{
    return op->type->input_capacity + op->type->outputs.count;
}
