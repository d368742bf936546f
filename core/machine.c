#include "machine.h"

#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reads up to two numbers. A missing one, or "max", stays 0. */
static void read_numbers(const char *folder, const char *name, long *first, long *second)
{
    char path[PATH_MAX + 64], line[64], *end = NULL;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        *first = strtol(line, &end, 10);
        if (second)
            *second = strtol(end, NULL, 10);
    }
    fclose(file);
}

/* Lowers `threads` to the quota of a cgroup and of each of its parents, version 2 or 1. */
static long cap_by_cgroup(long threads, const char *mount, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    for (;;) {
        long quota = 0, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0 && (quota - 1) / period + 1 < threads)
            threads = (quota - 1) / period + 1;
        char *last = strrchr(folder + strlen(mount), '/');
        if (!last)
            return threads;
        *last = '\0';
    }
}

int machine_threads(int limit)
{
    long threads = omp_get_num_procs();
    const char *setting = getenv("OMP_NUM_THREADS");
    const long wanted = setting ? strtol(setting, NULL, 10) : 0;
    if (wanted > 0 && wanted < threads)
        threads = wanted;

    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX / 2];
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            threads = cap_by_cgroup(threads, "/sys/fs/cgroup", group);
        else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:")))
            threads = cap_by_cgroup(threads, "/sys/fs/cgroup/cpu", group);
    }
    if (groups)
        fclose(groups);
    return threads < limit ? (int)threads : limit;
}

opd_isa machine_isa(void)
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
struct label machine_processor(void)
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
