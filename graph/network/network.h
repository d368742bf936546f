/* A prepared network: plans in order, and where each finds its memory. */
#ifndef GRAPH_NETWORK_NETWORK_H
#define GRAPH_NETWORK_NETWORK_H

#include "../model/ir.h"

#include <pthread.h>

struct buffer {
    enum { IN_ARENA, CALLER_INPUT, CALLER_OUTPUT, ON_DEVICE } kind;
    size_t at;       /* Its offset in the arena, or its number. */
    opd_desc *desc;  /* On a device. */
    size_t bytes;    /* In the arena, */
    int first, last; /* and the steps during which it is alive. */
    int last_read;   /* As a value's. */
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

struct opd_network {
    struct scope scope;
    opd_model *model;
    opd_network_info info;
    struct list steps;          /* struct step */
    struct list arena_buffers;  /* struct buffer, by their first step. */
    struct list device_buffers; /* struct buffer */
    size_t arena_bytes, scratch_bytes;
    const char **fixed_values; /* By input: a row-major copy of those that fix shapes. */

    pthread_mutex_t lock;
    struct workspace *idle;
};

/* schedule.c: makes the steps. The inputs' values have their buffers. */
void schedule(opd_network *network, struct graph *g, const char *backends);
/* arena.c */
void place_in_arena(opd_network *network, struct scope *temp);
/* run.c */
void workspaces_start(opd_network *network);
void workspaces_release(opd_network *network);

#endif
