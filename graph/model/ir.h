/* A network for one set of shapes, in opdock's own operators. It exists only while that is
 * prepared: the importer builds it, the passes rewrite it, and the schedule turns it into plans. */
#ifndef GRAPH_MODEL_IR_H
#define GRAPH_MODEL_IR_H

#include "constants.h"

/* As in a descriptor. A count of 0 is none. */
struct quantization {
    int64_t count;
    int axis;
    const float *scales;
    const int32_t *zero_points;
};

struct value {
    opd_desc desc;         /* Row-major until it is scheduled, unless it is a constant or input. */
    struct node *producer; /* NULL for a constant or an input. */
    struct blob *blob;     /* For a constant. */
    ptrdiff_t offset;      /* In bytes, into the blob or the buffer. */
    bool per_shape;        /* A constant that would differ for other inputs. */
    int readers;

    /* With this, its integers stand for real numbers. The file's own tensors never have it. */
    struct quantization quantization;
    struct value *stored; /* For floats: a quantized value that stands for the very same numbers. */

    struct value *half; /* For f32: the f16 or bf16 value that it was widened from, or NULL. */

    /* If it is `unpadded` with zeros around it: before and after each axis. */
    struct value *unpadded;
    const int64_t (*padding)[2];

    /* For the schedule: */
    struct buffer *buffer;
    int last_read;     /* The number of the last node that reads it, or a view of it. */
    struct node *home; /* The concatenation or output that reads it last. */
    int64_t home_start;
    bool at_home; /* It was written there, and needs no copy. */
};

/* One of `text`, `ints` and `floats` is set. */
struct attr {
    struct attr *next;
    const char *name, *text;
    int count;
    int64_t *ints;
    double *floats;
};

enum node_kind {
    COMPUTE, /* An operator, whose inputs and outputs are by slot. */
    REMAP,
    RESHAPE,
    CONCAT,
    OUTPUT /* Its result is the caller's memory. */
};

struct node {
    enum node_kind kind;
    const char *name, *sources;
    int input_count, output_count;
    struct value **inputs, **outputs; /* NULL in an empty slot. */
    bool removed;

    const char *op;
    bool foreign;   /* The file named the operator itself, so no pass knows its form. */
    bool keeps_f32; /* It stands for several nodes, and the user has kept one of them in f32. */
    struct attr *attrs;
    const char *remark; /* For `explain`. */

    const struct remap *remap;
    int axis; /* Of a concatenation. */
};

struct graph {
    struct scope *scope;
    struct list nodes;          /* Each comes after those that it reads. */
    const char *name, *sources; /* For the nodes that are added next. */
    const char *backends;       /* The caller's list, or NULL. */
    size_t fold_budget;         /* The bytes that folded nodes may still take. Others run. */
    size_t table_budget;        /* The same for constants that no node could compute at a run. */

    /* The model's, for constants that all its networks share. */
    struct derived *derived;
    struct scope *model_scope;
    const struct list *precisions;
    bool per_shape;   /* The constants that are made now would differ for other inputs. */
    bool scales_vary; /* So would a scale or zero point. */

    int64_t unroll_budget;   /* The nodes that loops may still repeat. Below 0, it has run out. */
    struct value *noise_key; /* For `random`. It differs at each run. */
    int64_t noise_streams;
};

static inline bool is_constant(const struct value *value)
{
    return value->blob != NULL;
}

static inline struct node *node_at(const struct graph *g, int index)
{
    return g->nodes.items[index];
}

/* ---- ir.c ---- */

/* It takes the descriptor's type, shape and quantization. */
struct value *value_new(struct graph *g, const opd_desc *desc);
/* A constant, and its memory to fill in. */
struct value *constant_new(struct graph *g, const opd_desc *desc, void **data);
/* One that an importer works out from shapes. It counts against the limit on constants. */
struct value *constant_table(struct graph *g, const opd_desc *desc, void **data);
/* An infinite number is an integer type's largest or smallest. */
struct value *constant_scalar(struct graph *g, opd_dtype dtype, double number);
/* `index` counts in row-major order. The first takes integers alone. */
int64_t constant_int(const struct value *value, int64_t index);
double constant_float(const struct value *value, int64_t index);

