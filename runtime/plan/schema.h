/* Runs a problem through its schema. */
#pragma once

#include "problem.h"

/* Validates the tensors and attributes. Gives each output its shape and type, and the problem its
 * parameters, features and flops. What kernels may point to goes in `arena`. */
opd_status schema_infer(struct problem *problem, const opd_host *host, struct arena *arena);
/* Then gives it its kernel type. `wishes` is as for get_expected_kernel_type. */
void schema_set_key(struct problem *problem, const opd_host *host, const opd_kernel_type *wishes);
/* In place of schema_infer, for a step that brings its own parameters and is part of a problem with
 * tensors in 16 bits. */
void schema_trust(struct problem *problem);
