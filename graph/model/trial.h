/* What only a plan can tell of a node. Where the node has open sizes, the size program asks again
 * for each new set of them. */
#pragma once

#include "ir.h"

/* The backend that would run the node, or NULL if none would. With `needs_willing` it is also NULL
 * if its kernel is reluctant. The answer is guarded. */
const char *backend_for(struct graph *g, const struct node *node, bool needs_willing);
/* Gives the node's outputs, those that are not NULL, the types and shapes that its schema infers.
 * It gives up with the cause if the schema or every kernel refuses, and that too is guarded. */
void infer_outputs(struct graph *g, const struct node *node);
/* For a node whose inputs are known and whose shapes are fixed: has the size program run its
 * kernel, and gives its output the results as `elements`. False unless all its tensors are small.
 */
bool fold_by_call(struct graph *g, const struct node *node);
