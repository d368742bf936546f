/* recurrent. At each step, every thread takes the same share of the units, so its part of the
 * weights stays in its own cache. It goes through them forward and back in turn: if they do not all
 * fit, those that it read last are still there. */
#include "../../common/simd/blocking.h"
#include "../../common/util.h"
#include "../kernels.h"
#include "cell.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct recurrence {
    int64_t lanes, vectors, shares;
};

/* The scratch has these for each sequence. The first two swap roles at each step. */
enum { HIDDEN, OTHER_HIDDEN, CELL, RESET, ARRAYS };

struct step {
    const opd_call *call;
    int64_t number;
    enum cell_pass pass;
};

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const opd_recurrent_params *p = call->params;
    const struct recurrence *r = call->data;
    float *to = packed;
    for (int64_t block = 0; block < r->vectors * p->gates; block++)
        for (int64_t k = 0; k < p->units; k++)
            for (int64_t lane = 0, unit = block / p->gates * r->lanes; lane < r->lanes;
                 lane++, unit++) {
                const int64_t at =
                    (block % p->gates * p->units + unit) * desc->strides[0] + k * desc->strides[1];
                *to++ = unit < p->units ? ((const float *)source)[at] : 0;
            }
    return OPD_OK;
}

static opd_status share_units(opd_setup *setup)
{
    const opd_recurrent_params *p = setup->params;
    struct recurrence *r = setup->data = setup->host->plan_allocate(setup, sizeof *r);
    if (!r)
        return OPD_OUT_OF_MEMORY;
    r->lanes = blocking_of(setup->backend).lanes;
    r->vectors = ceil_div(p->units, r->lanes);
    const int64_t floats = r->vectors * r->lanes * p->gates * p->units;
    /* Few rows are bound by reading the weights, which takes about as long as four would. */
    r->shares = min64(r->vectors, useful_threads((double)floats * (double)max64(4, p->batch),
                                                 setup->backend->threads));
    setup->scratch_bytes = (size_t)(p->batch * ARRAYS * r->vectors * r->lanes) * sizeof(float);
    return OPD_OK;
}

opd_status recurrent_reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    return setup->constant[OPD_RECURRENT_WEIGHTS] ? share_units(setup) : OPD_DECLINED;
}

opd_status recurrent_prepare(opd_setup *setup)
{
    TRY(share_units(setup));
    const opd_recurrent_params *p = setup->params;
    const struct recurrence *r = setup->data;
    const int64_t floats = r->vectors * r->lanes * p->gates * p->units;
    snprintf(setup->detail, sizeof setup->detail, "%" PRId64 " tasks at each step", r->shares);
    char format[64];
    snprintf(format, sizeof format, "%" PRId64 " gates in vectors of %" PRId64, p->gates, r->lanes);
    return setup->host->pack(setup, OPD_RECURRENT_WEIGHTS, format, (size_t)floats * sizeof(float),
                             pack);
}

static float *array_of(const opd_call *call, int64_t sequence, int64_t array)
{
    const struct recurrence *r = call->data;
    return (float *)call->scratch + (sequence * ARRAYS + array) * r->vectors * r->lanes;
}

static int64_t length_of(const opd_call *call, int64_t sequence)
{
    const int32_t *lengths = call->inputs[OPD_RECURRENT_LENGTHS];
    return lengths ? lengths[sequence] : ((const opd_recurrent_params *)call->params)->steps;
}

static struct cell_row row_of(const struct step *step, int64_t sequence)
{
    const opd_call *call = step->call;
    const opd_recurrent_params *p = call->params;
    const int64_t time = p->reverses ? length_of(call, sequence) - 1 - step->number : step->number;
    const int64_t at = (time * p->batch + sequence) * p->units;
    return (struct cell_row){(const float *)call->inputs[OPD_RECURRENT_GATES] + at * p->gates,
                             (float *)call->outputs[OPD_RECURRENT_OUTPUT] + at,
                             array_of(call, sequence, step->number % 2),
                             array_of(call, sequence, 1 - step->number % 2),
                             array_of(call, sequence, CELL),
                             array_of(call, sequence, RESET)};
}

