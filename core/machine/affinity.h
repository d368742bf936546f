/* How many threads the process may use, and where they run.
 *
 * Linux keeps a set of processors for each thread, and a new thread inherits its creator's. As for
 * `taskset`, the process's are those of its main thread. To them come the calling thread's, and if
 * OpenMP has bound the main thread to the first of its places, the other places. */
#pragma once

#include <sched.h>
#include <stdbool.h>

enum { MAX_THREADS = 1024 };

struct processors {
    cpu_set_t sets[8]; /* Linux can be built for up to 8,192 processors. */
};

/* How many cores those processors belong to. `folder` is "/sys/devices/system/cpu". A processor of
 * which that says nothing counts as a core. */
int count_cores(const struct processors *processors, const char *folder);

/* The least of `limit`, the process's cores, the cgroup quota, OMP_NUM_THREADS and
 * OMP_THREAD_LIMIT. */
int allowed_threads(int limit, bool ignores_omp_num_threads);

/* Lets the calling thread, and so those that it starts, run on all of the process's processors.
 * Returns the ones that it had, for thread_repin. */
struct processors thread_unpin(void);
void thread_repin(const struct processors *own);

/* For one of our workers: lets it run on any processors that the main thread has gained since the
 * call that left `seen`, which starts empty. */
void thread_follow_main(struct processors *seen);
