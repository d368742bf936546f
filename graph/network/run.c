/* Running a network. */
#include "network.h"

#include <stdio.h>
#include <string.h>

static void *locate(const struct run *run, const struct operand *operand)
{
    const struct buffer *buffer = operand->buffer;
    if (!buffer)
        return NULL;
    if (buffer->kind == NOISE_KEY)
        return (void *)run->noise_key;
    if (buffer->kind == READ_ONLY)
        return (char *)buffer->memory + operand->offset;
    if (buffer->kind == IN_BANDS)
        return run->arena + run->network->bands_at + buffer->at + operand->offset;
    if (buffer->kind == ON_DEVICE)
        return run->workspace->on_device[buffer->at];
    char *base = buffer->kind == IN_ARENA       ? run->arena + buffer->at
                 : buffer->kind == CALLER_INPUT ? (char *)run->inputs[buffer->at]
                                                : run->outputs[buffer->at];
    return base ? base + operand->offset : NULL;
}

static opd_status go_on(const struct run *run)
{
    if (ask_to_go_on(run->options) == OPD_OK)
        return OPD_OK;
    /* A device may still be writing to memory that the caller is about to free. */
    const opd_status status = opd_context_synchronize(run->network->scope.context);
    return status ? status : OPD_CANCELLED;
}

/* Runs a step's plan, or that of one of its bands. */
static opd_status execute(const struct run *run, const struct step *step, const opd_plan *plan,
                          const struct operand *operands, opd_state *state)
{
    void *memory[2 * OPD_MAX_SLOTS];
    for (int j = 0; j < step->input_count + step->output_count; j++)
        memory[j] = locate(run, &operands[j]);
    if (run->watcher)
        run->watcher(run->user, (int)(step - run->network->steps), (const void *const *)memory);
    const opd_status status =
        opd_plan_execute(plan, state, (const void *const *)memory, memory + step->input_count);
    return status ? blame_node(status, step->info.name, step->info.sources) : OPD_OK;
}

static opd_status run_bands(const struct run *run, const struct step *first)
{
    for (const struct band *band = first->bands; band < first->bands + first->band_count; band++) {
        OPD_TRY(go_on(run));
        if (band->plan)
            OPD_TRY(execute(run, first + band->step, band->plan, band->operands, NULL));
        else
            memmove(locate(run, &band->operands[1]), locate(run, &band->operands[0]), band->bytes);
    }
    return OPD_OK;
}

struct branches {
    const struct run *run;
    const struct step *first;
    /* The first failure, and its message, which belongs to the thread that had it. */
    _Atomic opd_status status;
    char message[512];
};

static void run_branch(void *arg, int index)
{
    struct branches *b = arg;
    const struct step *step = b->first + index;
    const opd_status status = execute(b->run, step, step->info.plan, step->operands, NULL);
    if (status && atomic_compare_exchange_strong(&b->status, &(opd_status){OPD_OK}, status))
        snprintf(b->message, sizeof b->message, "%s", opd_last_error());
}

static opd_status run_group(const struct run *run, const struct step *first)
{
    if (first->band_count)
        return run_bands(run, first);
    struct branches b = {run, first, .status = OPD_OK};
    opd_context_parallel(run->network->scope.context, first->group_size, run_branch, &b);
    return b.status ? opd_fail(b.status, "%s", b.message) : OPD_OK;
}

static bool runs_as_group(const struct run *run, int first)
{
    const int size = run->network->steps[first].group_size;
    return size && !run->watcher &&
           !(run->needed && memchr(run->needed + first, false, (size_t)size));
}

opd_status run_steps(const struct run *run)
{
    const opd_network *network = run->network;
    for (int i = 0; i < network->step_count; i++) {
        const struct step *step = &network->steps[i];
        if (run->needed && !run->needed[i])
            continue;
        OPD_TRY(go_on(run));
        if (runs_as_group(run, i)) {
            OPD_TRY(run_group(run, step));
            i += step->group_size - 1;
        } else if (!step->appends ||
                   locate(run, &step->operands[0]) != locate(run, &step->operands[1])) {
            OPD_TRY(execute(run, step, step->info.plan, step->operands,
                            network->is_stage ? NULL : run->workspace->states[i]));
        }
    }
    const opd_status status = opd_context_synchronize(network->scope.context);
    if (run->watcher && status == OPD_OK)
        run->watcher(run->user, network->step_count, NULL);
    return status;
}

/* A step is needed if it writes any part of a buffer that is. */
const bool *steps_for(const opd_network *network, bool *wanted, struct scope *scope)
{
    bool *steps = NEW(scope, bool, network->step_count);
    bool *buffers = NEW(scope, bool, network->buffer_count);
    for (int i = 0; i < network->buffer_count; i++)
        buffers[i] = network->buffers[i].kind == CALLER_OUTPUT && wanted[network->buffers[i].at];
    for (int i = network->step_count - 1; i >= 0; i--) {
        const struct step *step = &network->steps[i];
        for (int j = step->input_count + step->output_count - 1; j >= 0; j--) {
            const struct buffer *buffer = step->operands[j].buffer;
            if (buffer && j >= step->input_count)
                steps[i] |= buffers[buffer - network->buffers];
            else if (buffer)
                buffers[buffer - network->buffers] |= steps[i];
        }
        for (int j = 0; steps[i] && j < step->input_count + step->output_count; j++)
            if (step->operands[j].buffer && step->operands[j].buffer->kind == CALLER_OUTPUT)
                wanted[step->operands[j].buffer->at] = true;
    }
    return steps;
}

static void get_ready(void *arg)
{
    struct run *run = arg;
    if (!(run->workspace = pool_take(&run->network->workspaces)))
        run->workspace = workspace_new(run->network->scope.context, run->network);
    if (!run->network->is_stage) {
        run->arena = run->workspace->arena;
        check_ports(run);
    }
}

static opd_status run_in_workspace(struct run *run)
{
    opd_status status = attempt(get_ready, run);
    status = status ? status : run_steps(run);
    pool_put(&run->network->workspaces, run->workspace);
    return status;
}

opd_status run_stage(struct run *run)
{
    return run->network->device_buffers.count ? run_in_workspace(run) : run_steps(run);
}

opd_status opd_network_watch(opd_network *network, const void *const *inputs, void *const *outputs,
                             opd_watcher *watcher, void *user)
{
    if (!network)
        return invalid("opd_network_run: network is NULL");
    return run_in_workspace(&(struct run){network, inputs, outputs, watcher, user,
                                          .noise_key = {0, noise_counter(network->runs++)}});
}

opd_status opd_network_run(opd_network *network, const void *const *inputs, void *const *outputs)
{
    return opd_network_watch(network, inputs, outputs, NULL, NULL);
}
