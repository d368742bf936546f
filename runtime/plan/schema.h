/* Runs a problem through its schema. */
#pragma once

#include "problem.h"

/* Validates the tensors and attributes. Gives each output its shape and type, and the problem its
 * parameters, features and flops. What kernels may point to goes in `arena`. */
opd_status schema_infer(struct problem *problem, const opd_host *host, struct arena *arena);
/* Then gives it its kernel type. `library` is the caller's list of backends, or NULL. */
void schema_set_key(struct problem *problem, const opd_host *host, const char *library,
                    opd_dtype precision);
