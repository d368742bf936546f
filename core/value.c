#include "value.h"

#include "../util/abi.h"
#include "../util/heap.h"
#include "desc.h"
#include "suggestion.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* One block holds a value and all that it points to. The contents are its numbers, or its strings
 * end to end and then pointers to them, or a descriptor and then the elements. */
struct value {
    opd_value public;
    opd_attr_type type;
    size_t content_bytes, block_bytes; /* The first leaves out the pointers to strings. */
    int64_t count;
    int64_t contents[];
};

static bool holds_floats(opd_attr_type type)
{
    return type == OPD_ATTR_FLOAT || type == OPD_ATTR_FLOATS;
}

/* With zeros for contents, and room for one number even in an empty list. */
static opd_status value_new(const opd_options *heap, const opd_attr *attr, int64_t count,
                            size_t bytes, struct value **value)
{
    const bool is_list = attr->type == OPD_ATTR_INTS || attr->type == OPD_ATTR_FLOATS ||
                         attr->type == OPD_ATTR_TEXTS;
    const bool needs_one = (attr->required || (attr->preset && *attr->preset)) &&
                           !(attr->flags & OPD_ATTR_MAY_BE_EMPTY);
    if (count != 1 && !is_list)
        return invalid("takes one value, not %" PRId64, count);
    if (count < needs_one || count > OPD_MAX_VALUES)
        return invalid("takes %d to %d values, not %" PRId64, needs_one, OPD_MAX_VALUES, count);
    const size_t pointers = attr->type == OPD_ATTR_TEXTS ? (size_t)count + 1 : 0;
    const size_t block = sizeof **value + (bytes / 8 + 1) * 8 + pointers * sizeof(char *);
    *value = heap_allocate(heap, block);
    if (!*value)
        return OPD_OUT_OF_MEMORY;
    memset(*value, 0, block);
    **value = (struct value){{0}, attr->type, bytes, block, count};
    return OPD_OK;
}

/* Points the public members at the contents, once those are written or have moved. */
static opd_value *publish(struct value *value)
{
    opd_value *public = &value->public;
    *public = (opd_value){sizeof *public, (int)value->count, .is_set = true};
    const char *text = (const char *)value->contents;
    if (value->type == OPD_ATTR_TEXT) {
        public->text = text;
    } else if (value->type == OPD_ATTR_TEXTS) {
        const char **texts = (const char **)&value->contents[value->content_bytes / 8 + 1];
        for (int i = 0; i < public->count; text += strlen(text) + 1)
            texts[i++] = text;
        public->texts = texts;
    } else if (value->type == OPD_ATTR_TENSOR) {
        public->tensor = (const opd_desc *)value->contents;
        public->data = public->tensor + 1;
    } else if (holds_floats(value->type)) {
        public->floats = (const double *)value->contents;
        public->number = public->floats[0];
    } else {
        public->ints = value->contents;
        public->number = (double)public->ints[0];
    }
    return public;
}

