/* A session's life, and the start and end of a run. */
#include "visit.h"

struct opd_session {
    struct scope scope;
    opd_model *model;
    const char *backends;
    struct output_ports *ports;
    const struct program *unrolled, *looping;
    atomic_bool has_long_loops; /* Once a loop was too long to unroll, all run by stages. */
    struct cache cache;
    struct pool workspaces;

    pthread_mutex_t lock; /* For these: */
    uint64_t seed;
    long runs;
};

static void create(void *arg)
{
    opd_session *session = arg;
    const opd_model *model = session->model;
    struct scope *scope = &session->scope;
    session->backends = session->backends ? scope_text(scope, session->backends) : NULL;
    session->ports = output_ports_new(model, scope);
    session->unrolled = program_of(model, scope, true);
    session->looping = model->info.is_dynamic ? program_of(model, scope, false) : session->unrolled;
}

opd_status opd_session_create(opd_model *model, const opd_session_options *options,
                              opd_session **session)
{
    enum { CACHE_BYTES = 16 << 20, RUN_BYTES = 512 << 20 };
    if (session)
        *session = NULL;
    if (!model || !session)
        return invalid("opd_session_create: model or session is NULL");
    if (options && options->size < sizeof *options)
        return invalid("the options' size is %zu; set it to sizeof(opd_session_options)",
                       options->size);
    opd_session *made = scope_new(model->scope.context, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->model = model;
    model->references++;
    made->backends = options ? options->backends : NULL;
    made->cache.limit = options && options->cache_bytes ? options->cache_bytes : CACHE_BYTES;
    made->cache.run_limit = options && options->cache_bytes ? options->cache_bytes : RUN_BYTES;
    pthread_mutex_init(&made->lock, NULL);
    pthread_mutex_init(&made->cache.lock, NULL);
    pthread_mutex_init(&made->workspaces.lock, NULL);
    const opd_status status = attempt(create, made);
    if (status == OPD_OK)
        *session = made;
    else
        opd_session_destroy(made);
    return status;
}

void opd_session_destroy(opd_session *session)
{
    if (!session)
        return;
    opd_model *model = session->model;
    session->cache.limit = session->cache.run_limit = 0;
    cache_shrink(&session->cache);
    pool_release(&session->workspaces);
    scope_release(&session->scope);
    opd_model_destroy(model);
}

void opd_session_seed(opd_session *session, uint64_t seed)
{
    if (!session)
        return;
    pthread_mutex_lock(&session->lock);
    session->seed = seed;
    session->runs = 0;
    pthread_mutex_unlock(&session->lock);
}

struct call {
    struct visit visit;
    const opd_desc *const *descs;
    const void *const *inputs;
    struct output_ports *ports;
    struct scope results_scope;
    opd_results *results;
};

static struct tensor **take_inputs(struct call *c)
{
    const struct list *ports = &c->visit.model->whole.inputs;
    struct tensor **tensors = tensors_new(&c->visit, ports->count);
    for (int i = 0; i < ports->count; i++) {
        const opd_port *port = ports->items[i];
        const opd_desc desc = given_desc(port, c->descs ? c->descs[i] : NULL);
        const void *memory = c->inputs ? c->inputs[i] : NULL;
        if (!memory && opd_element_count(&desc))
            refuse("the memory of input '%s' is NULL", port->name);
        if ((uintptr_t)memory & (size_t)(opd_element_bytes(desc.dtype) - 1))
            refuse("the memory of input '%s' is not aligned to its elements", port->name);
        tensors[i] = tensor_new(&c->visit, &desc, memory);
    }
    return tensors;
}

static void run_call(void *arg)
{
    struct call *c = arg;
    struct visit *v = &c->visit;
    v->workspace = v->workspace ? v->workspace : workspace_new(v->scope.context, NULL);
    v->key.scope = &v->scope;
    struct tensor **outputs = tensors_new(v, v->whole->output_count);
    run_program(v, v->whole, take_inputs(c), outputs);
    c->results = results_new(v, &c->results_scope, c->ports, outputs);
}

static void enter(opd_session *session, struct visit *v)
{
    session->cache.runs++;
    pthread_mutex_lock(&session->lock);
    v->noise_key[0] = (int64_t)session->seed;
    v->noise_key[1] = noise_counter(session->runs++);
    pthread_mutex_unlock(&session->lock);
    v->workspace = pool_take(&session->workspaces);
}

static opd_status try_program(struct call *c, const struct program *program)
{
    c->visit.whole = program;
    const opd_status status = attempt(run_call, c);
    opd_network_destroy(c->visit.network);
    if (status != OPD_OK)
        scope_release(&c->results_scope);
    scope_release(&c->visit.scope);
    return status;
}

opd_status opd_session_run_with(opd_session *session, const opd_desc *const *descs,
                                const void *const *inputs, const opd_run_options *options,
                                opd_results **results)
{
    if (results)
        *results = NULL;
    if (!session || !results)
        return invalid("opd_session_run: session or results is NULL");
    if (options && options->size < sizeof *options)
        return invalid("the options' size is %zu; set it to sizeof(opd_run_options)",
                       options->size);
    const struct scope empty = {.context = session->scope.context};
    struct call first = {{empty, session->model, &session->cache, session->backends,
                          .options = options ? *options : (opd_run_options){0}},
                         .descs = descs,
                         .inputs = inputs,
                         .ports = session->ports,
                         .results_scope = empty};
    enter(session, &first.visit);
    struct call call = first;
    opd_status status =
        try_program(&call, session->has_long_loops ? session->looping : session->unrolled);
    if (call.visit.cannot_unroll && call.visit.whole != session->looping) {
        session->has_long_loops = true;
        first.visit.workspace = call.visit.workspace;
        call = first;
        status = try_program(&call, session->looping);
    }
    pool_put(&session->workspaces, call.visit.workspace);
    *results = status == OPD_OK ? call.results : NULL;
    return status;
}

opd_status opd_session_run(opd_session *session, const opd_desc *const *descs,
                           const void *const *inputs, opd_results **results)
{
    return opd_session_run_with(session, descs, inputs, NULL, results);
}

opd_status opd_session_watch(opd_session *session, const opd_desc *const *descs,
                             const void *const *inputs, opd_session_watcher *watcher, void *user,
                             opd_results **results)
{
    const opd_run_options options = {sizeof options, user, .watcher = watcher};
    return opd_session_run_with(session, descs, inputs, &options, results);
}
