/* A model in ONNX's terms, as the builder leaves it: checked, and with its names resolved. */
#pragma once

#include "../model/model.h"
#include "../util/onnx_names.h"

/* Constant values: an initializer's, or an attribute's. */
struct weights {
    int type, rank;
    const int64_t *dims;
    struct blob *blob; /* NULL if opdock lacks the type, or until `supply` has been called. */
    opd_status (*supply)(void *user, opd_onnx_tensor *tensor);
    void *user;
};

struct attribute {
    const char *name;
    int type;     /* OPD_ONNX_INT and so on. */
    bool has_nul; /* One of its strings has been cut short at a NUL byte. */
    size_t count; /* A single number or string is a list of one. */
    union {
        const int64_t *ints;
        const float *floats;
        const char *const *texts;
        struct weights *tensor;
    };
};

/* A tensor's name. */
struct symbol {
    const char *name;
    int32_t type; /* ONNX's number, for an input or a constant. */
    int input;    /* Its number among the graph's, or -1. */
    struct source_node *producer;
    struct weights *weights;   /* An initializer's. */
    const struct value *value; /* NULL unless the tensor is a constant that something reads. */
    int readers;
    bool fixes_shapes, is_sequence;
    /* For a sequence, if the builder can tell: the SplitToSequence that makes it, or its tensors.
     */
    const struct source_node *split;
    const struct list *items;
    opd_dtype half; /* f16 or bf16 if the file has it so, though it is computed in f32. Or 0. */
    struct symbol *outer; /* What it stands for, if a body takes it from outside. */
    size_t number;        /* Unique among the symbols of all the model's graphs. */
};

struct source_node {
    const char *name, *domain, *type;
    const struct attribute *attributes;
    size_t attribute_count, input_count, output_count;
    int64_t opset;                   /* The model's, or that of the function that it came from. */
    const struct importer *importer; /* NULL if it is unsupported. */
    uint64_t fixed_inputs;           /* A bit for each input whose values are needed beforehand. */
    bool is_random;                  /* Its result differs at each run, whoever runs it. */
    /* The operator that a plugin, or the domain "opdock", offers for it. If it takes the node,
     * `importer` is foreign_importer, and these two are set as well: */
    const opd_op_info *op;
    struct attr *attrs;
    const struct importer *fallback; /* Ours, in case it refuses the node's tensors. May be NULL. */
    const char *remark;              /* Whose operator runs it, if a plugin has one for it. */
    const struct value *value;       /* Its attribute of that name, if that is a tensor. */
    struct symbol **inputs, **outputs; /* NULL where one is omitted. */
    /* An If's branches, or a Loop's body. What they take from outside follows its own inputs. */
    struct source *bodies[2];
    size_t own_inputs;
    size_t number;     /* Unique in the model, and above those of the nodes that it needs. */
    size_t next_input; /* For sorting. */
    enum { UNSEEN, WAITING, SORTED } state;
};

/* One graph: the model's own, or a body. */
struct source {
    int depth;           /* 0 for the model's own. */
    struct list listed;  /* struct source_node: all, in the order that they were added. */
    struct list symbols; /* struct symbol */
    size_t node_count, output_count;
    struct source_node **nodes; /* Those that the outputs need, each after those that it reads. */
    struct symbol **outputs;
    struct list declared_inputs, declared_outputs; /* opd_onnx_value, without the weights. */
    struct list formals;  /* struct symbol, one for each of those inputs. */
    struct list captures; /* struct symbol: those that it takes from outside. */

    /* Only in the model's own graph: */
    struct list graphs; /* struct source: itself, and then each body after its owner. */
    size_t all_symbols, all_nodes;
};

enum { OLDEST_OPSET = 6, NEWEST_OPSET = 29 };

/* ---- fixed.c ---- */

/* Sets `fixes_shapes` wherever a network needs a symbol's values beforehand. */
void find_fixed_symbols(struct source *source);

/* ---- domains.c ---- */

/* Settles what runs the node. False if a function of the model's would come before that. */
bool find_importer(struct scope *scope, struct source_node *node, bool has_function);
/* Why the operator cannot run the node, whatever its tensors are. NULL if it may be able to. */
const char *objection(struct scope *scope, const opd_op_info *op, const struct source_node *node);

/* ---- support.c ---- */

/* Whether the node can be imported, as far as its type and attributes tell. */
bool is_supported(const struct source_node *node);
/* Refuses a node with more or fewer inputs or outputs than that importer takes. */
void check_arity(const struct source_node *node, const struct importer *importer);
/* Declines with all that is missing. */
void check_support(const struct source *root);
/* The same for a node with no graph around it. `more` has strings to add to the list. */
void check_support_alone(const struct source_node *node, const struct list *more);

/* ---- builder/weights.c ---- */

/* Both give a permanent constant. The first has the values supplied, if they have not been. */
struct value *read_tensor(struct scope *scope, struct weights *weights, const char *name);
struct value *constant_at(struct scope *scope, const opd_desc *desc, const void *data);
