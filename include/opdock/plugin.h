/* opdock for backends. A backend is a shared object, NAME.so, that links nothing of opdock's,
 * exports one opd_plugin, and reaches the core through the host table:
 *
 *     static const opd_kernel kernel = {
 *         .size = sizeof kernel, .op = "conv2d", .name = "mine", .execute = execute};
 *
 *     OPD_PLUGIN(.version = "1.0", .kernels = OPD_LIST(opd_kernel, &kernel));
 *
 * The conventions of opdock.h hold. Strings and lists that a registered struct points to are not
 * copied. A module is never unloaded and may serve several contexts at once, so its state belongs
 * in opd_backend.state, not in globals. */
#ifndef OPDOCK_PLUGIN_H
#define OPDOCK_PLUGIN_H

#include <opdock/desc.h>
#include <opdock/opdock.h>
#include <opdock/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if old plugins would break. Structs that grow leave it alone. */
#define OPD_ABI_VERSION 1

typedef struct opd_host opd_host;
typedef struct opd_kernel opd_kernel;
typedef struct opd_kernel_type opd_kernel_type;
typedef struct opd_schema opd_schema;

/* For tables at file scope: a list of pointers, and declarations to go in one. In C++, name a
 * struct's members in the order of their declaration. */
#ifdef __cplusplus
#define OPD_LITERAL(type, ...)                      \
    ([] {                                           \
        static const type opd_made = {__VA_ARGS__}; \
        return &opd_made;                           \
    }())
#define OPD_LIST(type, ...)                                           \
    ([] {                                                             \
        static const type *const opd_list[] = {__VA_ARGS__, nullptr}; \
        return &opd_list[0];                                          \
    }())
#else
#define OPD_LITERAL(type, ...) (&(const type){__VA_ARGS__})
#define OPD_LIST(type, ...) ((const type *const[]){__VA_ARGS__, NULL})
#endif
#define OPD_SLOT(slot_name, slot_flags) \
    OPD_LITERAL(opd_slot, sizeof(opd_slot), (slot_name), (slot_flags))
#define OPD_ATTR(attr_name, attr_type, ...)                                                   \
    OPD_LITERAL(opd_attr, .size = sizeof(opd_attr), .name = (attr_name), .type = (attr_type), \
                __VA_ARGS__)
#define OPD_LINK(link_op, link_inputs, link_result, link_attrs) \
    OPD_LITERAL(opd_link, sizeof(opd_link), (link_op), (link_inputs), (link_result), (link_attrs))

/* The value of an attribute or option. Choices (by index) and truth values are in `ints`. */
typedef struct opd_value {
    size_t size;
    int count; /* Of a list's values, and 1 for any other value. 0 if it is empty or not set. */
    const int64_t *ints;
    const double *floats;
    const char *text;
    double number;            /* The first of `ints` or `floats`, or 0 if there is none. */
    const char *const *texts; /* Ends with NULL. */
    const opd_desc *tensor;   /* Row-major, with its elements at `data`. */
    const void *data;
    bool is_set; /* By the caller or by a preset. It tells an empty list from none. */
} opd_value;

/* ---- Backends ---- */

typedef enum opd_isa { OPD_ISA_BASELINE, OPD_ISA_AVX2, OPD_ISA_AVX512, OPD_ISA_NEON } opd_isa;

/* Bits of opd_cpu.features. */
enum {
    OPD_CPU_AVX2 = 1 << 0, /* With FMA. */
    OPD_CPU_F16C = 1 << 1,
    OPD_CPU_AVX_VNNI = 1 << 2,
    OPD_CPU_AVX512 = 1 << 3, /* F, VL, BW and DQ. */
    OPD_CPU_AVX512_VNNI = 1 << 4,
    OPD_CPU_AVX512_BF16 = 1 << 5,
    OPD_CPU_AMX = 1 << 6, /* int8 and bf16. Linux wants an arch_prctl before the first use. */
    OPD_CPU_NEON = 1 << 7,
    OPD_CPU_NEON_DOT = 1 << 8,
    OPD_CPU_NEON_I8MM = 1 << 9,
    OPD_CPU_NEON_BF16 = 1 << 10
};

/* The processor, as far as the ini file's `isa` allows it. */
typedef struct opd_cpu {
    size_t size;
    uint64_t features;
    int vector_bytes, vector_registers; /* Of the widest kind. */
    /* One core's data caches, of which the last is shared. 0 where the system does not say. */
    size_t l1_bytes, l2_bytes, l3_bytes;
} opd_cpu;

enum { OPD_DETAIL_SIZE = 128 };

