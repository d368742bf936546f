/* Conversions between layouts and places, as `reorder` steps of a plan. */
#ifndef PLAN_CONVERT_H
#define PLAN_CONVERT_H

#include "builder.h"

uint64_t reorder_features(const opd_desc *from, const opd_desc *to);
/* From ends[0] to ends[1]. */
struct problem reorder_problem(const struct registry *registry, struct tensor *ends);

/* Settles `to` if it is UNPLACED. `name` is the slot's. */
opd_status convert_tensor(struct builder *builder, const struct tensor *from, struct tensor *to,
                          const char *name);
/* Makes `*tensor` stand for the same values as `wanted` describes them, converting if need be. */
opd_status convert_input(struct builder *builder, struct tensor *tensor, const opd_desc *wanted,
                         const char *name);

#endif
