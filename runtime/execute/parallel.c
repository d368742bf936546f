#include "parallel.h"

#include "../../util/heap.h"
#include "fp_mode.h"

#include <stdatomic.h>

/* One worker's run of tasks, on a cache line of its own. */
struct share {
    _Alignas(ALIGNMENT) _Atomic int64_t next;
    int64_t end;
};

/* One cache line, as every line that a worker has to fetch from the caller's core delays it. */
struct loop {
    _Alignas(ALIGNMENT) opd_task *task;
    const void *arg, *tensors;
    char *scratch;
    size_t scratch_bytes;
    struct share *shares; /* NULL if each worker has just one task. */
    int workers;
    unsigned fp_mode;
};

/* A worker does its own share, which keeps it on the same rows from one layer to the next, and
 * then helps a few neighbours, which evens out slow cores. */
static void work_on_shares(const struct loop *loop, int worker, void *scratch)
{
    enum { SHARES_VISITED = 4 };
    for (int i = 0; i < SHARES_VISITED && i < loop->workers; i++) {
        struct share *share = &loop->shares[(worker + i) % loop->workers];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            const int64_t index = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
            if (index < share->end)
                loop->task(loop->arg, index, scratch);
        }
    }
}

/* Takes on the caller's floating-point mode, so that a task gives the same bits wherever it runs.
 */
static void work(void *context, int worker)
{
    const struct loop *loop = context;
    __builtin_prefetch(loop->arg);
    __builtin_prefetch(loop->tensors);
    void *scratch = loop->scratch ? loop->scratch + (size_t)worker * loop->scratch_bytes : NULL;
    const unsigned own_mode = fp_mode_get();
    if (own_mode != loop->fp_mode)
        fp_mode_set(loop->fp_mode);
    if (loop->shares)
        work_on_shares(loop, worker, scratch);
    else
        loop->task(loop->arg, worker, scratch);
    if (own_mode != loop->fp_mode)
        fp_mode_set(own_mode);
}

void parallel_for(const opd_call *call, int64_t count, opd_task *task, const void *arg)
{
    const struct call *ours = (const struct call *)call;
    const opd_options *options = ours->options;
    const int threads = call->setup->backend->threads;
    const int workers = count < threads ? (int)count : threads;
    if (workers <= 1) {
        for (int64_t index = 0; index < count; index++)
            task(arg, index, ours->worker_scratch);
        return;
    }

    struct share shares[workers];
    for (int i = 0; count > workers && i < workers; i++) {
        atomic_init(&shares[i].next, count * i / workers);
        shares[i].end = count * (i + 1) / workers;
    }
    struct loop loop = {.task = task,
                        .arg = arg,
                        .tensors = call->inputs,
                        .scratch = ours->worker_scratch,
                        .scratch_bytes = ours->worker_bytes,
                        .shares = count > workers ? shares : NULL,
                        .workers = workers,
                        .fp_mode = fp_mode_get()};
    if (options->run_workers)
        options->run_workers(options->user, workers, work, &loop);
    else
        pool_run(workers, work, &loop);
}

struct side_by_side {
    void (*work)(void *arg, int index);
    void *arg;
};

static void run_one(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct side_by_side *job = arg;
    job->work(job->arg, (int)index);
}

/* Only our own pool is known to take a job from within a job. */
void parallel_calls(const opd_options *options, int threads, int count,
                    void (*call)(void *arg, int index), void *arg)
{
    opd_backend budget = {.threads = options->run_workers ? 1 : threads};
    const struct call whole = {{.setup = &(opd_setup){.backend = &budget}}, .options = options};
    parallel_for(&whole.public, count, run_one, &(struct side_by_side){call, arg});
}
