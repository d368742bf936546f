/* A model in opdock's own operators, on symbolic sizes. It exists only during an import: the
 * importers build it, the passes rewrite it, and what is left is frozen into a blueprint.
 *
 *     A size is       fixed      if no symbol is left in it, and otherwise open.
 *     A value is      constant   if it has bytes;
 *                     known      if it is constant, or each element is a size.
 *     A node is       static     if its results follow from sizes and constants, and not from data.
 *
 * An importer's `fixed_inputs` are another matter: those whose values it needs before a run. */
#pragma once

#include "constants.h"
#include "shape.h"

/* As in a descriptor. A count of 0 is none. */
struct quantization {
    int64_t count;
    int axis;
    const float *scales;
    const int32_t *zero_points;
};

/* The most elements of a tensor that are followed one by one, as sizes. */
enum { MOST_ELEMENTS = 64 };

/* A matrix of small integers with a scale and a zero point for each block along one axis. */
struct blocks {
    struct value *integers, *scales, *zero_points; /* As block_matmul takes them, if `axis` is 0. */
    int axis, bits;
    int64_t size;
};

struct value {
    struct shape shape;
    struct node *producer; /* NULL for a constant, an input, or one that has `elements`. */

    /* A constant has a fixed shape, and is a view of a blob: */
    struct blob *blob;
    ptrdiff_t offset; /* In bytes. */
    int64_t strides[OPD_MAX_RANK];
    bool per_shape; /* It follows from sizes, so the model does not keep it for other imports. */

    /* For a small tensor of a fixed shape whose values follow from open sizes, as Shape's result
     * does: those values, in row-major order. A float is there as its bits. Otherwise NULL. */
    const struct size *elements;

    /* For s64 of any size whose element number i is start + i step, as Range's are. Or NULL. */
    const struct ramp {
        struct size start, step;
    } * ramp;

    int readers;

    /* Makes its integers stand for real numbers. The file's own tensors never have one. */
    struct quantization quantization;
    struct value *stored; /* For floats: a quantized value that stands for the very same numbers. */

    /* Weights of 2 or 4 bits are a list of bytes, with `holds`. An importer gets them one to a
     * byte, with that list as `packed`. */
    const struct packed_form {
        int bits;
        struct shape shape; /* In u8 or s8. */
    } * holds;
    struct value *packed;
    const struct blocks *blocks; /* For f32 weights: the very same numbers, or NULL. */

    struct value *half;  /* For f32: the f16 or bf16 value that it was widened from, or NULL. */
    struct group *group; /* For passes/storage.c. */

    /* For passes/layouts.c. Unless that decides, the node that writes the value picks its layout.
     */
    int variable;
    bool has_layout;
    opd_layout layout;

    /* For a result of Pad with zeros: its input, and the zeros before and after each axis. */
    struct value *unpadded;
    const struct size (*padding)[2];

    struct value *repeats;       /* An earlier value that is the very same, or NULL. */
    struct frozen_value *frozen; /* Its copy in the blueprint, once that is made. */
};

/* It has one kind of value: `text`, `count` of `ints`, `floats`, `sizes` or `texts`, or `tensor`.
 */
struct attr {
    struct attr *next;
    const char *name, *text;
    int count;
    int64_t *ints;
    double *floats;
    /* For numbers of which some are open. Once the node is frozen, their slots stand for them. */
    struct size *sizes;
    const int *slots;
    opd_dtype bits_of;        /* f32 or f64 if those are the bits of floats, and 0 for integers. */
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
    bool is_static; /* Its results follow from sizes and constants. The last pass sets it. */
    opd_dtype half; /* f16 or bf16 if the file has it work in that type, and otherwise 0. */
    struct attr *attrs;
    const char *remark; /* For `explain`. */

    const struct remap *remap;
    const struct size *starts; /* Of a remap, along its source's axes. */
    int axis;                  /* Of a concatenation. */
};

struct graph {
    struct scope *scope;
    struct scope *home; /* The blueprint's, for what its size program calls. */
    size_t held_bytes;  /* What the objects that `home` owns have taken. */
    struct sizes *sizes;
    struct lru *trials;                  /* For trial.c and sketch.c. */
    struct list nodes;                   /* Each comes after those that it reads. */
    const char *name, *sources, *remark; /* For the nodes that are added next. */
    opd_dtype half;                      /* Likewise. */
    const char *backends;                /* The caller's list, or NULL. */
    size_t fold_budget;                  /* The bytes left for folding. Past that, nodes run. */
    size_t table_budget;                 /* The bytes left for constants that importers fill in. */

