/* An ONNX file, checked and with its names resolved. */
#pragma once

#include "../../../util/label.h"
#include "../../model/model.h"
#include "../../util/snapshot.h"
#include "onnx.pb-c.h"

/* A tensor's name. */
struct symbol {
    const char *name;
    int32_t type; /* ONNX's number, for an input or a constant. */
    int input;    /* Its number among the model's, or -1. */
    struct source_node *producer;
    const Onnx__TensorProto *tensor; /* An initializer's. */
    struct value constant;           /* Its blob is NULL unless the tensor is a constant. */
    int readers;
    bool fixes_shapes;
    opd_dtype half; /* f16 or bf16 if the file has it so, though it is computed in f32. Or 0. */
    struct symbol *outer; /* What it stands for, if a body takes it from outside. */
    size_t number;        /* Unique among the symbols of all the model's graphs. */
};

struct source_node {
    const Onnx__NodeProto *proto;
    const char *name;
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
    struct value *value;             /* Its attribute of that name, if that is a tensor. */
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
    const Onnx__ModelProto *proto;
    const Onnx__GraphProto *graph;
    int depth;          /* 0 for the model's own. */
    struct list listed; /* struct source_node, in the file's order. */
    size_t symbol_count, node_count;
    struct symbol *symbols;     /* By name. */
    struct source_node **nodes; /* Each after those that it reads. */
    struct symbol **outputs;
    struct list inputs;   /* Onnx__ValueInfoProto, without the weights. */
    struct list formals;  /* struct symbol, one for each of those. */
    struct list captures; /* struct symbol: those that it takes from outside. */

    /* Only in the model's own graph: */
    struct list graphs; /* struct source: itself, and then each body after its owner. */
    size_t all_symbols, all_nodes;
};

enum { OLDEST_OPSET = 6, NEWEST_OPSET = 27, MOST_NODES = 1 << 18, DEEPEST_BODY = 8 };

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* A file, and the data files that it names. */
struct origin {
    const char *path; /* NULL if it is in memory. */
    const struct file *file;
    struct file *data_file; /* The last that was read, which is still open. */
    struct snapshot snapshot;
};

/* Raw data of this size is not parsed, and stays out of memory until a kernel packs it. */
enum { LARGE_BYTES = 128 << 10 };
/* What such a tensor's message has as its raw_data: where in the file the data really is. */
struct stub {
    uint64_t mark;
    int64_t position, bytes;
};
#define STUB_MARK UINT64_C(0xfff76b636f64706f) /* "opdock", then the top bytes of a NaN. */

/* wire.c: parses a file that is one message of that type. The result belongs to the scope. */
const ProtobufCMessage *read_message_file(struct scope *scope, const struct file *file,
                                          const ProtobufCMessageDescriptor *type);

/* functions.c: fills in `listed`. */
void list_nodes(struct source *source, struct scope *scope);

/* ---- link.c ---- */

/* Fills in the symbols, nodes, inputs and outputs. Its bodies have been linked. */
void link_graph(struct source *source, struct scope *scope);
/* Fills in `graphs`, and numbers all their symbols and nodes. */
void number_graphs(struct source *root, struct scope *scope);

/* ---- fixed.c ---- */

/* Sets `fixes_shapes` wherever a network needs a symbol's values beforehand. */
void find_fixed_symbols(struct source *source);

/* ---- domains.c ---- */

bool is_standard(const char *domain);
/* ONNX's own domain is written "" or "ai.onnx". This gives the second for both. */
const char *domain_name(const char *domain);
/* The version of ONNX's own domain. */
int64_t opset_among(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t otherwise);
/* Settles what runs the node. False if a function of the model's would come before that. */
bool find_importer(struct scope *scope, struct source_node *node, bool has_function);

/* ---- support.c ---- */

/* Whether the node can be imported, as far as its type and attributes tell. */
bool is_supported(const struct source_node *node);
/* Refuses a node with more or fewer inputs or outputs than that importer takes. */
void check_arity(const struct source_node *node, const struct importer *importer);
/* Declines with all that is missing. */
void check_support(const struct source *root);

/* ---- tensors.c ---- */

/* OPD_INFER_DTYPE for a type that is left out. */
opd_dtype dtype_of(int64_t onnx_type);
struct label type_name(int64_t onnx_type);
/* What an input or output declares. It is all zeros if that is no tensor. */
const Onnx__TypeProto__Tensor *tensor_type(const Onnx__ValueInfoProto *info);
/* -1 for a size that is left open. */
int64_t declared_size(const Onnx__TensorShapeProto__Dimension *dim);
/* Both give a permanent constant. */
struct value read_tensor(struct scope *scope, const Onnx__TensorProto *tensor, const char *name,
                         struct origin *origin);
struct value constant_at(struct scope *scope, const opd_desc *desc, const void *data);
