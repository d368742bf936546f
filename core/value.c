#include "value.h"

#include "../util/abi.h"
#include "suggestion.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool holds_floats(const opd_attr *attr)
{
    return attr->type == OPD_ATTR_FLOAT || attr->type == OPD_ATTR_FLOATS;
}

/* Checks the `count` numbers that the draft holds, and makes them its value. */
static opd_status finish(struct draft *draft, const opd_attr *attr, int count)
{
    if (count != 1 && attr->type != OPD_ATTR_INTS && attr->type != OPD_ATTR_FLOATS)
        return invalid("takes one value, not %d", count);
    const int64_t min = attr->type == OPD_ATTR_BOOL ? 0 : attr->min;
    const int64_t max = attr->type == OPD_ATTR_BOOL ? 1 : attr->max;
    for (int i = 0; i < count; i++) {
        if (holds_floats(attr) && isnan(draft->floats[i]))
            return invalid("NaN is not allowed");
        if (!holds_floats(attr) && (min || max) && (draft->ints[i] < min || draft->ints[i] > max))
            return invalid("%" PRId64 " is not between %" PRId64 " and %" PRId64, draft->ints[i],
                           min, max);
    }
    draft->value =
        (opd_value){.size = sizeof(opd_value),
                    .count = count,
                    .number = holds_floats(attr) ? draft->floats[0] : (double)draft->ints[0]};
    if (holds_floats(attr))
        draft->value.floats = draft->floats;
    else
        draft->value.ints = draft->ints;
    return OPD_OK;
}

static opd_status read_choice(const char *const *choices, const char *text, int64_t *index)
{
    for (*index = 0; choices[*index]; ++*index)
        if (strcasecmp(choices[*index], text) == 0)
            return OPD_OK;
    struct label all = {""};
    for (int i = 0; choices[i]; i++)
        label_list_add(&all, choices[i]);
    return invalid("'%s' is not one of %s", text, all.text);
}

/* strtod with a decimal point, whatever the application's locale. */
static double read_float(const char *text, char **end)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t previous = uselocale(plain);
    const double value = strtod(text, end);
    uselocale(previous);
    if (plain)
        freelocale(plain);
    return value;
}

static opd_status read_numbers(struct draft *draft, const opd_attr *attr, const char *text)
{
    const char *at = text;
    for (int count = 0; count < MAX_VALUES;) {
        char *end = NULL;
        errno = 0;
        if (holds_floats(attr))
            draft->floats[count] = read_float(at, &end);
        else
            draft->ints[count] = strtoll(at, &end, 10);
        const bool found = end != at;
        if (errno == ERANGE && (!holds_floats(attr) || isinf(draft->floats[count])))
            return invalid("'%s' is too large", text);
        while (isspace((unsigned char)*end))
            end++;
        if (!found || (*end && *end != ','))
            return invalid("cannot read '%s' as %s", text,
                           holds_floats(attr) ? "a number" : "a whole number");
        count++;
        if (!*end)
            return finish(draft, attr, count);
        at = end + 1;
    }
    return invalid("takes at most %d values", MAX_VALUES);
}

opd_status draft_from_text(struct draft *draft, const opd_attr *attr, const char *text)
{
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    switch (attr->type) {
    case OPD_ATTR_TEXT:
        draft->value = (opd_value){.size = sizeof(opd_value), .count = 1, .text = text};
        return OPD_OK;
    case OPD_ATTR_BOOL:
        TRY(read_choice(truths, text, draft->ints));
        draft->ints[0] %= 2;
        return finish(draft, attr, 1);
    case OPD_ATTR_CHOICE:
        TRY(read_choice(attr->choices, text, draft->ints));
        return finish(draft, attr, 1);
    default:
        return read_numbers(draft, attr, text);
    }
}

opd_status draft_from_numbers(struct draft *draft, const opd_attr *attr, int count,
                              const int64_t *ints, const double *floats)
{
    if (attr->type == OPD_ATTR_TEXT || attr->type == OPD_ATTR_CHOICE)
        return invalid("takes a word, not numbers");
    if (!ints && !floats)
        return invalid("the values are NULL");
    if (count < 1 || count > MAX_VALUES)
        return invalid("takes 1 to %d values, not %d", MAX_VALUES, count);
    if (floats && !holds_floats(attr))
        return invalid("takes whole numbers");
    for (int i = 0; i < count; i++) {
        if (holds_floats(attr))
            draft->floats[i] = floats ? floats[i] : (double)ints[i];
        else
            draft->ints[i] = ints ? ints[i] : 0;
    }
    return finish(draft, attr, count);
}

struct span value_contents(const opd_value *value)
{
    if (value->text)
        return (struct span){value->text, strlen(value->text) + 1};
    if (value->floats)
        return (struct span){value->floats, (size_t)value->count * sizeof(double)};
    return (struct span){value->ints, (size_t)value->count * sizeof(int64_t)};
}

opd_value value_moved(const opd_value *value, void *memory)
{
    const struct span contents = value_contents(value);
    if (contents.start)
        memcpy(memory, contents.start, contents.bytes);
    return (opd_value){.size = sizeof(opd_value),
                       .count = value->count,
                       .ints = value->ints ? memory : NULL,
                       .floats = value->floats ? memory : NULL,
                       .text = value->text ? memory : NULL,
                       .number = value->number};
}

const opd_value *value_keep(const opd_value *value, struct arena *arena)
{
    opd_value *copy = arena_allocate(arena, sizeof *copy + value_contents(value).bytes);
    if (copy)
        *copy = value_moved(value, copy + 1);
    return copy;
}

static opd_status read_preset(const opd_attr *attr, struct draft *preset)
{
    if (!attr->name || (unsigned)attr->type > OPD_ATTR_TEXT ||
        (attr->type == OPD_ATTR_CHOICE && !attr->choices))
        return invalid("an attribute or option lacks its name, type or choices");
    preset->value = (opd_value){.size = sizeof(opd_value)};
    if (attr->preset && draft_from_text(preset, attr, attr->preset) != OPD_OK)
        return invalid("the preset of %s: %s", attr->name, opd_last_error());
    return OPD_OK;
}

opd_status attrs_import(const opd_attr *const *theirs, struct arena *arena, struct list *attrs,
                        struct list *presets)
{
    for (; theirs && *theirs; theirs++) {
        if (attrs->count == MAX_ATTRS)
            return invalid("more than %d attributes or options are declared", MAX_ATTRS);
        opd_attr *attr = arena_allocate(arena, sizeof *attr);
        if (!attr)
            return OPD_OUT_OF_MEMORY;
        copy_sized(attr, sizeof *attr, *theirs);
        struct draft preset;
        TRY(read_preset(attr, &preset));
        const opd_value *kept = value_keep(&preset.value, arena);
        if (!kept)
            return OPD_OUT_OF_MEMORY;
        TRY(list_add(attrs, arena, attr));
        TRY(list_add(presets, arena, kept));
    }
    return OPD_OK;
}

int attrs_find(const struct list *attrs, const char *name, struct label *hint)
{
    for (int i = 0; i < attrs->count; i++)
        if (strcmp(((const opd_attr *)attrs->items[i])->name, name) == 0)
            return i;
    struct suggestion suggestion = {.typed = name};
    FOR_EACH (const opd_attr, attr, attrs)
        suggestion_offer(&suggestion, attr->name);
    *hint = suggestion_hint(&suggestion);
    return -1;
}
