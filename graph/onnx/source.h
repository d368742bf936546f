/* An ONNX file, checked and with its names resolved. */
#ifndef GRAPH_ONNX_SOURCE_H
#define GRAPH_ONNX_SOURCE_H

#include "../model.h"
#include "onnx.pb-c.h"

/* A tensor's name. */
struct symbol {
    const char *name;
    int32_t type; /* ONNX's number, for an input or a constant. */
    int input;    /* Its number among the model's, or -1. */
    struct source_node *producer;
    const Onnx__TensorProto *tensor; /* An initializer's. */
    struct value constant;           /* Its blob is NULL if it is none. */
    bool is_read, fixes_shapes;
};

struct source_node {
    const Onnx__NodeProto *proto;
    const char *name;
    const struct importer *importer;   /* NULL if it is unsupported. */
    struct symbol **inputs, **outputs; /* NULL where one is omitted. */
    size_t next_input;                 /* For sorting. */
    enum { UNSEEN, WAITING, SORTED } state;
};

struct source {
    const Onnx__ModelProto *proto;
    int64_t opset;
    size_t symbol_count, node_count;
    struct symbol *symbols;     /* By name. */
    struct source_node **nodes; /* Each after those that it reads. */
    struct symbol **outputs;
    struct list inputs; /* Onnx__ValueInfoProto, without the weights. */
};

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* wire.c. The result is the scope's. */
const ProtobufCMessage *read_message_file(struct scope *scope, const char *path,
                                          const ProtobufCMessageDescriptor *type);

/* link.c: fills in the symbols, nodes, inputs and outputs. */
void link_graph(struct source *source, struct scope *scope);

/* support.c: finds each node's importer, or declines with all that is missing. */
void check_support(struct source *source, struct scope *scope);
bool is_standard(const char *domain);

/* ---- tensors.c ---- */

/* OPD_INFER_DTYPE for a type that is left out. */
opd_dtype dtype_of(int64_t onnx_type);
struct text type_name(int64_t onnx_type);
/* A permanent constant. External data is looked for beside `model_path`, unless that is NULL. */
struct value read_tensor(struct scope *scope, const Onnx__TensorProto *tensor, const char *name,
                         const char *model_path);
struct value constant_at(struct scope *scope, const opd_desc *desc, const void *data);

/* ---- files.c. `what` names the file in messages, and the scope closes it. ---- */

struct file {
    int descriptor;
    int64_t bytes;
    const char *what;
};

struct file file_open(struct scope *scope, const char *path, const char *what);
void file_read(const struct file *file, int64_t offset, void *to, size_t bytes);

#endif