/* One backend in one context. */
typedef struct opd_backend {
    size_t size;
    const opd_host *host;
    const char *name;
    const opd_value *const *options; /* In the order of opd_plugin.options. */
    int threads;                     /* The context's budget. */
    opd_isa isa; /* The best that the processor has and the ini allows. AVX2 includes FMA. */
    bool flush_denormals; /* The core sees to it on the calling thread and in parallel_for. */

    /* For `start` to set: */
    void *state;
    char detail[OPD_DETAIL_SIZE]; /* The device or instruction set, for `opdock plugins`. */
} opd_backend;

/* It needs `kernels`, `ops` or `start`. The rest is optional. */
typedef struct opd_plugin {
    size_t size;
    int abi_version;
    const char *version;
    /* Sets up the backend's state, and registers whatever depends on that. If it fails, the core
     * forgets all of the backend, reports the message, and does not call `stop`. */
    opd_status (*start)(opd_backend *self);
    void (*stop)(opd_backend *self); /* Comes after the last plan is gone. */
    const opd_attr *const *options;  /* The keys of its ini section. */
    const opd_schema *const *ops;    /* These two are registered before `start`. */
    const opd_kernel *const *kernels;
} opd_plugin;

OPD_API extern const opd_plugin opd_plugin_entry;

#define OPD_PLUGIN(...)                   \
    const opd_plugin opd_plugin_entry = { \
        .size = sizeof(opd_plugin), .abi_version = OPD_ABI_VERSION, __VA_ARGS__}

/* ---- Kernels: query, prepare or reshape, execute, destroy ---- */

/* One problem, offered to one kernel. No kernel is offered outputs that are all empty. */
typedef struct opd_setup {
    size_t size;
    const opd_host *host;
    opd_backend *backend;
    const opd_kernel *kernel;
    const opd_kernel_type *key; /* What the problem would suit best, before any conversion. */
    const void *params;         /* The operator's struct from ops.h. */
    uint64_t features;          /* Those that this problem uses. */
    int input_count, output_count;
    /* By slot, NULL where it is empty, in the layouts of the kernel's key. `query` may change
     * `layout`, `format` and `place`, and the plan converts. See also opd_kernel.stored_dtypes. */
    opd_desc *const *inputs, *const *outputs;
    const bool *constant; /* By input slot. */

    /* For `query` to set: */
    const char *reluctance; /* Why it would be slow here, if it would. */
    double cost;            /* Estimated nanoseconds, to rank the kernels of one backend. */

    /* For `prepare` to set: */
    void *data;                   /* Executions share it, so they only read it. */
    size_t scratch_bytes;         /* For each execution. */
    size_t worker_scratch_bytes;  /* For each of its threads. */
    char detail[OPD_DETAIL_SIZE]; /* For `opdock explain`. */

    /* In the order of opd_schema.attrs. A standard operator's kernels read `params` instead. */
    const opd_value *const *attrs;

    /* Optional, for `query`, `prepare` or `reshape` to set: */
    opd_rows *rows; /* It starts as that of an element-wise kernel, but with a `step` of 0. */
    int64_t tasks;  /* The count that `execute` passes to parallel_for, or 1 if it has none. */
} opd_setup;

/* One execution. Host tensors are aligned to their element; scratch and packings to 64 bytes. */
typedef struct opd_call {
    size_t size;
    const opd_host *host;
    const opd_setup *setup;
    const void *params, *data; /* The setup's. */
    const void *const *inputs; /* By slot; NULL where it is empty. */
    void *const *outputs;
    void *scratch; /* Holds anything at the start. */
    void *state;   /* From `create_state`. */
} opd_call;

typedef enum opd_variant { OPD_VARIANT_PLAIN, OPD_VARIANT_INT8 } opd_variant;

/* `op`, `name` and `execute` are required. */
struct opd_kernel {
    size_t size;
    const char *op;
    const char *name; /* Unique among the backend's kernels for `op`. */

    /* The key. Image slots arrive in `layout` and all others row-major, in `place`. With
     * OPD_STRIDED, views arrive as they are. With OPD_ANY everything does, and an OPD_ANY tensor
     * that `query` does not settle becomes row-major. */
    uint32_t dtypes; /* OPD_DTYPE_BITs; 0 means f32 alone. */
    opd_layout layout;
    const opd_place *place;
    opd_variant variant;

    uint64_t features; /* OPD_FEATURE_ bits. It is never handed a problem that uses others. */
    opd_accuracy accuracy;
    bool keeps_nan; /* A NaN survives relu and max. */

