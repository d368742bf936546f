/* A tensor's type and sizes while a model is imported. */
#pragma once

#include "size.h"

struct shape {
    opd_dtype dtype;
    int rank;
    struct size dims[OPD_MAX_RANK];
};

/* SIZES(1, batch, 3) is an array of up to six sizes, and SIZE_COUNT its length. */
#define SIZES(...) \
    ((const struct size[]){SEVENTH(__VA_ARGS__, S6, S5, S4, S3, S2, S1, )(__VA_ARGS__)})
#define SIZE_COUNT(...) SEVENTH(__VA_ARGS__, 6, 5, 4, 3, 2, 1, )
#define SEVENTH(a, b, c, d, e, f, seventh, ...) seventh
#define S1(x) SIZE(x)
#define S2(x, ...) SIZE(x), S1(__VA_ARGS__)
#define S3(x, ...) SIZE(x), S2(__VA_ARGS__)
#define S4(x, ...) SIZE(x), S3(__VA_ARGS__)
#define S5(x, ...) SIZE(x), S4(__VA_ARGS__)
#define S6(x, ...) SIZE(x), S5(__VA_ARGS__)
/* A pointer to a shape that lasts to the end of the block. */
#define SHAPE(dtype, ...) \
    ((const struct shape[]){shape_of((dtype), SIZE_COUNT(__VA_ARGS__), SIZES(__VA_ARGS__))})

/* Refuses sizes that are negative or past the limits. */
struct shape shape_of(opd_dtype dtype, int64_t rank, const struct size *dims);
struct shape shape_of_desc(const opd_desc *desc);
/* A row-major descriptor. It pins the sizes. */
opd_desc pinned_desc(const struct shape *shape);
/* For messages: the sizes that it has for the present inputs. */
opd_text shape_text(const struct shape *shape);

/* The product of the sizes of the axes from `begin` up to `end`. */
struct size span(const struct shape *shape, int begin, int end);

static inline struct size element_count(const struct shape *shape)
{
    return span(shape, 0, shape->rank);
}

struct factors factors_of(const struct shape *shape);

/* These two add no guard, as is_fixed and is_surely do not. */
bool is_fixed_shape(const struct shape *shape);
bool is_surely_shape(const struct shape *a, const struct shape *b);
/* These two are questions, as is_equal is. The first compares only the sizes. */
bool is_equal_shape(const struct shape *a, const struct shape *b);
bool is_empty(const struct shape *shape);

/* The size that both broadcast to. False if they do not. */
bool broadcast_size(struct size a, struct size b, struct size *both);
/* The shape that both broadcast to, with the type of `a`. */
struct shape broadcast(const struct shape *a, const struct shape *b);
