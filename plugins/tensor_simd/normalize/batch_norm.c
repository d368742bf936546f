/* Batch and group normalization and their gradients. Each reads a set of pixels twice: for two sums
 * by channel, and for the result. The gradient finds the activation's slope again from the input,
 * so a training step stores nothing between the normalization and the activation. */
#include "../../common/util.h"
#include "../kernels.h"
#include "channels.h"

#include <math.h>
#include <string.h>

/* Sums run in floats over a chunk of pixels, and in doubles beyond. */
enum { CHUNK = 128, BANDS_PER_THREAD = 4 };

/* Where the sets are many, each task takes a share of them whole. Otherwise they take turns, and a
 * task is a band of one set's pixels. */
struct split {
    int64_t shares, bands;
    int64_t padded; /* The channels, rounded up to whole cache lines. */
    size_t share_bytes;
};

/* One share's work, and its part of the scratch. */
struct job {
    const opd_call *call;
    const opd_batch_norm_params *p;
    struct split split;
    struct pixels set;
    pixel_pass *pass;
    void *own_scratch;    /* The thread's, if it does all the share's bands itself. */
    double *vectors;      /* [2][padded]: the gradients of the scale and the shift so far. */
    double *totals;       /* [bands][2][padded] */
    float *mean, *factor; /* By channel. */
};

static struct split split_of(const opd_setup *setup)
{
    const opd_batch_norm_params *p = setup->params;
    const int64_t threads = setup->backend->threads, elements = p->pixels * p->channels;
    const int64_t most = threads > 1 ? threads * BANDS_PER_THREAD : 1;
    struct split s = {clamp64(p->sets * elements / TASK_ELEMENTS, 1, min64(p->sets, most)),
                      clamp64(min64(elements / TASK_ELEMENTS, p->pixels / (CHUNK / 4)), 1, most),
                      .padded = round_up(p->channels, LINE_FLOATS)};
    *(s.shares < s.bands ? &s.shares : &s.bands) = 1;
    s.share_bytes =
        (size_t)s.padded * (2 * (size_t)(1 + s.bands) * sizeof(double) + 4 * sizeof(float));
    return s;
}

static opd_status query(opd_setup *setup)
{
    const bool is_gradient = setup->input_count > OPD_NORM_OUTPUT_GRAD;
    keep_bf16_together(setup, 1 | (uint64_t)is_gradient << OPD_NORM_OUTPUT_GRAD, 1);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const struct split s = split_of(setup);
    setup->worker_scratch_bytes = 3 * (size_t)s.padded * sizeof(float);
    setup->scratch_bytes = (size_t)s.shares * s.share_bytes;
    setup->tasks = s.shares * s.bands;
    return OPD_OK;
}

static struct job start_job(const opd_call *call, int64_t share, void *own_scratch)
{
    struct job job = {call, call->params, split_of(call->setup), .own_scratch = own_scratch};
    const int64_t padded = job.split.padded;
    job.vectors = (double *)((char *)call->scratch + (size_t)share * job.split.share_bytes);
    job.totals = job.vectors + 2 * padded;
    job.mean = (float *)(job.totals + 2 * job.split.bands * padded);
    job.factor = job.mean + padded;
    return job;
}

static struct pixels part_of(struct pixels all, int64_t begin, int64_t end)
{
    const int64_t bytes = begin * all.channels * (all.is_short ? 2 : 4);
    all.count = end - begin;
    all.input = (const char *)all.input + bytes;
    all.out = (char *)all.out + bytes;
    if (all.output_grad)
        all.output_grad = (const char *)all.output_grad + bytes;
    return all;
}

static void turn_to_set(struct job *job, int64_t set)
{
    const opd_call *call = job->call;
    const bool is_gradient = call->setup->input_count > OPD_NORM_OUTPUT_GRAD;
    const struct pixels all = {
        .channels = job->p->channels,
        .input = call->inputs[OPD_NORM_INPUT],
        .output_grad = is_gradient ? call->inputs[OPD_NORM_OUTPUT_GRAD] : NULL,
        .out = call->outputs[0],
        .is_short = is_bf16(call->setup->outputs[0]),
        .mean = job->mean,
        .factor = job->factor,
        .shift = call->inputs[OPD_NORM_SHIFT],
        .sums = {job->factor + job->split.padded, job->factor + 2 * job->split.padded},
        .activation = job->p->activation};
    job->set = part_of(all, set * job->p->pixels, (set + 1) * job->p->pixels);
}

/* ---- Passes over a set ---- */

