/* Typed values of operator attributes and ini options. */
#pragma once

#include "../util/label.h"
#include "../util/list.h"

enum { MAX_ATTRS = 32 };

/* A value as a caller gives it: `text`, or `count` of one kind, or a tensor. */
struct given {
    const char *text;
    int count;
    const int64_t *ints;
    const double *floats;
    const char *const *texts;
    const opd_desc *tensor;
    const void *data;
};

/* Checks it against `attr`, which the message does not name. `*value` is for heap_release. */
opd_status value_make(const opd_options *heap, const opd_attr *attr, const struct given *given,
                      opd_value **value);
/* The same from text, in an arena. */
opd_status value_parse(struct arena *arena, const opd_attr *attr, const char *text,
                       const opd_value **value);
/* A copy of one of those in the arena, or NULL. */
const opd_value *value_keep(const opd_value *value, struct arena *arena);

struct span {
    const void *start;
    size_t bytes;
};

/* Bytes that are the same for two values of one attribute only if the values are. */
struct span value_contents(const opd_value *value);

/* Copies declarations from across the boundary, and reads their presets. */
opd_status attrs_import(const opd_attr *const *theirs, struct arena *arena, struct list *attrs,
                        struct list *presets);
/* The position of `name`, or -1 and a hint. */
int attrs_find(const struct list *attrs, const char *name, struct label *hint);
