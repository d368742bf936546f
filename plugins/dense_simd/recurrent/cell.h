/* One step of a recurrent layer, for one vector of units. The products of all its gates stay in
 * registers, and the cell's arithmetic follows there.
 *
 * The weights are packed as [vector of units][gate][k][lane]. */
#pragma once

#include "../../common/simd/isa.h"

/* A plain GRU takes two passes, as its last product needs every unit's reset gate. */
enum cell_pass { RNN_TANH, RNN_RELU, LSTM, GRU_GATES, GRU_AFTER, GRU_CANDIDATE };

enum { CELL_ROWS = 3 }; /* With four gates, their sums take 12 of AVX2's 16 registers. */

/* One sequence. The arrays have a float for each unit, and the last four fill whole vectors. */
struct cell_row {
    const float *gates;
    float *output;
    const float *hidden;
    float *next_hidden;
    float *cell, *reset; /* A plain GRU keeps its update gate in `cell`, and s(r) h in `reset`. */
};

struct cell_step {
    enum cell_pass pass;
    int64_t units, first; /* The layer's units, and the first in this vector. */
    const float *weights; /* This vector's weights. */
    const float *bias;    /* NULL for none. */
    float clip;
    int row_count;
    struct cell_row rows[CELL_ROWS];
};

struct cell_kernels {
    void (*step)(const struct cell_step *step);
};

ISA_DECLARE(struct cell_kernels, cell_kernels);
