#include "visit.h"

/* A loop that repeats more nodes than this costs more to plan than running it by stages does. */
enum { MOST_UNROLLED = 2048 };

static void describe(struct visit *v, const struct stage *stage, struct tensor *const *inputs)
{
    v->key.count = 0;
    key_add(&v->key, &(uintptr_t){(uintptr_t)stage}, sizeof(uintptr_t));
    for (int i = 0; i < stage->input_count; i++) {
        const opd_port *port = stage->part.inputs.items[i];
        key_add_desc(&v->key, &inputs[i]->desc);
        if (!port->fixes_shapes)
            continue;
        const size_t bytes = (size_t)(opd_element_count(&inputs[i]->desc) *
                                      opd_element_bytes(inputs[i]->desc.dtype));
        copy_elements(key_extend(&v->key, bytes), &inputs[i]->desc, inputs[i]->data);
    }
}

static void plan_stage(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                       const void *const *memory)
{
    const opd_desc **descs = scope_block(&v->scope, (size_t)stage->input_count * sizeof(void *));
    for (int i = 0; i < stage->input_count; i++)
        descs[i] = &inputs[i]->desc;
    struct network_request request = {v->model,    &stage->part, descs,         memory,
                                      v->backends, true,         MOST_UNROLLED, &v->options};
    const opd_status status = network_create(&request, &v->network);
    v->cannot_unroll = request.unroll_budget < 0;
    must(status);
    scope_free(&v->scope, descs);
}

static void tell_watcher(void *user, int node, const void *const *inputs)
{
    const struct visit *v = user;
    v->options.watcher(v->options.user, v->network->info.nodes[node], inputs);
}

/* What the caller gives for a network's output, if that is one of the model's. Else NULL. */
static void *callers_memory(const struct visit *v, const struct stage *stage, int output,
                            const opd_desc *desc)
{
    if (!v->options.allocate_output)
        return NULL;
    const int number = stage->outputs[output] - v->whole->outputs[0];
    const struct list *declared = &v->model->whole.outputs;
    /* A body numbers its slots anew, but has ports of its own. */
    if (number < 0 || number >= declared->count ||
        declared->items[number] != stage->part.outputs.items[output])
        return NULL;
    void *memory = v->options.allocate_output(v->options.user, number, desc);
    if ((uintptr_t)memory % ALIGNMENT)
        refuse("the memory of output '%s' is not aligned to %d bytes",
               ((const opd_port *)declared->items[number])->name, ALIGNMENT);
    return memory;
}

static void run_network(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                        struct tensor **outputs)
{
    void **memory =
        scope_block(&v->scope, (size_t)(stage->input_count + stage->output_count) * sizeof *memory);
    for (int i = 0; i < stage->input_count; i++)
        memory[i] = inputs[i]->data;
    describe(v, stage, inputs);
    const struct lru_key key = LRU_KEY(&v->key);
    if (!(v->network = cache_find(v->cache, &key))) {
        plan_stage(v, stage, inputs, (const void *const *)memory);
        cache_add(v->cache, &key, v->network);
    }
    opd_network *network = v->network;
    for (int i = 0; i < stage->output_count; i++) {
        const opd_desc *desc = network->info.outputs[i]->desc;
        outputs[i] = tensor_new(v, desc, callers_memory(v, stage, i, desc));
        memory[stage->input_count + i] = outputs[i]->data;
    }
    must(run_stage(&(struct run){network,
                                 (const void *const *)memory,
                                 memory + stage->input_count,
                                 v->options.watcher ? tell_watcher : NULL,
                                 v,
                                 {v->noise_key[0], v->noise_key[1]++},
                                 .arena = workspace_arena(v->workspace, network->arena_bytes),
                                 .options = &v->options}));
    v->network = NULL;
    opd_network_destroy(network);
    scope_free(&v->scope, memory);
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
    (stage->kind == NETWORK  ? run_network
     : stage->kind == BRANCH ? run_branch
                             : run_loop)(v, stage, inputs, outputs);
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
        take_stage(v, program->stages.items[i], slots);
    for (int i = 0; i < program->output_count; i++)
        outputs[i] = tensor_hold(slots[program->outputs[i]]);
    tensors_drop(v, slots, program->slot_count);
}
