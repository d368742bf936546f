#include "affinity.h"

#include "cgroup.h"

#include <omp.h>
#include <stdlib.h>

int allowed_threads(int limit, bool ignores_omp_num_threads)
{
    long threads = omp_get_num_procs();
    const char *setting = ignores_omp_num_threads ? NULL : getenv("OMP_NUM_THREADS");
    const long wanted = setting ? strtol(setting, NULL, 10) : 0;
    if (wanted > 0 && wanted < threads)
        threads = wanted;
    if (omp_get_thread_limit() < threads)
        threads = omp_get_thread_limit();
    threads = cgroup_cap_threads(threads, "/proc/self");
    return threads < limit ? (int)threads : limit;
}

/* OpenMP has then bound the first thread to one place, which a new one would inherit. */
void bind_thread(pthread_t thread, int number)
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