    /* Looks at the shapes, cheaply, and returns OPD_OK or host->fail(OPD_DECLINED, why). */
    opd_status (*query)(opd_setup *setup);
    /* Does the work that executions share. If it fails, the next kernel is tried, and `destroy`
     * is not called. */
    opd_status (*prepare)(opd_setup *setup);
    /* Many threads may be in here with the same setup. Should not allocate. */
    opd_status (*execute)(const opd_call *call);
    void (*destroy)(const opd_setup *setup);
    /* What executions cannot share and scratch cannot hold: a queue, a library's handles. */
    opd_status (*create_state)(const opd_setup *setup, void **state);
    void (*destroy_state)(const opd_setup *setup, void *state);

    const void *user; /* Your own, for kernels that share their hooks: setup->kernel->user. */

    /* A quicker `prepare` for new sizes. `query` has accepted `setup`, which has the attributes,
     * features, types, scales and constant inputs of `prepared`, and starts with its `data`, its
     * scratch sizes and its packings. Redo what follows from the sizes, in new memory from
     * plan_allocate; `prepared` outlives it, so share the rest. The results must have the bits that
     * they would after `prepare`. With OPD_DECLINED, `prepare` is called after all. Otherwise
     * `destroy` is not called for `setup`. */
    opd_status (*reshape)(opd_setup *setup, const opd_setup *prepared);

    /* An f32 problem may have tensors that are stored in bf16 or f16. These OPD_DTYPE_BITs name the
     * types that the kernel reads and writes as they are, in any slot. For any other it finds f32,
     * and the plan converts. So it does where `query` changes a descriptor's `dtype` to f32. */
    uint32_t stored_dtypes;
};

/* `scratch` is the running thread's worker_scratch_bytes. */
typedef void opd_task(const void *arg, int64_t index, void *scratch);

/* As opd_options.run_workers. It may return false instead, having done nothing. */
typedef bool opd_pool(int workers, void (*work)(void *job, int worker), void *job);

/* Rewrites `source` as `packed`. It is a host tensor with any strides, but for an OPD_ANY kernel
 * in the layout that its query left. Of `call` it may use the setup, params and data, the inputs
 * that pack_together names, and parallel_for; it has no scratch. */
typedef opd_status opd_packer(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed);

/* ---- Private layouts and devices. Descriptors point to these, so they are not copied. ---- */

/* Its backend registers `reorder` kernels to and from row-major host memory, at least. */
struct opd_format {
    size_t size;
    const char *name;
    size_t (*bytes)(const opd_desc *desc);
};

/* Every member but `data` is required. `memory` is any handle that the place's kernels know. */
struct opd_place {
    size_t size;
    const char *name;
    void *data;
    opd_status (*allocate)(const opd_place *place, const opd_desc *desc, void **memory);
    void (*release)(const opd_place *place, void *memory);
    /* Copies a compact tensor to or from the host, whose memory is free again on return. */
    opd_status (*copy)(const opd_place *place, bool to_host, void *to, const void *from,
                       size_t bytes);
    opd_status (*synchronize)(const opd_place *place);
};

/* ---- Operators ---- */

/* A problem on its way through a schema. Descriptors are logical, and NULL in empty slots. */
typedef struct opd_problem {
    size_t size;
    const opd_host *host;
    const opd_value *const *attrs; /* In the order of opd_schema.attrs. */
    int input_count, output_count;
    const opd_desc *const *inputs;

    /* For `infer` to set: */
    opd_desc *const *outputs; /* Rank, dims and dtype; the dtype starts as the caller's wish. */
    void *params;             /* params_size zeroed bytes, which may point into `attrs`; or NULL. */
    uint64_t features;
    double flops;

    const opd_schema *schema;
    const void *const *constants; /* Each OPD_SLOT_CONSTANT's values. `params` may point here. */
} opd_problem;

/* For `infer`: gives an output, unless it is NULL, the type and shape of `model`. */
static inline void opd_shape_like(opd_desc *output, const opd_desc *model)
{
    if (!output)
        return;
    output->dtype = model->dtype;
    output->rank = model->rank;
    for (int i = 0; i < OPD_MAX_RANK; i++)
        output->dims[i] = model->dims[i];
}

/* What a problem asks of a kernel. Data type and variant must match; the plan converts to
 * another place or layout. */
struct opd_kernel_type {
    size_t size;
    const char *op; /* Whose kernels and priority line to use. */
    opd_dtype dtype;
    const opd_place *place;
    opd_layout layout;
    const char *library; /* The backends that the caller named; NULL for any. */
    opd_variant variant;
    opd_dtype precision; /* OPD_BF16 lets in kernels of OPD_ACCURACY_BF16. Otherwise OPD_F32. */
    /* As opd_op_set_memory_price() has it. It is for a kernel that could pack more than the
     * weights take, to be faster. */
    double memory_price;
};

