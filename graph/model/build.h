/* Expressions on values. Each checks its operands, and infers its result's shape. */
#pragma once

#include "ir.h"

/* ---- build_views.c ---- */

struct value *reshape(struct graph *g, struct value *x, int64_t rank, const struct size *dims);
#define RESHAPE_TO(g, x, ...) reshape((g), (x), SIZE_COUNT(__VA_ARGS__), SIZES(__VA_ARGS__))
/* To the sizes of `shape`, whatever its type. */
struct value *reshape_like(struct graph *g, struct value *x, const struct shape *shape);
/* Adds axes of size 1 around those of `x`, which then start at `axis`, up to `rank` in all. */
struct value *align_at(struct graph *g, struct value *x, int rank, int axis);
struct value *permute(struct graph *g, struct value *x, const int *order);
/* `count` elements along one axis. A step of 0 repeats one. */
struct value *sliced(struct graph *g, struct value *x, int axis, struct size start, int64_t step,
                     struct size count);
#define slice(g, x, axis, start, step, count) \
    sliced((g), (x), (axis), SIZE(start), (step), SIZE(count))
struct value *expand(struct graph *g, struct value *x, const struct shape *shape);
/* A new axis of size 1, which will be number `axis`. */
struct value *with_axis(struct graph *g, struct value *x, int axis);
struct value *reverse(struct graph *g, struct value *x, int axis);
struct value *flattened(struct graph *g, struct value *x);
/* Swaps the last two axes. */
struct value *transposed(struct graph *g, struct value *x);
struct value *concat(struct graph *g, struct value *const *pieces, int count, int axis);

/* ---- build_math.c. A `function` is a choice of the operator's attribute of that name. ---- */

void need_type(const struct value *x, opd_dtype dtype);
/* function(a, b) + bias, which may be NULL. */
struct value *binary_with_bias(struct graph *g, const char *function, struct value *a,
                               struct value *b, struct value *bias);
struct value *binary(struct graph *g, const char *function, struct value *a, struct value *b);
struct value *with_scalar(struct graph *g, const char *function, struct value *a, double b);
/* A scalar of that type, and function(a, such a scalar). */
struct value *scalar_of(struct graph *g, opd_dtype dtype, struct size size);
struct value *with_size(struct graph *g, const char *function, struct value *a, struct size b);
struct value *unary(struct graph *g, const char *function, struct value *x);
/* Floats round to even, and what does not fit saturates. */
struct value *converted(struct graph *g, struct value *x, opd_dtype dtype);
/* The same, but floats round toward 0. */
struct value *cast(struct graph *g, struct value *x, opd_dtype dtype);
/* As `cast`, but an integer keeps the low bits that another integer type has room for. */
struct value *wrapping_cast(struct graph *g, struct value *x, opd_dtype to);
/* The same bits, in a type of that size. */
struct value *bit_cast(struct graph *g, struct value *x, opd_dtype dtype);
/* The absolute value, of integers too. */
struct value *magnitude(struct graph *g, struct value *x);
/* `mode` is "avg" or a function of the operator, and `axes` has a bit for each. They stay, with a
 * size of 1. */
struct value *reduce(struct graph *g, const char *mode, struct value *x, unsigned axes);
/* The parameters are none, alpha, or alpha and beta. */
struct value *activated_by(struct graph *g, const char *activation, struct value *x, int count,
                           const double *parameters);
#define activated(g, activation, x) activated_by((g), (activation), (x), 0, NULL)
struct value *compare(struct graph *g, const char *function, struct value *a, struct value *b);
struct value *compare_scalar(struct graph *g, const char *function, struct value *a, double b);
struct value *where(struct graph *g, struct value *condition, struct value *yes, struct value *no);
struct value *filled(struct graph *g, const struct shape *shape, double number);
/* The product of matrices, whose leading axes broadcast. Integers wrap. */
struct value *product(struct graph *g, struct value *a, struct value *b);
struct shape product_shape(const struct value *a, const struct value *b);
/* Emits an `attention` node, and returns [batch, heads, queries, depth]. With `heads_inside`, that
 * is a view of a result in which a query's heads lie side by side. */
struct value *emit_by_head(struct graph *g, struct node *node, bool heads_inside);
/* The most products of bytes, less their zero points, that always sum within 32 bits. */
enum { MOST_INT8_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

/* ---- build_blocks.c ---- */

/* Each byte's integers of that many bits, side by side, as u8 or s8. */
struct value *unpacked(struct graph *g, struct value *bytes, int bits, opd_dtype dtype);
/* Each element `count` times along the axis, which is then cut to `size`. */
struct value *repeated(struct graph *g, struct value *x, int axis, int64_t count, struct size size);
/* The real numbers. This alone takes blocks of any rank. */
struct value *dequantized_blocks(struct graph *g, const struct blocks *blocks);
const struct blocks *transposed_blocks(struct graph *g, const struct blocks *blocks);
/* A block_matmul, or NULL if no fast kernel takes such blocks. `rounds` is whether the model lets
 * `a` be rounded to 8 bits. */
struct value *block_product(struct graph *g, struct value *a, const struct blocks *b, bool rounds);

/* ---- build_index.c ---- */

/* 0, step, 2 step... as s64. */
struct value *stepping(struct graph *g, struct size count, struct size step);
#define steps_of(g, count, step) stepping((g), SIZE(count), SIZE(step))
/* `places` is [outer, ..., inner]. The number, in a tensor of [outer, size, inner], of the element
 * at each place along its middle axis. */
struct value *numbers_along(struct graph *g, struct value *places, struct size size);
/* The same s64, in a run that fails unless each is from 0 to size - 1. */
struct value *checked_places(struct graph *g, struct value *places, struct size size);
struct value *gather(struct graph *g, struct value *x, struct value *indices, int axis);
/* Along axis 0. `updates` has as many elements as gather would give, in any shape. */
struct value *scatter(struct graph *g, const char *function, struct value *x, struct value *indices,
                      struct value *updates);
/* Returns the k largest or smallest values, and sets `indices` to their places. */
struct value *top_k(struct graph *g, struct value *x, int axis, struct size k, bool smallest,
                    struct value **indices);
