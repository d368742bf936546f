#include "machine.h"

#include "cgroup.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int machine_threads(int limit)
{
    long threads = omp_get_num_procs();
    const char *setting = getenv("OMP_NUM_THREADS");
    const long wanted = setting ? strtol(setting, NULL, 10) : 0;
    if (wanted > 0 && wanted < threads)
        threads = wanted;
    if (omp_get_thread_limit() < threads)
        threads = omp_get_thread_limit();
    threads = cgroup_cap_threads(threads, "/proc/self");
    return threads < limit ? (int)threads : limit;
}

/* OpenMP has then bound the first thread to one place, which a new one would inherit. */
void machine_place_thread(pthread_t thread, int number)
{
    const int places = omp_get_num_places();
    if (!places || omp_get_proc_bind() == omp_proc_bind_false)
        return;
    int processors[omp_get_place_num_procs(number % places)];
    omp_get_place_proc_ids(number % places, processors);
    cpu_set_t set;
    CPU_ZERO(&set);
    for (size_t i = 0; i < sizeof processors / sizeof *processors; i++)
        CPU_SET(processors[i], &set);
    pthread_setaffinity_np(thread, sizeof set, &set);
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
