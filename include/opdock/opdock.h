/* opdock for applications: describe an operator, plan it, run it.
 *
 * Conventions
 * - A function that can fail returns an opd_status, and opd_last_error() then has the cause.
 *   OPD_OK is 0, so calls chain with ||. The library never prints, exits or aborts.
 * - A struct starts with its own size, and later versions only add members at the end.
 *   Members that you leave zero keep their defaults.
 * - A list of structs is an array of pointers that ends with NULL.
 * - Arguments are copied unless a comment says otherwise. Destroying NULL does nothing, and
 *   objects may be destroyed in any order.
 */
#ifndef OPDOCK_OPDOCK_H
#define OPDOCK_OPDOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPD_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum opd_status {
    OPD_OK,
    OPD_DECLINED, /* The problem is valid, but no kernel takes it. */
    OPD_INVALID_ARGUMENT,
    OPD_OUT_OF_MEMORY,
    OPD_DEVICE_FAILURE,
    OPD_IO_ERROR,
    OPD_CANCELLED /* The caller asked for a run to stop. */
} opd_status;

/* Why the calling thread's last failed call failed. Valid until that thread's next call. */
OPD_API const char *opd_last_error(void);
/* For libraries built on this one: sets that message, which the arguments may point into, and
 * returns `status`. */
