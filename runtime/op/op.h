/* An op as the application describes it. It is also the plan cache's key. */
#pragma once

#include "../../core/value.h"
#include "../plan/problem.h"
#include "../runtime.h"

struct opd_op {
    struct runtime *runtime;
    const struct op_type *type;
    char *backends, *favorite;
    opd_dtype precision; /* 0: the context's. */
    double memory_price;
    opd_value *attrs[MAX_ATTRS]; /* NULL where the preset holds. */
    struct binding slots[];      /* As slot_find numbers them. The op owns their scales. */
};

static inline int op_slot_count(const opd_op *op)
{
    return op->type->input_capacity + op->type->outputs.count;
}
