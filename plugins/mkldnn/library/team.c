/* Three kinds of thread cannot use their own OpenMP team:
 *
 *   - One that is in the application's own parallel region, and so gets no team.
 *   - The first thread of a forked child. libgomp may remember its parent's threads, and would wait
 *     for them for ever.
 *   - One whose team is bound to too few processors. Under OMP_PROC_BIND, a runtime that starts
 *     after another has bound the main thread knows of only that thread's processor. The team may
 *     be the application's too, so we do not move it.
 *
 * They hand their work to a thread of ours, the deputy, whose team may run on any processor. */
#include "team.h"

#include "../../common/room.h"
#include "../../common/util.h"

#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct errand {
    const opd_backend *backend;
    const cpu_set_t *processors;
    int threads;
    void (*work)(void *arg);
    void *arg;
    femode_t mode;
    bool is_deputed, done;
};

static struct deputy {
    pthread_mutex_t turn;
    bool started;
    sem_t begin, end;
    struct errand *errand;
} deputy = {.turn = PTHREAD_MUTEX_INITIALIZER};

static bool forked;
static _Thread_local int largest_team, last_team; /* Sizes of this thread's teams so far. */
static _Thread_local bool is_cramped;             /* Its team has too few processors. */

static void after_fork_in_child(void)
{
    forked = true;
    deputy = (struct deputy){.turn = PTHREAD_MUTEX_INITIALIZER};
}

/* The fork may have come before this module was loaded. Linux marks such a process in its flags,
 * which are the seventh field after its name. */
__attribute__((constructor)) static void watch_forks(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40 };
    char line[512] = "", flags[32] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file && fgets(line, sizeof line, file) && strrchr(line, ')'))
        sscanf(strrchr(line, ')'), ") %*s %*s %*s %*s %*s %*s %31s", flags);
    if (file)
        fclose(file);
    forked = strtoul(flags, NULL, 10) & FORKED_WITHOUT_EXEC;
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static bool needs_deputy(void)
{
    return is_cramped || omp_in_parallel() || (forked && gettid() == getpid());
}

int team_size(int wanted)
{
    const int allowed = (int)min64(wanted, omp_get_thread_limit());
    if (allowed == 1 || (allowed <= largest_team && !needs_deputy()))
        return allowed;
    const int own = needs_deputy() ? 0 : 1;
    return (int)max64(1, own + room_for_threads(allowed - own));
}

/* Gives the team the caller's floating-point mode, or their own back. */
static void share_mode(bool shares)
{
    static _Thread_local femode_t own;
    femode_t callers;
    fegetmode(&callers);
#pragma omp parallel
    {
        if (shares)
            fegetmode(&own);
        fesetmode(shares ? &callers : &own);
    }
}

/* Empty if the system does not say. */
static cpu_set_t own_processors(void)
{
    cpu_set_t own = {0};
    sched_getaffinity(0, sizeof own, &own);
    return own;
}

/* Lets the calling thread run on those processors too. */
static void unpin(const cpu_set_t *processors)
{
    cpu_set_t all = own_processors();
    CPU_OR(&all, &all, processors);
    sched_setaffinity(0, sizeof all, &all);
}

/* New threads inherit their creator's processors. And under OMP_PROC_BIND, libgomp pins any thread
 * at its first region, which the application may never have meant for this one. */
static void start_team(const struct errand *e)
{
    const cpu_set_t own = own_processors();
    cpu_set_t teams = own;
    unpin(e->processors);
#pragma omp parallel
    if (omp_get_thread_num() > 0) {
        const cpu_set_t members = own_processors();
#pragma omp critical
        CPU_OR(&teams, &teams, &members);
    }
    sched_setaffinity(0, sizeof own, &own);
    is_cramped = CPU_COUNT(&teams) < min64(e->threads, CPU_COUNT(e->processors));
}

/* Undoes OpenMP's binding of the deputy's team. libgomp replaces the threads that a small region
 * leaves out, so any errand may find new ones. */
static void unbind_team(const cpu_set_t *processors)
{
    static _Thread_local bool is_unbound;
#pragma omp parallel
    if (!is_unbound) {
        unpin(processors);
        is_unbound = true;
    }
}

/* libgomp ends the process if it cannot start a thread, so they are tried first, and then started
 * before anything else can take their room. */
static void run_here(struct errand *e)
{
    const bool grows = e->threads > largest_team;
    if (grows && room_for_threads(e->threads - 1) < e->threads - 1)
        return;
    const int threads = omp_get_max_threads(), dynamic = omp_get_dynamic();
    const int levels = omp_get_max_active_levels();
    omp_set_num_threads(e->threads);
    omp_set_dynamic(false);
    omp_set_max_active_levels(levels ? levels : 1);
    if (grows)
        start_team(e);
    if (e->is_deputed && omp_get_proc_bind() != omp_proc_bind_false)
        unbind_team(e->processors);
    const bool shares_mode = e->threads > 1 && e->backend->flush_denormals;
    if (shares_mode)
        share_mode(true);
    largest_team = grows ? e->threads : largest_team;
    e->work(e->arg);
    if (shares_mode)
        share_mode(false);
    omp_set_max_active_levels(levels);
    omp_set_dynamic(dynamic);
    omp_set_num_threads(threads);
    e->done = true;
}

static void await(sem_t *signal)
{
    while (sem_wait(signal) != 0)
        continue;
}

static void *serve(void *unused)
{
    for (;;) {
        await(&deputy.begin);
        if (!largest_team) /* At its first errand, it has only the sender's processors. */
            unpin(deputy.errand->processors);
        fesetmode(&deputy.errand->mode);
        run_here(deputy.errand);
        sem_post(&deputy.end);
    }
    return unused;
}

static void run_on_deputy(struct errand *errand)
{
    pthread_mutex_lock(&deputy.turn);
    pthread_t thread;
    if (!deputy.started)
        deputy.started = !sem_init(&deputy.begin, false, 0) && !sem_init(&deputy.end, false, 0) &&
                         !pthread_create(&thread, NULL, serve, NULL) && !pthread_detach(thread);
    if (deputy.started) {
        fegetmode(&errand->mode);
        deputy.errand = errand;
        sem_post(&deputy.begin);
        await(&deputy.end);
    }
    pthread_mutex_unlock(&deputy.turn);
}

/* The team is always whole, since libgomp ends the threads that a smaller one omits. */
static bool run_workers(int workers, void (*work)(void *job, int worker), void *job)
{
    if (workers > last_team || is_cramped)
        return false;
#pragma omp parallel num_threads(last_team)
    for (int worker = omp_get_thread_num(); worker < workers; worker += omp_get_num_threads())
        work(job, worker);
    return true;
}

opd_status team_run(const opd_backend *backend, const cpu_set_t *processors, int threads,
                    void (*work)(void *arg), void *arg)
{
    const bool deputes = threads > 1 && needs_deputy();
    struct errand errand = {backend, processors, threads, work, arg, .is_deputed = deputes};
    (deputes ? run_on_deputy : run_here)(&errand);
    if (!errand.done)
        return backend->host->fail(OPD_DEVICE_FAILURE,
                                   "cannot start the %d threads that oneDNN planned for; the "
                                   "process is at a limit, so lower [runtime] threads",
                                   threads);
    if (threads > 1 && !deputes) {
        last_team = threads;
        backend->host->lend_pool(run_workers);
    }
    return OPD_OK;
}
