/* Estimates how a network scales to cores that this machine lacks.
 *
 *     cores MODEL.onnx [SIZE...]        the sizes are those of its one input, if they are open
 *
 * The network is planned for each number of threads, and its tasks run in turn on one. So a node's
 * time includes all that cutting it up adds. That is then spread over the node's tasks, as if they
 * were equal, and the wait for the workers is added. Memory is taken to keep up, which on a real
 * machine it will not: this shows where tasks are too few, and bounds the speed from above. */
#include "timing.h"

#include <math.h>
#include <opdock/desc.h>
#include <opdock/graph.h>
#include <stdio.h>

enum { MOST_CORES = 64, RUNS = 5 };

/* To hand a job out and wait for it: as measured for one worker, and again for each tree level. */
static const double HANDOVER_SECONDS = 0.5e-6;

static void must(opd_status status)
{
    if (status == OPD_OK)
        return;
    fprintf(stderr, "%s\n", opd_last_error());
    exit(1);
}

static void *room_for(size_t count, size_t size)
{
    void *room = calloc(count + 1, size ? size : 1);
    if (room)
        return room;
    perror("cores");
    exit(1);
}

static void in_turn(void *user, int workers, void (*work)(void *job, int worker), void *job)
{
    (void)user;
    for (int i = 0; i < workers; i++)
        work(job, i);
}

/* Floats are spread over -1 to 1, and anything else is 0. */
static void **tensors_for(const opd_port *const *ports)
{
    size_t count = 0;
    while (ports[count])
        count++;
    void **tensors = room_for(count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        const opd_desc *desc = ports[i]->desc;
        float *values = tensors[i] =
            room_for((size_t)opd_element_count(desc), (size_t)opd_element_bytes(desc->dtype));
        for (int64_t at = 0; desc->dtype == OPD_F32 && at < opd_element_count(desc); at++)
            values[at] = sinf((float)(at * at % 100003));
    }
    return tensors;
}

static void release(void **tensors)
{
    for (void **tensor = tensors; *tensor; tensor++)
        free(*tensor);
    free(tensors);
}

struct watch {
    double last, *least;
};

static void note_time(void *user, int node, const void *const *inputs)
{
    (void)inputs;
    struct watch *watch = user;
    const double taken = seconds_on(CLOCK_MONOTONIC) - watch->last;
    if (node && (watch->least[node - 1] == 0 || taken < watch->least[node - 1]))
        watch->least[node - 1] = taken;
    watch->last = seconds_on(CLOCK_MONOTONIC);
}

static double spread(const opd_node_info *node, double seconds, int cores)
{
    const double tasks = fmax(1, (double)opd_plan_describe(node->plan)->tasks);
    return seconds * ceil(tasks / cores) / tasks +
           HANDOVER_SECONDS * ceil(log2(fmin(tasks, cores)) / 3);
}

/* Returns the seconds, and names the node that takes longest. */
static double estimate(opd_network *network, int cores, const opd_node_info **longest)
{
    const opd_network_info *info = opd_network_describe(network);
    size_t count = 0;
    while (info->nodes[count])
        count++;
    void **inputs = tensors_for(info->inputs), **outputs = tensors_for(info->outputs);
    struct watch watch = {.least = room_for(count, sizeof(double))};
    for (int run = 0; run < RUNS; run++)
        must(opd_network_watch(network, (const void *const *)inputs, outputs, note_time, &watch));
    double total = 0, most = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const opd_node_info *node = info->nodes[first];
        double slowest = 0;
        end = first + (node->group_size && !node->bands ? (size_t)node->group_size : 1);
        for (size_t i = first; i < end; i++)
            slowest = fmax(slowest, spread(info->nodes[i], watch.least[i], cores));
        *longest = slowest > most ? node : *longest;
        most = fmax(most, slowest);
        total += slowest;
    }
    free(watch.least);
    release(inputs);
    release(outputs);
    return total;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 2 + OPD_MAX_RANK)
        must(opd_fail(OPD_INVALID_ARGUMENT, "usage: cores MODEL.onnx [SIZE...]"));
    opd_desc input = {sizeof input, OPD_F32, .rank = argc - 2};
    for (int i = 0; i < input.rank; i++)
        input.dims[i] = strtol(argv[2 + i], NULL, 10);
    printf("%5s %9s %8s   %s\n", "cores", "ms", "speed-up", "longest node, and its tasks");
    double alone = 0;
    for (int cores = 1; cores <= MOST_CORES; cores *= 2) {
        opd_context *context = NULL;
        opd_model *model = NULL;
        opd_network *network = NULL;
        const opd_node_info *longest = NULL;
        must(opd_context_create(
            &(opd_options){sizeof(opd_options), .threads = cores, .run_workers = in_turn},
            &context));
        must(opd_model_load(context, argv[1], &model));
        if (input.rank && opd_model_describe(model)->inputs[0] &&
            opd_model_describe(model)->inputs[1])
            must(opd_fail(OPD_INVALID_ARGUMENT, "sizes are for a model with one input"));
        must(opd_network_create(model, input.rank ? (const opd_desc *[]){&input} : NULL, NULL, NULL,
                                &network));
        const double seconds = estimate(network, cores, &longest);
        alone = cores == 1 ? seconds : alone;
        printf("%5d %9.3f %8.1f   %s, %lld\n", cores, 1e3 * seconds, alone / seconds,
               longest ? longest->name : "none",
               longest ? (long long)opd_plan_describe(longest->plan)->tasks : 0);
        opd_network_destroy(network);
        opd_model_destroy(model);
        opd_context_destroy(context);
    }
    return 0;
}
