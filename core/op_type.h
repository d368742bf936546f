/* An operator as the registry has it: its schema, slots, attributes, kernels and order. */
#ifndef OP_TYPE_H
#define OP_TYPE_H

#include "../util/label.h"
#include "../util/list.h"

struct backend;
struct lowering;

/* What a built-in operator knows beyond its schema. */
struct op_rules {
    const struct backend *owner; /* The plugin that registered it; NULL for a built-in one. */
    /* It came after the first release, when a plugin may already have had its name. If one does,
     * that keeps the name, and this becomes opdock_NAME. */
    bool yields_name;
    const void *params;          /* What `infer` starts from, instead of zeros. */
    uint64_t implied_features;   /* Its kernels have these without saying so. */
    uint64_t separable_features; /* Steps can make up for these. */
    uint64_t updating_features;  /* With these, a kernel reads its outputs too. */
    /* The last few, which problems count only if they are filled. Plugins from before those slots
     * thus see the input_count that they know. */
    int uncounted_inputs;
    bool borrows_kernels; /* It is lowered to other operators, so it can have none of its own. */
    bool is_conversion;   /* Its kernels take tensors as they are. */
    /* The parameters in words, the same however the attributes gave them. */
    struct label (*describe)(const void *params);
    const struct lowering *lowering; /* For the planner. NULL if one kernel always does it all. */
};

struct op_type {
    opd_schema schema;
    struct op_rules rules;
    struct list inputs, outputs;    /* opd_slot */
    struct list attrs, presets;     /* opd_attr, and an opd_value for each */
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

/* Slots are numbered inputs first, and outputs from input_capacity. -1 comes with a message. */
int slot_find(const struct op_type *type, const char *name);
const opd_slot *slot_at(const struct op_type *type, int index);
struct label slot_label(const struct op_type *type, int index);

struct label features_label(const struct op_type *type, uint64_t features);

#endif
