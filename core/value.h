/* Typed values of operator attributes and ini options. */
#ifndef CORE_UTIL_VALUE_H
#define CORE_UTIL_VALUE_H

#include "../util/label.h"
#include "../util/list.h"

enum { MAX_VALUES = 64, MAX_ATTRS = 32 };

/* A value under construction: it points into itself, so it is not copied. */
struct draft {
    opd_value value;
    union {
        int64_t ints[MAX_VALUES];
        double floats[MAX_VALUES];
    };
};

/* These check the value against `attr`. Their messages do not name it. */
opd_status draft_from_text(struct draft *draft, const opd_attr *attr, const char *text);
/* Takes either `ints` or `floats`. */
opd_status draft_from_numbers(struct draft *draft, const opd_attr *attr, int count,
                              const int64_t *ints, const double *floats);

/* What a value points to, as bytes. */
struct span {
    const void *start;
    size_t bytes;
};

struct span value_contents(const opd_value *value);
/* The same value, pointing to a copy of its contents at `memory`. */
opd_value value_moved(const opd_value *value, void *memory);
/* A copy in the arena, or NULL. */
const opd_value *value_keep(const opd_value *value, struct arena *arena);

/* Copies declarations from across the boundary, and reads their presets. */
opd_status attrs_import(const opd_attr *const *theirs, struct arena *arena, struct list *attrs,
                        struct list *presets);
/* The position of `name`, or -1 and a hint. */
int attrs_find(const struct list *attrs, const char *name, struct label *hint);

#endif
