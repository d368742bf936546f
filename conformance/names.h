/* Operators and slots by name. */
#pragma once

#include <opdock/opdock.h>

/* The NAME in [BACKEND:]NAME. */
const char *bare_name(const char *name);
bool is_standard(const opd_op_info *op);
/* The operator that opd_op_create() would take `name` for, or NULL. */
const opd_op_info *op_named(const opd_context *context, const char *name);
/* The one of that name that `backend` defines, or NULL. The standard ones are those of "opdock". */
const opd_op_info *op_defined_by(const opd_context *context, const char *backend, const char *name);
/* The number of a slot, whose flags go in `*flags`; or -1 if it is not among these. */
int find_slot(const opd_slot *const *slots, const char *name, uint32_t *flags);
