/* Problems for an operator that has no examples. They are guesses, which its schema may refuse. */
#include "../chain.h"
#include "../text.h"
#include "problems.h"

#include <math.h>

static void draw_number(const struct draw *d, const opd_attr *attr, char *text, size_t room)
{
    const bool bounded = attr->min || attr->max;
    const int64_t low = bounded && attr->min > -2 ? attr->min : bounded ? -2 : 0;
    const int64_t number = low + draw_size(d, 5) - 1;
    if (attr->type == OPD_ATTR_FLOAT || attr->type == OPD_ATTR_FLOATS)
        snprintf(text, room, ",%.3g", uniform(0.1, 2));
    else
        snprintf(text, room, ",%ld", (long)(bounded && number > attr->max ? attr->max : number));
}

static void draw_attr(const struct draw *d, struct job *job, const opd_attr *attr, int rank)
{
    char values[128] = "";
    int count = 0;
    if (attr->type == OPD_ATTR_TEXT || attr->type == OPD_ATTR_TEXTS ||
        attr->type == OPD_ATTR_TENSOR || is_among(attr->name, " data_format filter_format ") ||
        one_in(attr->preset ? 2 : 5))
        return;
    while (attr->type == OPD_ATTR_CHOICE && attr->choices[count])
        count++;
    if (count)
        snprintf(values, sizeof values, ",%s", attr->choices[between(0, count - 1)]);
    else if (attr->type == OPD_ATTR_BOOL)
        snprintf(values, sizeof values, ",%d", one_in(2));
    const bool list = attr->type == OPD_ATTR_INTS || attr->type == OPD_ATTR_FLOATS;
    for (int64_t n = *values ? 0 : !list ? 1 : one_in(2) ? rank : between(1, 4); n > 0; n--)
        draw_number(d, attr, values + strlen(values), sizeof values - strlen(values));
    job_attr(job, "%s=%s", attr->name, values + 1);
}

/* Like the first input, or a vector, matrix or filter that fits it. */
static opd_desc draw_companion(const struct draw *d, const opd_desc *first, uint32_t flags)
{
    const int64_t channels = first->dims[first->rank > 1], last = first->dims[first->rank - 1];
    const int64_t side = one_in(2) ? 1 : 3;
    if (flags & OPD_SLOT_FILTER)
        return *OPD_DESC(d->dtype, OPD_ROW_MAJOR, draw_channels(d), channels, side, side);
    if (flags & OPD_SLOT_IMAGE || one_in(flags & OPD_SLOT_WEIGHTS ? 4 : 2))
        return *first;
    if (one_in(4))
        return *OPD_DESC(d->dtype, OPD_ROW_MAJOR, last, draw_channels(d));
    return *OPD_DESC(d->dtype, OPD_ROW_MAJOR, one_in(5) ? 1 : one_in(2) ? channels : last);
}

/* A chain's input, for the slot of a link that reads it. Weights are scaled as a network's are. */
static struct tensor *draw_for_link(const void *arg, const struct job *link, const char *slot,
                                    const opd_slot *own)
{
    const struct draw *d = arg;
    const struct tensor *first = link->operands[0].tensor, *second = link->operands[1].tensor;
    if (own->flags & OPD_SLOT_OPTIONAL && one_in(2))
        return NULL;
    opd_desc desc = first ? first->desc : draw_shape(d);
    const int last = desc.rank - 1;
    const bool is_product = strcmp(link->op, "matmul") == 0, is_conv = strstr(link->op, "conv");
    desc.layout = draw_layout(d);
    memset(desc.strides, 0, sizeof desc.strides);
    while (!first && d->real && desc.dims[0] * desc.dims[1] > 64) /* Or the products take long. */
        desc.dims[desc.dims[0] > 1 ? 0 : 1] /= 2;
    if (!first || last < 1)
        return draw_tensor(d, desc, 1);
    if (is_conv && strcmp(slot, "filter") == 0) {
        const bool is_depthwise = strstr(link->op, "depthwise");
        const int64_t side = (is_depthwise ? 3 : 1) + 2 * one_in(3);
        const int64_t in = is_depthwise ? 1 : desc.dims[1];
        desc = *OPD_DESC(d->dtype, OPD_ROW_MAJOR, is_depthwise ? desc.dims[1] : draw_channels(d),
                         in, side, side);
        return draw_tensor(d, desc, 2 / sqrt((double)(in * side * side)));
    }
    if (is_product && strcmp(slot, "b") == 0) {
        desc.dims[last - 1] = desc.dims[last];
        desc.dims[last] = d->real ? draw_side() : draw_channels(d);
        return draw_tensor(d, one_in(3) ? draw_narrowed(d, desc, 2) : desc, 1);
    }
    if ((is_conv || is_product) && second) {
        const int64_t channels = second->desc.dims[is_conv ? 0 : second->desc.rank - 1];
        desc.dims[is_conv ? 1 : last] = channels;
        if (strcmp(slot, "bias") == 0)
            desc = *OPD_DESC(d->dtype, OPD_ROW_MAJOR, channels);
    } else if (one_in(4)) {
        desc = draw_narrowed(d, desc, 0);
    } else { /* Only its last axes are kept. */
        const int64_t ones = one_in(3) ? last : one_in(2) ? desc.rank : between(0, desc.rank);
        for (int i = 0; i < ones; i++)
            desc.dims[i] = 1;
    }
    return draw_tensor(d, desc, 1);
}

