/* Rewrites of a graph. Each looks at one node, with every value's `readers` up to date. */
#ifndef GRAPH_PASSES_H
#define GRAPH_PASSES_H

#include "../model/build.h"

#include <opdock/ops.h>

/* Runs them all, and leaves only the nodes that the outputs need. */
void optimize(struct graph *g);

void merge_padding(struct graph *g, struct node *node);
void recognize_activation(struct graph *g, struct node *node);
void fold_affine(struct graph *g, struct node *node);
void fuse_addend(struct graph *g, struct node *node);
void fuse_activation(struct graph *g, struct node *node);
void move_gate(struct graph *g, struct node *node);
void prefer_sum(struct graph *g, struct node *node);

/* ---- For the passes ---- */

/* `detail` is NULL, or its function or activation. False for a NULL node. */
bool node_is(const struct node *node, const char *op, const char *detail);
/* A float convolution or product. */
bool takes_epilogue(const struct node *node);
/* One to which nothing has been added but a bias. */
bool is_linear(const struct node *node);
/* With no bias or activation. */
bool is_bare_binary(const struct node *node);
/* The node that makes `value`, if only one node reads that. Otherwise NULL. */
struct node *sole_source(const struct value *value);
/* `node` keeps its place and its output, and otherwise becomes `source`, which goes. */
void absorb(struct graph *g, struct node *node, struct node *source);
/* A node lists the ONNX operators that it stands for, as in "Conv+Relu". This puts `earlier`, the
 * list of a node that has been merged into it, before its own. */
void prepend_sources(struct graph *g, struct node *node, const char *earlier);

#endif
