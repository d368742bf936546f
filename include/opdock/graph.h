/* Whole networks from ONNX files: libopdock-graph, which is built on opdock.h alone. The
 * conventions of that header hold, and every node is selected by the context's configuration. */
#ifndef OPDOCK_GRAPH_H
#define OPDOCK_GRAPH_H

#include <opdock/opdock.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Models: a file's operators and weights, for any input shapes. Thread-safe. ---- */

typedef struct opd_model opd_model;

/* External weights must be inside the file's folder. When it returns, the files are closed and
 * nothing depends on them: the model has its own copy of the large weights, in a file with no name
 * in $TMPDIR or /var/tmp, or in memory if that folder cannot take it.
 * OPD_DECLINED comes with a list of all that the model uses and opdock lacks. */
OPD_API opd_status opd_model_load(opd_context *context, const char *path, opd_model **model);
/* The same, from a file's contents. It can have no external weights. With OPD_BORROW, the bytes
 * must stay as they are while the model or anything made from it lives. */
OPD_API opd_status opd_model_load_memory(opd_context *context, const void *bytes, size_t count,
                                         opd_ownership ownership, opd_model **model);
OPD_API void opd_model_destroy(opd_model *model);

/* An input or output. */
typedef struct opd_port {
    size_t size;
    const char *name;
    /* Row-major. A model's has what its file declares: -1 for a size that is left open, and
     * OPD_INFER_RANK for no shape at all. A network's is whole. */
    const opd_desc *desc;
    bool fixes_shapes; /* An input whose values decide a shape or a scale. */
    /* For each axis that the model declares: the name of its open size, or "". */
    const char *const *dim_names;
    /* Then `desc` has what the model declares for each of its tensors. It needs a session, whose
     * runs take and give an opd_sequence as its memory, and no descriptor. */
    bool is_sequence;
} opd_port;

typedef struct opd_sequence {
    size_t size;
    int64_t count;
    const opd_desc *const *descs; /* They have one type. */
    const void *const *data;
} opd_sequence;

/* A value for the open sizes of inputs and outputs that have this name, or else this denotation. */
typedef struct opd_fixed_size {
    size_t size;
    const char *name, *denotation; /* Either may be NULL. A denotation matches in any case. */
    int64_t value;
} opd_fixed_size;

/* Other values for an initializer, which are copied. The file's own are not read. */
typedef struct opd_replacement {
    size_t size;
    const char *name;
    const opd_desc *desc; /* Row-major, with the type and shape that the file has. */
    const void *data;
    bool is_optional; /* The file need not have an initializer of that name. */
} opd_replacement;

typedef struct opd_load_options {
    size_t size;
    /* The file. If that is NULL, the next three are as for opd_model_load_memory(). */
    const char *path;
    const void *bytes;
    size_t count;
    opd_ownership ownership;

    const char *data_folder; /* NULL, or where external weights are, if not beside the file. */
    const opd_fixed_size *const *sizes; /* Each list ends with NULL, or is NULL. */
    const opd_replacement *const *replacements;

    /* The callbacks get `user`, and may be NULL. */
    void *user;
    /* Asked about each input that has an initializer, from ONNX's IR version 4 on. If it says true,
     * the initializer is dropped, and the input stays one. */
    bool (*is_fed)(void *user, const opd_port *input);
    /* Gets the path of each file of external weights, before that is read. */
    void (*note_data_file)(void *user, const char *path);

    /* For products with weights in blocks, in place of the model's own accuracy_level. 4 lets their
     * inputs be rounded to 8 bits, which is faster; 1 to 3 forbid it; and 0 leaves it to the model.
     */
    int accuracy_level;
} opd_load_options;

/* As opd_model_load(), with changes to what the file says. */
OPD_API opd_status opd_model_load_with(opd_context *context, const opd_load_options *options,
                                       opd_model **model);

typedef struct opd_property {
    size_t size;
    const char *key, *value;
} opd_property;

