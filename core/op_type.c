#include "op_type.h"

#include "../util/abi.h"
#include "axes.h"
#include "value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static opd_status import_slots(struct arena *arena, const opd_slot *const *theirs,
                               struct list *slots, uint32_t *all_flags)
{
    for (; *theirs; theirs++) {
        opd_slot *slot = arena_allocate(arena, sizeof *slot);
        if (!slot)
            return OPD_OUT_OF_MEMORY;
        copy_sized(slot, sizeof *slot, *theirs);
        if (!slot->name)
            return invalid("a slot lacks its size or name");
        *all_flags |= slot->flags;
        TRY(list_add(slots, arena, slot));
    }
    return OPD_OK;
}

static opd_status check_chain(const struct op_type *type)
{
    enum { MOST_LINKS = 16 };
    const opd_link *const *links = type->schema.chain;
    const int count = count_pointers(links);
    if (count < 1 || count > MOST_LINKS || type->outputs.count != 1)
        return invalid("operator '%s' has a chain, so it needs 1 to %d links and one output",
                       type->schema.name, MOST_LINKS);
    for (int i = 0; i < count; i++)
        if (links[i]->size < offsetof(opd_link, attrs) + sizeof links[i]->attrs || !links[i]->op ||
            !links[i]->inputs || !links[i]->result || !links[i]->attrs)
            return invalid("link %d of operator '%s' lacks its size or one of its four texts", i,
                           type->schema.name);
    return OPD_OK;
}

static opd_status check_schema(const struct op_type *type)
{
    const opd_schema *schema = &type->schema;
    if (!type->inputs.count || !type->outputs.count ||
        type->inputs.count + type->outputs.count > OPD_MAX_SLOTS)
        return invalid("operator '%s' needs an input, an output, and at most %d slots",
                       schema->name, OPD_MAX_SLOTS);
    if (schema->separable_features && (!schema->unfuse || !schema->add_unfused))
        return invalid("operator '%s' has separable features, so it needs .unfuse and .add_unfused",
                       schema->name);
    if (schema->takes_no_kernels && !schema->lower)
        return invalid("operator '%s' takes no kernels, so it needs .lower", schema->name);
    if (((const opd_slot *)type->outputs.items[0])->flags & OPD_SLOT_TRUE_SHAPE)
        return invalid("operator '%s' has a true shape before the output that it is for",
                       schema->name);
    return schema->chain ? check_chain(type) : OPD_OK;
}

opd_status op_type_import(struct op_type *type, struct arena *arena)
{
    uint32_t flags = 0;
    TRY(import_slots(arena, type->schema.inputs, &type->inputs, &flags));
    TRY(import_slots(arena, type->schema.outputs, &type->outputs, &flags));
    TRY(check_schema(type));
    const opd_slot *last = type->inputs.items[type->inputs.count - 1];
    type->input_capacity =
        last->flags & OPD_SLOT_REPEATED ? OPD_MAX_SLOTS - type->outputs.count : type->inputs.count;
    type->least_inputs = type->inputs.count;
    while (type->least_inputs > 1 &&
           slot_at(type, type->least_inputs - 1)->flags & OPD_SLOT_TRAILING)
        type->least_inputs--;

    TRY(attrs_import(type->schema.attrs, arena, &type->attrs, &type->presets));
    type->data_format = flags & OPD_SLOT_IMAGE ? type->attrs.count : -1;
    if (flags & OPD_SLOT_IMAGE)
        TRY(attrs_import(data_format_attr, arena, &type->attrs, &type->presets));
    type->filter_format = flags & OPD_SLOT_FILTER ? type->attrs.count : -1;
    if (flags & OPD_SLOT_FILTER)
        TRY(attrs_import(filter_format_attr, arena, &type->attrs, &type->presets));
    return OPD_OK;
}

