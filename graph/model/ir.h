/* A network for one set of shapes, in opdock's own operators. It exists only while that is
 * prepared: the importer builds it, the passes rewrite it, and the schedule turns it into plans. */
#pragma once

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

    /* Makes its integers stand for real numbers. The file's own tensors never have one. */
    struct quantization quantization;
    struct value *stored; /* For floats: a quantized value that stands for the very same numbers. */

    struct value *half; /* For f32: the f16 or bf16 value that it was widened from, or NULL. */

    /* For a result of Pad with zeros: its input, and the zeros before and after each axis. */
    struct value *unpadded;
    const int64_t (*padding)[2];

    /* For the schedule: */
    struct buffer *buffer;
    int last_read;     /* The number of the last node that reads it or a view of it. */
    struct node *home; /* The concatenation or output that it may be written into. */
    int64_t home_start;
    bool at_home; /* It was written into its home, and needs no copy. */
};

/* It has one kind of value: `text`, `count` of `ints`, `floats` or `texts`, or `tensor`. */
struct attr {
    struct attr *next;
    const char *name, *text;
    int count;
    int64_t *ints;
    double *floats;
    const char *const *texts; /* These two are only a plugin's, and belong to the model. */
    const struct value *tensor;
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
    /* NULL if an importer or a pass made it, and `op` is then a standard operator. Otherwise the
     * operator that the file or a fusion asked for, whose meaning no pass knows. */
    const opd_op_info *foreign;
    bool keeps_f32; /* It is a fusion, and the user has kept one of its parts in f32. */
    bool is_random; /* It is a plugin's source of noise, so it is never folded. */
    struct attr *attrs;
    const char *remark; /* For `explain`. */

    const struct remap *remap;
    int axis; /* Of a concatenation. */
};

struct graph {
    struct scope *scope;
    struct list nodes;                   /* Each comes after those that it reads. */
    const char *name, *sources, *remark; /* For the nodes that are added next. */
    const char *backends;                /* The caller's list, or NULL. */
    size_t fold_budget;                  /* The bytes left for folding. Past that, nodes run. */
    size_t table_budget;                 /* The bytes left for constants that importers fill in. */

    /* The model's, for constants that all its networks share. */
    struct derived *derived;
    struct scope *model_scope;
    const struct list *precisions;
    bool per_shape;   /* The constants that are made now would differ for other inputs. */
    bool scales_vary; /* Some scale or zero point so far would differ for other inputs. */

    int64_t unroll_budget;   /* The nodes left for unrolling loops, or -1 if they ran out. */
    struct value *noise_key; /* The input of every `random` node. It differs at each run. */
    int64_t noise_streams;
};

static inline bool is_constant(const struct value *value)
{
    return value->blob != NULL;
}

/* A constant of one element. */
static inline bool is_number(const struct value *value)
{
    return is_constant(value) && opd_element_count(&value->desc) == 1;
}

static inline struct node *node_at(const struct graph *g, int index)
{
    return g->nodes.items[index];
}

/* ---- ir.c ---- */

/* A value with the descriptor's type, shape and quantization. */
struct value *value_new(struct graph *g, const opd_desc *desc);
/* A constant, and its memory to fill in. */
struct value *constant_new(struct graph *g, const opd_desc *desc, void **data);
/* The same for a constant that follows from shapes. It counts against `table_budget`. */
struct value *constant_table(struct graph *g, const opd_desc *desc, void **data);
/* In an integer type, an infinity becomes the largest or smallest value. */
struct value *constant_scalar(struct graph *g, opd_dtype dtype, double number);
/* A constant's element, counted in row-major order. constant_int refuses floats. */
int64_t constant_int(const struct value *value, int64_t index);
double constant_float(const struct value *value, int64_t index);