OPD_API opd_status opd_fail(opd_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns from the calling function if `call` fails. */
#define OPD_TRY(call)                        \
    do {                                     \
        const opd_status opd_tried = (call); \
        if (opd_tried != OPD_OK)             \
            return opd_tried;                \
    } while (0)

/* ---- Tensor descriptors ---- */

enum {
    OPD_MAX_RANK = 8,
    OPD_MAX_SLOTS = 64, /* Inputs and outputs of one operator, together. */
    OPD_INFER_RANK = -1 /* As an output's rank: the operator works out the shape. */
};

/* <opdock/desc.h> has the table that describes them. */
typedef enum opd_dtype {
    OPD_INFER_DTYPE, /* For outputs: the operator works out the type. */
    OPD_F32,
    OPD_F64,
    OPD_F16,
    OPD_BF16,
    OPD_S32,
    OPD_S64,
    OPD_S8,
    OPD_U8,
    OPD_BOOL,
    OPD_S16,
    OPD_U16,
    OPD_U32,
    OPD_U64
} opd_dtype;

typedef enum opd_layout {
    OPD_ROW_MAJOR,            /* Compact, last axis fastest. */
    OPD_NCHW = OPD_ROW_MAJOR, /* The same, by its name for images. */
    OPD_NHWC,                 /* Compact, axis 1 fastest, at any rank. */
    OPD_STRIDED,              /* A view, by `strides`. */
    OPD_PRIVATE,              /* A backend's own, by `format`. */
    OPD_ANY                   /* The kernel picks layout and place: ask opd_plan_tensor(). */
} opd_layout;

typedef struct opd_place opd_place;   /* A device's memory. */
typedef struct opd_format opd_format; /* A layout that a backend owns. */

/* What a tensor is, apart from the memory that holds it.
 *
 * `dims` are in logical order whatever the layout: N, C, then the spatial axes for an image,
 * and out, in, then the window for a filter. To list them in another order, set the operator's
 * `data_format` or `filter_format`; OPD_NHWC and OPD_PRIVATE tensors are logical even then. */
typedef struct opd_desc {
    size_t size;
    opd_dtype dtype;
    opd_layout layout;
    int rank;
    int quant_axis; /* The axis that has a scale per index, if quant_count is above 1. */
    int64_t dims[OPD_MAX_RANK];
    /* In elements; 0 and negative values are allowed. You fill them in for OPD_STRIDED alone.
     * The library fills them in for OPD_ROW_MAJOR and OPD_NHWC. */
    int64_t strides[OPD_MAX_RANK];
    const opd_place *place;   /* NULL: host memory. */
    const opd_format *format; /* For OPD_PRIVATE. */
    /* real = scale * (stored - zero point). The count is 0 (none), 1 or dims[quant_axis]. */
    int64_t quant_count;
    const float *scales;        /* NULL: all 1. */
    const int32_t *zero_points; /* NULL: all 0. */
} opd_desc;

/* OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 8, 8): a pointer to a host descriptor that is valid until the
 * end of the enclosing block. C++ has no such literal, so there each use of the macro owns one
 * descriptor per thread, and a recursive call that reaches the same use overwrites it. */
#ifdef __cplusplus
extern "C++" template <typename... Sizes>
inline opd_desc opd_desc_of(opd_dtype dtype, opd_layout layout, Sizes... sizes)
{
    static_assert(sizeof...(sizes) <= OPD_MAX_RANK, "too many dimensions");
    const int64_t dims[OPD_MAX_RANK] = {static_cast<int64_t>(sizes)...};
    opd_desc desc = opd_desc();
    desc.size = sizeof desc;
    desc.dtype = dtype;
    desc.layout = layout;
    desc.rank = static_cast<int>(sizeof...(sizes));
    for (int axis = 0; axis < desc.rank; axis++)
        desc.dims[axis] = dims[axis];
    return desc;
}
#define OPD_DESC(type, order, ...)             \
    ([](const opd_desc &opd_made) {            \
        static thread_local opd_desc opd_kept; \
        return &(opd_kept = opd_made);         \
    }(opd_desc_of(type, order, __VA_ARGS__)))
#else
#define OPD_DESC(type, order, ...)                                                  \
    (&(opd_desc){.size = sizeof(opd_desc),                                          \
                 .dtype = (type),                                                   \
                 .layout = (order),                                                 \
                 .rank = (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), \
                 .dims = {__VA_ARGS__}})
#endif

static inline int64_t opd_element_count(const opd_desc *desc)
{
    int64_t count = 1;
    for (int i = 0; i < desc->rank; i++)
        count *= desc->dims[i];
    return count;
}

/* "f32", "u8" and so on; NULL for a value that is no type. */
OPD_API const char *opd_dtype_name(opd_dtype dtype);

/* The bytes from a tensor's lowest address to its end. Fails on an invalid descriptor. */
OPD_API opd_status opd_desc_bytes(const opd_desc *desc, size_t *bytes);

/* ---- Contexts: a configuration and its loaded backends. Thread-safe. ---- */

typedef struct opd_context opd_context;

typedef struct opd_options {
    size_t size;
    const char *config_path; /* The ini file; NULL searches the usual places. */
    const char *config_text; /* More ini text, whose keys override the file's. */
    const char *load;        /* Comma-separated backends to load after the enabled ones. */
    int threads;             /* Overrides [runtime] threads, unless 0. */

    /* The callbacks get `user`, may be called from any thread, and must work until the context
     * and everything made from it are destroyed. */
    void *user;
    void (*warn)(void *user, const char *message);
    /* Both or neither. Memory must be aligned to 64 bytes; NULL means that there is none. */
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    /* A pool to use instead of opdock's: calls work(job, i) once for each i below `workers`,
     * in any order on any threads, and returns when all the calls have. */
    void (*run_workers)(void *user, int workers, void (*work)(void *job, int worker), void *job);

    opd_dtype precision; /* Overrides [runtime] precision, unless 0. See opd_op_set_precision(). */
    /* For a host that sets that variable for another library: it does not cap `threads = 0`. */
    bool ignores_omp_num_threads;
} opd_options;

/* Reads the configuration and starts its backends; `options` may be NULL. A backend that cannot
 * start is skipped with a warning. A configuration that cannot be read is an error. */
OPD_API opd_status opd_context_create(const opd_options *options, opd_context **context);
OPD_API void opd_context_destroy(opd_context *context);
/* Frees the scratch that is kept for executions that bring none. They allocate it again. */
OPD_API void opd_context_trim(opd_context *context);
/* For libraries built on this one: calls work(arg, i) for each i below `count`, side by side on the
 * context's threads, and waits. The calls may execute plans. With `run_workers` they take turns. */
OPD_API void opd_context_parallel(const opd_context *context, int count,
                                  void (*work)(void *arg, int index), void *arg);
/* For libraries built on this one: passes a message to the context's `warn`. */
OPD_API void opd_context_warn(const opd_context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- Constant weights: values that never change, so kernels pack them once. Thread-safe. ---- */

typedef struct opd_weights opd_weights;

typedef enum opd_ownership {
    OPD_COPY,  /* You may free or change `data` as soon as the call returns. */
    OPD_BORROW /* `data` stays as it is until the handle, its ops and their plans are gone. */
} opd_ownership;

/* `desc` describes host memory. Plans that use one handle share its packings. */
OPD_API opd_status opd_weights_create(opd_context *context, const opd_desc *desc, const void *data,
                                      opd_ownership ownership, opd_weights **weights);
/* Writes the weights' values, as their descriptor lays them out, to opd_desc_bytes() at `data`. */
typedef opd_status opd_reader(void *user, void *data);
/* For values that are stored elsewhere, as in a file. Making a plan reads them if it has to, and
 * keeps only the form that its kernel uses. `read` must give the same values every time, on any
 * thread, for as long as plans are made. Its failure is the plan's. Strides may not be negative. */
OPD_API opd_status opd_weights_create_lazy(opd_context *context, const opd_desc *desc,
                                           opd_reader *read, void *user, opd_weights **weights);
/* Weights with no values, to learn what a plan would choose without the cost of packing them. Such
 * a plan can be described and reshaped, but not executed. */
OPD_API opd_status opd_weights_create_blank(opd_context *context, const opd_desc *desc,
                                            opd_weights **weights);
/* Gives up your reference. Ops and plans hold their own. */
OPD_API void opd_weights_release(opd_weights *weights);

/* ---- Ops: an operator with its attributes and tensors, but no memory ----
 *
 * A failed setter changes nothing. While no thread sets anything, many may plan or run one op. */

typedef struct opd_op opd_op;

/* A plugin's operator takes its name over from a standard one, and from a later plugin's. Those
 * stay within reach as "opdock:NAME" and "BACKEND:NAME". */
OPD_API opd_status opd_op_create(opd_context *context, const char *name, opd_op **op);
OPD_API void opd_op_destroy(opd_op *op);

/* Sets any attribute from text: "relu", "2,2", "0.5", "true". Commas separate a list's values, ""
 * is an empty list, and a list of numbers gives a tensor attribute a vector of f32. */
OPD_API opd_status opd_op_set(opd_op *op, const char *attr, const char *text);
/* Set an attribute that holds numbers or a truth value. */
OPD_API opd_status opd_op_set_ints(opd_op *op, const char *attr, int count, const int64_t *values);
OPD_API opd_status opd_op_set_floats(opd_op *op, const char *attr, int count, const double *values);
/* Set an OPD_ATTR_TEXTS, and an OPD_ATTR_TENSOR from row-major host memory with no scales. */
OPD_API opd_status opd_op_set_texts(opd_op *op, const char *attr, int count,
                                    const char *const *values);
OPD_API opd_status opd_op_set_tensor_attr(opd_op *op, const char *attr, const opd_desc *desc,
                                          const void *data);

/* Describes an input or output; NULL empties the slot. An optional output is computed only if it
 * is described. A required one that is not gets the inferred shape and type in host memory:
 * OPD_NHWC if the first input is, and OPD_ROW_MAJOR otherwise. */
OPD_API opd_status opd_op_set_tensor(opd_op *op, const char *slot, const opd_desc *desc);
/* Makes an input constant. Any other input is read afresh by every execution. */
OPD_API opd_status opd_op_set_weights(opd_op *op, const char *slot, opd_weights *weights);

/* Allows only these backends, in this order: "A,B", where "A:KERNEL" names one kernel. Steps that
 * the plan adds may come from any. NULL goes back to the configured order. */
OPD_API opd_status opd_op_set_backends(opd_op *op, const char *backends);

/* Names the kernel, as "BACKEND:KERNEL", that the op's constant weights are packed for already. It
 * runs wherever it accepts, even reluctantly, unless another is so much faster as to repay packing
 * them again. So one packing serves every size. NULL names none. */
OPD_API opd_status opd_op_set_favorite(opd_op *op, const char *kernel);

/* Some kernels are faster for keeping more than the constant weights take. This says what each such
 * byte has to save in an execution, in nanoseconds of one core. By default it is 0. */
OPD_API opd_status opd_op_set_memory_price(opd_op *op, double nanoseconds);

/* With OPD_BF16, a kernel may round the operands of an f32 operator's products to bf16, if that is
 * faster. Its sums stay f32. OPD_F32 forbids it, and 0 goes back to the context's. */
OPD_API opd_status opd_op_set_precision(opd_op *op, opd_dtype precision);

/* Validates the op, and writes the descriptor that `slot` would have in a plan, without making one.
 * Set desc->size first. An OPD_ANY layout stays open, and the scales are the op's own, until that
 * slot is set again. An empty slot is an error. */
OPD_API opd_status opd_op_infer(const opd_op *op, const char *slot, opd_desc *desc);

/* Runs the op now, on a plan from the context's cache. See opd_plan_execute() for the arrays. */
OPD_API opd_status opd_op_run(const opd_op *op, const void *const *inputs, void *const *outputs);

/* ---- Plans: a chosen kernel and the steps around it. Immutable, so thread-safe. ---- */

typedef struct opd_plan opd_plan;
typedef struct opd_state opd_state; /* What one execution writes to. One thread at a time. */

/* Validates the op and selects a kernel. OPD_DECLINED comes with every kernel's reason. */
OPD_API opd_status opd_plan_create(const opd_op *op, opd_plan **plan);
/* The plan that the op of `like` would give with other descriptors, in a microsecond or two. The
 * arrays go by slot, as those of opd_plan_execute() do. An entry is not read if its slot is empty
 * or constant, and types and quantization stay as they were. The new plan shares the packed weights
 * of `like`, and may outlive it. Its description names its kernels, but has no reasons: no
 * verdicts, key, order, purposes or details. */
OPD_API opd_status opd_plan_reshape(const opd_plan *like, const opd_desc *const *inputs,
                                    const opd_desc *const *outputs, opd_plan **plan);
/* The plan for `count` rows of the output of `whole`, from `first` on, by the same kernel. `whole`
 * must have opd_plan_info.rows, and `first` and `count` be multiples of its `outputs`. The tensors
 * keep their strides, and each that has rows starts at the first of them that the band touches.
 * OPD_DECLINED means that the kernel cannot take that band as it lies. */
OPD_API opd_status opd_plan_band(const opd_plan *whole, int64_t first, int64_t count,
                                 opd_plan **band);
OPD_API void opd_plan_destroy(opd_plan *plan);

/* A slot's whole descriptor, owned by the plan; NULL if the slot is empty or unknown. */
OPD_API const opd_desc *opd_plan_tensor(const opd_plan *plan, const char *slot);

/* `inputs` and `outputs` hold a pointer for each slot, in the operator's order, as far as the last
 * one that needs memory. Those of empty slots, constant weights and inputs whose values the
 * outputs do not depend on are not read. A pointer is to the element whose indices are all 0.
 * An output may not overlap another tensor, except that it may be the very same memory, in the
 * same layout, as an OPD_SLOT_IN_PLACE input.
 * A NULL `state` borrows one. Once warm, the call allocates nothing. */
OPD_API opd_status opd_plan_execute(const opd_plan *plan, opd_state *state,
                                    const void *const *inputs, void *const *outputs);

/* `scratch` is NULL, or your own opd_plan_info.scratch_bytes, aligned to 64. Nothing is kept there
 * between executions, so plans that run in turn can share it. */
OPD_API opd_status opd_state_create(const opd_plan *plan, void *scratch, opd_state **state);
OPD_API void opd_state_destroy(opd_state *state);

/* ---- Tuning ---- */

/* Saves the plan's kernels in the configuration's tuning file, as the winners for its problem on
 * this processor and thread count. Contexts that are created later prefer them. `milliseconds` is
 * for the file's readers. Any number of threads and processes may save at once.
 * With a NULL `plan`, it writes the file with no new entry, which shows that it can be. */
OPD_API opd_status opd_context_save_winner(const opd_context *context, const opd_plan *plan,
                                           double milliseconds);

/* ---- Memory in any place and layout. The `reorder` operator copies to and from it. ---- */

/* NULL if no loaded backend has a place of that name. */
OPD_API const opd_place *opd_context_place(const opd_context *context, const char *name);
/* For any layout but OPD_STRIDED and OPD_ANY. Release it, with the same descriptor, before you
 * destroy the context. */
OPD_API opd_status opd_memory_allocate(opd_context *context, const opd_desc *desc, void **memory);
OPD_API void opd_memory_release(opd_context *context, const opd_desc *desc, void *memory);
/* Devices queue their work in order. Waits for all of it, and returns any deferred error. */
OPD_API opd_status opd_context_synchronize(opd_context *context);

/* ---- Looking inside. What these functions return lives as long as their argument. ---- */

enum {
    OPD_SLOT_OPTIONAL = 1 << 0,
    OPD_SLOT_IMAGE = 1 << 1,     /* Follows `data_format`, and takes the kernel's layout. */
    OPD_SLOT_FILTER = 1 << 2,    /* Follows `filter_format`. */
    OPD_SLOT_WEIGHTS = 1 << 3,   /* Is usually constant. */
    OPD_SLOT_IN_PLACE = 1 << 4,  /* An input that may be an output's own memory. */
    OPD_SLOT_REPEATED = 1 << 5,  /* The last input only: stands for NAME0, NAME1 and so on. */
    OPD_SLOT_OWN_DTYPE = 1 << 6, /* An input whose type need not be the first input's. */
    /* An input whose values the schema's `infer` reads, so it must be set as row-major weights. */
    OPD_SLOT_CONSTANT = 1 << 7,
    /* For a result whose shape follows from the data. The output before this one is row-major, and
     * is inferred at its largest. The kernel fills that from its start, and writes the sizes that
     * the result really has here, as one s64 for each axis. `infer` need not describe this slot. */
    OPD_SLOT_TRUE_SHAPE = 1 << 8,
    /* For the last few optional inputs, if they are seldom used: as with a repeated slot, a
     * problem's input_count takes them in only as far as they are filled. */
    OPD_SLOT_TRAILING = 1 << 9
};

typedef struct opd_slot {
    size_t size;
    const char *name;
    uint32_t flags;
} opd_slot;

typedef enum opd_attr_type {
    OPD_ATTR_INT,
    OPD_ATTR_INTS,
    OPD_ATTR_FLOAT,
    OPD_ATTR_FLOATS,
    OPD_ATTR_BOOL,
    OPD_ATTR_CHOICE,
    OPD_ATTR_TEXT,
    OPD_ATTR_TEXTS,
    OPD_ATTR_TENSOR
} opd_attr_type;

enum { OPD_ATTR_MAY_BE_EMPTY = 1 << 0, OPD_MAX_VALUES = 1 << 24 /* In a list. */ };

/* An operator's attribute, or a backend's ini option. */
typedef struct opd_attr {
    size_t size;
    const char *name;
    opd_attr_type type;
    const char *preset; /* The default, as text; NULL leaves it unset. */
    const char *help;
    const char *const *choices; /* For OPD_ATTR_CHOICE; ends with NULL. */
    int64_t min, max;           /* Bounds on integers, unless both are 0. */
    bool required;              /* An operator's attribute that has no preset, and must be set. */
    /* 0, or OPD_ATTR_MAY_BE_EMPTY for a list that is required or has a preset, but may be empty. */
    uint64_t flags;
} opd_attr;

#define OPD_DTYPE_BIT(dtype) (1U << (dtype))

/* The largest error over the largest value, on ordinary data. On any data, sums also keep the
 * contract under "Accuracy" in the manual's operators.md. */
typedef enum opd_accuracy {
    OPD_ACCURACY_FULL,    /* 2e-5 in f32, 1e-12 in f64. */
    OPD_ACCURACY_RELAXED, /* 1e-4, as Winograd needs. */
    OPD_ACCURACY_HALF,    /* 4e-3. */
    OPD_ACCURACY_BF16     /* 2e-2. Such a kernel is offered only where the precision is bf16. */
} opd_accuracy;

typedef struct opd_kernel_info {
    size_t size;
    const char *backend, *name;
    uint32_t dtypes; /* OPD_DTYPE_BITs. */
    opd_layout layout;
    const char *place;     /* "host", or a device's. */
    const char *features;  /* The optional features that it understands, comma-separated. */
    uint64_t feature_bits; /* The same, as in ops.h. */
    const char *op;        /* Its own operator, which may be a more general one. */
    opd_accuracy accuracy;
    bool keeps_nan;
    bool is_int8;           /* Its variant is OPD_VARIANT_INT8. */
    uint32_t stored_dtypes; /* The 16-bit types that it may take as they are, in an f32 problem. */
} opd_kernel_info;

/* One operator in a chain that another stands for. Lists have spaces between their entries. */
typedef struct opd_link {
    size_t size;
    const char *op;
    /* By slot: an input of the chain, the result of an earlier link, or - for none. If all but the
     * first are optional inputs of the chain and are left empty, the link is left out. */
    const char *inputs;
    const char *result; /* A name for its one output. The last link's is the chain's. */
    /* NAME=VALUE, where a value of @OWN is that attribute of the chain. Others are at their
     * presets. */
    const char *attrs;
} opd_link;

typedef struct opd_op_info {
    size_t size;
    const char *name, *help;
    const opd_slot *const *inputs, *const *outputs;
    const opd_attr *const *attrs;
    const opd_kernel_info *const *kernels; /* In the configured order. */
    const char *onnx_domain, *onnx_type;   /* These three are as in its opd_schema. */
    const opd_link *const *chain;
    const char *backend; /* The plugin that defines it, or "opdock" for a standard operator. */
    /* The operator whose name it has taken, or NULL. That one's `name` is now "BACKEND:NAME". */
    const struct opd_op_info *replaces;
    const char *const *examples;           /* As in its opd_schema. */
    const opd_kernel_info *reference;      /* Its schema's own kernel, or NULL. */
    int onnx_first_opset, onnx_last_opset; /* These three are as in its opd_schema. */
    bool is_random;
    bool is_lowered; /* Its schema may run it as other operators. */
} opd_op_info;

typedef struct opd_backend_info {
    size_t size;
    const char *name;
    bool enabled, loaded;
    const char *path, *version; /* Empty where unknown. */
    const char *detail; /* Its device or instruction set if it is loaded, and otherwise why not. */
} opd_backend_info;

typedef struct opd_context_info {
    size_t size;
    const char *version;
    const char *config_path; /* NULL: the built-in defaults. */
    const char *tuning_path;
    int threads;
    const opd_backend_info *const *backends; /* The enabled ones, then others that were found. */
    const opd_op_info *const *ops; /* The standard ones, then the plugins' in their order. */
    opd_dtype precision;
} opd_context_info;

OPD_API const opd_context_info *opd_context_describe(const opd_context *context);

typedef enum opd_outcome {
    OPD_CHOSEN,
    OPD_PASSED_OVER, /* It accepted, or was never asked, and another came first. */
    OPD_RELUCTANT,   /* It would be right, but slow. */
    OPD_UNABLE,      /* It declined, or its backend is not loaded. */
    OPD_EXCLUDED     /* The caller or `fallback = false` ruled it out. */
} opd_outcome;

typedef struct opd_verdict {
    size_t size;
    const char *backend, *kernel; /* `kernel` is empty if the verdict is on the whole backend. */
    opd_outcome outcome;
    const char *reason;
    const char *part; /* If the operator runs as several kernels, one string for each; or empty. */
    double cost;      /* If the kernel was asked and accepted: its estimate in nanoseconds, or 0. */
} opd_verdict;

typedef struct opd_step_info {
    size_t size;
    const char *op, *backend, *kernel;
    const char *purpose; /* Why the plan has it; empty for the only chosen kernel. */
    const char *detail;  /* The kernel's own words on how it will work. */
    bool once;           /* It worked on constant weights, and no execution repeats it. */
    int64_t tasks;       /* What its kernel shares among the threads, or 0 if it does not say. */
} opd_step_info;

/* The rows that a kernel reads for some rows of its one output, which is a single image. Rows lie
 * along a tensor's second last axis. A network can then run the kernel band by band.
 *
 * Each `outputs` rows of the output read `span` rows of the first input, `stride` further down than
 * those before. Of any other input that is as high as the output, a row reads its own. A band is
 * the same problem on fewer rows. If rows overlap or are padded, the band's own padding is in the
 * attribute `paddings`, and `auto_pad` is at its preset. An attribute `sizes` has its shape. */
typedef struct opd_rows {
    size_t size;
    int64_t step; /* Bands are best a multiple of this. 0 means that the kernel takes none. */
    int64_t outputs, stride, span;
    int64_t paddings[4]; /* Top, bottom, left and right. */
    uint64_t inputs;     /* The core's: a bit for each input that is cut into bands. */
} opd_rows;

/* The first input's rows for the output's from `first` up to `end`. They may reach into padding. */
static inline int64_t opd_first_row_read(const opd_rows *rows, int64_t first)
{
    return first / rows->outputs * rows->stride - rows->paddings[0];
}

static inline int64_t opd_end_of_rows_read(const opd_rows *rows, int64_t end)
{
    return opd_first_row_read(rows, end - 1) + rows->span;
}

typedef struct opd_plan_info {
    size_t size;
    const char *op;               /* The operator that it was selected as. */
    const char *backend, *kernel; /* The first part's; "none" if there is nothing to compute. */
    const char *key;              /* The expected kernel type, in words. */
    const char *order;            /* The order of backends and its origin, in words. */
    const char *problem;          /* As the tuning file has it; empty if none is configured. */
    double flops;                 /* Of the plain algorithm; a multiply-add counts 2. */
    size_t scratch_bytes;
    opd_accuracy accuracy; /* The lowest of its kernels'. */
    const opd_step_info *const *steps;
    const opd_verdict *const *verdicts;
    size_t memory_bytes; /* Its own: neither scratch nor packed weights, which plans share. */
    opd_dtype precision; /* What was allowed. `accuracy` tells whether a kernel took bf16 up. */
    const opd_op_info *op_info; /* The operator that was asked for. It tells whose that is. */
    bool is_reluctant;          /* `kernel` has said that it is slow here. */
    const opd_rows *rows;       /* NULL unless opd_plan_band() takes it. */
    int64_t tasks;              /* The most that any of its steps has, or 0 if one does not say. */
} opd_plan_info;

OPD_API const opd_plan_info *opd_plan_describe(const opd_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
