/* A file named *_vec.c is compiled once for each instruction set, with VEC_ISA defined as its
 * name. It exports one table, which the rest of the backend picks at run time. */
#ifndef COMMON_ISA_H
#define COMMON_ISA_H

#include <opdock/plugin.h>

#define ISA_JOIN(name, isa) name##_##isa
#define ISA_EXPAND(name, isa) ISA_JOIN(name, isa)
/* In a *_vec.c file: this build's symbol for `name`. */
#define ISA_SYMBOL(name) ISA_EXPAND(name, VEC_ISA)

#define ISA_DECLARE(type, name) extern const type name##_baseline, name##_avx2, name##_avx512

/* On Arm, NEON is the baseline. */
#ifdef HAVE_X86_VARIANTS
#define ISA_PICK(name, isa)                   \
    ((isa) == OPD_ISA_AVX512 ? &name##_avx512 \
     : (isa) == OPD_ISA_AVX2 ? &name##_avx2   \
                             : &name##_baseline)
#else
#define ISA_PICK(name, isa) ((void)(isa), &name##_baseline)
#endif

/* The same for a file on common/dot.h, which has a further build for each kind of dot product. */
#define DOT_DECLARE(type, name) \
    ISA_DECLARE(type, name), name##_avx2_vnni, name##_avx512_vnni, name##_neon_dot

#define CPU_HAS(backend, feature) ((backend)->host->cpu(backend)->features & (feature))
#if defined(HAVE_X86_VARIANTS)
#define DOT_PICK(name, backend)                                             \
    (CPU_HAS(backend, OPD_CPU_AVX512_VNNI) ? &name##_avx512_vnni            \
     : (backend)->isa == OPD_ISA_AVX2 && CPU_HAS(backend, OPD_CPU_AVX_VNNI) \
         ? &name##_avx2_vnni                                                \
         : ISA_PICK(name, (backend)->isa))
#elif defined(HAVE_ARM_VARIANTS)
#define DOT_PICK(name, backend) \
    (CPU_HAS(backend, OPD_CPU_NEON_DOT) ? &name##_neon_dot : &name##_baseline)
#else
#define DOT_PICK(name, backend) ISA_PICK(name, (backend)->isa)
#endif

#endif
