/* An operator as the registry has it: its schema, slots, attributes, kernels and order. */
#ifndef OP_TYPE_H
#define OP_TYPE_H

#include "util/label.h"
#include "util/list.h"

struct builder;
struct offer;
struct problem;
struct ini_entry;

/* What a built-in operator knows beyond its schema. */
struct op_rules {
    bool is_foreign;             /* A plugin registered it. */
    const void *params;          /* What `infer` starts from, instead of zeros. */
    uint64_t implied_features;   /* Its kernels have these without saying so. */
    uint64_t separable_features; /* Steps can make up for these. */
    uint64_t updating_features;  /* With these, a kernel reads its outputs too. */
    bool borrows_kernels; /* `lower` poses only other operators, so it can have none of its own. */
    bool is_conversion;   /* Its kernels take tensors as they are. */
    /* The parameters in words, the same however the attributes gave them. */
    struct label (*describe)(const void *params);
    /* Stands in for select_kernel, where a problem may take several kernels. */
    opd_status (*lower)(struct builder *builder, struct problem *problem, const char *purpose);
    /* Rewrites `part`, a copy of the problem, to do without the `missing` features. */
    opd_status (*narrow)(struct arena *arena, struct problem *part, uint64_t missing);
    /* Adds the steps that do `whole`, where the offer's kernel does its part. */
    opd_status (*surround)(struct builder *builder, struct problem *whole, struct offer *offer);
};

struct op_type {
    opd_schema schema;
    struct op_rules rules;
    struct list inputs, outputs;    /* opd_slot */
    struct list attrs, presets;     /* opd_attr, and an opd_value for each */
    int input_capacity;             /* Above inputs.count if the last one repeats. */
    int data_format, filter_format; /* Positions in `attrs`, or -1. */

    struct list kernels; /* struct kernel: its own, then those of the more general operator. */
    struct list order;   /* struct preference */
    const struct ini_entry *priority_line;
    opd_op_info info;
};

/* Fills in the slots and attributes from `type->schema`. */
opd_status op_type_import(struct op_type *type, struct arena *arena);

/* Slots are numbered inputs first, and outputs from input_capacity. -1 comes with a message. */
int slot_find(const struct op_type *type, const char *name);
const opd_slot *slot_at(const struct op_type *type, int index);
struct label slot_label(const struct op_type *type, int index);

struct label features_label(const struct op_type *type, uint64_t features);

#endif
