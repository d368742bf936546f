/* The reader of ONNX files. It makes its model through <opdock/builder.h>, as a stranger would. */
#pragma once

#include "../../util/desc.h"
#include "../../util/onnx_names.h"
#include "../../util/snapshot.h"
#include "onnx.pb-c.h"

/* ---- wire.c ---- */

/* Raw data of some size is not parsed. Its message has this instead: where in the file it is. */
struct stub {
    uint64_t mark;
    int64_t position, bytes;
};
#define STUB_MARK UINT64_C(0xfff76b636f64706f) /* "opdock", then the top bytes of a NaN. */

/* Parses a file that is one message of that type. The result belongs to the scope. */
const ProtobufCMessage *read_message_file(struct scope *scope, const struct file *file,
                                          const ProtobufCMessageDescriptor *type);

/* ---- tensors.c ---- */

/* A file, and the data files that it names. */
struct origin {
    struct scope *temp; /* It goes once the model is loaded, and the parsed messages with it. */
    struct scope *lent; /* It goes with the model, which borrows its large weights from there. */
    const char *path;   /* NULL if the file is in memory. */
    bool is_borrowed;   /* That memory outlives the model. */
    const struct file *file;
    const opd_load_options *options;
    bool *is_replacing;     /* For each of the replacements: whether an initializer has taken it. */
    struct file *data_file; /* The last that was read, which is still open. */
    struct snapshot snapshot;
};

/* Its values are looked for only when the builder asks for them. */
opd_onnx_tensor tensor_for(struct origin *origin, const Onnx__TensorProto *tensor);

/* ---- changes.c: what the load's options change ---- */

void begin_changes(struct origin *origin);
/* The size of an input's or output's axis, or -1 if it stays open. */
int64_t fixed_size(const struct origin *origin, const Onnx__TensorShapeProto__Dimension *dim);
bool is_fed(const struct origin *origin, const opd_onnx_value *input);
/* The initializer, or what replaces it. */
opd_onnx_tensor weights_for(struct origin *origin, const Onnx__TensorProto *tensor);
/* Refuses a replacement that was needed, and has found no initializer. */
void end_changes(const struct origin *origin);

/* ---- functions.c ---- */

struct expansion {
    struct scope *scope;
    Onnx__FunctionProto **functions; /* Sorted. */
    size_t function_count, steps;
    int calls, nodes;
};

struct call {
    const struct call *caller;
    const Onnx__NodeProto *node;
    const Onnx__FunctionProto *function;
    int number, depth;
};

void sort_functions(struct expansion *e, const Onnx__ModelProto *model);
/* NULL if the node calls none of the model's functions. */
const Onnx__FunctionProto *find_function(const struct expansion *e, const Onnx__NodeProto *node);
/* Declines if the expansion has grown past its limits. */
void spend(struct expansion *e, size_t steps);
/* Checks the call, and fills in its number and depth. */
void begin_call(struct expansion *e, struct call *call);
/* One of the function's nodes or names, as it is for this call. */
const Onnx__NodeProto *bind_node_of(struct expansion *e, const struct call *call,
                                    const Onnx__NodeProto *inner);
char *tensor_name(struct expansion *e, const struct call *call, char *name);

/* ---- graphs.c ---- */

/* Gives the builder all of the model's graph. */
void add_model(opd_builder *builder, const Onnx__ModelProto *model, struct origin *origin);
