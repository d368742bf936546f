/* The sizes that x86/sizes.h explains, for one context's instruction set and this processor. */
#pragma once

#include "isa.h"

struct blocking {
    int lanes, tile_rows, tile_vectors, widest_tile;
    int passes; /* The turns that a vector takes: a Zen 4 does AVX-512 in two halves. */
    /* In bytes: */
    int64_t l2, l3;
    int64_t strip, weights, block, input;
};

struct blocking_table {
    struct blocking (*for_cpu)(const opd_cpu *cpu);
};

ISA_DECLARE(struct blocking_table, blocking_table);

static inline struct blocking blocking_of(const opd_backend *backend)
{
    return ISA_PICK(blocking_table, backend->isa)->for_cpu(backend->host->cpu(backend));
}

static inline int64_t floats_in(int64_t bytes)
{
    return bytes / (int64_t)sizeof(float);
}