    /* The model's, for constants that all its networks share. */
    struct derived *derived;
    struct scope *model_scope;
    const struct list *precisions;
    int accuracy_level; /* As in opd_load_options. */
    bool per_shape;     /* The constants that are made now would differ for other inputs. */
    bool scales_vary;   /* Some scale or zero point so far would differ for other inputs. */

    bool is_guess; /* The present sizes are guessed, so nothing costly is made for them alone. */
    int64_t unroll_budget;   /* The nodes left for unrolling loops. */
    struct value *noise_key; /* The input of every `random` node. It differs at each run. */
    int64_t noise_streams;
};

static inline bool is_constant(const struct value *value)
{
    return value->blob != NULL;
}

/* Whether its values can be had before a run, as element_at gives them. */
static inline bool is_known(const struct value *value)
{
    return value->blob || value->elements;
}

/* Whether it surely has one element. */
static inline bool is_single(const struct value *value)
{
    return is_fixed_shape(&value->shape) && is_surely(element_count(&value->shape), 1);
}

/* A constant of one element. */
static inline bool is_number(const struct value *value)
{
    return is_constant(value) && is_single(value);
}

/* It pins the shape, which a known value has fixed anyway. */
static inline int64_t count_of(const struct value *value)
{
    return pinned(element_count(&value->shape));
}

/* A float, from and to the size that stands for it among `elements`. */
static inline float float_of_bits(int64_t bits)
{
    return (union {
               uint32_t bits;
               float number;
           }){(uint32_t)bits}
        .number;
}

static inline double double_of_bits(int64_t bits)
{
    return (union {
               int64_t bits;
               double number;
           }){bits}
        .number;
}

static inline int64_t bits_of_float(float number)
{
    return (union {
               float number;
               uint32_t bits;
           }){number}
        .bits;
}

static inline int64_t bits_of_double(double number)
{
    return (union {
               double number;
               int64_t bits;
           }){number}
        .bits;
}

static inline double number_of_bits(opd_dtype dtype, int64_t bits)
{
    return dtype == OPD_F32 ? float_of_bits(bits) : double_of_bits(bits);
}

static inline struct node *node_at(const struct graph *g, int index)
{
    return g->nodes.items[index];
}

/* ---- ir.c ---- */

struct value *value_new(struct graph *g, const struct shape *shape);
/* A constant that is all of the blob, in row-major order. */
struct value value_in_blob(const opd_desc *desc, struct blob *blob);
/* A constant, and its memory to fill in. */
struct value *constant_new(struct graph *g, const opd_desc *desc, void **data);
/* The same for a constant that follows from shapes. It counts against `table_budget`. */
struct value *constant_table(struct graph *g, const opd_desc *desc, void **data);
/* Makes a constant of a value whose shape it pins, and gives its memory to fill in. */
void become_constant(struct graph *g, struct value *value, void **data);
/* Gives a value of a fixed shape those elements. It becomes a constant if they are all fixed. */
void set_elements(struct graph *g, struct value *value, const struct size *elements);
/* A vector of s64, or for a `count` of -1 a scalar. */
struct value *value_of_sizes(struct graph *g, int count, const struct size *sizes);
/* In an integer type, an infinity becomes the largest or smallest value. */
struct value *constant_scalar(struct graph *g, opd_dtype dtype, double number);
/* A constant's element, counted in row-major order. constant_int refuses floats. */
int64_t constant_int(const struct value *value, int64_t index);
double constant_float(const struct value *value, int64_t index);
/* A known value's element, as `elements` would have it. */
struct size element_at(const struct value *value, int64_t index);
/* The same of an element in memory. */
int64_t element_bits(opd_dtype dtype, const void *element);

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
/* Returns the attribute, so that `bits_of` can be set. */
struct attr *set_sizes(struct graph *g, struct node *node, const char *name, int count,
                       const struct size *sizes);
void set_int(struct graph *g, struct node *node, const char *name, int64_t value);
void set_float(struct graph *g, struct node *node, const char *name, double value);
/* NULL if the node has no such attribute. */
struct attr *node_attr(const struct node *node, const char *name);
/* One of an attribute's integers, whether or not it is open. */
struct size attr_size(const struct attr *attr, int index);
bool is_fixed_attr(const struct attr *attr);
/* Turns its `sizes`, if it has any, into plain numbers. */
void pin_attr(struct graph *g, struct attr *attr);
bool has_text(const struct node *node, const char *name, const char *text);

