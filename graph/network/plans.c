#include "plans.h"

#include <string.h>

static int64_t *sign_tensor(int64_t *word, const opd_desc *desc)
{
    *word++ = desc->layout | desc->dtype << 8 | desc->rank << 16;
    for (int i = 0; i < desc->rank; i++)
        *word++ = desc->dims[i];
    for (int i = 0; desc->layout == OPD_STRIDED && i < desc->rank; i++)
        *word++ = desc->strides[i];
    *word++ = (intptr_t)desc->place;
    if (desc->layout == OPD_PRIVATE)
        *word++ = (intptr_t)desc->format;
    return word;
}

void sign(struct signature *signature, const struct posing *posing)
{
    const struct frozen_node *node = posing->node;
    int64_t *word = signature->words;
    for (const struct attr *attr = node->attrs; node->has_open_attrs && attr; attr = attr->next)
        for (int i = 0; attr->slots && i < attr->count; i++)
            *word++ = posing->sizes[attr->slots[i]];
    signature->attr_count = (int)(word - signature->words);
    for (int i = 0; i < node->input_count; i++)
        word = posing->inputs[i] ? sign_tensor(word, posing->inputs[i]) : word;
    for (int i = 0; i < node->output_count; i++)
        word = posing->outputs[i] ? sign_tensor(word, posing->outputs[i]) : word;
    signature->count = (int)(word - signature->words);
}

bool plan_matches(const struct shared_plan *shared, const struct signature *signature, int count)
{
    return shared->word_count >= count &&
           memcmp(shared->words, signature->words, (size_t)count * sizeof(int64_t)) == 0;
}

struct shared_plan *plan_share(struct scope *scope, opd_plan *plan, const struct frozen_node *node,
                               const struct signature *signature)
{
    const double LEAST_FLOPS = 1e5;
    const opd_plan_info *info = opd_plan_describe(plan);
    const size_t word_bytes = (size_t)signature->count * sizeof(int64_t);
    const size_t bytes =
        sizeof(struct shared_plan) + word_bytes + (size_t)node->output_count * sizeof(opd_desc);
    struct shared_plan *shared = heap_allocate(scope_arena(scope)->heap, bytes);
    if (!shared) {
        opd_plan_destroy(plan);
        give_up(OPD_OUT_OF_MEMORY);
    }
    *shared = (struct shared_plan){1,
                                   plan,
                                   .scratch_bytes = info->scratch_bytes,
                                   .bytes = bytes + info->memory_bytes,
                                   .has_rows = info->rows != NULL,
                                   .tasks = info->flops >= LEAST_FLOPS ? info->tasks : 0,
                                   .word_count = signature->count};
    memcpy(shared->words, signature->words, word_bytes);
    for (const opd_step_info *const *step = info->steps; *step; step++)
        shared->step_count += !(*step)->once;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) {
            opd_desc *desc = (opd_desc *)plan_output(shared, i);
            *desc = *opd_plan_tensor(plan, node->op->outputs[i]->name);
            opd_drop_quantization(desc);
        }
    return shared;
}

void plan_release(struct scope *scope, struct shared_plan *shared)
{
    if (!shared || --shared->references > 0)
        return;
    opd_plan_destroy(shared->plan);
    heap_release(scope_arena(scope)->heap, shared);
}
