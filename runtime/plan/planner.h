/* The planner: from a problem, through selection, to a plan's steps. */
#pragma once

#include "plan.h"

/* Finishes a new plan that has its op's problem. */
opd_status plan_solve(opd_plan *plan);
