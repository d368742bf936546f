/* Products by instructions that multiply whole small matrices: Intel's AMX, and Arm's i8mm and
 * bf16. They are entries of the tables whose other entries work on vectors. */
#pragma once

#include "../int8/micro.h"
#include "../product/format.h"

struct float_matrices {
    const struct format *bf16, *in_parts; /* Either may be NULL. */
};

extern const struct dot_kernels int8_matrices_amx, int8_matrices_neon_i8mm;
extern const struct float_matrices float_matrices_amx, float_matrices_neon_bf16;

/* The entries that the backend may use, or NULL. With AMX, the first call asks the system for the
 * tiles. */
const struct dot_kernels *int8_matrices_of(const opd_backend *backend);
struct float_matrices float_matrices_of(const opd_backend *backend);
