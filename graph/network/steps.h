/* From a node to a step: its op, its plan and its operands. */
#pragma once

#include "network.h"

struct planner {
    opd_network *network;
    struct graph *g;
    int number; /* Of the node whose turn it is. */
};

/* With the node's attributes and tensors: constants as weights, and outputs in `layout`. */
opd_op *op_for(const struct planner *p, const struct node *node, opd_layout layout);
/* The caller must destroy the plan, or hand it to the network with own_plan. */
opd_plan *plan_for(opd_op *op, const char *backends);
/* The steps that every execution runs, without those that worked once on weights. */
int count_steps(const opd_plan *plan);
/* The node's outputs must have their buffers by the time that this is called. */
void add_step(const struct planner *p, const struct node *node, opd_op *op, const opd_plan *plan);
void own_plan(const struct planner *p, opd_plan *plan);

/* Gives `value`, whose descriptor is settled, memory of its own from the next step on. */
void add_buffer(const struct planner *p, struct value *value);
/* A step that copies between two values with the same shape. */
void add_copy(const struct planner *p, const struct node *node, struct value *from,
              struct value *to);