static void read_first_pixel(const struct pixels *pixels, float *to)
{
    if (!pixels->is_short)
        memcpy(to, pixels->input, (size_t)pixels->channels * sizeof *to);
    for (int64_t c = 0; pixels->is_short && c < pixels->channels; c++)
        memcpy(&to[c], &(uint32_t){(uint32_t)((const uint16_t *)pixels->input)[c] << 16},
               sizeof *to);
}

/* The totals are measured from job->mean. For the moments, a chunk is measured from its own first
 * pixel, which keeps a large mean from swamping the variance. */
static void sum_band(const void *arg, int64_t band, void *scratch)
{
    const struct job *job = arg;
    const int64_t padded = job->split.padded;
    const struct range pixels = split_evenly(job->set.count, job->split.bands, band);
    double *first = job->totals + 2 * band * padded, *second = first + padded;
    memset(first, 0, 2 * (size_t)padded * sizeof *first);
    for (int64_t at = pixels.begin; at < pixels.end; at += CHUNK) {
        struct pixels chunk = part_of(job->set, at, min64(at + CHUNK, pixels.end));
        chunk.sums[0] = memset(scratch, 0, 2 * (size_t)padded * sizeof(float));
        chunk.sums[1] = chunk.sums[0] + padded;
        if (!chunk.output_grad) {
            read_first_pixel(&chunk, chunk.sums[1] + padded);
            chunk.mean = chunk.sums[1] + padded;
        }
        job->pass(&chunk);
        for (int64_t c = 0; c < chunk.channels; c++) {
            const double offset = (double)chunk.mean[c] - job->mean[c], sum = chunk.sums[0][c];
            first[c] += sum + (double)chunk.count * offset;
            second[c] += chunk.sums[1][c] + offset * (2 * sum + (double)chunk.count * offset);
        }
    }
}

static void write_band(const void *arg, int64_t band, void *scratch)
{
    (void)scratch;
    const struct job *job = arg;
    const struct range pixels = split_evenly(job->set.count, job->split.bands, band);
    const struct pixels part = part_of(job->set, pixels.begin, pixels.end);
    job->pass(&part);
}

static void run_bands(struct job *job, opd_task *task, pixel_pass *pass)
{
    job->pass = pass;
    if (job->own_scratch)
        task(job, 0, job->own_scratch);
    else
        job->call->host->parallel_for(job->call, job->split.bands, task, job);
}

/* Leaves the whole set's totals as the first band's. */
static void sum_all(struct job *job, pixel_pass *pass)
{
    run_bands(job, sum_band, pass);
    for (int64_t band = 1; band < job->split.bands; band++)
        for (int64_t i = 0; i < 2 * job->split.padded; i++)
            job->totals[i] += job->totals[2 * band * job->split.padded + i];
}

/* Both directions work from the statistics as floats, so they agree on the side of a corner. */
static void set_statistics(struct job *job, const float *mean, const float *variance)
{
    const opd_batch_norm_params *p = job->p;
    const float *scale = job->call->inputs[OPD_NORM_SCALE];
    for (int64_t g = 0, c = 0, width = p->channels / p->groups; g < p->groups; g++)
        for (const double spread = sqrt(variance[g] + p->epsilon); c < (g + 1) * width; c++) {
            job->mean[c] = mean[g];
            job->factor[c] = (float)(scale[c] / spread);
        }
}

/* ---- The two directions, for one set ---- */

static void measure(struct job *job, const struct channel_kernels *kernels, float *mean,
                    float *variance)
{
    const int64_t width = job->p->channels / job->p->groups;
    const double pixels = (double)job->p->pixels, count = pixels * (double)width;
    read_first_pixel(&job->set, job->mean);
    sum_all(job, kernels->add_moments);
    for (int64_t g = 0; g < job->p->groups; g++) {
        const double origin = job->mean[g * width];
        double sum = 0, squares = 0;
        for (int64_t c = g * width; c < (g + 1) * width; c++) {
            const double offset = job->mean[c] - origin;
            sum += job->totals[c] + pixels * offset;
            squares += job->totals[job->split.padded + c] +
                       offset * (2 * job->totals[c] + pixels * offset);
        }
        const double spread = (squares - sum * sum / count) / count;
        mean[g] = (float)(origin + sum / count);
        variance[g] = spread < 0 ? 0 : (float)spread;
    }
}