typedef struct opd_model_info {
    size_t size;
    const opd_port *const *inputs, *const *outputs; /* Weights are not among the inputs. */
    const opd_property *const *metadata;
    bool is_dynamic; /* It has a loop, or shapes that follow from data: run it in a session. */
    /* What the file says of itself, or "" and 0. */
    const char *producer, *domain, *description, *graph_name, *graph_description;
    int64_t version;
} opd_model_info;

/* It lives as long as the model. */
OPD_API const opd_model_info *opd_model_describe(const opd_model *model);

/* As opd_op_set_precision(), for the nodes whose name is `nodes` or matches it as a shell pattern,
 * or with NULL for all. It fails if none does. Of several calls for a node, the last holds. It
 * applies to what is planned afterwards, so call it before making a network or a session. */
OPD_API opd_status opd_model_set_precision(opd_model *model, const char *nodes,
                                           opd_dtype precision);

/* ---- Networks: a model, planned for one set of input shapes. Thread-safe. ---- */

typedef struct opd_network opd_network;

/* `inputs` has a descriptor for each input, in host memory with any strides. Where it or an entry
 * is NULL, the declared shape is used. `values` has the memory of those that fix shapes, and may be
 * NULL if none does. `backends` is NULL, or as for opd_op_set_backends(); nodes that none of them
 * takes keep the configured order. A model's networks share their packed weights, where they
 * choose the same kernels. */
OPD_API opd_status opd_network_create(opd_model *model, const opd_desc *const *inputs,
                                      const void *const *values, const char *backends,
                                      opd_network **network);
OPD_API void opd_network_destroy(opd_network *network);

/* Takes a pointer for each input and output, and returns when the outputs are written. They may
 * overlap nothing. An input that fixes shapes must be NULL, or hold the values that it had.
 * It allocates only when more threads are in it at once than ever before. */
OPD_API opd_status opd_network_run(opd_network *network, const void *const *inputs,
                                   void *const *outputs);

/* Gets a node's number and its inputs by slot, just before it runs. After the last node, it gets
 * the number of nodes and NULL. */
typedef void opd_watcher(void *user, int node, const void *const *inputs);

/* As opd_network_run(), for profilers and debuggers. */
OPD_API opd_status opd_network_watch(opd_network *network, const void *const *inputs,
                                     void *const *outputs, opd_watcher *watcher, void *user);

/* One plan of a network. Nodes of the file that were folded, or only change a view, have none. */
typedef struct opd_node_info {
    size_t size;
    const char *name;    /* In the file, or else that of its first output. */
    const char *sources; /* The ONNX operators in it: "Conv+Add+Relu". */
    const char *op_name;
    opd_op *op; /* What was planned. Changing it does not change the network. */
    const opd_plan *plan;
    /* Whether a plugin's operator runs it, or why a quantized network leaves integers. Or "". */
    const char *remark;
    /* Some neighbouring nodes run as a group: band by band, or side by side. Under a watcher they
     * run whole and in turn. `group_size` is set in each of them, and is otherwise 0. */
    int group_size, bands;
} opd_node_info;

typedef struct opd_network_info {
    size_t size;
    const opd_port *const *inputs, *const *outputs;
    const opd_node_info *const *nodes; /* In the order that they run. */
    size_t memory_bytes;               /* For each running thread: tensors and scratch. */
} opd_network_info;

/* It lives as long as the network. */
OPD_API const opd_network_info *opd_network_describe(const opd_network *network);

/* ---- Sessions: a model on whatever shapes it is given. Thread-safe. ---- */

typedef struct opd_session opd_session;

typedef struct opd_session_options {
    size_t size;
    /* The limit on the networks that it keeps, apart from their shared weights.
     * 0: 16 MB, or as much as its last two runs have used, up to 512 MB. */
    size_t cache_bytes;
    const char *backends; /* As for opd_network_create(). */
    /* NULL, or a descriptor or NULL for each input: the shapes that kernels are to be chosen for.
     * Others run too. Without them, the session guesses from the names of the open sizes. */
    const opd_desc *const *typical;
    /* Gives up to about 3% of the speed for much less memory, in networks of 3x3 layers. */
    bool spares_memory;
} opd_session_options;

