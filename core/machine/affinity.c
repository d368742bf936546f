#include "affinity.h"

#include "cgroup.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SET_BYTES = sizeof(struct processors), CALLER = 0 };

/* Empty if the system does not say. */
static struct processors processors_of(pid_t thread)
{
    struct processors processors = {0};
    sched_getaffinity(thread, SET_BYTES, processors.sets);
    return processors;
}

static void add_all(struct processors *to, const struct processors *more)
{
    CPU_OR_S(SET_BYTES, to->sets, to->sets, more->sets);
}

static bool are_same(const struct processors *a, const struct processors *b)
{
    return CPU_EQUAL_S(SET_BYTES, a->sets, b->sets);
}

/* ---- OpenMP's places ---- */

struct search {
    int to_skip;
    char path[PATH_MAX];
};

/* Python's wheels carry copies with names such as libgomp-a34b3233.so.1. */
static int find_runtime(struct dl_phdr_info *library, size_t size, void *arg)
{
    (void)size;
    struct search *search = arg;
    const char *path = library->dlpi_name;
    if ((!strstr(path, "/libgomp") && !strstr(path, "/libomp")) || search->to_skip-- > 0)
        return false;
    snprintf(search->path, sizeof search->path, "%s", path);
    return true;
}

static void add_places(struct processors *to, void *runtime, const struct processors *mains)
{
    int (*count_places)(void) = dlsym(runtime, "omp_get_num_places");
    int (*count_processors)(int place) = dlsym(runtime, "omp_get_place_num_procs");
    void (*list_processors)(int place, int *numbers) = dlsym(runtime, "omp_get_place_proc_ids");
    if (!count_places || !count_processors || !list_processors)
        return;
    for (int place = 0; place < count_places(); place++) {
        int numbers[1 + count_processors(place)];
        list_processors(place, numbers);
        struct processors processors = {0};
        for (int i = 0; i < count_processors(place); i++)
            CPU_SET_S(numbers[i], SET_BYTES, processors.sets);
        if (place == 0 && !are_same(&processors, mains))
            return;
        add_all(to, &processors);
    }
}

/* Adds the places of each runtime that has bound the main thread to its first. */
static void add_openmp_places(struct processors *to, const struct processors *mains)
{
    add_places(to, RTLD_DEFAULT, mains);
    for (int i = 0;; i++) {
        struct search search = {.to_skip = i};
        if (!dl_iterate_phdr(find_runtime, &search))
            return;
        void *runtime = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (runtime) {
            add_places(to, runtime, mains);
            dlclose(runtime);
        }
    }
}

/* ---- The process's processors ---- */

static struct processors processors_of_process(void)
{
    const struct processors mains = processors_of(getpid()), own = processors_of(CALLER);
    struct processors all = own;
    add_all(&all, &mains);
    if (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY")) {
        /* LLVM's runtime makes its places from the first thread that asks, and then binds it. */
        thread_repin(&all);
        add_openmp_places(&all, &mains);
        thread_repin(&own);
    }
    return all;
}

static long cap_by_variable(long threads, const char *name)
{
    const char *setting = getenv(name);
    const long most = setting ? strtol(setting, NULL, 10) : 0;
    return most > 0 && most < threads ? most : threads;
}

/* A core is known by the first of its processors. */
int count_cores(const struct processors *processors, const char *folder)
{
    struct processors cores = {0};
    for (int i = 0; i < SET_BYTES * CHAR_BIT; i++) {
        if (!CPU_ISSET_S(i, SET_BYTES, processors->sets))
            continue;
        char path[PATH_MAX], list[32];
        snprintf(path, sizeof path, "%s/cpu%d/topology/thread_siblings_list", folder, i);
        FILE *file = fopen(path, "re");
        CPU_SET_S(file && fgets(list, sizeof list, file) ? strtol(list, NULL, 10) : i, SET_BYTES,
                  cores.sets);
        if (file)
            fclose(file);
    }
    return CPU_COUNT_S(SET_BYTES, cores.sets);
}

int allowed_threads(int limit, bool ignores_omp_num_threads)
{
    const struct processors processors = processors_of_process();
    long threads = count_cores(&processors, "/sys/devices/system/cpu");
    if (!threads)
        threads = sysconf(_SC_NPROCESSORS_ONLN);
    if (!ignores_omp_num_threads)
        threads = cap_by_variable(threads, "OMP_NUM_THREADS");
    threads = cgroup_cap_threads(cap_by_variable(threads, "OMP_THREAD_LIMIT"), "/proc/self");
    return threads < limit ? (int)threads : limit;
}

/* The main thread's processors when this library was loaded. A forked child forgets them, since it
 * may have been given others. */
static struct processors at_load;

static void forget_load(void)
{
    at_load = (struct processors){0};
}

__attribute__((constructor)) static void note_load(void)
{
    at_load = processors_of(getpid());
    pthread_atfork(NULL, NULL, forget_load);
}

/* Whoever has since pinned the main thread to one processor, and still asks for more threads,
 * cannot want them all on that one. */
struct processors thread_unpin(void)
{
    const struct processors own = processors_of(CALLER);
    struct processors all = processors_of_process();
    if (CPU_COUNT_S(SET_BYTES, all.sets) == 1)
        add_all(&all, &at_load);
    thread_repin(&all);
    return own;
}

void thread_repin(const struct processors *own)
{
    const struct processors now = processors_of(CALLER);
    if (!are_same(&now, own))
        sched_setaffinity(CALLER, SET_BYTES, own->sets);
}

void thread_follow_main(struct processors *seen)
{
    const struct processors mains = processors_of(getpid());
    if (are_same(&mains, seen))
        return;
    *seen = mains;
    struct processors own = processors_of(CALLER);
    add_all(&own, &mains);
    thread_repin(&own);
}
