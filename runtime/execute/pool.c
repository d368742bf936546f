/* A caller offers each part of its job to an idle worker, does the first itself, and then takes
 * back every offer that has not been taken up. So it waits only for work that has begun, never for
 * a thread that is asleep, has lost its core to another process, or could not be created. OpenMP
 * can do none of that: a region waits for its whole team, and libgomp exits if it cannot make one.
 *
 *     IDLE or ASLEEP --caller--> CLAIMED --caller--> OFFERED --worker--> RUNNING --worker--> IDLE
 *                                                       \--caller--> IDLE
 *
 * OFFERED and RUNNING carry the caller's number, since many callers share the workers. */
#include "pool.h"

#include "../../core/machine/affinity.h"
#include "../../core/machine/cpu.h"
#include "../../core/machine/openmp.h"
#include "../../util/heap.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { IDLE, ASLEEP, CLAIMED, OFFERED, RUNNING, STATES = 8 };
enum { MOST_OFFERS = 8 }; /* That one thread makes for a job, with the run that it keeps. */

/* Waking a thread takes tens of microseconds, so it stays awake across gaps of many times that. */
static const double AWAKE_SECONDS = 1e-3;
/* libgomp's threads spin for some 10 ms after a region, so leaving them costs about 1% of this. */
static const double BORROWED_SECONDS = 1;
static const double RETRY_SECONDS = 1;    /* After the system has refused a thread. */
static const double FOLLOW_SECONDS = 0.1; /* Between a busy worker's looks at the processors. */
static const double MOVE_SECONDS = 0.01;  /* Between its moves, which take tens of microseconds. */

/* Some neighbouring parts of a job. */
struct parts {
    void (*work)(void *job, int worker);
    void *job;
    int first, end;
};

static void run_parts(struct parts all);

static struct worker {
    _Alignas(ALIGNMENT) atomic_uint state;
    atomic_int callers_processor;
    struct parts parts;
} workers[MAX_THREADS];

static atomic_int worker_count, most_workers;
static atomic_flag growing = ATOMIC_FLAG_INIT;
static _Atomic double refused_until;

static _Thread_local struct caller {
    unsigned number; /* A multiple of STATES; 0 until its first job. */
    opd_pool *borrowed;
    double borrowed_until;
} caller;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static unsigned state_of(struct worker *worker)
{
    return atomic_load_explicit(&worker->state, memory_order_acquire);
}

static bool move(struct worker *worker, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

/* Spins for a few microseconds, and then lets any other thread have the core. */
static void wait_for_change(struct worker *worker, unsigned state)
{
    enum { SPINS = 100 };
    for (int i = 0; i < SPINS; i++) {
        if (state_of(worker) != state)
            return;
        cpu_relax();
    }
    sched_yield();
}

static unsigned await_offer(struct worker *worker, double awake_seconds)
{
    for (double deadline = now() + awake_seconds;;) {
        const unsigned state = state_of(worker);
        if (state % STATES == OFFERED)
            return state;
        if (state == ASLEEP || (now() >= deadline && move(worker, IDLE, ASLEEP))) {
            syscall(SYS_futex, &worker->state, FUTEX_WAIT_PRIVATE, ASLEEP, NULL);
            deadline = now() + awake_seconds;
        } else {
            wait_for_change(worker, state);
        }
    }
}

/* Linux may start or wake a worker on its caller's processor. The two then take turns, which looks
 * so light a load that they can be left there for a second, beside an idle core. */
static void leave_callers_processor(const struct worker *worker, double *next_move)
{
    const int processor = atomic_load_explicit(&worker->callers_processor, memory_order_relaxed);
    if (processor < 0 || processor != sched_getcpu() || now() < *next_move)
        return;
    struct processors own = {0};
    sched_getaffinity(0, sizeof own, own.sets);
    struct processors others = own;
    CPU_CLR_S(processor, sizeof others, others.sets);
    thread_repin(&others);
    thread_repin(&own);
    *next_move = now() + MOVE_SECONDS;
}

/* A library that a task calls is to stay on the task's thread, as it would in an OpenMP region. */
static void *serve(void *arg)
{
    struct worker *worker = arg;
    const char *policy = getenv("OMP_WAIT_POLICY");
    const double awake_seconds = policy && strcasecmp(policy, "passive") == 0 ? 0 : AWAKE_SECONDS;
    struct processors mains = {0};
    for (double next_look = 0, next_move = 0;;) {
        const unsigned offer = await_offer(worker, awake_seconds);
        leave_callers_processor(worker, &next_move);
        if (!move(worker, offer, offer - OFFERED + RUNNING))
            continue;
        openmp_keep_serial();
        run_parts(worker->parts);
        atomic_store_explicit(&worker->state, IDLE, memory_order_release);
        if (now() >= next_look) {
            thread_follow_main(&mains);
            next_look = now() + FOLLOW_SECONDS;
        }
    }
    return NULL;
}

/* The thread gets no signal but those of its own faults. */
static bool start_worker(int number)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};
    sigset_t blocked, callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    const struct processors own = thread_unpin();
    const bool started = pthread_create(&thread, NULL, serve, &workers[number]) == 0;
    thread_repin(&own);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started) {
        pthread_setname_np(thread, "opdock");
        pthread_detach(thread);
    }
    return started;
}

