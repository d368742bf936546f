/* Conversions, as steps of other operators. */
#ifndef OPS_REORDER_H
#define OPS_REORDER_H

#include "../../runtime/plan/builder.h"

opd_status add_zero_step(struct builder *builder, struct tensor *output, const char *purpose);

#endif
