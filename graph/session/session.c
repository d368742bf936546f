/* A session's life, and the start and end of a run. */
#include "../../util/abi.h"
#include "visit.h"

#include <time.h>

/* How much memory recent runs have needed. */
struct appetite {
    size_t usual, largest; /* The last run's, and the most since memory was given back. */
    long last_large_run, last_outlier;
    time_t last_large_time;
};

struct opd_session {
    struct scope scope;
    struct output_ports *ports;
    const struct program *program;
    struct networks networks;
    struct pool workspaces;

    pthread_mutex_t lock; /* For these: */
    uint64_t seed;
    long runs;
    struct appetite appetite;
};

enum { RECENT_RUNS = 32 };

struct creation {
    opd_session *session;
    opd_session_options options;
};

static void create(void *arg)
{
    const struct creation *c = arg;
    opd_session *session = c->session;
    struct networks *networks = &session->networks;
    struct scope *scope = &session->scope;
    networks->backends = c->options.backends ? scope_text(scope, c->options.backends) : NULL;
    session->ports = output_ports_new(networks->model, scope);
    session->program = program_of(networks->model, scope);
    networks->variants =
        scope_array(scope, (size_t)session->program->network_count, sizeof *networks->variants);
    networks->stage_count = session->program->network_count;
    networks->favorites.scope = scope;
    networks->favorites.spares_memory = c->options.spares_memory;
    networks->favorites.is_choosing = true;
    session->appetite = (struct appetite){rehearse(networks, session->program, c->options.typical),
                                          .last_outlier = -RECENT_RUNS};
    networks->favorites.is_choosing = false;
}

opd_status opd_session_create(opd_model *model, const opd_session_options *options,
                              opd_session **session)
{
    enum { CACHE_BYTES = 16 << 20, RUN_BYTES = 512 << 20 };
    if (session)
        *session = NULL;
    if (!model || !session)
        return invalid("opd_session_create: model or session is NULL");
    if (options && options->size < offsetof(opd_session_options, typical))
        return invalid("the options' size is %zu; set it to sizeof(opd_session_options)",
                       options->size);
    opd_session *made = scope_new(model->scope.context, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    struct creation creation = {.session = made};
    if (options)
        copy_sized(&creation.options, sizeof creation.options, options);
    const size_t cache_bytes = creation.options.cache_bytes;
    made->networks.model = model;
    model->references++;
    made->networks.cache.limit = cache_bytes ? cache_bytes : CACHE_BYTES;
    made->networks.cache.run_limit = cache_bytes ? cache_bytes : RUN_BYTES;
    pthread_mutex_init(&made->lock, NULL);
    pthread_mutex_init(&made->networks.import_lock, NULL);
    pthread_mutex_init(&made->networks.cache.lock, NULL);
    pthread_mutex_init(&made->networks.favorites.lock, NULL);
    pthread_mutex_init(&made->workspaces.lock, NULL);
    const opd_status status = attempt(create, &creation);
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
    opd_model *model = session->networks.model;
    networks_drop(&session->networks, true);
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

static void give_memory_back(opd_session *session)
{
    pool_release(&session->workspaces);
    opd_context_trim(session->scope.context);
}

void opd_session_trim(opd_session *session)
{
    if (!session)
        return;
    networks_drop(&session->networks, false);
    give_memory_back(session);
}

/* Whether to give memory back after a run that needed that much. A lone huge run has it back at
 * once, as no later run may come. If such runs recur, it stays until they have long ceased. */
static bool is_sated(struct appetite *a, long run, size_t bytes)
{
    enum { HUGE_BYTES = 32 << 20, FACTOR = 4, RECENT_SECONDS = 10 };
    const bool is_outlier = bytes > HUGE_BYTES && bytes > FACTOR * a->usual;
    const bool is_lone = is_outlier && run - a->last_outlier >= RECENT_RUNS;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    a->usual = bytes;
    a->last_outlier = is_outlier ? run : a->last_outlier;
    a->largest = bytes > a->largest ? bytes : a->largest;
    if (FACTOR * bytes >= a->largest) {
        a->last_large_run = run;
        a->last_large_time = now.tv_sec;
    }
    const bool have_ceased =
        run - a->last_large_run >= RECENT_RUNS || now.tv_sec - a->last_large_time > RECENT_SECONDS;
    if (!is_lone && !(have_ceased && a->largest > HUGE_BYTES))
        return false;
    a->largest = 0;
    return true;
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
    const struct list *ports = &c->visit.networks->model->whole.inputs;
    struct tensor **tensors = tensors_new(&c->visit, ports->count);
    for (int i = 0; i < ports->count; i++) {
        const opd_port *port = ports->items[i];
        const void *memory = c->inputs ? c->inputs[i] : NULL;
        if (port->is_sequence) {
            tensors[i] = sequence_take(&c->visit, port, memory);
            continue;
        }
        const opd_desc desc = given_desc(port, c->descs ? c->descs[i] : NULL);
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
    struct tensor **inputs = take_inputs(c), **outputs = tensors_new(v, v->whole->output_count);
    take_output_options(v, inputs);
    run_program(v, v->whole, inputs, outputs);
    c->results = results_new(v, &c->results_scope, c->ports, outputs);
}

static void enter(opd_session *session, struct visit *v)
{
    session->networks.cache.runs++;
    pthread_mutex_lock(&session->lock);
    v->noise_key[0] = (int64_t)session->seed;
    v->noise_key[1] = noise_counter(session->runs++);
    pthread_mutex_unlock(&session->lock);
    v->workspace = pool_take(&session->workspaces);
}

static void leave(opd_session *session, struct visit *v)
{
    search_end(&v->search);
    scope_release(&v->scope);
    pool_put(&session->workspaces, v->workspace);
    pthread_mutex_lock(&session->lock);
    const bool gives_back =
        is_sated(&session->appetite, session->networks.cache.runs, v->most_bytes);
    pthread_mutex_unlock(&session->lock);
    if (gives_back)
        give_memory_back(session);
}

opd_status opd_session_run_with(opd_session *session, const opd_desc *const *descs,
                                const void *const *inputs, const opd_run_options *options,
                                opd_results **results)
{
    if (results)
        *results = NULL;
    if (!session || !results)
        return invalid("opd_session_run: session or results is NULL");
    if (options && options->size < offsetof(opd_run_options, wanted))
        return invalid("the options' size is %zu; set it to sizeof(opd_run_options)",
                       options->size);
    static stage_taker *const takers[] = {[NETWORK] = run_network,
                                          [BRANCH] = run_branch,
                                          [LOOP] = run_loop,
                                          [SEQUENCE] = run_on_sequences};
    const struct scope empty = {.context = session->scope.context};
    struct call call = {{empty, &session->networks, takers, .whole = session->program},
                        .descs = descs,
                        .inputs = inputs,
                        .ports = session->ports,
                        .results_scope = empty};
    if (options)
        copy_sized(&call.visit.options, sizeof *options, options);
    enter(session, &call.visit);
    const opd_status status = attempt(run_call, &call);
    if (status != OPD_OK)
        scope_release(&call.results_scope);
    leave(session, &call.visit);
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
