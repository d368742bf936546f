/* Where opdock's threads run, and that the application's stay where they were. With one processor,
 * all the sets here are the same. */
#include "../../core/machine/affinity.h"

#include "../support/asserts.h"
#include "../support/shell.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

TestSuite(affinity, .init = enter_sandbox, .fini = leave_sandbox);

static cpu_set_t processors_of(pid_t thread)
{
    cpu_set_t set;
    cr_assert_eq(sched_getaffinity(thread, sizeof set, &set), 0);
    return set;
}

static cpu_set_t pin_caller(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    return one;
}

/* Those with just `set`, if it is given. */
static int count_threads(const cpu_set_t *set)
{
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    cr_assert_not_null(threads);
    for (const struct dirent *entry = NULL; (entry = readdir(threads));) {
        cpu_set_t own;
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        count += thread && !sched_getaffinity(thread, sizeof own, &own) &&
                 (!set || CPU_EQUAL(&own, set));
    }
    closedir(threads);
    return count;
}

static int default_threads(void)
{
    opd_context *context = open_context("threads = 0");
    const int threads = opd_context_describe(context)->threads;
    opd_context_destroy(context);
    return threads;
}

/* Pins the calling thread, and runs the process's first plans from it. */
static void *run_pinned(void *backend)
{
    const cpu_set_t all = processors_of(0);
    const int before = count_threads(NULL), threads = default_threads();
    const cpu_set_t one = pin_caller();
    cr_assert_eq(default_threads(), gettid() == getpid() ? 1 : threads);

    opd_context *context = open_context("");
    const struct conv conv = conv_square(1, 16, 16, 48, 3);
    const struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    job_run(context, &job, backend);
    cr_assert_geq(count_threads(NULL), before + 2);
    /* A worker narrows its set for a moment, to leave its caller's processor. */
    for (int i = 0; i < 10000 && count_threads(&all) < count_threads(NULL) - 1; i++)
        usleep(1000);
    cr_assert_geq(count_threads(&all), count_threads(NULL) - 1);
    const cpu_set_t after = processors_of(0);
    cr_assert(CPU_EQUAL(&after, &one));
    opd_context_destroy(context);
    return NULL;
}

Test(affinity, a_pinned_thread_leaves_the_others_the_processs_processors)
{
    static const char *const backends[] = {"dense_simd", "mkldnn"};
    for (int i = 0; i < COUNT(backends); i++) {
        pthread_t thread;
        cr_assert(!pthread_create(&thread, NULL, run_pinned, (void *)backends[i]) &&
                  !pthread_join(thread, NULL));
    }
}

Test(affinity, a_pinned_main_thread_does_not_pin_the_workers)
{
    run_pinned("dense_simd");
}

Test(affinity, a_pinned_main_thread_does_not_pin_onednns_team)
{
    run_pinned("mkldnn");
}

/* The command's budget and its main thread's processors, as "N threads on M". It runs without
 * libtool's script, whose shell a preloaded libgomp would pin. */
static const char *report(const char *environment, const char *backends)
{
    assert_exits(0, "printf '[plugins]\\npath = " FIXTURES "\\nenable = %s thread_report' >a.ini",
                 backends);
    assert_exits(0,
                 "%s LD_LIBRARY_PATH='" BUILD "/core/.libs:" BUILD "/graph/.libs' '" BUILD
                 "/cli/.libs/opdock' "
                 "plugins --config a.ini | grep -o '[0-9]* threads on [0-9]*'",
                 environment);
    return out;
}

Test(affinity, omp_proc_bind_changes_neither_the_budget_nor_the_main_thread)
{
    char usual[64];
    snprintf(usual, sizeof usual, "%.60s", report("", ""));
    cr_assert_str_eq(report("OMP_PROC_BIND=true", ""), usual);
    cr_assert_str_eq(report("OMP_PROC_BIND=true", "mkldnn, gemm_cpu,"), usual);
#ifndef __SANITIZE_ADDRESS__ /* It must be loaded first. */
    /* The application's own OpenMP does bind the main thread, and that leaves the budget alone. */
    const char *bound = report("OMP_PROC_BIND=true LD_PRELOAD=libgomp.so.1", "");
    cr_assert_eq(strtol(bound, NULL, 10), strtol(usual, NULL, 10));
#endif
}

/* Processors 0 and 2 share a core, and so do 1 and 3. Nothing is known of 5. */
Test(affinity, the_threads_of_one_core_count_once)
{
    assert_exits(0, "for i in 0 1 2 3; do mkdir -p cpu$i/topology && echo $((i %% 2)),$((i %% 2 + "
                    "2)) >cpu$i/topology/thread_siblings_list; done");
    static const int added[] = {2, 0, 3, 1, 5}, cores[] = {1, 1, 2, 2, 3};
    struct processors some = {0};
    for (int i = 0; i < COUNT(added); i++) {
        CPU_SET_S(added[i], sizeof some, some.sets);
        cr_assert_eq(count_cores(&some, "."), cores[i]);
    }
}