static void run_share(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct step *step = arg;
    const opd_call *call = step->call;
    const opd_recurrent_params *p = call->params;
    const struct recurrence *r = call->data;
    const struct cell_kernels *kernels = ISA_PICK(cell_kernels, call->setup->backend->isa);
    const struct range share = split_evenly(r->vectors, r->shares, task);
    struct cell_step s = {step->pass, p->units, .bias = call->inputs[OPD_RECURRENT_BIAS],
                          .clip = (float)p->clip};
    for (int64_t i = 0; i < range_size(share); i++) {
        s.first = (step->number % 2 ? share.end - 1 - i : share.begin + i) * r->lanes;
        s.weights =
            (const float *)call->inputs[OPD_RECURRENT_WEIGHTS] + s.first * p->gates * p->units;
        for (int64_t sequence = 0; sequence < p->batch; sequence++) {
            if (step->number < length_of(call, sequence))
                s.rows[s.row_count++] = row_of(step, sequence);
            if (s.row_count == CELL_ROWS || (s.row_count && sequence == p->batch - 1)) {
                kernels->step(&s);
                s.row_count = 0;
            }
        }
    }
}

static void start_sequence(const opd_call *call, int64_t sequence)
{
    const opd_recurrent_params *p = call->params;
    const size_t bytes = (size_t)p->units * sizeof(float);
    const float *hidden = call->inputs[OPD_RECURRENT_HIDDEN],
                *cell = call->inputs[OPD_RECURRENT_CELL];
    if (hidden)
        memcpy(array_of(call, sequence, HIDDEN), hidden + sequence * p->units, bytes);
    if (cell)
        memcpy(array_of(call, sequence, CELL), cell + sequence * p->units, bytes);
    for (int64_t time = length_of(call, sequence); time < p->steps; time++)
        memset((float *)call->outputs[OPD_RECURRENT_OUTPUT] +
                   (time * p->batch + sequence) * p->units,
               0, bytes);
}

static void end_sequence(const opd_call *call, int64_t sequence)
{
    const int64_t units = ((const opd_recurrent_params *)call->params)->units;
    float *hidden = call->outputs[OPD_RECURRENT_LAST_HIDDEN],
          *cell = call->outputs[OPD_RECURRENT_LAST_CELL];
    memcpy(hidden + sequence * units, array_of(call, sequence, length_of(call, sequence) % 2),
           (size_t)units * sizeof(float));
    if (cell)
        memcpy(cell + sequence * units, array_of(call, sequence, CELL),
               (size_t)units * sizeof(float));
}

opd_status recurrent_execute(const opd_call *call)
{
    static const enum cell_pass first_passes[] = {[OPD_RNN_TANH] = RNN_TANH,
                                                  [OPD_RNN_RELU] = RNN_RELU,
                                                  [OPD_LSTM] = LSTM,
                                                  [OPD_GRU] = GRU_GATES,
                                                  [OPD_GRU_AFTER] = GRU_AFTER};
    const opd_recurrent_params *p = call->params;
    const struct recurrence *r = call->data;
    memset(call->scratch, 0, call->setup->scratch_bytes);
    for (int64_t sequence = 0; sequence < p->batch; sequence++) {
        if (length_of(call, sequence) < 0 || length_of(call, sequence) > p->steps)
            return call->host->fail(OPD_INVALID_ARGUMENT,
                                    "a sequence has the length %" PRId64 ", but there are %" PRId64
                                    " steps",
                                    length_of(call, sequence), p->steps);
        start_sequence(call, sequence);
    }
    for (int64_t number = 0; number < p->steps; number++) {
        call->host->parallel_for(call, r->shares, run_share,
                                 &(struct step){call, number, first_passes[p->cell]});
        if (p->cell == OPD_GRU)
            call->host->parallel_for(call, r->shares, run_share,
                                     &(struct step){call, number, GRU_CANDIDATE});
    }
    for (int64_t sequence = 0; sequence < p->batch; sequence++)
        end_sequence(call, sequence);
    return OPD_OK;
}
