/* The builds of the vector code. A file named *_vec.c is compiled once for each, with VEC_ISA
 * defined as the build's name. It exports one table of functions under that name, and the rest of
 * the backend picks one of those tables at run time. configure.ac has each build's compiler flags,
 * and vec.h chooses the header with its intrinsics and sizes. */
#pragma once

#include <opdock/plugin.h>

/* A row has a build's name, the vectors that it is for, and the further features that it needs. The
 * first row that suits is picked, or else `baseline`, which every processor runs. On Arm, that has
 * NEON. The lists are for:
 *
 *     VECTOR_BUILDS          every *_vec.c file but bf16's
 *     DOT_BUILDS             the files on dot.h, which have these as well as the vector builds
 *     REDUCED_RANGE_BUILDS   dense_simd's int8 product, if its weights are small: see dot.h
 *     BF16_BUILDS            dense_simd's bf16 product
 *     BYTE_MATRIX_BUILDS     its products by instructions that multiply small matrices: of int8,
 *     BF16_MATRIX_BUILDS     and of bf16
 */
/* clang-format off */
#if defined(__x86_64__) && !defined(VEC_GENERIC_LANES)
#define VECTOR_BUILDS(X, ...)                                         \
    X(avx512,       OPD_ISA_AVX512, 0,                   __VA_ARGS__) \
    X(avx2,         OPD_ISA_AVX2,   0,                   __VA_ARGS__)
#define DOT_BUILDS(X, ...)                                            \
    X(avx512_vnni,  OPD_ISA_AVX512, OPD_CPU_AVX512_VNNI, __VA_ARGS__) \
    X(avx2_vnni,    OPD_ISA_AVX2,   OPD_CPU_AVX_VNNI,    __VA_ARGS__)
#define REDUCED_RANGE_BUILDS(X, ...)                                  \
    X(avx2_reduced, OPD_ISA_AVX2,   0,                   __VA_ARGS__)
#define BF16_BUILDS(X, ...)                                           \
    X(avx512_bf16,  OPD_ISA_AVX512, OPD_CPU_AVX512_BF16, __VA_ARGS__)
#define BYTE_MATRIX_BUILDS(X, ...)                                    \
    X(amx,          OPD_ISA_AVX512, OPD_CPU_AMX,         __VA_ARGS__)
#define BF16_MATRIX_BUILDS BYTE_MATRIX_BUILDS
#else
#define VECTOR_BUILDS(X, ...)
#define REDUCED_RANGE_BUILDS(X, ...)
#define BF16_BUILDS(X, ...)
#if defined(__aarch64__) && !defined(VEC_GENERIC_LANES)
#define DOT_BUILDS(X, ...)                                            \
    X(neon_dot,     OPD_ISA_NEON,   OPD_CPU_NEON_DOT,    __VA_ARGS__)
#define BYTE_MATRIX_BUILDS(X, ...)                                    \
    X(neon_i8mm,    OPD_ISA_NEON,   OPD_CPU_NEON_I8MM,   __VA_ARGS__)
#define BF16_MATRIX_BUILDS(X, ...)                                    \
    X(neon_bf16,    OPD_ISA_NEON,   OPD_CPU_NEON_BF16,   __VA_ARGS__)
#else
#define DOT_BUILDS(X, ...)
#define BYTE_MATRIX_BUILDS(X, ...)
#define BF16_MATRIX_BUILDS(X, ...)
#endif
#endif

#define ISA_DECLARATOR(build, vectors, needs, name) , name##_##build
/* Declares the table `name` of every build, whether or not its file has that build. */
#define ISA_DECLARE(type, name)                                                       \
    extern const type name##_baseline VECTOR_BUILDS(ISA_DECLARATOR, name)             \
        DOT_BUILDS(ISA_DECLARATOR, name) REDUCED_RANGE_BUILDS(ISA_DECLARATOR, name)   \
        BF16_BUILDS(ISA_DECLARATOR, name)
/* Declares the tables `name` of one list's builds, and the baseline's. */
#define ISA_DECLARE_FROM(builds, type, name)                                          \
    extern const type name##_baseline builds(ISA_DECLARATOR, name)
/* clang-format on */

#define ISA_JOIN(name, isa) name##_##isa
#define ISA_EXPAND(name, isa) ISA_JOIN(name, isa)
/* In a *_vec.c file: this build's symbol for `name`. */
#define ISA_SYMBOL(name) ISA_EXPAND(name, VEC_ISA)

#define ISA_IF_SUITS(build, vectors, needs, name, isa, features) \
    (isa) == (vectors) && ((features) & (needs)) == (needs) ? &name##_##build:
/* The table `name` of the best vector build for an opd_isa. */
#define ISA_PICK(name, isa) \
    ((void)(isa), VECTOR_BUILDS(ISA_IF_SUITS, name, isa, 0)(&name##_baseline))
/* The table `name` of the best of those `builds` that the backend may use, or else `otherwise`. */
#define ISA_PICK_FROM(builds, name, backend, otherwise) \
    ((void)(backend),                                   \
     builds(ISA_IF_SUITS, name, (backend)->isa, CPU_HAS(backend, UINT64_MAX))(otherwise))
#define DOT_PICK(name, backend) \
    ISA_PICK_FROM(DOT_BUILDS, name, backend, ISA_PICK(name, (backend)->isa))

#define CPU_HAS(backend, feature) ((backend)->host->cpu(backend)->features & (feature))

static inline bool cpu_is_amd(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}
