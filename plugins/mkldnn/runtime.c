#include "runtime.h"

#include <dnnl_debug.h>
#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_bool pool_started;

/* oneDNN asks for its threads by number, and in a child OpenMP would wait for the parent's for
 * ever. So the pool ends before a fork, and each process starts a new one when it needs it. */
static void end_pool(void)
{
    if (pool_started && !omp_in_parallel())
        omp_pause_resource_all(omp_pause_soft);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(end_pool, NULL, NULL);
}

/* oneDNN takes its budget from the calling thread's OpenMP setting. Returns the earlier one. */
static int set_threads(int threads)
{
    const int earlier = omp_get_max_threads();
    omp_set_num_threads(threads);
    return earlier;
}

opd_status checked(const opd_setup *setup, dnnl_status_t status, const char *doing)
{
    if (status == dnnl_success)
        return OPD_OK;
    return setup->host->fail(status == dnnl_out_of_memory ? OPD_OUT_OF_MEMORY : OPD_DEVICE_FAILURE,
                             "oneDNN could not %s: %s", doing, dnnl_status2str(status));
}

dnnl_primitive_desc_t describe(const opd_setup *setup, const struct request *request)
{
    const int callers = set_threads(setup->backend->threads);
    dnnl_primitive_desc_t desc = onednn_describe(engine_of(setup), request);
    set_threads(callers);
    return desc;
}

opd_status make_primitive(const opd_setup *setup, const_dnnl_primitive_desc_t desc,
                          dnnl_primitive_t *primitive)
{
    const int callers = set_threads(setup->backend->threads);
    const dnnl_status_t status = dnnl_primitive_create(primitive, desc);
    set_threads(callers);
    pool_started = true;
    return checked(setup, status, "make a primitive");
}

/* Gives the pool's threads the caller's floating-point mode, or their own back. */
static void lend_mode(bool lends)
{
    static _Thread_local femode_t own;
    femode_t callers;
    fegetmode(&callers);
#pragma omp parallel
    {
        if (lends)
            fegetmode(&own);
        fesetmode(lends ? &callers : &own);
    }
}

struct errand {
    const opd_backend *backend;
    const struct execution *execution;
    dnnl_status_t status;
};

static void *run(void *arg)
{
    struct errand *errand = arg;
    const struct execution *e = errand->execution;
    const int callers = set_threads(errand->backend->threads);
    if (errand->backend->flush_denormals)
        lend_mode(true);
    errand->status = dnnl_primitive_execute(e->primitive, e->stream, e->count, e->arguments);
    if (errand->backend->flush_denormals)
        lend_mode(false);
    set_threads(callers);
    return NULL;
}

opd_status execute_primitive(const opd_setup *setup, const struct execution *execution)
{
    struct errand errand = {setup->backend, execution, dnnl_out_of_memory};
    pthread_t outsider;
    /* Within the application's parallel region, oneDNN gets one thread. A new thread is in none. */
    if (!execution->needs_whole_team || setup->backend->threads == 1 || !omp_in_parallel())
        run(&errand);
    else if (pthread_create(&outsider, NULL, run, &errand) == 0)
        pthread_join(outsider, NULL);
    return checked(setup, errand.status, "run");
}
