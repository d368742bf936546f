#include "cell.h"

#include "../../common/simd/vec_math.h"

enum { MOST_GATES = 4 };

SPECIALIZED int gates_in(enum cell_pass pass)
{
    return pass == LSTM ? 4 : pass == GRU_AFTER ? 3 : pass == GRU_GATES ? 2 : 1;
}

SPECIALIZED int first_gate(enum cell_pass pass)
{
    return pass == GRU_CANDIDATE ? 2 : 0;
}

/* As two products, so that a gate of 1 keeps even a tiny state exactly. */
SPECIALIZED vec blend(vec kept, vec hidden, vec candidate)
{
    return vec_fma(kept, hidden, (1 - kept) * candidate);
}

SPECIALIZED void finish_row(const struct cell_step *s, const struct cell_row *row,
                            const vec *products, enum cell_pass pass)
{
    const int lanes = (int)min64(LANES, s->units - s->first);
    const vec hidden = vec_load(row->hidden + s->first);
    float *cell = row->cell + s->first;
    vec given[MOST_GATES], gates[MOST_GATES], next;
    UNROLL
    for (int i = 0; i < gates_in(pass); i++) {
        given[i] = vec_load_first(row->gates + (first_gate(pass) + i) * s->units + s->first, lanes);
        gates[i] = vec_clamp(given[i] + products[i], -s->clip, s->clip);
    }
    if (gates_in(pass) > 1)
        vec_activate_long(gates, pass == LSTM ? 3 : 2, OPD_SIGMOID);
    if (pass == GRU_GATES) {
        vec_store(cell, gates[0]);
        vec_store(row->reset + s->first, gates[1] * hidden);
        return;
    }
    if (pass == LSTM) {
        vec_store(cell, vec_fma(gates[2], vec_load(cell), gates[0] * vec_tanh(gates[3])));
        next = gates[1] * vec_tanh(vec_load(cell));
    } else if (pass == GRU_AFTER) {
        const vec bias = s->bias ? vec_load_first(s->bias + s->first, lanes) : vec_splat(0);
        const vec candidate = vec_fma(gates[1], products[2] + bias, given[2]);
        next = blend(gates[0], hidden, vec_tanh(vec_clamp(candidate, -s->clip, s->clip)));
    } else if (pass == GRU_CANDIDATE) {
        next = blend(vec_load(cell), hidden, vec_tanh(gates[0]));
    } else {
        next = pass == RNN_TANH ? vec_tanh(gates[0]) : vec_at_least(gates[0], vec_splat(0));
    }
    vec_store(row->next_hidden + s->first, next);
    vec_store_some(row->output + s->first, next, lanes);
}

/* Eight chains of sums hide the latency of an FMA. Where the rows and gates make fewer, the values
 * of k take turns among several. */
SPECIALIZED void multiply(const struct cell_step *s, vec sums[][MOST_GATES], int rows,
                          enum cell_pass pass)
{
    enum { CHAINS = 8 };
    const int gates = gates_in(pass), turns = rows * gates < CHAINS ? CHAINS / (rows * gates) : 1;
    const int64_t units = s->units;
    const float *weights = s->weights + first_gate(pass) * units * LANES, *in[CELL_ROWS];
    vec chains[CHAINS][CELL_ROWS][MOST_GATES];
    UNROLL
    for (int i = 0; i < turns * rows * gates; i++) {
        chains[i / gates / rows][i / gates % rows][i % gates] = vec_splat(0);
        in[i % rows] = pass == GRU_CANDIDATE ? s->rows[i % rows].reset : s->rows[i % rows].hidden;
    }
    int64_t k = 0;
    for (; k + turns <= units; k += turns) {
        UNROLL
        for (int i = 0; i < turns * rows * gates; i++) {
            const int turn = i / rows / gates, gate = i / rows % gates, row = i % rows;
            chains[turn][row][gate] = vec_fma(vec_splat(in[row][k + turn]),
                                              vec_load(weights + (gate * units + k + turn) * LANES),
                                              chains[turn][row][gate]);
        }
    }
    UNROLL
    for (int i = 0; i < rows * gates; i++) {
        const int gate = i / rows, row = i % rows;
        vec sum = chains[0][row][gate];
        UNROLL
        for (int turn = 1; turn < turns; turn++)
            sum += chains[turn][row][gate];
        for (int64_t rest = k; turns > 1 && rest < units; rest++)
            sum = vec_fma(vec_splat(in[row][rest]),
                          vec_load(weights + (gate * units + rest) * LANES), sum);
        sums[row][gate] = sum;
    }
}

SPECIALIZED void take_step(const struct cell_step *s, enum cell_pass pass)
{
    vec sums[CELL_ROWS][MOST_GATES] = {{{0}}};
    UNROLL
    for (int rows = 1; rows <= CELL_ROWS; rows++)
        if (rows == s->row_count)
            multiply(s, sums, rows, pass);
    for (int row = 0; row < s->row_count; row++)
        finish_row(s, &s->rows[row], sums[row], pass);
}

static void step(const struct cell_step *s)
{
    UNROLL
    for (int pass = RNN_TANH; pass <= GRU_CANDIDATE; pass++)
        if (pass == (int)s->pass)
            take_step(s, (enum cell_pass)pass);
}

const struct cell_kernels ISA_SYMBOL(cell_kernels) = {step};
