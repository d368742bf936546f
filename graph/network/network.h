/* A blueprint at one set of sizes: plans in order, and where each finds its memory. */
#pragma once

#include "blueprint.h"
#include "favorites.h"

struct buffer {
    enum { IN_ARENA, IN_BANDS, CALLER_INPUT, CALLER_OUTPUT, ON_DEVICE, NOISE_KEY, READ_ONLY } kind;
    size_t at; /* Its offset in the arena or its bands' part, or its number among its kind. */
    union {
        opd_desc *desc;     /* On a device. */
        const void *memory; /* If it is read-only. */
        size_t bytes;       /* In the arena. */
    };
    int first, last; /* The steps during which it is alive. */
    int last_read;   /* The number of the last node that reads it. */
    /* Whether a static node writes it, and whether any other then reads it. */
    bool is_static, is_kept;
    bool is_banded; /* One group of bands has all its uses, and keeps only the rows in use. */
};

/* With no buffer, the slot is empty or has weights. */
struct operand {
    const struct buffer *buffer;
    ptrdiff_t offset;
};

/* How an operand's rows lie in its buffer. */
struct row_layout {
    int64_t height;
    ptrdiff_t pitch; /* In bytes. */
    bool is_nested;  /* Row y lies within the buffer's y-th pitch, as it does with channels last. */
};

/* One call in a group that runs band by band. With no plan, it moves `bytes` from its first operand
 * to its second. */
struct band {
    const opd_plan *plan;
    int step; /* Counted from the group's first. */
    struct operand *operands;
    size_t bytes;
};

struct step {
    opd_node_info info;
    int input_count, output_count;
    struct operand *operands;
    bool is_static; /* Its results follow from sizes and constants. */
    bool appends;  /* It copies an input to the start of an output, which may be the same memory. */
    int64_t tasks; /* As its shared plan has them. */
    struct row_layout
        *rows; /* By operand, if it might run in bands. Only while the network is made. */
    /* The first step of a group has its size. The group runs side by side unless it has bands. */
    int group_size, band_count;
    struct band *bands;
};

/* The workspaces that no thread is using. */
struct pool {
    pthread_mutex_t lock;
    struct workspace *idle;
};

struct opd_network {
    struct scope scope;
    struct blueprint *blueprint;
    const int64_t *sizes;       /* By slot. */
    struct shared_plan **plans; /* By the blueprint's numbers: a reference to each, or NULL. */

    struct step *steps;
    struct buffer
        *buffers; /* Until steps are grouped, they are in the order of their first steps. */
    int step_count, buffer_count;
    struct list device_buffers; /* struct buffer */
    size_t arena_bytes, scratch_bytes;
    size_t bands_at, band_bytes; /* The arena ends with the rows that the bands have at hand. */
    opd_desc *output_descs;
    int *appends_to; /* By output: the input that it starts with, in the same strides, or -1. */

    bool is_stage;       /* It is a stage of a session, which lends each run an arena. */
    size_t other_bytes;  /* Those of the plans that were made for it. */
    atomic_long sharers; /* The references to it beyond the first: a session's and its runs'. */
    long last_run;       /* The number of the session's last run that used it. */
    struct pool workspaces;

    /* Only if it is no stage: */
    opd_network_info info;
    const char **fixed_values; /* By input: a row-major copy of those that fix shapes. */
    atomic_long runs;
};

/* ---- network.c ---- */

struct network_request {
    struct blueprint *blueprint;
    const int64_t *sizes;
    const opd_desc *const *inputs;
    const opd_desc *const *outputs; /* NULL, or by output NULL or the strides to write it with. */
    /* NULL, or another network of the blueprint. Plans whose tensors are unchanged are shared. */
    const opd_network *previous;
    struct favorites *favorites; /* NULL leaves every choice of a kernel to the sizes. */
    bool is_rehearsal; /* Its sizes are made up, so nothing is to be computed from them. */
    bool is_explained; /* Each step is to have its op, and a plan with its reasons. */
    const opd_run_options *options; /* Of the session's run that needs it, or NULL. */
};

