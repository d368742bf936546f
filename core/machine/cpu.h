/* What the processor is. */
#pragma once

#include "../../util/label.h"

/* The values of the ini file's `isa`, each of which allows some features. It ends with NULL. */
extern const char *const cpu_levels[];

/* Describes this processor, with no more features than cpu_levels[level] allows. If that level is
 * another architecture's, it caps nothing, and the result is false. */
bool cpu_describe(opd_cpu *cpu, int level);
opd_isa cpu_isa(const opd_cpu *cpu);
/* The processor's make and model, in words. */
struct label cpu_name(void);

/* Tells the processor that this thread is spinning while it waits. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
