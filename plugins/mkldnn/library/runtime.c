#include "runtime.h"

#include "../../common/util.h"
#include "team.h"

#include <dnnl_debug.h>
#include <omp.h>

opd_status checked(const opd_setup *setup, dnnl_status_t status, const char *doing)
{
    if (status == dnnl_success)
        return OPD_OK;
    return setup->host->fail(status == dnnl_out_of_memory ? OPD_OUT_OF_MEMORY : OPD_DEVICE_FAILURE,
                             "oneDNN could not %s: %s", doing, dnnl_status2str(status));
}

/* The first plan settles it for all. */
static int threads_of(const opd_setup *setup)
{
    struct runtime *runtime = setup->backend->state;
    if (!runtime->threads)
        atomic_compare_exchange_strong(&runtime->threads, &(int){0},
                                       team_size(setup->backend->threads));
    return runtime->threads;
}

/* oneDNN takes its budget from the calling thread's OpenMP setting. */
dnnl_primitive_desc_t describe(const opd_setup *setup, const struct request *request)
{
    const int callers = omp_get_max_threads();
    omp_set_num_threads(threads_of(setup));
    dnnl_primitive_desc_t desc = onednn_describe(engine_of(setup), request);
    omp_set_num_threads(callers);
    return desc;
}

static opd_status run_with_team(const opd_setup *setup, void (*work)(void *arg), void *arg)
{
    const struct runtime *runtime = setup->backend->state;
    return team_run(setup->backend, &runtime->processors, threads_of(setup), work, arg);
}

struct making {
    const_dnnl_primitive_desc_t desc;
    dnnl_primitive_t *primitive;
    dnnl_status_t status;
};

static void make(void *arg)
{
    struct making *m = arg;
    m->status = dnnl_primitive_create(m->primitive, m->desc);
}

opd_status make_primitive(const opd_setup *setup, const_dnnl_primitive_desc_t desc,
                          dnnl_primitive_t *primitive)
{
    struct making making = {desc, .primitive = primitive};
    TRY(run_with_team(setup, make, &making));
    return checked(setup, making.status, "make a primitive");
}

struct running {
    const struct execution *execution;
    dnnl_status_t status;
};

static void run(void *arg)
{
    struct running *r = arg;
    const struct execution *e = r->execution;
    r->status = dnnl_primitive_execute(e->primitive, e->stream, e->count, e->arguments);
}

opd_status execute_primitive(const opd_setup *setup, const struct execution *execution)
{
    struct running running = {.execution = execution};
    TRY(run_with_team(setup, run, &running));
    return checked(setup, running.status, "run");
}
