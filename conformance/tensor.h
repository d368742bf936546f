/* Tensors between unmapped pages, so that a stray access crashes or breaks the fence around them.
 * An index counts elements in logical, row-major order, whatever the layout. */
#pragma once

#include "values.h"

struct tensor {
    opd_desc desc; /* With its strides filled in. */
    void *data;
    int64_t count;
    char *memory; /* All that it spans, a view's gaps included. */
    size_t bytes;
    bool keeps_order; /* Its values may be valid in this order alone, as offsets are. */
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
/* As printf, into memory that lasts as long as the tensors do. */
char *keep_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Frees every tensor made so far. */
void tensors_release(void);

/* In these two, a short float such as f16 counts as the whole number that its bits spell. */
double get(const struct tensor *tensor, int64_t index);
void put(struct tensor *tensor, int64_t index, double value);
/* In these two, it counts as its value. */
double get_real(const struct tensor *tensor, int64_t index);
void put_real(struct tensor *tensor, int64_t index, double value);
uint64_t get_bits(const struct tensor *tensor, int64_t index);
void put_bits(struct tensor *tensor, int64_t index, uint64_t bits);
/* The same elements, in an order that is quick to go through. */
struct tensor in_memory_order(const struct tensor *tensor);
double dot(const struct tensor *a, const struct tensor *b);

/* The largest difference. A NaN or infinity on one side alone makes it infinite. */
double difference(const struct tensor *actual, const struct tensor *expected);
/* That, over the largest finite expected value. */
double relative_error(const struct tensor *actual, const struct tensor *expected);
