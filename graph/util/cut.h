/* Gives each of many variables one of two labels, at the least cost in all: a minimum cut. */
#pragma once

#include "scope.h"

/* Variables that always have their label. */
enum { ALWAYS_FALSE, ALWAYS_TRUE };

struct cut {
    struct scope *scope;
    struct list variables;
};

struct cut cut_new(struct scope *scope);
/* Returns the number of a new variable. */
int cut_add(struct cut *cut);
/* It costs that much if the two get different labels. */
void cut_link(struct cut *cut, int a, int b, int64_t cost);
void cut_solve(struct cut *cut);
bool cut_label(const struct cut *cut, int variable);
