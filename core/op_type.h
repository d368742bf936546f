/* An operator as the registry has it: its schema, slots, attributes, kernels and order. */
#pragma once

#include "../util/label.h"
#include "../util/list.h"

struct op_type {
    opd_schema schema;
    const char
        *name; /* What callers ask for: the schema's, or OWNER:NAME if another has taken that. */
    /* The struct backend that defined it, and others that declared the same fusion. A standard
     * operator has none. */
    struct list owners;
    struct list inputs, outputs;    /* opd_slot */
    struct list attrs, presets;     /* opd_attr, and an opd_value for each */
    int least_inputs;               /* Below inputs.count if the last ones are trailing. */
    int input_capacity;             /* Above inputs.count if the last one repeats. */
    int data_format, filter_format; /* Positions in `attrs`, or -1. */

    struct list kernels;      /* struct kernel: its own, then those of the more general operator. */
    struct list order;        /* struct preference */
    const char *order_origin; /* The line of the ini file that gave it, in words. */
    opd_op_info info;
};

/* Fills in the slots and attributes from `type->schema`. */
opd_status op_type_import(struct op_type *type, struct arena *arena);
/* Whether they are one fused operator, so that a kernel written for either serves both. */
bool op_type_repeats(const struct op_type *type, const struct op_type *other);

/* The position of an attribute. -1 comes with a message. */
int attr_find(const struct op_type *type, const char *name);

/* Slots are numbered inputs first, and outputs from input_capacity. -1 comes with a message. */
int slot_find(const struct op_type *type, const char *name);
const opd_slot *slot_at(const struct op_type *type, int index);
struct label slot_label(const struct op_type *type, int index);

struct label features_label(const struct op_type *type, uint64_t features);