/* Imports the model, chooses its kernels and packs its weights, so that no run has to. `options`
 * may be NULL. */
OPD_API opd_status opd_session_create(opd_model *model, const opd_session_options *options,
                                      opd_session **session);
OPD_API void opd_session_destroy(opd_session *session);
/* A model's random operators give other numbers at each run. This starts their sequence again, from
 * another seed. A new session has the seed 0, as a network has. */
OPD_API void opd_session_seed(opd_session *session, uint64_t seed);
/* Frees the memory that idle threads have run in, and the networks of earlier shapes. The packed
 * weights stay, so the next run is only a little slower. Other threads may be running. */
OPD_API void opd_session_trim(opd_session *session);

typedef struct opd_results {
    size_t size;
    const opd_port *const *outputs; /* With the shapes that they had in this run. */
    /* Row-major, and aligned to 64 bytes, unless it is memory that the run was given in `outputs`.
     * An output that was not wanted has NULL here, and the rank OPD_INFER_RANK. */
    void *const *data;
} opd_results;

/* `descs` is as the `inputs` of opd_network_create(), and `inputs` has their memory. The results
 * do not depend on what has run before. Each thread that is in it at once has one arena, which
 * serves all shapes. The results are the caller's. They may outlive the session and the model, and
 * do not keep those in memory. */
OPD_API opd_status opd_session_run(opd_session *session, const opd_desc *const *descs,
                                   const void *const *inputs, opd_results **results);
OPD_API void opd_results_destroy(opd_results *results);

/* Gets a node and its inputs by slot, just before it runs, and NULL whenever a run of nodes ends.
 * The node lives as long as the session's cache keeps its network. What follows from sizes alone is
 * computed beforehand, and is not seen. */
typedef void opd_session_watcher(void *user, const opd_node_info *node, const void *const *inputs);

/* As opd_session_run(), for profilers and debuggers. */
OPD_API opd_status opd_session_watch(opd_session *session, const opd_desc *const *descs,
                                     const void *const *inputs, opd_session_watcher *watcher,
                                     void *user, opd_results **results);

/* For one run. The callbacks get `user`, are called on the run's own thread with no lock held, and
 * may be NULL. */
typedef struct opd_run_options {
    size_t size;
    void *user;
    opd_session_watcher *watcher;
    /* Asked before each node is planned or run, so it must be quick. If it says true, the run ends
     * with OPD_CANCELLED, and the session can run again. To cancel from another thread or from a
     * signal handler, have it read an atomic flag. */
    bool (*is_cancelled)(void *user);
    /* Gives row-major memory for the output of that number, aligned to 64 bytes, or NULL to leave
     * it to the results. The memory stays yours, even if the run fails, so one output can be kept
     * without the others. It is asked at most once for each. */
    void *(*allocate_output)(void *user, int number, const opd_desc *desc);

    /* Each of these three is NULL, or has an entry for each output. */
    /* What only the other outputs need is not computed. Their shapes are still worked out, so a
     * node whose result decides one, such as NonZero, may run. */
    const bool *wanted;
    /* Where a descriptor is not NULL, the output must have that type and shape, and is written to
     * `outputs` with those strides. That memory may overlap no other, with one exception: an output
     * that appends to an input, as a decoder's cache does, may start where the input does, with the
     * same strides. Then only what is new is written. */
    const opd_desc *const *output_descs;
    void *const *outputs;
} opd_run_options;

/* As opd_session_run(). `options` may be NULL. */
OPD_API opd_status opd_session_run_with(opd_session *session, const opd_desc *const *descs,
                                        const void *const *inputs, const opd_run_options *options,
                                        opd_results **results);

#ifdef __cplusplus
}
#endif

#endif
