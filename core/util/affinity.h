/* How many threads the process may use, and where they run. */
#ifndef UTIL_AFFINITY_H
#define UTIL_AFFINITY_H

#include <pthread.h>
#include <stdbool.h>

/* The least of `limit`, the affinity mask, the cgroup quota, OMP_NUM_THREADS and OMP_THREAD_LIMIT.
 */
int allowed_threads(int limit, bool ignores_omp_num_threads);
/* Binds the thread of that number to its place, if OMP_PLACES or OMP_PROC_BIND asks for that. */
void bind_thread(pthread_t thread, int number);

#endif
