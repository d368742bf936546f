/* Products by instructions that multiply whole small matrices: Intel's AMX, and Arm's i8mm and
 * bf16. Each file of this folder has one entry of a table, whose other entries work on vectors. */
#pragma once

#include "../int8/micro.h"

extern const struct dot_kernels int8_matrices_amx, int8_matrices_neon_i8mm;

/* The entry that the backend may use, or NULL. With AMX, the first call asks the system for the
 * tiles. */
const struct dot_kernels *int8_matrices_of(const opd_backend *backend);
