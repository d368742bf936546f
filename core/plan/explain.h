/* Tells how a selection went: as a plan's explanation, as a warning, or as an error. */
#ifndef CORE_PLAN_EXPLAIN_H
#define CORE_PLAN_EXPLAIN_H

#include "plan.h"

struct explanation {
    const struct problem *problem;
    const struct op_type *type;  /* The operator that it, or its whole, was selected as. */
    const struct list *order;    /* struct preference */
    const struct list *verdicts; /* opd_verdict */
};

opd_status explanation_keep(const struct explanation *explanation, opd_plan *plan,
                            const opd_verdict *winner);
void explanation_warn(const struct explanation *explanation, const opd_context *context,
                      const opd_verdict *winner);
/* Returns OPD_DECLINED. */
opd_status explanation_fail(const struct explanation *explanation);

#endif
