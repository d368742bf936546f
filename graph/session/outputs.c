/* Which outputs a run computes, and in whose memory. */
#include "../../util/strides.h"
#include "visit.h"

static const opd_port *output_port(const struct visit *v, int number)
{
    return v->networks->model->whole.outputs.items[number];
}

static bool is_wanted(const struct visit *v, int number)
{
    return !v->options.wanted || v->options.wanted[number];
}

/* A stage that is needed at all needs all its inputs. */
static void find_needed(struct visit *v)
{
    const struct program *program = v->whole;
    bool *needed = NEW(&v->scope, bool, program->slot_count), all = true;
    for (int i = 0; i < program->output_count; i++)
        all &= needed[program->outputs[i]] = is_wanted(v, i);
    for (int n = program->stages.count - 1; n >= 0; n--) {
        const struct stage *stage = program->stages.items[n];
        bool runs = false;
        for (int i = 0; i < stage->output_count; i++)
            runs |= stage->outputs[i] != NO_SLOT && needed[stage->outputs[i]];
        for (int i = 0; runs && i < stage->input_count; i++)
            if (stage->inputs[i] != NO_SLOT)
                needed[stage->inputs[i]] = true;
    }
    v->needed = all ? NULL : needed;
}

static struct bound_output bound_output(const struct visit *v, int number)
{
    const char *name = output_port(v, number)->name;
    if (output_port(v, number)->is_sequence)
        refuse("output '%s' is a sequence, which cannot be given memory", name);
    struct bound_output bound = {host_desc("output", name, v->options.output_descs[number]),
                                 .memory = v->options.outputs ? v->options.outputs[number] : NULL};
    if (!opd_element_count(&bound.desc))
        return bound;
    if (!bound.memory)
        refuse("the memory of output '%s' is NULL", name);
    if ((uintptr_t)bound.memory & (size_t)(opd_element_bytes(bound.desc.dtype) - 1))
        refuse("the memory of output '%s' is not aligned to its elements", name);
    if (may_overlap_itself(&bound.desc))
        refuse("the elements of output '%s' would share memory", name);
    return bound;
}

/* An input that starts where an output does is left to output_tensor, which knows the network. */
static void take_bound_outputs(struct visit *v, struct tensor *const *inputs)
{
    const struct part *whole = &v->networks->model->whole;
    struct extent *extents =
        NEW(&v->scope, struct extent, whole->inputs.count + whole->outputs.count);
    size_t count = 0;
    v->bound = NEW(&v->scope, struct bound_output, whole->outputs.count);
    for (int i = 0; i < whole->outputs.count; i++)
        if (v->options.output_descs[i] && is_wanted(v, i)) {
            v->bound[i] = bound_output(v, i);
            extents[count++] =
                extent_of(output_port(v, i), &v->bound[i].desc, v->bound[i].memory, true);
        }
    for (int i = 0; i < whole->inputs.count; i++) {
        struct bound_output *bound = v->bound, *const end = v->bound + whole->outputs.count;
        while (bound < end && (bound->memory != inputs[i]->data || bound->start ||
                               !bound->desc.size || !opd_element_count(&bound->desc)))
            bound++;
        if (bound < end && opd_element_count(&inputs[i]->desc))
            bound->start = tensor_hold(inputs[i]);
        else
            extents[count++] =
                extent_of(whole->inputs.items[i], &inputs[i]->desc, inputs[i]->data, false);
    }
    check_apart(extents, count);
}

void take_output_options(struct visit *v, struct tensor *const *inputs)
{
    if (v->options.wanted)
        find_needed(v);
    if (v->options.output_descs)
        take_bound_outputs(v, inputs);
}

/* A body numbers its slots anew, but has ports of its own. */
int output_number(const struct visit *v, const struct stage *stage, int output)
{
    const int number = stage->outputs[output] - v->whole->outputs[0];
    const bool is_models = number >= 0 && number < v->whole->output_count &&
                           output_port(v, number) == stage->part.outputs.items[output];
    return is_models ? number : -1;
}

struct tensor *output_tensor(struct visit *v, const struct stage *stage, const opd_network *network,
                             int output, struct tensor *const *inputs)
{
    const opd_desc *desc = &network->output_descs[output];
    const int number = output_number(v, stage, output), start = network->appends_to[output];
    if (number < 0 || !is_wanted(v, number))
        return tensor_new(v, desc, NULL);
    const struct bound_output *bound = v->bound ? &v->bound[number] : NULL;
    if (bound && bound->start && (start < 0 || inputs[start] != bound->start))
        refuse("the memory of output '%s' starts where an input does, but it is not that input "
               "with more appended, in the same strides",
               output_port(v, number)->name);
    if (bound && bound->desc.size)
        return tensor_new(v, desc, bound->memory);
    void *memory = v->options.allocate_output
                       ? v->options.allocate_output(v->options.user, number, desc)
                       : NULL;
    if ((uintptr_t)memory % ALIGNMENT)
        refuse("the memory of output '%s' is not aligned to %d bytes", output_port(v, number)->name,
               ALIGNMENT);
    return tensor_new(v, desc, memory);
}
