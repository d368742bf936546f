/* The calling thread's floating-point control register. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FP_FLUSH_DENORMALS = 0x8040, FP_STATUS_FLAGS = 0x3f };

static inline unsigned fp_mode_get(void)
{
    return _mm_getcsr() & ~(unsigned)FP_STATUS_FLAGS;
}

static inline void fp_mode_set(unsigned mode)
{
    _mm_setcsr(mode | (_mm_getcsr() & FP_STATUS_FLAGS));
}
#elif defined(__aarch64__)
enum { FP_FLUSH_DENORMALS = 1 << 24 };

static inline unsigned fp_mode_get(void)
{
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}

static inline void fp_mode_set(unsigned mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
enum { FP_FLUSH_DENORMALS = 0 };

static inline unsigned fp_mode_get(void)
{
    return 0;
}

static inline void fp_mode_set(unsigned mode)
{
    (void)mode;
}
#endif
