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

/* A file, and the data files that it names. */
struct origin {
    const char *path;
    const struct file *file;
    struct list data_files; /* struct file: those that stay open. */
};

/* Raw data of this size stays in its file. */
enum { LARGE_BYTES = 128 << 10 };
/* The message gets this as its raw_data. */
struct stub {
    uint64_t mark;
    int64_t position, bytes;
};
#define STUB_MARK UINT64_C(0xfff76b636f64706f) /* "opdock", and what makes it a NaN. */

/* wire.c: opens the origin's file. Both that and the result are the scope's. */
const ProtobufCMessage *read_message_file(struct scope *scope, struct origin *origin,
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
/* A permanent constant. With a NULL `origin`, its values must be in the message. */
struct value read_tensor(struct scope *scope, const Onnx__TensorProto *tensor, const char *name,
                         struct origin *origin);
struct value constant_at(struct scope *scope, const opd_desc *desc, const void *data);

#endif
