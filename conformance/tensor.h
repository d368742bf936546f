/* Tensors between unmapped pages, so that a stray access crashes or breaks the fence around them.
 * An index counts elements in logical, row-major order, whatever the layout. */
#ifndef CONFORMANCE_TENSOR_H
#define CONFORMANCE_TENSOR_H

#include "values.h"

struct tensor {
    opd_desc desc; /* With its strides filled in. */
    void *data;
    int64_t count;
    char *memory; /* All that it spans, a view's gaps included. */
    size_t bytes;
};

/* Every byte is 0xff, which is NaN in a float. OPD_STRIDED with no strides gets random ones. */
struct tensor *tensor_new(const opd_desc *desc);
/* Floats in [-1, 1], bytes across their range, and wider integers in [-1000, 1000]. */
struct tensor *tensor_random(const opd_desc *desc);
struct tensor *tensor_full(const opd_desc *desc, double value);
struct tensor *tensor_of(const opd_desc *desc, const double *values);
#define VALUES(...) ((const double[]){__VA_ARGS__})
/* The same descriptor and bytes. */
struct tensor *tensor_clone(const struct tensor *tensor);
/* The same values in another layout. */
struct tensor *tensor_as(const struct tensor *tensor, opd_layout layout);
/* A compact tensor whose axis i is axis order[i] of this one. */
struct tensor *tensor_transposed(const struct tensor *tensor, const int *order);
/* Zeros in row-major f64, with that shape. It is quick to make, as it has no guard pages. */
struct tensor *doubles_like(const struct tensor *shape);
/* Bytes for scratch. */
struct tensor *tensor_aligned(size_t bytes);
/* Whether the bytes on either side of it are untouched. */
bool tensor_is_fenced(const struct tensor *tensor);
/* The one whose guard pages have that address, or NULL. */
const struct tensor *tensor_guarded_by(const void *address);
/* Frees every tensor made so far. */
void tensors_release(void);

/* f16 and bf16 count as their bits. */
double get(const struct tensor *tensor, int64_t index);
void put(struct tensor *tensor, int64_t index, double value);
/* These take them as numbers. One that is put has at most 8 significant bits, and is in range. */
double get_real(const struct tensor *tensor, int64_t index);
void put_real(struct tensor *tensor, int64_t index, double value);
double dot(const struct tensor *a, const struct tensor *b);

/* The largest difference. A NaN or infinity on one side alone makes it infinite. */
double difference(const struct tensor *actual, const struct tensor *expected);
/* That, over the largest finite expected value. */
double relative_error(const struct tensor *actual, const struct tensor *expected);

#endif
