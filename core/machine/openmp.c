#include "openmp.h"

#include "affinity.h"
#include "lock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

static struct runtime {
    int (*in_parallel)(void), (*get_max_threads)(void);
    void (*set_num_threads)(int threads);
} runtimes[MOST_RUNTIMES];
static atomic_int runtime_count; /* An entry is whole before it is counted, and never changes. */

static _Thread_local int introductions; /* How many of the runtimes know this thread. */

/* A runtime starts afresh in a forked child, and must meet its thread again. */
static void forget_introductions(void)
{
    introductions = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_introductions);
}

void openmp_notice(void *library)
{
    if (dlsym(RTLD_DEFAULT, "omp_in_parallel")) /* The program's hides a library's own. */
        library = RTLD_DEFAULT;
    const struct runtime found = {dlsym(library, "omp_in_parallel"),
                                  dlsym(library, "omp_get_max_threads"),
                                  dlsym(library, "omp_set_num_threads")};
    if (!found.in_parallel || !found.get_max_threads || !found.set_num_threads)
        return;
    lock(LOCK_TABLES);
    int i = 0;
    while (i < runtime_count && runtimes[i].in_parallel != found.in_parallel)
        i++;
    if (i == runtime_count && i < MOST_RUNTIMES) {
        runtimes[i] = found;
        runtime_count++;
    }
    unlock(LOCK_TABLES);
}

void openmp_introduce_thread(void)
{
    if (introductions == runtime_count)
        return;
    const struct processors own = thread_unpin();
    for (; introductions < runtime_count; introductions++)
        runtimes[introductions].get_max_threads();
    thread_repin(&own);
}

bool openmp_in_parallel(void)
{
    for (int i = 0; i < runtime_count; i++)
        if (runtimes[i].in_parallel())
            return true;
    return false;
}

struct team_sizes openmp_keep_serial(void)
{
    openmp_introduce_thread();
    struct team_sizes before = {.count = introductions};
    for (int i = 0; i < before.count; i++) {
        before.threads[i] = runtimes[i].get_max_threads();
        runtimes[i].set_num_threads(1);
    }
    return before;
}

void openmp_restore(const struct team_sizes *sizes)
{
    for (int i = 0; i < sizes->count; i++)
        runtimes[i].set_num_threads(sizes->threads[i]);
}
