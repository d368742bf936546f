/* Batch normalization and its gradient. Each reads its tensors twice: for two sums by channel, and
 * for the result. The gradient finds the activation's slope again from the input, so a training
 * step stores nothing between the normalization and the activation. */
#include "../../common/util.h"
#include "../kernels.h"
#include "channels.h"

#include <math.h>
#include <string.h>

/* Sums run in floats over a chunk of pixels, and in doubles beyond. A band of pixels is a task. */
enum { CHUNK = 128, BANDS_PER_THREAD = 4 };

struct job {
    const opd_call *call;
    struct pixels all;
    int64_t bands, padded; /* `padded` is the channels, rounded up to whole cache lines. */
    pixel_pass *pass;
    double *totals; /* [bands][2][padded] */
    float *factor;
};

static int64_t count_bands(const opd_setup *setup)
{
    const opd_batch_norm_params *p = setup->params;
    const int64_t threads = setup->backend->threads;
    return clamp64(min64(p->pixels * p->channels / TASK_ELEMENTS, p->pixels / (CHUNK / 4)), 1,
                   threads > 1 ? threads * BANDS_PER_THREAD : 1);
}

static opd_status prepare(opd_setup *setup)
{
    const opd_batch_norm_params *p = setup->params;
    const size_t padded = (size_t)round_up(p->channels, LINE_FLOATS);
    setup->worker_scratch_bytes = 2 * padded * sizeof(float);
    setup->scratch_bytes =
        (2 * (size_t)count_bands(setup) * sizeof(double) + 3 * sizeof(float)) * padded;
    return OPD_OK;
}

static struct job start_job(const opd_call *call)
{
    const opd_batch_norm_params *p = call->params;
    const int64_t bands = count_bands(call->setup), padded = round_up(p->channels, LINE_FLOATS);
    double *totals = call->scratch;
    float *terms = (float *)(totals + 2 * bands * padded);
    const struct pixels all = {.count = p->pixels,
                               .channels = p->channels,
                               .input = call->inputs[OPD_NORM_INPUT],
                               .out = call->outputs[0],
                               .factor = terms,
                               .shift = call->inputs[OPD_NORM_SHIFT],
                               .sums = {terms + padded, terms + 2 * padded},
                               .activation = p->activation};
    return (struct job){call, all, bands, padded, .totals = totals, .factor = terms};
}

static struct pixels part_of(struct pixels all, int64_t begin, int64_t end)
{
    all.count = end - begin;
    all.input += begin * all.channels;
    all.out += begin * all.channels;
    if (all.output_grad)
        all.output_grad += begin * all.channels;
    return all;
}

/* With no mean yet, a chunk is measured from its own first pixel, which keeps a large mean from
 * swamping the variance. The totals are measured from the tensor's first. */
static void sum_band(const void *arg, int64_t band, void *scratch)
{
    const struct job *job = arg;
    const struct range pixels = split_evenly(job->all.count, job->bands, band);
    double *first = job->totals + 2 * band * job->padded, *second = first + job->padded;
    memset(first, 0, 2 * (size_t)job->padded * sizeof *first);
    for (int64_t at = pixels.begin; at < pixels.end; at += CHUNK) {
        struct pixels chunk = part_of(job->all, at, min64(at + CHUNK, pixels.end));
        const float *origin = chunk.mean ? chunk.mean : job->all.input;
        chunk.mean = chunk.mean ? chunk.mean : chunk.input;
        chunk.sums[0] = memset(scratch, 0, job->call->setup->worker_scratch_bytes);
        chunk.sums[1] = chunk.sums[0] + job->padded;
        job->pass(&chunk);
        for (int64_t c = 0; c < chunk.channels; c++) {
            const double offset = (double)chunk.mean[c] - origin[c], sum = chunk.sums[0][c];
            first[c] += sum + (double)chunk.count * offset;
            second[c] += chunk.sums[1][c] + offset * (2 * sum + (double)chunk.count * offset);
        }
    }
}