static void draw_inputs(const struct draw *d, struct job *job)
{
    const opd_desc first = draw_shape(d);
    for (const opd_slot *const *slot = d->op->inputs; *slot; slot++) {
        const uint32_t flags = (*slot)->flags;
        for (int i = 0; i < (flags & OPD_SLOT_REPEATED ? 2 : 1); i++) {
            if (flags & OPD_SLOT_OPTIONAL && one_in(2))
                break;
            struct tensor *tensor =
                draw_tensor(d, slot == d->op->inputs ? first : draw_companion(d, &first, flags), 2);
            const bool is_constant =
                flags & OPD_SLOT_CONSTANT || (flags & OPD_SLOT_WEIGHTS && one_in(2));
            job_set(job,
                    flags & OPD_SLOT_REPEATED ? keep_text("%s%d", (*slot)->name, i) : (*slot)->name,
                    is_constant ? CONSTANT : INPUT, tensor);
        }
    }
}

/* Whether that output may be the operand's own memory. */
static bool may_hold(const struct draw *d, const struct operand *o, const opd_desc *output)
{
    uint32_t flags = 0;
    return o->tensor && o->role == INPUT && find_slot(d->op->inputs, o->slot, &flags) >= 0 &&
           flags & OPD_SLOT_IN_PLACE && output->dtype == o->tensor->desc.dtype &&
           opd_same_shape(output, &o->tensor->desc);
}

opd_status draw_outputs(const struct draw *d, struct job *job, bool varies, int64_t most)
{
    const struct operand first = job->operands[0];
    const bool is_nhwc = first.tensor && first.tensor->desc.layout == OPD_NHWC;
    for (const opd_slot *const *slot = d->op->outputs; *slot; slot++) {
        const uint32_t flags = (*slot)->flags;
        const bool may_go = flags & OPD_SLOT_OPTIONAL && !(flags & OPD_SLOT_TRUE_SHAPE);
        if (job_get(job, (*slot)->name) || (may_go && varies && one_in(3)))
            continue;
        opd_desc desc;
        const opd_status status =
            job_infer(d->context, job, (*slot)->name,
                      flags & OPD_SLOT_IMAGE && is_nhwc ? OPD_NHWC : OPD_ROW_MAJOR, &desc);
        if (status != OPD_OK && flags & OPD_SLOT_OPTIONAL)
            continue;
        OPD_TRY(status);
        if (opd_element_count(&desc) > most)
            return opd_fail(OPD_INVALID_ARGUMENT, "%s would be too large", (*slot)->name);
        const bool in_place =
            varies && slot == d->op->outputs && may_hold(d, &first, &desc) && one_in(3);
        job_set(job, (*slot)->name, OUTPUT, in_place ? first.tensor : tensor_new(&desc));
    }
    return OPD_OK;
}

struct job draw_unknown(const struct draw *d)
{
    struct job job = {.op = d->op->name};
    if (!d->op->chain)
        draw_inputs(d, &job);
    const struct tensor *drawn = job.operands[0].tensor;
    for (const opd_attr *const *attr = d->op->attrs; *attr; attr++)
        draw_attr(d, &job, *attr, drawn ? drawn->desc.rank : 2);
    if (d->op->chain)
        chain_make_inputs(d->context, &job, draw_for_link, d);
    draw_outputs(d, &job, true, INT64_MAX);
    return job;
}
