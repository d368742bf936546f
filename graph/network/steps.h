/* From a node to a step: its plan and its operands. */
#pragma once

#include "network.h"

/* Where a value lies in one network. */
struct placed {
    opd_desc desc; /* Its size is 0 until the value is first met. */
    struct buffer *buffer;
    ptrdiff_t offset;    /* In bytes. */
    bool at_home;        /* It is written into its home, and needs no copy. */
    struct placed *copy; /* NULL, or the same in channels-last, for the readers that want that. */
};

struct planner {
    opd_network *network;
    const struct network_request *request;
    struct scope *temp;
    struct placed *values;          /* By number. */
    struct operand *next_operand;   /* The first that no step has yet. */
    const struct frozen_node *node; /* The one whose turn it is. */
    double memory_price;            /* For a node that has no favorite. */

    /* The last plans that were made, by a hash of their family and signature. */
    struct recent {
        int family;
        struct shared_plan *shared;
    } recent[128];
};

struct planned {
    const struct shared_plan *shared;
    opd_op *op; /* NULL unless the network is explained. */
};

/* The present node's plan of that number, from 0 on, which the network keeps. */
struct planned plan_for(struct planner *p, int number, const struct posing *posing);
/* `operands` has the step's inputs and then its outputs, with NULL for weights and empty slots. */
struct step *add_step(struct planner *p, const struct frozen_node *as, struct planned planned,
                      const struct placed *const *operands);

struct buffer *new_buffer(const struct planner *p, struct buffer model);
/* Gives a value, whose descriptor is settled, memory of its own from the next step on. */
void add_buffer(const struct planner *p, struct placed *value, int last_read);
/* A step that copies between two values with the same shape. NULL if they are empty. */
struct step *add_copy(struct planner *p, int number, const struct placed *from,
                      const struct placed *to);
