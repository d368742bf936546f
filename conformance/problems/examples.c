/* A schema's examples, first as they are written, and then with other sizes, layouts and types. */
#include "../spec.h"
#include "problems.h"

#include <math.h>
#include <string.h>

struct part {
    const char *slot;
    uint32_t flags;
    bool is_output;
    struct spec spec;
};

struct example {
    struct job job; /* With its attributes, and as yet no operands. */
    int count;
    struct part parts[OPD_MAX_SLOTS + 1]; /* The one after the last has no slot. */
};

int example_count(const opd_op_info *op)
{
    int count = 0;
    while (op->examples && op->examples[count])
        count++;
    return count;
}

/* `dtype` is for the shapes that name no type. */
static opd_status parse(const opd_op_info *op, const char *text, opd_dtype dtype, struct example *e)
{
    for (char *rest = keep_text("%s", text), *value = NULL; (value = strtok_r(rest, " ", &rest));) {
        struct part part = {.slot = strsep(&value, "=")};
        if (!value)
            return opd_fail(OPD_INVALID_ARGUMENT, "'%s' is not NAME=VALUE", part.slot);
        const bool is_input = find_slot(op->inputs, part.slot, &part.flags) >= 0;
        part.is_output = !is_input && find_slot(op->outputs, part.slot, &part.flags) >= 0;
        if (!is_input && !part.is_output) {
            job_attr(&e->job, "%s=%s", part.slot, value);
            continue;
        }
        OPD_TRY(spec_parse(value, dtype, &part.spec));
        OPD_TRY(opd_desc_bytes(&part.spec.desc, &(size_t){0}));
        if (part.flags & OPD_SLOT_CONSTANT && !part.spec.has_values)
            return opd_fail(OPD_INVALID_ARGUMENT,
                            "%s is constant, so it needs values, as in 2:s64:3,4", part.slot);
        if (e->count == OPD_MAX_SLOTS)
            return opd_fail(OPD_INVALID_ARGUMENT, "it has over %d tensors", OPD_MAX_SLOTS);
        e->parts[e->count++] = part;
    }
    if (strlen(e->job.attrs) + sizeof " precision=bf16" >= sizeof e->job.attrs)
        return opd_fail(OPD_INVALID_ARGUMENT, "its attributes are too long");
    return OPD_OK;
}

static bool may_be_indices(const struct part *p)
{
    const opd_dtype dtype = p->spec.desc.dtype;
    return !p->is_output && !opd_is_float(dtype) && opd_traits(dtype)->bits > 8;
}

/* ---- Other sizes ---- */

/* A size of 1 may broadcast, and a tensor with listed values must keep its shape. */
static bool is_fixed(struct example *e, int64_t size)
{
    for (struct part *p = e->parts; p->slot; p++)
        for (int i = 0; p->spec.list && i < p->spec.desc.rank; i++)
            if (p->spec.desc.dims[i] == size)
                return true;
    return size <= 1;
}

/* It stays large enough for any of the example's own integers that was a valid index along it. */
static int64_t other_size(const struct draw *d, struct example *e, int64_t size)
{
    double least = 1;
    for (struct part *p = e->parts; p->slot; p++)
        if (may_be_indices(p) && p->spec.has_values)
            least = fmax(least, fmax(p->spec.range.high + 1, -p->spec.range.low));
    const int64_t drawn = one_in(2) ? draw_channels(d) : d->real ? draw_side() : draw_size(d, 40);
    return (int64_t)fmax((double)drawn, fmin(least, (double)size));
}

/* Axes of one size mostly change together, since they may have to match. Now and then the sizes
 * that change are all multiplied by one factor, which keeps their ratios too. */
static void change_sizes(const struct draw *d, struct example *old, struct example *e)
{
    int64_t from[OPD_MAX_SLOTS * OPD_MAX_RANK], to[COUNT(from)];
    const int64_t factor = one_in(4) ? between(2, d->real ? 16 : 4) : 0;
    int count = 0;
    for (struct part *p = e->parts; p->slot; p++)
        for (int i = 0; i < p->spec.desc.rank; i++) {
            int64_t *size = &p->spec.desc.dims[i];
            int first = 0;
            from[count] = *size;
            to[count] = is_fixed(old, *size) || one_in(3) ? *size
                        : factor                          ? factor * *size
                                                          : other_size(d, old, *size);
            while (from[first] != *size)
                first++;
            *size = to[one_in(8) ? count : first];
            count++;
        }
}

static int64_t most_elements(struct example *e)
{
    int64_t most = 0;
    for (struct part *p = e->parts; p->slot; p++) {
        const int64_t count =
            opd_shape_fits(&p->spec.desc) ? opd_element_count(&p->spec.desc) : INT64_MAX;
        most = count > most ? count : most;
    }
    return most;
}

/* ---- Values ---- */

/* Integers with no range of their own are valid indices along any other input's axes above 1. */
static struct interval index_range(struct example *e, const struct part *indices)
{
    double least = 256;
    for (struct part *p = e->parts; p->slot; p++)
        for (int i = 0; p != indices && !p->is_output && i < p->spec.desc.rank; i++)
            if (p->spec.desc.dims[i] > 1)
                least = fmin(least, (double)p->spec.desc.dims[i]);
    return (struct interval){0, least - 1};
}

static void add_operand(const struct draw *d, struct example *e, struct part *p, bool varies)
{
    struct tensor *tensor = tensor_new(&p->spec.desc);
    if (may_be_indices(p) && !p->spec.has_values)
        p->spec.range = index_range(e, p);
    if (!p->is_output || job_is_set(&e->job, "accumulate"))
        spec_fill(&p->spec, tensor->data);
    /* With a data_format or filter_format, another layout would give the axes another meaning. */
    if (varies && !p->is_output && !(p->flags & OPD_SLOT_CONSTANT) &&
        !strstr(e->job.attrs, "_format="))
        tensor = tensor_as(tensor, draw_layout(d));
    tensor->keeps_order = p->spec.list;
    const bool is_constant =
        p->flags & OPD_SLOT_CONSTANT || (p->flags & OPD_SLOT_WEIGHTS && !(varies && one_in(2)));
    job_set(&e->job, p->slot, p->is_output ? OUTPUT : is_constant ? CONSTANT : INPUT, tensor);
}

struct job draw_example(const struct draw *d)
{
    /* These keep a plain reference quick, even if its work grows faster than its tensors. */
    const int64_t limit = d->real ? 1 << 17 : 1 << 13;
    const bool varies = d->number >= example_count(d->op);
    const char *text = d->op->examples[varies ? between(0, example_count(d->op) - 1) : d->number];
    struct example written = {.job = {.op = d->op->name}};
    if (parse(d->op, text, varies && opd_is_float(d->dtype) ? d->dtype : OPD_F32, &written) !=
        OPD_OK)
        return (struct job){0};
    const int64_t most = most_elements(&written) > limit ? most_elements(&written) : limit;
    struct example e = written;
    for (int tries = 0; varies && tries < 100; tries++) {
        change_sizes(d, &written, &e);
        if (most_elements(&e) <= most)
            break;
        e = written;
    }
    for (struct part *p = e.parts; p->slot; p++)
        add_operand(d, &e, p, varies);
    return draw_outputs(d, &e.job, varies, varies ? 8 * most : INT64_MAX) == OPD_OK
               ? e.job
               : (struct job){0};
}