static void normalize_set(struct job *job, const struct channel_kernels *kernels, int64_t first)
{
    const opd_call *call = job->call;
    float *mean = (float *)call->outputs[OPD_BATCH_MEAN] + first;
    float *variance = (float *)call->outputs[OPD_BATCH_VARIANCE] + first;
    if (call->setup->features & OPD_FEATURE_FIXED_STATISTICS) {
        memcpy(mean, call->inputs[OPD_NORM_MEAN], (size_t)job->p->groups * sizeof *mean);
        memcpy(variance, call->inputs[OPD_NORM_VARIANCE], (size_t)job->p->groups * sizeof *mean);
    } else {
        measure(job, kernels, mean, variance);
    }
    set_statistics(job, mean, variance);
    run_bands(job, write_band, kernels->normalize);
}

static void differentiate_set(struct job *job, const struct channel_kernels *kernels, int64_t first)
{
    const opd_call *call = job->call;
    const float *variance = (const float *)call->inputs[OPD_NORM_VARIANCE] + first;
    const int64_t width = job->p->channels / job->p->groups, padded = job->split.padded;
    const bool is_fixed = call->setup->features & OPD_FEATURE_FIXED_STATISTICS;
    const double count = (double)(job->p->pixels * width);
    set_statistics(job, (const float *)call->inputs[OPD_NORM_MEAN] + first, variance);
    sum_all(job, kernels->add_gradients);
    for (int64_t g = 0; g < job->p->groups; g++) {
        const double square = variance[g] + job->p->epsilon;
        double by_mean = 0, by_variance = 0;
        for (int64_t c = g * width; c < (g + 1) * width; c++) {
            job->vectors[c] += job->totals[padded + c] / sqrt(square);
            job->vectors[padded + c] += job->totals[c];
            by_mean += job->factor[c] * job->totals[c];
            by_variance += job->factor[c] * job->totals[padded + c];
        }
        for (int64_t c = g * width; c < (g + 1) * width; c++) {
            job->set.sums[0][c] = is_fixed ? 0 : (float)(by_mean / count);
            job->set.sums[1][c] = is_fixed ? 0 : (float)(by_variance / square / count);
        }
    }
    run_bands(job, write_band, kernels->input_grad);
}

static void run_share(const void *arg, int64_t share, void *scratch)
{
    const opd_call *call = arg;
    const struct channel_kernels *kernels = ISA_PICK(channel_kernels, call->setup->backend->isa);
    struct job job = start_job(call, share, scratch);
    const struct range sets = split_evenly(job.p->sets, job.split.shares, share);
    memset(job.vectors, 0, 2 * (size_t)job.split.padded * sizeof *job.vectors);
    for (int64_t set = sets.begin; set < sets.end; set++) {
        turn_to_set(&job, set);
        (job.set.output_grad ? differentiate_set : normalize_set)(&job, kernels,
                                                                  set * job.p->groups);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct job first = start_job(call, 0, NULL);
    const struct split s = first.split;
    if (s.shares > 1)
        call->host->parallel_for(call, s.shares, run_share, call);
    else
        run_share(call, 0, NULL);
    if (call->setup->input_count > OPD_NORM_OUTPUT_GRAD)
        total_vector_grads(call, first.vectors, s.shares,
                           (ptrdiff_t)(s.share_bytes / sizeof(double)));
    return OPD_OK;
}

void total_vector_grads(const opd_call *call, const double *parts, int64_t count, ptrdiff_t pitch)
{
    const int64_t channels = ((const opd_batch_norm_params *)call->params)->channels;
    for (int slot = OPD_NORM_SCALE; slot <= OPD_NORM_SHIFT; slot++) {
        for (int64_t c = 0; c < channels; c++) {
            double total = 0;
            for (int64_t i = 0; i < count; i++)
                total += parts[i * pitch + c];
            ((float *)call->outputs[slot])[c] = (float)total;
        }
        parts += round_up(channels, LINE_FLOATS);
    }
}

#define BANDS(more_features)                                                                      \
    .layout = OPD_NHWC, .keeps_nan = true, .features = OPD_FEATURE_ACTIVATIONS | (more_features), \
    .query = query, .prepare = prepare, .execute = execute, STORES_BF16

const opd_kernel batch_norm_list[] = {
    KERNEL("batch_norm", "bands", BANDS(OPD_FEATURE_FIXED_STATISTICS)),
    KERNEL("batch_norm_grad", "bands", BANDS(OPD_FEATURE_FIXED_STATISTICS)),
    KERNEL("group_norm", "bands", BANDS(0)),
    KERNEL("group_norm_grad", "bands", BANDS(0)),
    {0}};