static opd_status check_numbers(const opd_attr *attr, const opd_value *value)
{
    const int64_t min = attr->type == OPD_ATTR_BOOL ? 0 : attr->min;
    const int64_t max = attr->type == OPD_ATTR_BOOL ? 1 : attr->max;
    for (int i = 0; i < value->count; i++) {
        if (value->floats && isnan(value->floats[i]))
            return invalid("NaN is not allowed");
        if (value->ints && (min || max) && (value->ints[i] < min || value->ints[i] > max))
            return invalid("%" PRId64 " is not between %" PRId64 " and %" PRId64, value->ints[i],
                           min, max);
    }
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

/* With a decimal point, whatever the application's locale. */
static double read_float(const char *text, char **end)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

/* Into an array of `count` int64_t, double or, for a tensor, float. */
static opd_status read_numbers(opd_attr_type type, const char *text, int64_t count, void *numbers)
{
    const bool are_whole = type == OPD_ATTR_INT || type == OPD_ATTR_INTS;
    const char *at = text;
    for (int64_t i = 0; i < count; i++) {
        char *end = NULL;
        errno = 0;
        const double real = are_whole ? 0 : read_float(at, &end);
        if (are_whole)
            ((int64_t *)numbers)[i] = strtoll(at, &end, 10);
        else if (type == OPD_ATTR_TENSOR)
            ((float *)numbers)[i] = (float)real;
        else
            ((double *)numbers)[i] = real;
        const bool found = end != at;
        if ((errno == ERANGE && (are_whole || isinf(real))) ||
            (type == OPD_ATTR_TENSOR && isinf((float)real) && !isinf(real)))
            return invalid("'%.200s' is too large", text);
        while (isspace((unsigned char)*end))
            end++;
        if (!found || (*end && *end != ','))
            return invalid("cannot read '%.200s' as %s", text,
                           are_whole ? "a whole number" : "a number");
        at = end + 1;
    }
    return OPD_OK;
}

/* Leaves the elements at 0 if there is no `data`. */
static opd_status from_tensor(const opd_options *heap, const opd_attr *attr, const opd_desc *theirs,
                              const void *data, struct value **value)
{
    opd_desc desc;
    TRY(desc_import(&desc, theirs, false));
    if (desc.layout != OPD_ROW_MAJOR || desc.place || desc.quant_count)
        return invalid("takes a row-major tensor in host memory, with no scales");
    const size_t bytes = (size_t)desc_extent(&desc).high;
    TRY(value_new(heap, attr, 1, sizeof desc + bytes, value));
    memcpy((*value)->contents, &desc, sizeof desc);
    if (data)
        memcpy((opd_desc *)(*value)->contents + 1, data, bytes);
    return OPD_OK;
}

static opd_status from_text(const opd_options *heap, const opd_attr *attr, const char *text,
                            struct value **value)
{
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int64_t count = *text || attr->type == OPD_ATTR_INT || attr->type == OPD_ATTR_FLOAT;
    for (const char *comma = text; (comma = strchr(comma, ',')); comma++)
        count++;
    switch (attr->type) {
    case OPD_ATTR_TEXT:
    case OPD_ATTR_TEXTS:
        TRY(value_new(heap, attr, attr->type == OPD_ATTR_TEXT ? 1 : count, strlen(text) + 1,
                      value));
        for (char *to = (char *)(*value)->contents; *text; text++, to++)
            if (*text != ',' || attr->type == OPD_ATTR_TEXT)
                *to = *text;
        return OPD_OK;
    case OPD_ATTR_BOOL:
    case OPD_ATTR_CHOICE:
        TRY(value_new(heap, attr, 1, sizeof(int64_t), value));
        TRY(read_choice(attr->type == OPD_ATTR_BOOL ? truths : attr->choices, text,
                        (*value)->contents));
        if (attr->type == OPD_ATTR_BOOL)
            (*value)->contents[0] %= 2;
        return OPD_OK;
    case OPD_ATTR_TENSOR:
        TRY(from_tensor(heap, attr, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, count), NULL, value));
        return read_numbers(attr->type, text, count, (opd_desc *)(*value)->contents + 1);
    default:
        TRY(value_new(heap, attr, count, (size_t)count * sizeof(int64_t), value));
        return read_numbers(attr->type, text, count, (*value)->contents);
    }
}

static opd_status from_numbers(const opd_options *heap, const opd_attr *attr,
                               const struct given *given, struct value **value)
{
    if (given->floats && !holds_floats(attr->type))
        return invalid("takes whole numbers");
    TRY(value_new(heap, attr, given->count, (size_t)given->count * sizeof(int64_t), value));
    double *floats = (double *)(*value)->contents;
    for (int i = 0; i < given->count; i++)
        if (holds_floats(attr->type))
            floats[i] = given->floats ? given->floats[i] : (double)given->ints[i];
        else
            (*value)->contents[i] = given->ints[i];
    return OPD_OK;
}

