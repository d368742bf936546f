/* Turns a kernel's offer into steps: the kernel, and the conversions and packings around it. */
#ifndef CORE_PLAN_STEPS_H
#define CORE_PLAN_STEPS_H

#include "../select.h"

/* Settles the offer's outputs if they are OPD_ANY or UNPLACED. */
opd_status steps_add_kernel(struct builder *builder, struct offer *offer);

/* Makes `*tensor` stand for the same values as `wanted` describes them, converting if need be. */
opd_status steps_convert_input(struct builder *builder, struct tensor *tensor,
                               const opd_desc *wanted, const char *name);

/* An intermediate result shaped like `like`, in whatever layout its writer prefers. */
struct tensor steps_intermediate(const opd_desc *like);

#endif
