/* The last step in making a plan. */
#pragma once

#include <opdock/plugin.h>

/* Settles what is still OPD_ANY, and fills in the plan's ports and its summary. */
opd_status plan_finish(opd_plan *plan);