/* Adds a worker, up to one for each other processor, or more if a single job has more parts. */
static bool grow(int parts)
{
    if (!most_workers)
        most_workers = allowed_threads(MAX_THREADS, false);
    if (worker_count + 1 >= (parts > most_workers ? parts : most_workers) ||
        now() < refused_until || atomic_flag_test_and_set(&growing))
        return false;
    const bool started = worker_count < MAX_THREADS && start_worker(worker_count);
    if (started)
        worker_count++;
    else
        refused_until = now() + RETRY_SECONDS;
    atomic_flag_clear(&growing);
    return started;
}

/* A child has none of its parent's threads. */
static void forget_workers(void)
{
    memset(workers, 0, (size_t)(worker_count + (worker_count < MAX_THREADS)) * sizeof *workers);
    worker_count = 0;
    atomic_flag_clear(&growing);
    caller.borrowed = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

static bool offer(struct worker *worker, struct parts parts)
{
    unsigned state = IDLE;
    if (!atomic_compare_exchange_strong(&worker->state, &state, CLAIMED) &&
        (state != ASLEEP || !move(worker, ASLEEP, CLAIMED)))
        return false;
    worker->parts = parts;
    atomic_store_explicit(&worker->callers_processor, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&worker->state, caller.number + OFFERED, memory_order_release);
    if (state == ASLEEP)
        syscall(SYS_futex, &worker->state, FUTEX_WAKE_PRIVATE, 1);
    return true;
}

/* One that has already finished a run must not get a second, or taking back an offer could not tell
 * which it was. */
static bool offer_anew(struct worker *worker, struct parts parts, struct worker *const *takers)
{
    for (int i = 0; i < MOST_OFFERS; i++)
        if (takers[i] == worker)
            return false;
    return offer(worker, parts);
}

/* Part p goes to worker p - 1 if that is free, so that it has the same rows in every layer. `*next`
 * is where the search for another goes on. Returns NULL if none is free. */
static struct worker *find_taker(struct parts parts, struct worker *const *takers, int *next)
{
    while (worker_count < parts.end - 1 && grow(parts.end))
        continue;
    if (parts.first <= worker_count && offer_anew(&workers[parts.first - 1], parts, takers))
        return &workers[parts.first - 1];
    for (; *next < worker_count || grow(parts.end); ++*next)
        if (offer_anew(&workers[*next], parts, takers))
            return &workers[*next];
    return NULL;
}

/* One of the runs of `size` into which some parts are cut. */
static struct parts run_of(struct parts all, int size, int index)
{
    all.first += index * size;
    all.end = all.first + size < all.end ? all.first + size : all.end;
    return all;
}

/* An offer takes a line from another core's cache, so many in a row would keep the last worker
 * waiting. A few workers get a run of parts each, and offer those on. */
static void run_parts(struct parts all)
{

    static atomic_uint callers;
    const int count = all.end - all.first, size = (count + MOST_OFFERS - 1) / MOST_OFFERS;
    const int runs = (count + size - 1) / size;
    if (count == 1) {
        all.work(all.job, all.first);
        return;
    }
    if (!caller.number)
        caller.number = ++callers * STATES;
    struct worker *takers[MOST_OFFERS] = {NULL};
    for (int i = 1, next = 0; i < runs; i++)
        takers[i] = find_taker(run_of(all, size, i), takers, &next);
    for (int i = 0; i < runs; i++)
        if (!takers[i] || (state_of(takers[i]) == caller.number + OFFERED &&
                           move(takers[i], caller.number + OFFERED, IDLE)))
            run_parts(run_of(all, size, i));
    for (int i = 1; i < runs; i++)
        while (takers[i] && state_of(takers[i]) == caller.number + RUNNING)
            wait_for_change(takers[i], caller.number + RUNNING);
}

void pool_borrow(opd_pool *pool)
{
    caller.borrowed = pool;
    caller.borrowed_until = now() + BORROWED_SECONDS;
}

void pool_run(int parts, void (*work)(void *job, int worker), void *job)
{
    if (caller.borrowed && now() > caller.borrowed_until)
        caller.borrowed = NULL;

    if (openmp_in_parallel()) { /* The application has the other cores. */
        for (int part = 0; part < parts; part++)
            work(job, part);
    } else if (!caller.borrowed || !caller.borrowed(parts, work, job)) {
        const struct team_sizes callers_teams = openmp_keep_serial();
        run_parts((struct parts){work, job, 0, parts});
        openmp_restore(&callers_teams);
    }
}
