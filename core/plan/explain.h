/* Tells how a selection went: as a plan's explanation, as a warning, or as an error. */
#ifndef CORE_PLAN_EXPLAIN_H
#define CORE_PLAN_EXPLAIN_H

#include "plan.h"

struct story {
    const struct problem *problem;
    const struct op_type *type;  /* The operator that it, or its whole, was selected as. */
    const struct list *order;    /* struct preference */
    const struct list *verdicts; /* opd_verdict */
};

opd_status story_keep(const struct story *story, opd_plan *plan, const opd_verdict *winner);
void story_warn(const struct story *story, const opd_context *context, const opd_verdict *winner);
/* Returns OPD_DECLINED. */
opd_status story_fail(const struct story *story);

#endif
