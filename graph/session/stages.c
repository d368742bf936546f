#include "visit.h"

/* Room for that many pointers, until the next call. */
static void *visit_room(struct visit *v, int count)
{
    v->room.scope = &v->scope;
    v->room.count = 0;
    return key_extend(&v->room, (size_t)count * sizeof(void *));
}

/* The strides that the caller has asked for, as struct wish takes them. */
static const opd_desc *const *asked_outputs(const struct visit *v, const struct stage *stage,
                                            const opd_desc **descs)
{
    for (int i = 0; v->bound && i < stage->output_count; i++) {
        const int number = output_number(v, stage, i);
        descs[i] = number >= 0 && v->bound[number].desc.size ? &v->bound[number].desc : NULL;
    }
    return v->bound ? descs : NULL;
}

opd_network *network_for(struct visit *v, const struct stage *stage, struct tensor *const *inputs)
{
    const int count = stage->input_count;
    const opd_desc **descs = visit_room(v, 2 * count + stage->output_count);
    const void **values = (const void **)descs + count + stage->output_count;
    for (int i = 0; i < count; i++) {
        descs[i] = &inputs[i]->desc;
        values[i] = inputs[i]->data;
    }
    v->search.scope = &v->scope;
    opd_network *network = find_network(v->networks, &v->search,
                                        &(struct wish){stage,
                                                       {&stage->part, descs, values, v->is_guess},
                                                       asked_outputs(v, stage, descs + count),
                                                       &v->options,
                                                       v->is_passing});
    if (network->arena_bytes + network->scratch_bytes > v->most_bytes)
        v->most_bytes = network->arena_bytes + network->scratch_bytes;
    return network;
}

static void tell_watcher(void *user, int node, const void *const *inputs)
{
    const struct visit *v = user;
    const opd_network *network = v->search.found;
    v->options.watcher(v->options.user,
                       node < network->step_count ? &network->steps[node].info : NULL, inputs);
}

/* By output, or NULL if the run needs them all. */
static bool *needed_outputs(struct visit *v, const struct stage *stage)
{
    if (!v->needed || !list_has(&v->whole->stages, stage))
        return NULL;
    bool *needed = NEW(&v->scope, bool, stage->output_count);
    for (int i = 0; i < stage->output_count; i++)
        needed[i] = v->needed[stage->outputs[i]];
    return needed;
}

void run_network(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                 struct tensor **outputs)
{
    opd_network *network = network_for(v, stage, inputs);
    bool *is_written = needed_outputs(v, stage);
    const bool *needed_steps = is_written ? steps_for(network, is_written, &v->scope) : NULL;
    void **memory = visit_room(v, stage->input_count + stage->output_count);
    for (int i = 0; i < stage->input_count; i++)
        memory[i] = inputs[i]->data;
    for (int i = 0; i < stage->output_count; i++) {
        if (!is_written || is_written[i])
            outputs[i] = output_tensor(v, stage, network, i, inputs);
        memory[stage->input_count + i] = outputs[i] ? outputs[i]->data : NULL;
    }
    must(run_stage(&(struct run){network,
                                 (const void *const *)memory,
                                 memory + stage->input_count,
                                 v->options.watcher ? tell_watcher : NULL,
                                 v,
                                 {v->noise_key[0], v->noise_key[1]++},
                                 .arena = workspace_arena(v->workspace, network->arena_bytes),
                                 .options = &v->options,
                                 .needed = needed_steps}));
    search_end(&v->search);
}

static bool is_needed(const struct visit *v, const struct program *program,
                      const struct stage *stage)
{
    bool is = !v->needed || program != v->whole;
    for (int i = 0; !is && i < stage->output_count; i++)
        is = stage->outputs[i] != NO_SLOT && v->needed[stage->outputs[i]];
    return is;
}

static void take_stage(struct visit *v, const struct stage *stage, struct tensor **slots)
{
    struct tensor **inputs = tensors_new(v, stage->input_count + stage->output_count),
                  **outputs = inputs + stage->input_count;
    for (int i = 0; i < stage->input_count; i++)
        if (stage->inputs[i] != NO_SLOT)
            inputs[i] = tensor_hold(slots[stage->inputs[i]]);
    for (int i = 0; i < stage->input_count; i++)
        if (stage->is_last_use[i]) {
            tensor_drop(v, slots[stage->inputs[i]]);
            slots[stage->inputs[i]] = NULL;
        }
    v->takers[stage->kind](v, stage, inputs, outputs);
    for (int i = 0; i < stage->output_count; i++)
        if (stage->outputs[i] != NO_SLOT)
            slots[stage->outputs[i]] = tensor_hold(outputs[i]);
    tensors_drop(v, inputs, stage->input_count + stage->output_count);
}

void run_program(struct visit *v, const struct program *program, struct tensor *const *inputs,
                 struct tensor **outputs)
{
    struct tensor **slots = tensors_new(v, program->slot_count);
    for (int i = 0; i < program->input_count; i++)
        slots[i] = tensor_hold(inputs[i]);
    for (int i = 0; i < program->stages.count; i++)
        if (is_needed(v, program, program->stages.items[i]))
            take_stage(v, program->stages.items[i], slots);
    for (int i = 0; i < program->output_count; i++)
        outputs[i] = tensor_hold(slots[program->outputs[i]]);
    tensors_drop(v, slots, program->slot_count);
}
