/* Rewrites of a graph. Each looks at one node, with every value's `readers` up to date. */
#pragma once

#include "../model/build.h"

#include <opdock/ops.h>

/* Runs them all, and leaves only the nodes that the outputs need. */
void optimize(struct graph *g);

void merge_padding(struct graph *g, struct node *node);
void recognize_activation(struct graph *g, struct node *node);
void recognize_norm(struct graph *g, struct node *node);
void recognize_log_softmax(struct graph *g, struct node *node);
void recognize_rotary(struct graph *g, struct node *node);
void recognize_attention(struct graph *g, struct node *node);
void shorten_attention(struct graph *g, struct node *node);
void fold_affine(struct graph *g, struct node *node);
void fuse_addend(struct graph *g, struct node *node);
void fuse_activation(struct graph *g, struct node *node);
void recognize_group_norm(struct graph *g, struct node *node);
void move_gate(struct graph *g, struct node *node);
void prefer_sum(struct graph *g, struct node *node);
void fuse_chain(struct graph *g, struct node *node);
/* int8_inputs.c */
void read_integers(struct graph *g, struct node *node);
void scale_sums(struct graph *g, struct node *node);
void read_integer_addends(struct graph *g, struct node *node);
/* int8_outputs.c */
void write_integers(struct graph *g, struct node *node);
/* halves.c */
void use_own_types(struct graph *g, struct node *node);
/* These look at the whole graph: repeats.c, int8_remarks.c, storage.c and layouts.c. */
void merge_repeats(struct graph *g);
void remark_on_floats(struct graph *g);
void choose_storage(struct graph *g);
void choose_layouts(struct graph *g);

/* ---- For the passes ---- */

/* Whether the node, which may be NULL, is that standard operator as an importer or pass made it.
 * Unless `detail` is NULL, that must be its function or activation. */
bool node_is(const struct node *node, const char *op, const char *detail);
/* A convolution or product. */
bool is_layer(const struct node *node);
/* The axis of the output channels in a layer's output, and in a filter that is not transposed. */
int channel_axis(const struct node *layer);
int filter_axis_of(const struct node *layer);
bool is_int8(const struct node *layer);
/* A layer whose output is f32, so that a bias, residual and activation can be fused into it. */
bool takes_epilogue(const struct node *node);
/* Such a layer with no residual or activation yet. */
bool is_linear(const struct node *node);
/* A `binary` with no bias or activation. `function` may be NULL for any. */
bool is_bare_binary(const struct node *node, const char *function);
/* Whether a constant filter of floats holds only whole numbers, as far as a sample shows. Such a
 * one counts, selects and cancels exactly, and would not once a factor had gone into it. */
bool may_be_whole(const struct value *filter);
/* Whether it is a constant of one element, which is that number. */
bool is_number_of(const struct value *value, double number);
/* Whether a reshape changes only the axes before the last two. */
bool keeps_matrices(const struct node *reshape);
/* Whether the node, which may be NULL, only swaps the last two axes. */
bool is_transposition(const struct node *node);
/* The value before any reshapes that made this one. */
struct value *without_reshapes(struct value *value);
/* The node that makes `value`, if only one node reads that. Otherwise NULL. */
struct node *sole_source(const struct value *value);
/* `node` keeps its place and its output, and otherwise becomes `source`, which goes. */
void absorb(struct graph *g, struct node *node, struct node *source);
/* A node lists the ONNX operators that it stands for, as in "Conv+Relu". This puts `earlier`, the
 * list of a node that has been merged into it, before its own. */
void prepend_sources(struct graph *g, struct node *node, const char *earlier);
/* Makes the last `binary` of a pattern into op(x). `merged` lists the rest of the pattern. */
void become(struct graph *g, struct node *node, const char *op, struct value *x,
            const char *merged);

/* int8_inputs.c: a quantized filter whose scales are multiplied by constant `factors`, one or one
 * for each channel. NULL unless they all stay positive and finite. */
struct value *rescaled_filter(struct graph *g, const struct node *layer,
                              const struct value *factors);
/* int8_tables.c: `x` quantized like `model`, if it is a function of one tensor of bytes, element by
 * element. Otherwise NULL. */
struct value *by_table(struct graph *g, const struct value *x, const struct value *model);