/* A kernel reads a choice by its index, so those must be in the same order too. */
static bool same_attr(const opd_attr *a, const opd_attr *b)
{
    bool same = !strcmp(a->name, b->name) && a->type == b->type && a->min == b->min &&
                a->max == b->max &&
                !strcmp(a->preset ? a->preset : "", b->preset ? b->preset : "") &&
                count_pointers(a->choices) == count_pointers(b->choices);
    for (int i = 0; same && a->choices && b->choices && a->choices[i]; i++)
        same = !strcmp(a->choices[i], b->choices[i]);
    return same;
}

bool op_type_repeats(const struct op_type *type, const struct op_type *other)
{
    const opd_link *const *ours = type->schema.chain, *const *theirs = other->schema.chain;
    bool same = ours && theirs && count_pointers(ours) == count_pointers(theirs) &&
                !type->schema.params_size && type->inputs.count == other->inputs.count &&
                type->attrs.count == other->attrs.count;
    for (int i = 0; same && ours[i]; i++)
        same = !strcmp(ours[i]->op, theirs[i]->op) && !strcmp(ours[i]->attrs, theirs[i]->attrs) &&
               !strcmp(ours[i]->inputs, theirs[i]->inputs) &&
               !strcmp(ours[i]->result, theirs[i]->result);
    for (int i = 0; same && i < type->inputs.count; i++) {
        const opd_slot *a = type->inputs.items[i], *b = other->inputs.items[i];
        same = !strcmp(a->name, b->name) && a->flags == b->flags;
    }
    for (int i = 0; same && i < type->attrs.count; i++)
        same = same_attr(type->attrs.items[i], other->attrs.items[i]);
    return same;
}

int attr_find(const struct op_type *type, const char *name)
{
    struct label hint;
    const int index = attrs_find(&type->attrs, name, &hint);
    if (index < 0)
        opd_fail(OPD_INVALID_ARGUMENT, "%s: unknown attribute '%s'%s", type->name, name, hint.text);
    return index;
}

const opd_slot *slot_at(const struct op_type *type, int index)
{
    if (index >= type->input_capacity)
        return type->outputs.items[index - type->input_capacity];
    return type->inputs.items[index < type->inputs.count ? index : type->inputs.count - 1];
}

struct label slot_label(const struct op_type *type, int index)
{
    const opd_slot *slot = slot_at(type, index);
    if (slot->flags & OPD_SLOT_REPEATED)
        return label("%s%d", slot->name, index - (type->inputs.count - 1));
    struct label name; /* Plans ask for it often, so no printf, and no clearing. */
    name.text[0] = '\0';
    label_add(&name, slot->name);
    return name;
}

/* The N in a name that is STEM followed by N, or -1. */
static long repetition(const char *name, const char *stem)
{
    const size_t length = strlen(stem);
    if (strncmp(name, stem, length) != 0 || !isdigit((unsigned char)name[length]))
        return -1;
    char *end = NULL;
    const long number = strtol(name + length, &end, 10);
    return *end ? -1 : number;
}

int slot_find(const struct op_type *type, const char *name)
{
    const int count = type->input_capacity + type->outputs.count;
    for (int i = 0; i < count; i++) {
        const opd_slot *slot = slot_at(type, i);
        if (slot->flags & OPD_SLOT_REPEATED
                ? repetition(name, slot->name) == i - type->inputs.count + 1
                : strcmp(name, slot->name) == 0)
            return i;
    }
    struct label all = {""};
    for (int i = 0; i < count; i++)
        if (i < type->inputs.count || i >= type->input_capacity)
            label_list_add(&all, slot_label(type, i).text);
        else if (i == type->input_capacity - 1)
            append(all.text, sizeof all.text, " to %s", slot_label(type, i).text);
    opd_fail(OPD_INVALID_ARGUMENT, "%s: unknown slot '%s'; it has %s", type->schema.name, name,
             all.text);
    return -1;
}

struct label features_label(const struct op_type *type, uint64_t features)
{
    struct label names = {""};
    for (int bit = 0; bit < 64; bit++) {
        if (!(features >> bit & 1))
            continue;
        const char *name = type->schema.feature_name ? type->schema.feature_name(bit) : NULL;
        label_list_add(&names, name ? name : label("feature %d", bit).text);
    }
    return names;
}
