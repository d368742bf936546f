/* What the processor and the system allow this process. */
#ifndef CORE_UTIL_MACHINE_H
#define CORE_UTIL_MACHINE_H

#include "text.h"

#include <pthread.h>

/* The least of `limit`, the affinity mask, the cgroup quota, OMP_NUM_THREADS and OMP_THREAD_LIMIT.
 */
int machine_threads(int limit);
/* Binds the thread of that number to its place, if OMP_PLACES or OMP_PROC_BIND asks for that. */
void machine_place_thread(pthread_t thread, int number);
opd_isa machine_isa(void);
/* The processor's make and model, in words. */
struct label machine_processor(void);

/* One turn of a spin. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* The calling thread's floating-point control register. */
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

#endif