/* ---- Lowering: an operator that runs as several steps. Most need none of this. ---- */

/* One of the tensors of a plan that is being made. The handle lasts until the hook returns. */
typedef struct opd_tensor opd_tensor;

/* Its axes are in logical order. A layout of OPD_ANY is settled by the first step that has the
 * tensor. */
static inline const opd_desc *opd_tensor_desc(const opd_tensor *tensor)
{
    return (const opd_desc *)tensor;
}

/* An operator applied to such tensors. */
typedef struct opd_step {
    size_t size;
    const char *op;      /* Yours of that name, else the standard one, else another plugin's. */
    const char *purpose; /* For `opdock explain`. */
    opd_tensor *inputs[OPD_MAX_SLOTS], *outputs[OPD_MAX_SLOTS]; /* By slot; NULL if empty. */
    /* NULL, or "NAME=VALUE NAME=VALUE". Attributes that it leaves out are at their presets, or in a
     * step of the schema's own operator as the whole has them. The operator's schema validates the
     * step, and infers the shapes and types that a temporary has left open. */
    const char *attrs;
    /* Or, in place of `attrs`, what `infer` would have set. Nothing then validates the step.
     * `params` and what it points to must last as long as the plan: see opd_planner.keep. */
    const void *params;
    uint64_t features;
    double flops;
    uint64_t unread_inputs; /* A bit for each input slot that the kernel is to find empty. */
    /* It does the operator's main work, so the operator's priority line, the caller's list of
     * backends and the tuning file choose its kernel, and `explain` has the verdicts. */
    bool is_part;
} opd_step;

/* What a schema's hooks build a plan with. If a function that returns a pointer fails, so do the
 * later steps and the hook, with its message. So only the statuses need checking. */
typedef struct opd_planner opd_planner;
struct opd_planner {
    size_t size;
    const opd_host *host;
    const opd_schema *schema;
    const opd_value *const *attrs;
    const opd_kernel_type *key;

    /* Appends a step, with any conversions that its kernel needs. */
    opd_status (*add_step)(opd_planner *planner, const opd_step *step);
    /* The same, but it skips the `lower` of the step's operator, and so runs on one kernel. */
    opd_status (*add_kernel)(opd_planner *planner, const opd_step *step);

    /* Memory for an intermediate result. With NULL, its step settles shape, type and layout. */
    opd_tensor *(*temporary)(opd_planner *planner, const opd_desc *desc);
    /* Constant weights, from a copy of `values`. */
    opd_tensor *(*constant)(opd_planner *planner, const opd_desc *desc, const void *values);
    /* The same values to read, in host memory as OPD_ROW_MAJOR or OPD_NHWC. It may add a step. */
    opd_tensor *(*convert)(opd_planner *planner, opd_tensor *tensor, opd_layout layout,
                           const char *name);
    /* Another shape and strides for a host tensor's memory, from the same first element. */
    opd_tensor *(*view)(opd_planner *planner, opd_tensor *tensor, const opd_desc *desc);
    /* A copy that lasts as long as the plan. */
    const void *(*keep)(opd_planner *planner, const void *source, size_t bytes);
};

/* ---- Schemas ---- */

/* `name`, `inputs` and `outputs` are required. The core sees to it that all inputs have the type
 * of the first, by which kernels are chosen, unless a slot is OPD_SLOT_OWN_DTYPE. An operator with
 * image or filter slots gets the attributes `data_format` and `filter_format` from the core. */
struct opd_schema {
    size_t size;
    const char *name, *help;
    const opd_slot *const *inputs, *const *outputs;
    const opd_attr *const *attrs;
    size_t params_size;
    /* Validates, once, so that no kernel has to. The core puts the name before its message.
     * Without it, all the inputs must have one shape, which the outputs get. */
    opd_status (*infer)(opd_problem *problem);
    /* Amends a key that starts with the operator's name and its first input's properties. */
    void (*get_expected_kernel_type)(const opd_problem *problem, opd_kernel_type *key);
    const char *(*feature_name)(int bit); /* NULL for a bit that is no feature. */
    /* An operator whose kernels can run this one too. A schema that takes a standard operator's
     * name, and keeps its slots and parameters, gets its kernels by giving that name here. */
    const char *special_case_of;
    const char *gradient_of; /* An operator whose priority line is its default. */
    /* The ONNX nodes that it runs, in place of opdock's own reading of them. ONNX's own domain is
     * "ai.onnx"; with no domain, they may be in any other. With no type, theirs is `name`, whatever
     * the letter case and underscores. */
    const char *onnx_domain, *onnx_type;
    /* For a fused operator with one output: the operators that it stands for, in order. A network
     * runs it in their place if one of its kernels accepts, and `opdock check` judges it by them.
     */
    const opd_link *const *chain;