/* With room for `inputs` and one output, and not yet in the graph. */
struct node *node_new(struct graph *g, enum node_kind kind, int inputs);
struct node *node_of(struct graph *g, const char *op, struct value *first, struct value *second);
/* The slot may be past those that it has room for. */
void set_input(struct graph *g, struct node *node, int slot, struct value *value);
void set_text(struct graph *g, struct node *node, const char *name, const char *text);
void set_ints(struct graph *g, struct node *node, const char *name, int count, const int64_t *ints);
void set_floats(struct graph *g, struct node *node, const char *name, int count,
                const double *floats);
void set_int(struct graph *g, struct node *node, const char *name, int64_t value);
void set_float(struct graph *g, struct node *node, const char *name, double value);
/* NULL if it is not set. */
struct attr *node_attr(const struct node *node, const char *name);

/* Gives it one output for each of `descs`, from the second on. A NULL leaves a slot empty. */
void add_outputs(struct graph *g, struct node *node, int count, const opd_desc *const *descs);
/* Adds the node, or runs it now if its inputs are constant, and returns its first output. */
struct value *node_emit(struct graph *g, struct node *node, const opd_desc *result);

/* Another node like it, with the same inputs, and not yet in the graph. */
struct node *node_copy(struct graph *g, const struct node *node);

/* ---- stored.c ---- */

opd_desc quantized(const opd_desc *desc, const struct quantization *quantization);
/* Its descriptor with its quantization. */
opd_desc desc_of(const struct value *value);
/* `shape`, with the type and quantization of `model`. */
opd_desc stored_like(const opd_desc *shape, const struct value *model);
bool stored_alike(const struct value *a, const struct value *b);
/* Whether it is u8 or s8 with one scale, or one for each index along `axis`. False for NULL. */
bool is_bytes(const struct value *value, int axis);
enum { PER_TENSOR = -1 };

/* The same integers, read another way. */
struct value *with_quantization(struct graph *g, struct value *x, const struct quantization *q);
/* Whether it is such a change and no more. */
bool is_alias(const struct node *node);
/* To f32, from a value that has a quantization. */
struct value *dequantized(struct graph *g, struct value *x);
/* From f32, to the type and quantization of `model`. */
struct value *quantized_like(struct graph *g, struct value *x, const struct value *model);

/* Whether each output is one of the inputs, chosen in a way that quantizing would not change. */
bool only_picks(const struct node *node);
/* Gives the output of such a node a `stored`, if its inputs have theirs. */
void carry_stored(struct graph *g, const struct node *node);

/* ---- fold.c ---- */

/* Makes the node's outputs constants. False if it has to wait until the network runs. */
bool fold(struct graph *g, const struct node *node);

/* ---- evaluate.c ---- */

/* Runs a node whose inputs are constant. */
void evaluate(opd_context *context, const struct node *node, void *const *results);

/* ---- precision.c ---- */

/* It is the name itself, or a shell pattern for it. */
bool name_matches(const char *name, const char *pattern);
/* 0 for the context's. */
opd_dtype precision_of(const struct graph *g, const struct node *node);

/* ---- recipes.c ---- */

/* The model's blob for the node's one result, if that follows from weights alone. Otherwise NULL.
 */
struct blob *recipe_for(struct graph *g, const struct node *node);

/* ---- bind.c: from a node to an op ---- */

/* NULL if the context has none of that name. */
const opd_op_info *find_op(const opd_context *context, const char *name);
/* A built-in operator has another name if a plugin has taken its own. */
const opd_op_info *op_of(const opd_context *context, const struct node *node);
struct text input_slot(const opd_op_info *info, int index);
/* Sets the attributes, and describes the inputs. */
void bind_node(opd_op *op, const opd_op_info *info, const struct node *node);
/* The part of a concatenation that starts at `start` along `axis`. Returns its offset. */
ptrdiff_t concat_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start);

#endif
