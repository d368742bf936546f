/* Running one part, on the host's tensors and threads. Its state is an opd_session. */
#include "provider.h"

#include <malloc.h>
#include <opdock/desc.h>
#include <stdlib.h>
#include <string.h>

opd_dtype dtype_for(int type)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (opd_traits(dtype)->onnx == type)
            return dtype;
    return 0;
}

/* ---- Threads ---- */

static _Thread_local const host_call *serving;

struct shared_work {
    void (*work)(void *job, int worker);
    void *job;
};

static void do_share(void *arg, size_t worker)
{
    const struct shared_work *shared = arg;
    shared->work(shared->job, (int)worker);
}

/* Outside a run, as when weights are packed, the host lends no threads. */
void run_on_hosts_threads(void *user, int workers, void (*work)(void *job, int worker), void *job)
{
    (void)user;
    if (serving)
        ort.ReleaseStatus(ort.KernelContext_ParallelFor(serving, do_share, (size_t)workers, 0,
                                                        &(struct shared_work){work, job}));
    for (int i = 0; !serving && i < workers; i++)
        work(job, i);
}

/* ---- A run ---- */

struct run {
    const struct part *part;
    opd_session *session;
    host_call *call;
    host_status failure; /* The first in a callback. */
};

static host_status output_memory(host_call *call, size_t number, const opd_desc *desc,
                                 void **memory)
{
    host_tensor *tensor = NULL;
    host_status failure =
        ort.KernelContext_GetOutput(call, number, desc->dims, (size_t)desc->rank, &tensor);
    return failure || !tensor ? failure : ort.GetTensorMutableData(tensor, memory);
}

/* Memory that the user has bound may be less aligned than kernels need, and then gets a copy. */
static void *allocate_output(void *user, int number, const opd_desc *desc)
{
    enum { ALIGNMENT = 64 };
    struct run *run = user;
    void *memory = NULL;
    if (!run->failure)
        run->failure = output_memory(run->call, (size_t)number, desc, &memory);
    return (uintptr_t)memory % ALIGNMENT ? NULL : memory;
}

static bool has_failed(void *run)
{
    return ((const struct run *)run)->failure != NULL;
}

static const void *take_input(struct job *job, const host_call *call, size_t number, opd_desc *desc)
{
    const host_tensor *tensor = NULL;
    must(job, ort.KernelContext_GetInput(call, number, &tensor));
    const opd_onnx_tensor given = describe_tensor(job, tensor);
    /* The session refuses a rank that is past the limit. */
    *desc = (opd_desc){sizeof *desc, dtype_for(given.type), .rank = given.rank};
    for (int i = 0; i < given.rank && i < OPD_MAX_RANK; i++)
        desc->dims[i] = given.dims[i];
    return given.data;
}

static void release_results(void *results)
{
    opd_results_destroy(results);
}

static void run_part(struct job *job, void *arg)
{
    struct run *run = arg;
    const size_t count = run->part->input_count;
    opd_desc *descs = NEW(job, opd_desc, count);
    const opd_desc **list = NEW(job, const opd_desc *, count);
    const void **inputs = NEW(job, const void *, count);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = take_input(job, run->call, i, &descs[i]);
        list[i] = &descs[i];
    }
    const opd_run_options options = {sizeof options, run, .is_cancelled = has_failed,
                                     .allocate_output = allocate_output};
    opd_results *results = NULL;
    serving = run->call;
    const opd_status status = opd_session_run_with(run->session, list, inputs, &options, &results);
    serving = NULL;
    job_own(job, results, release_results);
    must(job, run->failure);
    must_be_ok(job, status);
    for (size_t i = 0; i < run->part->output_count; i++) {
        const opd_desc *desc = results->outputs[i]->desc;
        void *memory = NULL;
        must(job, output_memory(run->call, i, desc, &memory));
        if (memory && memory != results->data[i])
            memcpy(memory, results->data[i],
                   (size_t)opd_bytes_for(desc->dtype, opd_element_count(desc)));
    }
}

static host_status compute(struct host_kernel *kernel, void *session, host_call *call)
{
    return do_job(run_part, &(struct run){(const struct part *)kernel, session, .call = call});
}

/* ---- A part's life ---- */

struct opening {
    const struct part *part;
    opd_session *session;
};

static void open_session(struct job *job, void *arg)
{
    struct opening *o = arg;
    const struct part *part = o->part;
    const opd_desc **typical = NEW(job, const opd_desc *, part->input_count);
    for (size_t i = 0; i < part->input_count; i++)
        typical[i] = part->typical[i].size ? &part->typical[i] : NULL;
    /* The host's own memory comes on top, and the two are to take no more than it did alone. */
    opd_session_options options = {sizeof options, .backends = part->provider->backends,
                                   .typical = typical, .spares_memory = true};
    if (opd_session_create(part->model, &options, &o->session) == OPD_OK)
        return;
    options.typical = NULL; /* They are only guesses, which the model may refuse. */
    must_be_ok(job, opd_session_create(part->model, &options, &o->session));
}

/* This packs the weights. It comes after the host has freed its own, whose pages the C library
 * would otherwise keep. */
static host_status create_state(struct host_kernel *kernel, void *compute_context, void **state)
{
    (void)compute_context;
    struct opening opening = {(const struct part *)kernel, NULL};
    malloc_trim(0);
    host_status failure = do_job(open_session, &opening);
    *state = opening.session;
    return failure;
}

static void release_state(struct host_kernel *kernel, void *session)
{
    (void)kernel;
    opd_session_destroy(session);
}

struct part *part_new(const struct provider *provider, size_t inputs, size_t outputs)
{
    struct part *part = calloc(1, sizeof *part + inputs * sizeof *part->typical);
    if (part)
        *part = (struct part){{HOST_VERSION, create_state, compute, release_state},
                              provider,
                              NULL,
                              inputs,
                              .output_count = outputs};
    return part;
}

void release_parts(struct host_provider *provider, struct host_kernel **kernels, size_t count)
{
    (void)provider;
    for (size_t i = 0; i < count; i++) {
        if (kernels[i])
            opd_model_destroy(((struct part *)kernels[i])->model);
        free(kernels[i]);
        kernels[i] = NULL;
    }
}
