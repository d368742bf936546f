/* A prepared network: plans in order, and where each finds its memory. */
#pragma once

#include "../model/model.h"

struct buffer {
    enum { IN_ARENA, CALLER_INPUT, CALLER_OUTPUT, ON_DEVICE, NOISE_KEY } kind;
    size_t at;       /* Its offset in the arena, or its number. */
    opd_desc *desc;  /* Only for a buffer on a device. */
    size_t bytes;    /* These three are only for a buffer in the arena. */
    int first, last; /* The steps during which it is alive. */
    int last_read;   /* The number of the last node that reads it. */
};

/* With no buffer, the slot is empty or constant. */
struct operand {
    const struct buffer *buffer;
    ptrdiff_t offset;
};

struct step {
    opd_node_info info;
    int input_count, output_count;
    struct operand *operands;
};

/* The workspaces that no thread is using. */
struct pool {
    pthread_mutex_t lock;
    struct workspace *idle;
};

struct opd_network {
    struct scope scope;
    opd_model *model;
    opd_network_info info;
    struct list steps;          /* struct step */
    struct list arena_buffers;  /* struct buffer, by their first step. */
    struct list device_buffers; /* struct buffer */
    size_t arena_bytes, scratch_bytes;
    const char **fixed_values; /* By input: a row-major copy of those that fix shapes. */

    bool is_stage;       /* It is a stage of a session, which lends each run an arena. */
    size_t other_bytes;  /* What it holds outside its scope: plans, and its own constants. */
    atomic_long sharers; /* The references to it beyond the first: a session's cache and runs. */
    long last_run;       /* The number of the session's last run that used it. */

    atomic_long runs;
    struct pool workspaces;
};

/* ---- network.c ---- */

struct network_request {
    opd_model *model;
    const struct part *part;
    /* As for opd_network_create: */
    const opd_desc *const *inputs;
    const void *const *values;
    const char *backends;
    bool is_stage;
    int64_t unroll_budget;          /* As in struct graph. It comes back below 0 if it ran out. */
    const opd_run_options *options; /* Of the session's run that needs it, or NULL. */
};

opd_status network_create(struct network_request *request, opd_network **network);
/* Checks a caller's descriptor, which may be NULL, and returns it with its strides. */
opd_desc given_desc(const opd_port *port, const opd_desc *given);

/* ---- schedule.c ---- */

/* Makes the steps. The inputs' values have their buffers. */
void schedule(opd_network *network, struct graph *g, const struct network_request *request);

/* ---- arena.c ---- */

void place_in_arena(opd_network *network, struct scope *temp);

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
void pool_release(struct pool *pool);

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

/* Runs a session's stage, whose arena the session gives, and whose memory needs no checking. */
opd_status run_stage(struct run *run);

/* ---- ports.c ---- */

/* Refuses memory that is missing or overlaps. */
void check_ports(const struct run *run);