    /* For `opdock check`: problems such as "input=2x3x8x8 index=5:s64 alpha=2", ending with NULL,
     * and a plain kernel by which the others are judged. That one needs no `op` or `name`, but
     * declares its types and features as any does. It also runs the problems that no other kernel
     * accepts. */
    const char *const *examples;
    const opd_kernel *reference;

    const void *user; /* Your own, for schemas that share their hooks. */
    /* Writes the parameters in words, the same however the attributes gave them. They name a
     * problem in the tuning file. Without it, the attributes that are set do. */
    void (*describe)(const void *params, opd_text *words);
    uint64_t implied_features;  /* Its kernels have these without declaring them. */
    uint64_t updating_features; /* With any of these, it adds to what the outputs hold. */

    /* Adds the steps that compute `whole`. The operator's own kernels run only if it passes `whole`
     * to planner->add_kernel, for which it may change all but `op` and `attrs`. */
    opd_status (*lower)(opd_planner *planner, opd_step *whole);
    /* A kernel that lacks these features is still asked, about the part that `unfuse` leaves when
     * it takes them out of a copy of the problem. If it is chosen, `add_unfused` passes that part
     * to planner->add_kernel, and adds the steps that make it up to the whole. */
    uint64_t separable_features;
    void (*unfuse)(opd_planner *planner, opd_step *part, uint64_t missing);
    opd_status (*add_unfused)(opd_planner *planner, const opd_step *whole, opd_step *part);

    /* For ONNX's own nodes, whose meaning may change with the opset: the range that it runs. 0 is
     * no bound. */
    int onnx_first_opset, onnx_last_opset;
    bool is_random;        /* Its results differ from run to run, so a network never folds it. */
    bool takes_no_kernels; /* It always runs as other operators. */
    bool is_conversion;    /* Its kernels get tensors as they are, in any layout and place. */
};

/* ---- The host table ---- */

struct opd_host {
    size_t size;
    /* Sets the calling thread's message, and returns `status`. */
    opd_status (*fail)(opd_status status, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    void (*warn)(const opd_backend *self, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

    /* Aligned to 64 and not cleared. NULL comes with a message: return OPD_OUT_OF_MEMORY. */
    void *(*allocate)(const opd_backend *self, size_t bytes);
    void (*release)(const opd_backend *self, void *memory);

    /* During `start`. */
    opd_status (*add_kernel)(opd_backend *self, const opd_kernel *kernel);
    opd_status (*add_op)(opd_backend *self, const opd_schema *schema);
    opd_status (*add_place)(opd_backend *self, const opd_place *place);

    /* During `prepare` or `reshape`: zeroed memory that goes with the plan. NULL is as for
     * `allocate`. */
    void *(*plan_allocate)(opd_setup *setup, size_t bytes);
    /* During `prepare` or `reshape`: `execute` will find input `slot` as `packer` leaves it.
     * Constant weights are packed once, and shared by all plans that give the same `format` and
     * `bytes`, so `format` must name whatever else the packing depends on. Others are packed every
     * time. */
    opd_status (*pack)(opd_setup *setup, int slot, const char *format, size_t bytes,
                       opd_packer *packer);

    /* During `execute`: calls task(arg, i, scratch) for every i below `count`, and waits. Each
     * thread starts on its own run of neighbouring indices. Does not nest. */
    void (*parallel_for)(const opd_call *call, int64_t count, opd_task *task, const void *arg);
    /* For a backend whose library has just used threads of its own, which now spin. For a second,
     * the calling thread's parallel_for uses `pool`, so the core's do not contend with them. */
    void (*lend_pool)(opd_pool *pool);

    /* It lasts as long as the backend. */
    const opd_cpu *(*cpu)(const opd_backend *self);

    /* As `pack`, for a packing that also takes in other inputs, such as the weights' scales.
     * `others` has a bit for each of their slots. The packer finds them in call->inputs, as
     * `execute` would have, and `execute` finds NULL. It is made once if all of them are constant.
     */
    opd_status (*pack_together)(opd_setup *setup, int slot, uint64_t others, const char *format,
                                size_t bytes, opd_packer *packer);
};

#ifdef __cplusplus
}
#endif

#endif