/* Gives the node outputs after its first, one for each of `shapes`. A NULL leaves a slot empty. */
void add_outputs(struct graph *g, struct node *node, int count, const struct shape *const *shapes);
/* Adds the node, or runs it now if its inputs are constant, and returns its first output. */
struct value *node_emit(struct graph *g, struct node *node, const struct shape *result);
/* The same, for an output with the type and quantization of `model`. */
struct value *node_emit_like(struct graph *g, struct node *node, const struct shape *result,
                             const struct value *model);

/* Whether its attributes, its starts and its outputs' shapes are fixed. */
bool has_fixed_results(const struct node *node);
/* A node with the same operator, attributes and inputs, which is not yet in the graph. */
struct node *node_copy(struct graph *g, const struct node *node);

/* ---- stored.c ---- */

opd_desc quantized(const opd_desc *desc, const struct quantization *quantization);
/* The value's descriptor, with its quantization and a constant's strides. It pins the sizes. */
opd_desc desc_of(const struct value *value);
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

/* ---- fold/fold.c ---- */

/* Makes the node's outputs known. False if it has to wait until the network runs. */
bool fold(struct graph *g, const struct node *node);
/* Makes the value a constant, by pinning the sizes that it follows from. False if it follows from
 * data, or is too large to work out. */
bool settle(struct graph *g, struct value *value);

/* ---- fold/sizes.c ---- */

/* For a node whose inputs are known and whose shapes are fixed: gives its output `elements`, as
 * formulas of theirs. False if the output is large, or the operator is none that sizes have. */
bool fold_elements(struct graph *g, const struct node *node);
/* Whether that integer type can hold it. This is a question, as is_less is. */
bool size_fits(struct size size, opd_dtype dtype);

/* ---- fold/ramps.c ---- */

/* For a node that reads a `ramp`. Its output gets one too, or if it picks one number, `elements`.
 * Returns true only then. */
bool fold_ramp(struct graph *g, const struct node *node);

/* ---- fold/evaluate.c ---- */

/* Runs a node whose inputs are constant. */
void evaluate(opd_context *context, const struct node *node, void *const *results);

/* ---- precision.c ---- */

/* Whether `pattern` is the name itself, or a shell pattern for it. */
bool name_matches(const char *name, const char *pattern);
/* The precision that the user has set for the node, or 0 to leave it to the context. */
opd_dtype precision_of(const struct graph *g, const struct node *node);

/* ---- fold/recipes.c ---- */

/* The model's blob for the node's one result. NULL unless that follows from weights alone. */
struct blob *recipe_for(struct graph *g, const struct node *node);
/* Adds the node's operator, its attributes and its precision. */
void key_add_operator(struct graph *g, struct key *key, const struct node *node);
/* These two copy to `scope` what is the graph's, apart from an attribute's `sizes`. */
struct attr *keep_attrs(struct scope *scope, struct attr *attrs);
void keep_quantization(struct scope *scope, struct quantization *q);

/* ---- bind.c: from a node to an op ---- */

/* The name in its schema. `op->name` is BACKEND:NAME once another operator has taken that. */
const char *own_name(const opd_op_info *op);
bool is_plugins(const opd_op_info *op);
/* That backend's operator of that name, or else the standard one, or else any. May be NULL. */
const opd_op_info *find_op(const opd_context *context, const char *backend, const char *name);
const opd_op_info *op_of(const opd_context *context, const struct node *node);
/* The slot that takes a node's input of that number. NULL if there are too few. */
const opd_slot *input_slot(const opd_op_info *op, int input);
/* The name by which that input is set. It refuses one too many. */
const char *slot_name(struct scope *scope, const opd_op_info *op, int input);
/* NULL if its schema has none of that name. */
const opd_attr *declared_attr(const opd_op_info *op, const char *name);
/* Whether the result in that output slot has a shape that follows from the data. */
bool has_true_shape(const opd_op_info *op, int slot);

/* All that an op is made from. The arrays go by slot, with NULL in an empty one. */
struct binding {
    const opd_op_info *op;
    const struct attr *attrs;
    const int64_t *sizes; /* By slot, for the attributes of a frozen node. */
    int input_count, output_count;
    const opd_desc *inputs[OPD_MAX_SLOTS], *outputs[OPD_MAX_SLOTS];
    opd_weights *weights[OPD_MAX_SLOTS]; /* NULL where an input is not constant. */
};

/* The op belongs to the scope. */
opd_op *bind_op(struct scope *scope, const struct binding *binding);
