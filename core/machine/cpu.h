/* What the processor is. */
#ifndef UTIL_CPU_H
#define UTIL_CPU_H

#include "../../util/label.h"

/* The values of the ini file's `isa`, each of which allows some features. It ends with NULL. */
extern const char *const cpu_levels[];

/* This processor, with no more than cpu_levels[level] allows. False if that level is another
 * architecture's, and then it has all that it has. */
bool cpu_describe(opd_cpu *cpu, int level);
opd_isa cpu_isa(const opd_cpu *cpu);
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
