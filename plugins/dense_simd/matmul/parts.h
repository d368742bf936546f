/* A product of a few rows has only as many tasks as it has panels. Where threads are more, its sums
 * are cut into parts. Each goes to the execution's scratch, and they are added in their order. */
#pragma once

#include "../layer.h"

struct parts {
    int64_t count; /* 1 if the sums are whole. */
    int64_t rows, columns, depth;
};

/* For `tasks` that share the product so far. */
struct parts parts_for(const struct layer *layer, int64_t rows, int64_t tasks, int64_t threads);

static inline size_t parts_bytes(const struct parts *parts)
{
    return parts->count > 1 ? (size_t)(parts->count * parts->rows * parts->columns) * sizeof(float)
                            : 0;
}

struct range part_terms(const struct parts *parts, int64_t part);

/* Where that part's sums go, laid out as the output. */
static inline float *part_sums(const struct parts *parts, const opd_call *call, int64_t part)
{
    return (float *)call->scratch + part * parts->rows * parts->columns;
}

/* Writes the output of a `matmul`, with its bias, residual and activation. */
void parts_finish(const struct parts *parts, const opd_call *call);