/* These make a node with one output. It is not in the graph until node_emit adds it. */
struct node *node_new(struct graph *g, enum node_kind kind, int inputs);
/* A standard operator with those inputs. It has room for a bias and a residual. */
struct node *node_with(struct graph *g, const char *op, struct value *const inputs[4]);
#define node_of(g, op, ...) node_with((g), (op), (struct value *[4]){__VA_ARGS__})
/* Makes room for more inputs if the slot needs it. */
void set_input(struct graph *g, struct node *node, int slot, struct value *value);
void set_text(struct graph *g, struct node *node, const char *name, const char *text);
void set_ints(struct graph *g, struct node *node, const char *name, int count, const int64_t *ints);
void set_floats(struct graph *g, struct node *node, const char *name, int count,
                const double *floats);
void set_int(struct graph *g, struct node *node, const char *name, int64_t value);
void set_float(struct graph *g, struct node *node, const char *name, double value);
/* NULL if the node has no such attribute. */
struct attr *node_attr(const struct node *node, const char *name);
bool has_text(const struct node *node, const char *name, const char *text);

/* Gives the node outputs after its first, one for each of `descs`. A NULL leaves a slot empty. */
void add_outputs(struct graph *g, struct node *node, int count, const opd_desc *const *descs);
/* Adds the node, or runs it now if its inputs are constant, and returns its first output. */
struct value *node_emit(struct graph *g, struct node *node, const opd_desc *result);

/* A node with the same operator, attributes and inputs, which is not yet in the graph. */
struct node *node_copy(struct graph *g, const struct node *node);

/* ---- stored.c ---- */

opd_desc quantized(const opd_desc *desc, const struct quantization *quantization);
/* The value's descriptor, with its quantization filled in. */
opd_desc desc_of(const struct value *value);
/* `shape`, with the type and quantization of `model`. */
opd_desc stored_like(const opd_desc *shape, const struct value *model);
bool stored_alike(const struct value *a, const struct value *b);
/* Whether it is u8 or s8 with one scale, or one for each index along `axis`. False for NULL. */
bool is_bytes(const struct value *value, int axis);
enum { PER_TENSOR = -1 };

/* The same integers under another quantization. */
struct value *with_quantization(struct graph *g, struct value *x, const struct quantization *q);
/* Whether the node only changes a quantization, as those that with_quantization makes do. */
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

/* Whether `pattern` is the name itself, or a shell pattern for it. */
bool name_matches(const char *name, const char *pattern);
/* The precision that the user has set for the node, or 0 to leave it to the context. */
opd_dtype precision_of(const struct graph *g, const struct node *node);

/* ---- recipes.c ---- */

/* The model's blob for the node's one result. NULL unless that follows from weights alone. */
struct blob *recipe_for(struct graph *g, const struct node *node);

/* ---- bind.c: from a node to an op ---- */

/* The name in its schema. `op->name` is BACKEND:NAME once another operator has taken that. */
const char *own_name(const opd_op_info *op);
bool is_plugins(const opd_op_info *op);
/* That backend's operator of that name, or else the standard one, or else any. May be NULL. */
const opd_op_info *find_op(const opd_context *context, const char *backend, const char *name);
const opd_op_info *op_of(const opd_context *context, const struct node *node);
/* The slot that takes a node's input of that number. NULL if there are too few. */
const opd_slot *input_slot(const opd_op_info *op, int input);
/* NULL if its schema has none of that name. */
const opd_attr *declared_attr(const opd_op_info *op, const char *name);
/* Whether the result in that output slot has a shape that follows from the data. */
bool has_true_shape(const opd_op_info *op, int slot);

/* Makes weights of a constant, whose descriptor with its quantization is `desc`. */
typedef opd_weights *weigher(const void *user, const struct value *value, const opd_desc *desc);
/* An op of the scope's with the node's attributes and tensors, whose outputs are in `layout`.
 * With no `weigh`, constant inputs are described as any others are. */
opd_op *bind_node(struct scope *scope, const struct node *node, opd_layout layout, weigher *weigh,
                  const void *user);
/* A weigher for a plan that does not outlast the scope that is `user`. */
opd_weights *borrowed_weights(const void *user, const struct value *value, const opd_desc *desc);
/* The part of a concatenation that starts at `start` along `axis`. Returns its offset. */
ptrdiff_t concat_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start);
