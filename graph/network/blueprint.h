/* A model, or one stage of it, once it is imported and optimized: all that does not depend on the
 * inputs' sizes. Networks for any sizes that pass its guards are made from it, on any thread. */
#pragma once

#include "../model/model.h"
#include "plans.h"

/* An operator's plans: as its tensors lie, with its output at home, to copy its input for all the
 * readers of that, and on such a copy. */
enum { PLAN_AS_IT_IS, PLAN_AT_HOME, PLAN_OF_COPY, PLAN_ON_COPY, PLANS_PER_NODE };

struct blueprint {
    struct scope scope;
    opd_model *model;
    atomic_long references;
    const char *backends; /* The caller's list, or NULL. */
    size_t bytes;         /* About what it holds, without the model's weights. */

    struct key outline; /* As read_feed gives it. */
    struct size_program sizes;

    int node_count, value_count, input_count, output_count;
    int plan_count, step_count, operand_count, buffer_count; /* The most that a network can need. */
    struct frozen_node *nodes;    /* In order. The last are the outputs. */
    struct frozen_value **inputs; /* NULL for one whose values fix shapes. */
    struct frozen_node copy;      /* A `reorder`, for the copies that views and joins need. */
    struct shared_plan *_Atomic
        *first_plans; /* By number: the first that was made, to reshape later. */
};

/* What a part of a model is given. `values` is read only for the inputs that fix shapes. */
struct feed {
    const struct part *part;
    const opd_desc *const *descs;
    const void *const *values;
    bool is_guess; /* No caller has asked for these sizes. */
};

/* Splits a feed in two. A blueprint serves only one `outline`: the types, the ranks, and any long
 * list of values that fix shapes. The `symbols` are the other sizes and values, as int64_ts. */
void read_feed(const struct feed *feed, struct key *outline, struct key *symbols);

/* Imports the part, with one reference. Unless `is_open`, the blueprint has no symbols, and serves
 * only this feed. It takes the model's lock. */
struct blueprint *blueprint_new(opd_model *model, const struct feed *feed, const char *backends,
                                bool is_open);
void blueprint_release(struct blueprint *blueprint); /* It ignores NULL. */

/* freeze.c: copies an optimized graph into the blueprint, which has its counts of ports. */
void freeze(struct blueprint *blueprint, struct graph *g, struct value *const *inputs);

static inline const struct frozen_node *output_node(const struct blueprint *blueprint, int output)
{
    return &blueprint->nodes[blueprint->node_count - blueprint->output_count + output];
}
