#include "cpu.h"

#include <stdio.h>
#include <string.h>

opd_isa cpu_isa(void)
{
#if defined(__x86_64__)
    /* These also check that the system saves the wide registers. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return OPD_ISA_BASELINE;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    return avx512 ? OPD_ISA_AVX512 : OPD_ISA_AVX2;
#elif defined(__aarch64__)
    return OPD_ISA_NEON;
#else
    return OPD_ISA_BASELINE;
#endif
}

/* A virtual machine's model name can be vague, and Arm's kernels give none. */
struct label cpu_name(void)
{
    static const char *const keys[] = {"model name", "cpu family", "model", "CPU implementer",
                                       "CPU part"};
    struct label words = {""};
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];
    while (file && fgets(line, sizeof line, file) && line[0] != '\n') {
        line[strcspn(line, "\n")] = '\0';
        const char *value = strstr(line, ": ");
        line[strcspn(line, "\t")] = '\0';
        for (size_t i = 0; value && i < sizeof keys / sizeof *keys; i++)
            if (strcmp(line, keys[i]) == 0)
                label_list_add(&words, i ? label("%s %s", line, value + 2).text : value + 2);
    }
    if (file)
        fclose(file);
    return *words.text ? words : label("unknown processor");
}