static opd_status from_texts(const opd_options *heap, const opd_attr *attr,
                             const struct given *given, struct value **value)
{
    size_t bytes = 0;
    for (int i = 0; i < given->count; bytes += strlen(given->texts[i++]) + 1)
        if (!given->texts[i])
            return invalid("value %d is NULL", i);
    TRY(value_new(heap, attr, given->count, bytes, value));
    char *to = (char *)(*value)->contents;
    for (int i = 0; i < given->count; i++)
        to = stpcpy(to, given->texts[i]) + 1;
    return OPD_OK;
}

static opd_status fill(const opd_options *heap, const opd_attr *attr, const struct given *given,
                       struct value **value)
{
    const bool takes_word = attr->type == OPD_ATTR_TEXT || attr->type == OPD_ATTR_CHOICE;
    if (given->text)
        return from_text(heap, attr, given->text, value);
    if (given->tensor && attr->type == OPD_ATTR_TENSOR) {
        TRY(from_tensor(heap, attr, given->tensor, given->data, value));
        return given->data || !opd_element_count(given->tensor) ? OPD_OK : invalid("data is NULL");
    }
    if (given->texts && attr->type == OPD_ATTR_TEXTS)
        return from_texts(heap, attr, given, value);
    if ((given->ints || given->floats) && attr->type <= OPD_ATTR_BOOL)
        return from_numbers(heap, attr, given, value);
    return invalid("takes %s, not %s",
                   takes_word                      ? "a word"
                   : attr->type == OPD_ATTR_TEXTS  ? "a list of words"
                   : attr->type == OPD_ATTR_TENSOR ? "a tensor"
                                                   : "numbers",
                   given->tensor  ? "a tensor"
                   : given->texts ? "a list of words"
                                  : "numbers");
}

opd_status value_make(const opd_options *heap, const opd_attr *attr, const struct given *given,
                      opd_value **value)
{
    struct value *made = NULL;
    opd_status status = fill(heap, attr, given, &made);
    if (status == OPD_OK)
        status = check_numbers(attr, *value = publish(made));
    if (status != OPD_OK)
        heap_release(heap, made);
    return status;
}

opd_status value_parse(struct arena *arena, const opd_attr *attr, const char *text,
                       const opd_value **value)
{
    opd_value *made = NULL;
    const opd_status status = value_make(arena->heap, attr, &(struct given){.text = text}, &made);
    arena->failed |= status == OPD_OUT_OF_MEMORY;
    TRY(status);
    *value = value_keep(made, arena);
    heap_release(arena->heap, made);
    return *value ? OPD_OK : OPD_OUT_OF_MEMORY;
}

const opd_value *value_keep(const opd_value *value, struct arena *arena)
{
    struct value *copy = arena_copy(arena, value, ((const struct value *)value)->block_bytes);
    return copy ? publish(copy) : NULL;
}

struct span value_contents(const opd_value *value)
{
    const struct value *whole = (const struct value *)value;
    return (struct span){&whole->count, sizeof whole->count + whole->content_bytes};
}

static opd_status read_preset(struct arena *arena, const opd_attr *attr, const opd_value **preset)
{
    static const opd_value not_set = {sizeof not_set, .is_set = false};
    if (!attr->name || (unsigned)attr->type > OPD_ATTR_TENSOR ||
        (attr->type == OPD_ATTR_CHOICE && !attr->choices))
        return invalid("an attribute or option lacks its name, type or choices");
    *preset = &not_set;
    const opd_status status =
        attr->preset ? value_parse(arena, attr, attr->preset, preset) : OPD_OK;
    return status ? fail(status, "the preset of %s: %s", attr->name, opd_last_error()) : OPD_OK;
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
        const opd_value *preset = NULL;
        TRY(read_preset(arena, attr, &preset));
        TRY(list_add(attrs, arena, attr));
        TRY(list_add(presets, arena, preset));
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
