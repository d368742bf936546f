#include "../report.h"
#include "loaded_model.h"

#include <search.h>

struct session_run {
    opd_session *session;
    uint64_t seed;
    opd_port *input_ports;
    opd_results *results;
    opd_network_info info;
    int node_count;
    void *numbers; /* A tree of struct numbered. */
};

struct numbered {
    const opd_node_info *node;
    int number;
};

static int by_node(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const struct numbered *)a)->node,
                    y = (uintptr_t)((const struct numbered *)b)->node;
    return (x > y) - (x < y);
}

/* `node_count` for one that has not run before. */
static int number_of(const struct session_run *run, const opd_node_info *node)
{
    struct numbered *const *found = tfind(&(struct numbered){.node = node}, &run->numbers, by_node);
    return found ? (*found)->number : run->node_count;
}

static void note_node(void *user, const opd_node_info *node, const void *const *inputs)
{
    (void)inputs;
    struct session_run *run = user;
    if (!node || number_of(run, node) < run->node_count)
        return;
    struct numbered *numbered = allocate(sizeof *numbered);
    *numbered = (struct numbered){node, run->node_count++};
    if (!tsearch(numbered, &run->numbers, by_node))
        die("out of memory");
}

static void list_node(const void *item, VISIT visit, void *nodes)
{
    const struct numbered *numbered = *(struct numbered *const *)item;
    if (visit == postorder || visit == leaf)
        ((const opd_node_info **)nodes)[numbered->number] = numbered->node;
}

static opd_results *run_once(const struct loaded_model *loaded, opd_session_watcher *watcher,
                             void *user)
{
    const struct session_run *run = loaded->session;
    opd_results *results = NULL;
    opd_session_seed(run->session, run->seed);
    must(opd_session_watch(run->session, loaded->input_descs, loaded->input_memory, watcher, user,
                           &results));
    return results;
}

/* The cache has no limit where the nodes are listed, since they live in it. */
void *const *session_start(struct loaded_model *loaded, const struct args *args, bool lists_nodes)
{
    const size_t count = (size_t)loaded->input_count;
    const opd_port **ports = allocate((count + 1) * sizeof(void *));
    struct session_run *run = loaded->session = allocate(sizeof *run);
    run->seed = (uint64_t)args->seed;
    run->input_ports = allocate(count * sizeof(opd_port));
    for (size_t i = 0; i < count; i++) {
        run->input_ports[i] =
            (opd_port){sizeof(opd_port), loaded->inputs[i].slot, .desc = loaded->input_descs[i]};
        ports[i] = &run->input_ports[i];
    }
    must(opd_session_create(loaded->model,
                            &(opd_session_options){sizeof(opd_session_options),
                                                   lists_nodes ? SIZE_MAX : 0, args->backends,
                                                   .typical = loaded->input_descs},
                            &run->session));
    run->results = run_once(loaded, lists_nodes ? note_node : NULL, run);
    const opd_node_info **nodes = allocate((size_t)(run->node_count + 1) * sizeof(void *));
    twalk_r(run->numbers, list_node, nodes);
    run->info = (opd_network_info){sizeof run->info, ports, run->results->outputs, .nodes = nodes};
    loaded->info = &run->info;
    return run->results->data;
}

struct relay {
    const struct session_run *run;
    opd_watcher *watcher;
    void *user;
};

static void relay_node(void *user, const opd_node_info *node, const void *const *inputs)
{
    const struct relay *relay = user;
    relay->watcher(relay->user, number_of(relay->run, node), inputs);
}

void session_repeat(const struct loaded_model *loaded, opd_watcher *watcher, void *user)
{
    opd_results_destroy(run_once(loaded, watcher ? relay_node : NULL,
                                 &(struct relay){loaded->session, watcher, user}));
}

void session_end(struct session_run *run)
{
    if (!run)
        return;
    tdestroy(run->numbers, free);
    opd_results_destroy(run->results);
    opd_session_destroy(run->session);
    free((void *)run->info.inputs);
    free((void *)run->info.nodes);
    free(run->input_ports);
    free(run);
}
