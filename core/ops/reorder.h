/* Conversions, as steps of other operators. */
#ifndef OPS_REORDER_H
#define OPS_REORDER_H

#include "../plan/plan.h"

/* From ends[0] to ends[1]. */
struct problem reorder_problem(const opd_context *context, struct tensor *ends);
opd_status add_zero_step(struct builder *builder, struct tensor *output, const char *purpose);

#endif
