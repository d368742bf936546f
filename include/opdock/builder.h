/* Models from a graph that you hold in memory, in ONNX's terms: for a runtime that has parsed the
 * file already, or a program that makes its own networks. It is part of libopdock-graph, whose ONNX
 * reader uses nothing else, and the conventions of opdock.h hold. A NULL string stands for "". */
#ifndef OPDOCK_BUILDER_H
#define OPDOCK_BUILDER_H

#include <opdock/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A graph under construction. With its subgraphs, it is for one thread at a time. */
typedef struct opd_builder opd_builder;

/* ---- What a graph is made of ---- */

/* A tensor's `type` is its number in ONNX's TensorProto.DataType, as opd_traits(dtype)->onnx is.
 * Any number may be given: those that opdock lacks are listed with all else that it does. */
enum {
    OPD_ONNX_NO_TENSOR = -1, /* The type of what is no tensor, nor a sequence of them. */
    OPD_ONNX_SPARSE = -2     /* The type of a sparse initializer. */
};

/* What is declared or known of a tensor. */
typedef struct opd_onnx_value {
    size_t size;
    const char *name;
    int type;            /* 0 if it is unknown. Only the model's own inputs need one. */
    int rank;            /* OPD_INFER_RANK if it is unknown. */
    const int64_t *dims; /* -1 for a size that is left open. NULL leaves them all open. */
    /* NULL, or for each axis the name of its open size, which may be NULL. */
    const char *const *dim_names;
    bool is_sequence; /* The rest then describes each of its tensors. */
} opd_onnx_value;

/* Constant values in row-major order: weights, or an attribute. They come from one of `data`,
 * `read` and `read_part`, unless the tensor is empty. */
typedef struct opd_onnx_tensor {
    size_t size;
    int type, rank;
    const int64_t *dims;

    const void *data;
    size_t bytes; /* At `data`. */
    /* OPD_COPY: the values are copied or read at once.
     * OPD_BORROW: they are lent until the builder's `release` is called. Memory, which must be
     * aligned for its type, is used in place. A reader is called whenever a kernel packs the
     * values, on any thread, and only the packed form is kept. */
    opd_ownership ownership;
    opd_reader *read;
    /* A reader that can start anywhere, so that a slice or one element costs only its own size. */
    opd_status (*read_part)(void *user, size_t offset, void *data, size_t bytes);

    /* If this is not NULL, the members from `data` to `read_part` are left to it. It is called by
     * opd_builder_finish(), if the model is supported and needs the tensor. It may set `user`. */
    opd_status (*supply)(void *user, struct opd_onnx_tensor *tensor);
    void *user; /* For the three callbacks, whose failure is that of the call that they serve. */
} opd_onnx_tensor;

/* An attribute's `type` is its number in ONNX's AttributeProto.AttributeType. These have values: */
enum {
    OPD_ONNX_FLOAT = 1,
    OPD_ONNX_INT,
    OPD_ONNX_STRING,
    OPD_ONNX_TENSOR,
    OPD_ONNX_GRAPH,
    OPD_ONNX_FLOATS,
    OPD_ONNX_INTS,
    OPD_ONNX_STRINGS
};

/* Only the members for its type are read. They have ONNX's names. */
typedef struct opd_onnx_attr {
    size_t size;
    const char *name;
    int type;
    float f;
    int64_t i;
    const char *s;
    const opd_onnx_tensor *t;
    opd_builder *g; /* From opd_builder_subgraph(), and complete. */
    size_t count;   /* Of a list. */
    const float *floats;
    const int64_t *ints;
    const char *const *strings;
    const size_t *lengths; /* Of `s`, or of each of `strings`. NULL if they end with NUL. */
} opd_onnx_attr;

typedef struct opd_onnx_node {
    size_t size;
    const char *type; /* The operator, such as "Conv". */
    int64_t opset;    /* The version of ONNX's own domain that the graph imports. */
    /* Tensors' names, with "" for one that is omitted. Each list ends with NULL, or is NULL. */
    const char *const *inputs, *const *outputs;
    const opd_onnx_attr *const *attrs;
    const char *domain; /* ONNX's own is "" or "ai.onnx". */
    const char *name;   /* If it is "", that of the first output. */

    /* For a call of a function; NULL otherwise. Unless an operator comes before the function, this
     * is called at once. It adds the function's nodes, under names that no other tensor has, and
     * sets for each output of the call the name of the tensor that holds it. */
    opd_status (*expand)(void *user, opd_builder *builder, const char **results);
    void *user;
} opd_onnx_node;

/* ---- Asking about one node. Thread-safe. ---- */

/* OPD_OK if opdock runs the node, whatever its tensors' sizes are. OPD_DECLINED comes with a list
 * of what opdock lacks, as that of opd_model_load() does. `known` is NULL, or has the types and
 * ranks of any of the node's inputs and outputs, by name. What is unknown is taken to be supported,
 * unless the operator is one that opdock has only for some ranks. Tensors' values, `expand` and
 * subgraphs are not read: ask about each node of those. */
OPD_API opd_status opd_onnx_supports(opd_context *context, const opd_onnx_node *node,
                                     const opd_onnx_value *const *known);

/* ---- Building. After a failure, each later call but opd_builder_destroy() fails alike. ---- */

typedef struct opd_builder_options {
    size_t size;
    const char *name; /* The model's, in warnings. */
    /* For its opd_model_info. */
    const char *producer, *domain, *description, *graph_name, *graph_description;
    int64_t version;
    const opd_property *const *metadata;

    /* NULL, or the end of all loans. It is called once, when the builder, the model and all that
     * was made from it are gone, or when opd_builder_create() fails. */
    void (*release)(void *user);
    void *user;
    /* Large tensors in memory that are OPD_COPY are copied to a file with no name, as
     * opd_model_load() does, so that only their packed forms take memory. */
    bool copies_to_disk;
    int accuracy_level; /* As in opd_load_options. */
} opd_builder_options;

/* `options` may be NULL. */
OPD_API opd_status opd_builder_create(opd_context *context, const opd_builder_options *options,
                                      opd_builder **builder);
/* Its subgraphs go with it. For a subgraph, it does nothing. */
OPD_API void opd_builder_destroy(opd_builder *builder);

/* These four come in any order, and nodes may read what is added later. Inputs and outputs are
 * numbered as they are added. An input that has the name of some weights is left out. */
OPD_API opd_status opd_builder_add_input(opd_builder *builder, const opd_onnx_value *input);
OPD_API opd_status opd_builder_add_output(opd_builder *builder, const opd_onnx_value *output);
OPD_API opd_status opd_builder_add_weights(opd_builder *builder, const char *name,
                                           const opd_onnx_tensor *tensor);
OPD_API opd_status opd_builder_add_node(opd_builder *builder, const opd_onnx_node *node);

/* An empty graph, for one attribute of one node of `builder`. A name that it reads and does not
 * define is that of a tensor in the graphs around it. */
OPD_API opd_status opd_builder_subgraph(opd_builder *builder, opd_builder **subgraph);

/* Checks the whole, and gives the model, once. Nodes that no output needs are ignored.
 * OPD_DECLINED comes with a list of all that the others use and opdock lacks. */
OPD_API opd_status opd_builder_finish(opd_builder *builder, opd_model **model);

#ifdef __cplusplus
}
#endif

#endif
