#include "reference.h"

#include <inttypes.h>
#include <math.h>

/* One sequence. Each array has a double for each unit, and lies in the scratch. */
struct sequence {
    const opd_call *call;
    double *hidden, *cell, *reset, *next;
    int64_t row; /* Of `gates`, for the present step. */
};

static opd_status prepare_recurrent(opd_setup *setup)
{
    const opd_recurrent_params *p = setup->params;
    setup->scratch_bytes = 4 * (size_t)p->units * sizeof(double);
    return OPD_OK;
}

static double given(const struct sequence *s, int gate, int64_t unit)
{
    const opd_recurrent_params *p = s->call->params;
    return read_element(s->call, OPD_RECURRENT_GATES, (s->row * p->gates + gate) * p->units + unit);
}

static double product(const struct sequence *s, const double *x, int gate, int64_t unit)
{
    const int64_t units = ((const opd_recurrent_params *)s->call->params)->units;
    double sum = 0;
    for (int64_t k = 0; k < units; k++)
        sum +=
            x[k] * read_element(s->call, OPD_RECURRENT_WEIGHTS, (gate * units + unit) * units + k);
    return sum;
}

static double clipped(const struct sequence *s, double gate)
{
    const double clip = ((const opd_recurrent_params *)s->call->params)->clip;
    return gate > clip ? clip : gate < -clip ? -clip : gate;
}

static double whole(const struct sequence *s, int gate, int64_t unit)
{
    return clipped(s, given(s, gate, unit) + product(s, s->hidden, gate, unit));
}

static double opening(const struct sequence *s, int gate, int64_t unit)
{
    return 1 / (1 + exp(-whole(s, gate, unit)));
}

static double next_hidden(const struct sequence *s, opd_cell kind, int64_t unit)
{
    if (kind == OPD_RNN_TANH)
        return tanh(whole(s, 0, unit));
    if (kind == OPD_RNN_RELU)
        return on_floats(OPD_MAX, whole(s, 0, unit), 0);
    if (kind == OPD_LSTM) {
        s->cell[unit] =
            opening(s, 2, unit) * s->cell[unit] + opening(s, 0, unit) * tanh(whole(s, 3, unit));
        return opening(s, 1, unit) * tanh(s->cell[unit]);
    }
    const double recalled =
        kind == OPD_GRU
            ? product(s, s->reset, 2, unit)
            : opening(s, 1, unit) * (product(s, s->hidden, 2, unit) +
                                     read_optional(s->call, OPD_RECURRENT_BIAS, unit, 0));
    const double kept = opening(s, 0, unit);
    return kept * s->hidden[unit] + (1 - kept) * tanh(clipped(s, given(s, 2, unit) + recalled));
}

static void take_step(const struct sequence *s)
{
    const opd_recurrent_params *p = s->call->params;
    for (int64_t unit = 0; p->cell == OPD_GRU && unit < p->units; unit++)
        s->reset[unit] = opening(s, 1, unit) * s->hidden[unit];
    for (int64_t unit = 0; unit < p->units; unit++)
        s->next[unit] = next_hidden(s, p->cell, unit);
    for (int64_t unit = 0; unit < p->units; unit++)
        s->hidden[unit] = s->next[unit];
}

static void run_sequence(const opd_call *call, int64_t number, int64_t length)
{
    const opd_recurrent_params *p = call->params;
    double *memory = call->scratch;
    struct sequence s = {
        call, memory, memory + p->units, memory + 2 * p->units, memory + 3 * p->units, 0};
    for (int64_t unit = 0; unit < p->units; unit++) {
        s.hidden[unit] = read_optional(call, OPD_RECURRENT_HIDDEN, number * p->units + unit, 0);
        s.cell[unit] = read_optional(call, OPD_RECURRENT_CELL, number * p->units + unit, 0);
    }
    for (int64_t step = 0; step < p->steps; step++) {
        s.row = (p->reverses && step < length ? length - 1 - step : step) * p->batch + number;
        if (step < length)
            take_step(&s);
        for (int64_t unit = 0; unit < p->units; unit++)
            write_element(call, s.row * p->units + unit, step < length ? s.hidden[unit] : 0);
    }
    for (int64_t unit = 0; unit < p->units; unit++) {
        write_output(call, OPD_RECURRENT_LAST_HIDDEN, number * p->units + unit, s.hidden[unit]);
        if (call->setup->outputs[OPD_RECURRENT_LAST_CELL])
            write_output(call, OPD_RECURRENT_LAST_CELL, number * p->units + unit, s.cell[unit]);
    }
}

static opd_status run_recurrent(const opd_call *call)
{
    const opd_recurrent_params *p = call->params;
    for (int64_t number = 0; number < p->batch; number++) {
        const int64_t length = call->setup->inputs[OPD_RECURRENT_LENGTHS]
                                   ? read_integer(call, OPD_RECURRENT_LENGTHS, number)
                                   : p->steps;
        if (length < 0 || length > p->steps)
            return call->host->fail(OPD_INVALID_ARGUMENT,
                                    "a sequence has the length %" PRId64 ", but there are %" PRId64
                                    " steps",
                                    length, p->steps);
        run_sequence(call, number, length);
    }
    return OPD_OK;
}

const struct entry recurrent_list[] = {{"recurrent", FLOATS,
                                        OPD_FEATURE_FUNCTIONS_TO(OPD_GRU_AFTER) | OPD_FEATURE_CLIP,
                                        .execute = run_recurrent, .prepare = prepare_recurrent},
                                       {0}};