/* Leaves the whole tensor's totals as the first band's. */
static void sum_all(struct job *job, pixel_pass *pass)
{
    job->pass = pass;
    job->call->host->parallel_for(job->call, job->bands, sum_band, job);
    for (int64_t band = 1; band < job->bands; band++)
        for (int64_t i = 0; i < 2 * job->padded; i++)
            job->totals[i] += job->totals[2 * band * job->padded + i];
}

static void write_band(const void *arg, int64_t band, void *scratch)
{
    (void)scratch;
    const struct job *job = arg;
    const struct range pixels = split_evenly(job->all.count, job->bands, band);
    const struct pixels part = part_of(job->all, pixels.begin, pixels.end);
    job->pass(&part);
}

static void write_all(struct job *job, pixel_pass *pass)
{
    job->pass = pass;
    job->call->host->parallel_for(job->call, job->bands, write_band, job);
}

/* Both directions work from the statistics as floats, so they agree on the side of a corner. */
static void set_statistics(struct job *job, const float *mean, const float *variance)
{
    const opd_batch_norm_params *p = job->call->params;
    const float *scale = job->call->inputs[OPD_NORM_SCALE];
    job->all.mean = mean;
    for (int64_t c = 0; c < p->channels; c++)
        job->factor[c] = (float)(scale[c] / sqrt(variance[c] + p->epsilon));
}

static opd_status forward(const opd_call *call)
{
    const struct channel_kernels *kernels = ISA_PICK(channel_kernels, call->setup->backend->isa);
    const opd_batch_norm_params *p = call->params;
    float *mean = call->outputs[OPD_BATCH_MEAN], *variance = call->outputs[OPD_BATCH_VARIANCE];
    struct job job = start_job(call);
    sum_all(&job, kernels->add_moments);
    for (int64_t c = 0; c < p->channels; c++) {
        const double offset = job.totals[c] / (double)p->pixels;
        const double spread = job.totals[job.padded + c] / (double)p->pixels - offset * offset;
        mean[c] = (float)(job.all.input[c] + offset);
        variance[c] = spread < 0 ? 0 : (float)spread;
    }
    set_statistics(&job, mean, variance);
    write_all(&job, kernels->normalize);
    return OPD_OK;
}

static opd_status backward(const opd_call *call)
{
    const struct channel_kernels *kernels = ISA_PICK(channel_kernels, call->setup->backend->isa);
    const opd_batch_norm_params *p = call->params;
    const float *variance = call->inputs[OPD_NORM_VARIANCE];
    float *scale_grad = call->outputs[OPD_NORM_SCALE], *shift_grad = call->outputs[OPD_NORM_SHIFT];
    struct job job = start_job(call);
    job.all.output_grad = call->inputs[OPD_NORM_OUTPUT_GRAD];
    set_statistics(&job, call->inputs[OPD_NORM_MEAN], variance);
    sum_all(&job, kernels->add_gradients);
    for (int64_t c = 0; c < p->channels; c++) {
        const double square = variance[c] + p->epsilon, products = job.totals[job.padded + c];
        shift_grad[c] = (float)job.totals[c];
        scale_grad[c] = (float)(products / sqrt(square));
        job.all.sums[0][c] = (float)(job.totals[c] / (double)p->pixels);
        job.all.sums[1][c] = (float)(products / square / (double)p->pixels);
    }
    write_all(&job, kernels->input_grad);
    return OPD_OK;
}

#define BANDS .layout = OPD_NHWC, .keeps_nan = true, .features = OPD_FEATURE_ACTIVATIONS

const opd_kernel batch_norm_list[] = {
    KERNEL("batch_norm", "bands", BANDS, .prepare = prepare, .execute = forward),
    KERNEL("batch_norm_grad", "bands", BANDS, .prepare = prepare, .execute = backward),
    {0}};
