/* Runs a schema's `lower`, `unfuse` and `add_unfused`, and is the opd_planner that they see. */
#pragma once

#include "builder.h"

/* A solver, for a problem whose schema has `lower`. */
opd_status lowering_lower(struct builder *builder, struct problem *whole, const char *purpose);

/* A kernel of the operator `type`, which lacks some of a problem's separable features. */
struct offer {
    const struct op_type *type;
    const struct kernel *kernel;
};

/* The part of `whole` to ask that kernel about. It lasts as long as the builder. */
opd_status lowering_unfuse(struct builder *builder, struct offer offer, const struct problem *whole,
                           struct problem *part);
/* Adds the kernel, and the steps that make its part up to the whole. */
opd_status lowering_add_unfused(struct builder *builder, struct offer offer, struct problem *whole,
                                const char *purpose);
