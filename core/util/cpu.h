/* What the processor is. */
#ifndef UTIL_CPU_H
#define UTIL_CPU_H

#include "label.h"

opd_isa cpu_isa(void);
/* The processor's make and model, in words. */
struct label cpu_name(void);

/* One turn of a spin. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