/* It makes a stage. It takes no lock for longer than a few pointer moves. */
opd_network *network_new(const struct network_request *request);
/* Checks a caller's descriptor for an "input" or "output", and returns it with its strides. */
opd_desc host_desc(const char *kind, const char *name, const opd_desc *given);
/* The same, held against what the port declares. `given` may be NULL. */
opd_desc given_desc(const opd_port *port, const opd_desc *given);

/* ---- schedule.c ---- */

/* Makes the steps and buffers. */
void schedule(opd_network *network, const struct network_request *request, struct scope *temp);

/* ---- arena.c ---- */

/* Places the buffers that are IN_ARENA, or of those only the static ones. Returns the bytes. */
size_t place_in_arena(opd_network *network, bool only_static, struct scope *temp);

/* Sets each buffer's steps afresh. All that a group touches lives throughout that. */
void find_lives(opd_network *network);

/* ---- bands.c and branches.c: both return whether they have made a group ---- */

/* A smaller tensor stays in the last cache, which is quick enough. */
enum { LEAST_BANDED_BYTES = 4 << 20 };

bool group_into_bands(opd_network *network, struct scope *temp);
/* It reorders the steps. */
bool group_branches(opd_network *network, struct scope *temp);

/* ---- hoist.c ---- */

/* Runs the static steps now, keeps their results with the network, and drops them. It leaves them
 * to each run if those results are large. */
void hoist(opd_network *network, const opd_run_options *options, struct scope *temp);

/* ---- workspace.c: each thread that is in a network or a session at once has one ---- */

/* The addresses that an input or output covers. */
struct extent {
    uintptr_t low, high;
    const opd_port *port;
    bool is_output;
};

struct workspace {
    struct scope scope;
    const opd_network *network; /* NULL if it is a session's. */
    struct workspace *next;
    char *arena; /* A stage has none: it uses the session's, which only grows. */
    size_t arena_bytes;
    void **on_device;
    /* Only for a network that is no stage: */
    opd_state **states;
    struct extent *extents;
};

/* It gives up if it fails. With no network, the workspace has nothing in it yet. */
struct workspace *workspace_new(opd_context *context, const opd_network *network);
/* Its arena, with at least that many bytes. The contents may be lost. */
char *workspace_arena(struct workspace *w, size_t bytes);
/* NULL if none is idle, and pool_put ignores NULL. */
struct workspace *pool_take(struct pool *pool);
void pool_put(struct pool *pool, struct workspace *w);
void pool_release(struct pool *pool); /* Frees the idle ones. The pool can be used again. */

/* ---- run.c ---- */

struct run {
    opd_network *network;
    const void *const *inputs;
    void *const *outputs;
    opd_watcher *watcher;
    void *user;
    int64_t noise_key[2];
    char *arena;
    struct workspace *workspace;
    const opd_run_options *options; /* A session's, or NULL. */
    const bool *needed;             /* By step, or NULL for all. */
};

/* The second word of a run's noise key. A session adds 1 for each stage that it runs. */
static inline int64_t noise_counter(long run)
{
    return (int64_t)((uint64_t)run << 32);
}

/* OPD_CANCELLED, with its message, if the caller wants that. `options` may be NULL. */
static inline opd_status ask_to_go_on(const opd_run_options *options)
{
    if (options && options->is_cancelled && options->is_cancelled(options->user))
        return opd_fail(OPD_CANCELLED, "the run was cancelled");
    return OPD_OK;
}

/* The steps alone, in memory that the caller has seen to. */
opd_status run_steps(const struct run *run);
/* Runs a session's stage, whose arena the session gives, and whose memory needs no checking. */
opd_status run_stage(struct run *run);

/* Which steps those outputs need, in the scope's memory. It adds to `wanted` the outputs that those
 * steps write on the way. */
const bool *steps_for(const opd_network *network, bool *wanted, struct scope *scope);

/* ---- ports.c ---- */

struct extent extent_of(const opd_port *port, const opd_desc *desc, const void *memory,
                        bool is_output);
/* Refuses an output that overlaps any other of them. It sorts them. */
void check_apart(struct extent *extents, size_t count);
/* Refuses memory that is missing or overlaps. */
void check_ports(const struct run *run);
