/* Whether a plan can be cut into bands of rows. */
#pragma once

#include "../plan.h"

/* The one kernel that an execution runs, if that gets the caller's own problem; or NULL. */
struct instance *only_instance(const opd_plan *plan);
/* What its kernel has declared, with the inputs that are cut; or NULL. */
const opd_rows *rows_of(const opd_plan *plan);
