/* A problem in one line of words: its key in the tuning file. */
#pragma once

#include "../plan/problem.h"

const char *signature_of(const struct problem *problem, const struct op_type *selected_as,
                         struct arena *arena);
