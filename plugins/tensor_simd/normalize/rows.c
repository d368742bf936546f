/* group_norm and its gradient with one group of one pixel, which is layer normalization. */
#include "rows.h"

#include "../kernels.h"
#include "channels.h"

#include <string.h>

/* The gradients of the scale and the shift are summed in floats over a chunk of rows, and in
 * doubles beyond. A row's own sums are floats, which limits its length. */
enum { CHUNK = 128, BANDS_PER_THREAD = 4, LONGEST = 1 << 14 };

static bool is_gradient(const opd_setup *setup)
{
    return setup->input_count > OPD_NORM_OUTPUT_GRAD;
}

static opd_status query(opd_setup *setup)
{
    const opd_group_norm_params *p = setup->params;
    if (p->pixels > 1 || p->groups > 1 || p->channels > LONGEST)
        return setup->host->fail(OPD_DECLINED,
                                 "takes one group of one pixel, with up to 16,384 channels");
    keep_bf16_together(setup, 1 | (uint64_t)is_gradient(setup) << OPD_NORM_OUTPUT_GRAD, 1);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_group_norm_params *p = setup->params;
    const int64_t threads = setup->backend->threads;
    setup->tasks = clamp64(p->sets * p->channels / TASK_ELEMENTS, 1,
                           threads > 1 ? min64(p->sets, threads * BANDS_PER_THREAD) : 1);
    const size_t sums = is_gradient(setup) ? 2 * (size_t)round_up(p->channels, LINE_FLOATS) : 0;
    setup->worker_scratch_bytes = sums * sizeof(float);
    setup->scratch_bytes = (size_t)setup->tasks * sums * sizeof(double);
    return OPD_OK;
}

static struct norm_rows rows_of(const opd_call *call, struct range rows)
{
    const opd_group_norm_params *p = call->params;
    const opd_desc *output = call->setup->outputs[0];
    const int64_t bytes = rows.begin * p->channels * opd_element_bytes(output->dtype);
    const bool backward = is_gradient(call->setup);
    void *const *statistics =
        backward ? (void *const *)call->inputs + OPD_NORM_MEAN : call->outputs + OPD_BATCH_MEAN;
    return (struct norm_rows){range_size(rows),
                              p->channels,
                              (const char *)call->inputs[OPD_NORM_INPUT] + bytes,
                              backward ? (const char *)call->inputs[OPD_NORM_OUTPUT_GRAD] + bytes
                                       : NULL,
                              (char *)call->outputs[0] + bytes,
                              is_bf16(output),
                              (float)p->epsilon,
                              call->inputs[OPD_NORM_SCALE],
                              call->inputs[OPD_NORM_SHIFT],
                              .mean = (float *)statistics[0] + rows.begin,
                              .variance = (float *)statistics[1] + rows.begin};
}

static void run_band(const void *arg, int64_t band, void *scratch)
{
    const opd_call *call = arg;
    const opd_group_norm_params *p = call->params;
    const struct row_kernels *kernels = ISA_PICK(row_kernels, call->setup->backend->isa);
    const struct range all = split_evenly(p->sets, call->setup->tasks, band);
    if (!is_gradient(call->setup)) {
        kernels->normalize((const struct norm_rows[]){rows_of(call, all)});
        return;
    }
    const int64_t padded = round_up(p->channels, LINE_FLOATS);
    double *totals = (double *)call->scratch + 2 * band * padded;
    memset(totals, 0, 2 * (size_t)padded * sizeof *totals);
    for (int64_t at = all.begin; at < all.end; at += CHUNK) {
        struct norm_rows chunk = rows_of(call, (struct range){at, min64(at + CHUNK, all.end)});
        chunk.scale_grad = memset(scratch, 0, call->setup->worker_scratch_bytes);
        chunk.shift_grad = chunk.scale_grad + padded;
        kernels->differentiate(&chunk);
        for (int64_t i = 0; i < 2 * padded; i++)
            totals[i] += chunk.scale_grad[i];
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_group_norm_params *p = call->params;
    call->host->parallel_for(call, call->setup->tasks, run_band, call);
    if (is_gradient(call->setup))
        total_vector_grads(call, call->scratch, call->setup->tasks,
                           2 * round_up(p->channels, LINE_FLOATS));
    return OPD_OK;
}

#define ROWS                                                                                       \
    .layout = OPD_NHWC, .keeps_nan = true, .query = query, .prepare = prepare, .execute = execute, \
    STORES_BF16

const opd_kernel norm_rows_list[] = {
    KERNEL("group_norm", "rows", ROWS), KERNEL("group_norm_grad", "rows", ROWS), {0}};
