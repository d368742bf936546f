/* An opd_options.run_workers on PyTorch's OpenMP team. A process may hold several OpenMP runtimes,
 * and linking to one could pick another than PyTorch's, so the package looks its functions up.
 * GNU's, LLVM's and Intel's all have GOMP_parallel. */
#include <opdock/opdock.h>

typedef void parallel_region(void (*body)(void *data), void *data, unsigned threads,
                             unsigned flags);

static struct {
    parallel_region *parallel;
    int (*thread_number)(void), (*thread_count)(void);
} openmp;

struct region {
    int workers;
    void (*work)(void *job, int worker);
    void *job;
};

OPD_API void team_use(parallel_region *parallel, int (*thread_number)(void),
                      int (*thread_count)(void))
{
    openmp.parallel = parallel;
    openmp.thread_number = thread_number;
    openmp.thread_count = thread_count;
}

static void take_part(void *data)
{
    const struct region *region = data;
    for (int i = openmp.thread_number(); i < region->workers; i += openmp.thread_count())
        region->work(region->job, i);
}

/* It takes the whole team even for a few workers: libgomp ends the threads that a region leaves
 * out, and the next would have to start them again. */
OPD_API void team_run(void *user, int workers, void (*work)(void *job, int worker), void *job)
{
    (void)user;
    openmp.parallel(take_part, &(struct region){workers, work, job}, 0, 0);
}
