/* Nodes and values in a form that outlives the import. Each size is a slot of the size program, so
 * one frozen node can be planned for any inputs that pass the guards. Nothing changes them later,
 * so threads share them. */
#pragma once

#include "ir.h"

struct frozen_value {
    opd_dtype dtype;
    int rank;
    int dims[OPD_MAX_RANK];
    struct quantization quantization;
    opd_weights *weights; /* For a constant that an operator reads. */

    /* Only in a blueprint: */
    int number;
    opd_layout layout; /* OPD_ANY leaves it to the node that writes the value. */
    enum { COMPUTED, GIVEN_INPUT, NOISE, STORED, KNOWN } source;
    size_t weight_bytes;
    const opd_desc *view;       /* Of a stored constant. */
    const char *data;           /* Its first element, if a view or a copy reads it. */
    const int *elements;        /* The slots of a known value. */
    int readers, image_readers; /* The second counts layers with weights, which want a layout. */
    int last_read;              /* The number of the last node that reads it or a view of it. */
    const struct frozen_node *home; /* The concatenation or output that it may be written into. */
    int home_start;                 /* The slot of its place along the axis of that. */
};

struct frozen_node {
    enum node_kind kind;
    const char *name, *sources, *remark;
    int input_count, output_count;
    struct frozen_value **inputs, **outputs; /* NULL in an empty slot. */

    const opd_op_info *op;
    const struct attr *attrs;
    bool has_open_attrs, is_foreign;
    opd_dtype precision;

    const struct remap *remap;
    int starts[OPD_MAX_RANK];
    int axis;

    /* Only in a blueprint: */
    int first_plan; /* Its plans are numbered from here on. */
    int family;     /* Nodes that differ in nothing but their sizes have the same. A copy's is 0. */
    uint64_t in_place; /* A bit for each input that its first output may replace. */
    bool is_cast, is_static;
};

/* These two copy to the blueprint's scope. The second leaves the inputs and outputs NULL. */
struct frozen_value *freeze_value(struct graph *g, const struct value *value);
struct frozen_node freeze_node(struct graph *g, const struct node *node);
/* The handle for a constant. It is the model's, so that all imports share its packings, unless the
 * constant follows from sizes. */
opd_weights *weights_of(struct graph *g, const struct value *value);

/* Row-major, and with no quantization. It refuses a shape that is past the limits. */
opd_desc frozen_desc(const struct frozen_value *value, const int64_t *sizes);
int64_t frozen_count(const struct frozen_value *value, const int64_t *sizes);
/* The slots of a known value's elements, and what they hold as a row-major tensor at `to`. */
const int *freeze_elements(struct graph *g, const struct value *value);
void *write_elements(const struct frozen_value *value, const int64_t *sizes, void *to);

/* One frozen node at one set of sizes. Descriptors go by slot, and have no quantization. */
struct posing {
    const struct frozen_node *node;
    const int64_t *sizes;
    const opd_desc *const *inputs, *const *outputs; /* Those of weights are not read. */
};

/* The op belongs to the scope. */
opd_op *posed_op(struct scope *scope, const struct posing *posing);
