/* The register tile under every kernel of this backend: a few rows by a few vectors of
 *
 *     out[r][c] = sum over k of in[r][k] * weights[k][c]
 *
 * Rows lie wherever their offsets say, and k runs through a list of spans. So a row can be a pixel
 * and a span one tap of a filter, with nothing copied. */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

/* The most terms that go into one float before it is set aside, which bounds the rounding error of
 * a long sum whose terms share a sign. */
enum { LONGEST_SUM = 512 };

struct span {
    ptrdiff_t in;   /* From the start of a row. */
    int64_t weight; /* The first row of the weights. */
};

/* Neighbouring values of k, which are neighbours in memory too. */
struct run {
    struct span start;
    int32_t depth;
    bool ends_sum; /* The sums so far are set aside after it. */
};

struct product;
struct row_note;

/* out = activation(sum + bias + addend_weight * addend). NULL terms are left out. */
struct fusion {
    const float *bias;   /* By column. */
    const float *addend; /* Laid out as `out`, which it may be. */
    float addend_weight, low, high;
    bool clamps_low, clamps_high;
    const opd_activation_params *activation; /* If it is more than a clamp. */
    /* For tensors in bf16. If either is, tiles leave their sums to `finish`, which does all but the
     * bias, and may overwrite them. */
    bool out_is_short, addend_is_short;
    bool is_all_short; /* Both are, and there is no `activation`, so a tile may do it all itself. */
    void (*finish)(const struct product *product, int64_t first, int rows, float *sums);
};

struct product {
    int64_t rows, columns;
    const float *in;
    float *out;
    const ptrdiff_t *in_at, *out_at; /* Where each row starts. */
    const float *weights;            /* Each row is `columns`, rounded up to whole vectors. */
    int64_t count;                   /* How many `runs` or `steps` there are. The other is NULL. */
    const struct run *runs;
    const struct span *steps; /* One value of k each, and at most LONGEST_SUM of them. */
    const float *ahead;       /* NULL, or as many floats to prefetch as the weights have. */
    float ahead_share;        /* Unless it is 0, a factor on that number of floats. */
    struct fusion fusion;
    bool streams; /* The weights come from beyond L2, so even one tile is to prefetch them all. */
    ptrdiff_t pitch;              /* Between staged rows. */
    const struct row_note *notes; /* By row, in a guarded format. */
};

struct tile_kernels {
    const char *name;
    bool has_masks; /* Part of a vector is stored as quickly as all of it. */
    /* The product may have any number of rows, but its columns must fit the widest tile. */
    void (*multiply)(const struct product *product);
    /* Applies fusion.activation to what the product has written, unless `finish` has. */
    void (*activate)(const struct product *product);
    /* Copies the rows that start at from[at[i]] into the layout of a product's weights. */
    void (*gather)(float *weights, const float *from, const ptrdiff_t *at, int64_t rows,
                   int64_t columns);
};

/* Kernels for groups or layers with too few columns to fill a vector. They multiply lane by lane,
 * so each of their `steps` covers a vector of k. */
struct lanewise_kernels {
    /* Column c sums only the values that lie in its own group of lanes, which is a power of two
     * from 2 to half of them. It takes any whole number of vectors of columns.
     *
     *     weights[vector][step][j][lane] goes from input `lane` to output `lane ^ j` */
    void (*multiply_groups)(const struct product *product, int group, int64_t steps_per_vector);
    /* The filter pass of such groups, for one vector. A row is a tap, and its output is `group`
     * vectors, by input channel. The weights are a vector of output_grad for each step. */
    void (*correlate_groups)(const struct product *product, int group);
    /* Up to MOST_DOTS columns, each a sum across the lanes: weights[step][column][lane]. Each tap
     * has `channels`, so its last step may be part of a vector. */
    void (*multiply_dots)(const struct product *product, int64_t channels);
};

/* A weighted sum of up to four pixels. */
struct blend {
    int count;
    ptrdiff_t at[4];
    float weights[4];
};

/* What reads a product's rows, and writes its results where they may be in bf16. */
struct stored_kernels {
    bool is_quick; /* Elsewhere, rounding takes longer than the smaller tensors save. */
    /* As fusion.finish. Each row of the sums has the product's columns, in whole vectors. */
    void (*finish)(const struct product *product, int64_t first, int rows, float *sums);
    /* Copies each run of a product's rows to where its weights start. The rest is left alone. */
    void (*copy_runs)(const struct product *product, bool is_short, float *to, ptrdiff_t pitch);
    void (*blend)(const struct blend *blend, const float *from, int64_t channels, float *to);
};

enum { MOST_DOTS = 4 };

ISA_DECLARE(struct tile_kernels, tile_kernels);
ISA_DECLARE(struct lanewise_kernels, lanewise_kernels);
ISA_DECLARE(struct stored_kernels, stored_kernels);

/* How far ahead of a single tile its weights are prefetched. The hardware's own prefetching reaches
 * only a fraction of the memory's speed once there is arithmetic between the loads. */
enum { LEAD_FLOATS = 4096 };

/* For what no product prefetches: a task's first weights, and the next panel's bias. */
static inline void prefetch_lead(const float *weights, int64_t floats)
{
    for (int64_t i = 0; i < min64(floats, LEAD_FLOATS); i += LINE_FLOATS)
        __builtin_prefetch(weights + i, 0, 2);
}

/* How many of the first `most` rows are evenly spaced. No two are closer than `pitch`. */
static inline int64_t tile_height(const ptrdiff_t *at, int64_t most, ptrdiff_t pitch)
{
    while (at[most - 1] != at[0] + (most - 1) * pitch)
        most--;
    return most;
}

/* That many elements further on, in a tensor of floats or of bf16. */
static inline float *element_at(const float *tensor, int64_t index, bool is_short)
{
    return (float *)((char *)tensor + index * (is_short ? 2 : 4));
}

/* The same fusion, for outputs that start `column` columns further on. */
static inline struct fusion fusion_at(struct fusion fusion, int64_t column)
{
    fusion.bias = fusion.bias ? fusion.bias + column : NULL;
    fusion.addend =
        fusion.addend ? element_at(fusion.addend, column, fusion.addend_is_short) : NULL;
    return fusion;
}
