/* What the processor's bf16 instructions are good for. */
#pragma once

#include "../util.h"
#include "isa.h"

static inline bool rounds_to_bf16(const opd_setup *setup)
{
    return setup->kernel->accuracy == OPD_ACCURACY_BF16;
}

/* Whether the backend's vector code can round to bf16. Only the avx512 build needs an instruction
 * that the processor may lack. */
static inline bool can_store_bf16(const opd_backend *backend)
{
    return backend->isa != OPD_ISA_AVX512 || CPU_HAS(backend, OPD_CPU_AVX512_BF16);
}

/* NULL if vectors multiply faster in bf16. A Zen has twice its f32 rate. Intel's cores start one
 * such product where they start two FMAs, or fewer. */
static inline const char *why_bf16_vectors_are_slow(const opd_backend *backend)
{
    if (!CPU_HAS(backend, OPD_CPU_AVX512_BF16))
        return "this processor has no bf16 product, or the ini file's isa leaves it out";
    if (cpu_is_amd())
        return NULL;
    return CPU_HAS(backend, OPD_CPU_AMX)
               ? "only AMX's tiles multiply bf16 faster here, and this kernel has no use of them"
               : "this processor's bf16 vector product is no faster than its f32 one";
}

/* For the `query` of a kernel that multiplies in vectors. */
static inline void bf16_weigh_vectors(opd_setup *setup)
{
    if (rounds_to_bf16(setup))
        setup->reluctance = why_bf16_vectors_are_slow(setup->backend);
}
