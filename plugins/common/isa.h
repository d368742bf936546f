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

#endif
