/* Tells how a selection went: in a plan's description, as a warning, or as an error. */
#pragma once

#include "../../../core/select.h"
#include "../../tuning/winners.h"
#include "../problem.h"

struct explanation {
    const struct problem *problem;
    const struct op_type *type; /* The operator that it, or its whole, was selected as. */
    const struct selection *selection;
    const struct winner *saved; /* The tuning file's, or NULL. */
    const char *purpose;
    const struct candidate *favorite; /* The op's, if that has decided the choice. Or NULL. */
};

/* Gives the winner, and those that it was ahead of, their reasons. */
void explain_choice(const struct explanation *e, struct candidate *winner);
/* After that, these pass the verdicts on. */
opd_status explain_in_plan(const struct explanation *e, opd_plan *plan);
void explain_slowness(const struct explanation *e, const opd_options *options,
                      const opd_verdict *winner);
/* Returns OPD_DECLINED. */
opd_status explain_failure(const struct explanation *e);
