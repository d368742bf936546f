/* stft. A task transforms several frames side by side. An inverse is the same transform between two
 * conjugations.
 *
 * A length with a large prime factor takes Bluestein's way. With the chirp c[n] = exp(-pi i n^2 /
 * length), the transform of x is c times the convolution of c x with c's conjugate, which two
 * transforms of any greater length can do. */
#include "../../common/util.h"
#include "../kernels.h"
#include "fft.h"

#include <math.h>
#include <string.h>

enum { MOST_SIGNALS = 32 };
enum { SKEW = 8 }; /* Doubles between the four arrays, so that they fall in different cache sets. */

struct stft {
    struct fft fft;
    struct parts chirp,
        filter;      /* For Bluestein's way. The second is a transform, over its length. */
    int64_t signals; /* In a task. */
};

static bool is_smooth(int64_t n, int largest)
{
    for (int factor = 2; factor <= largest; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

static opd_status query(opd_setup *setup)
{
    enum { LONGEST = 1 << 26 };
    if (((const opd_stft_params *)setup->params)->length > LONGEST)
        return setup->host->fail(OPD_DECLINED, "takes frames of up to 2^26 samples");
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

static struct parts new_parts(opd_setup *setup, int64_t count)
{
    double *both = setup->host->plan_allocate(setup, 2 * (size_t)count * sizeof *both);
    return (struct parts){both, both ? both + count : NULL};
}

/* Sets exp(-2 pi i turn / length), exactly at each quarter. */
static void set_root(struct parts to, int64_t at, int64_t turn, int64_t length)
{
    const double angle = -2 * M_PI * (double)turn / (double)length;
    const bool is_quarter = 4 * turn % length == 0;
    to.real[at] = is_quarter ? round(cos(angle)) : cos(angle);
    to.imaginary[at] = is_quarter ? round(sin(angle)) : sin(angle);
}

static opd_status prepare_chirp(opd_setup *setup, struct stft *s, int64_t length)
{
    const int64_t longer = s->fft.length;
    struct parts spare = new_parts(setup, longer);
    s->chirp = new_parts(setup, length);
    s->filter = new_parts(setup, longer);
    if (!spare.real || !s->chirp.real || !s->filter.real)
        return OPD_OUT_OF_MEMORY;
    for (int64_t n = 0; n < length; n++) {
        const int64_t mirror = (longer - n) % longer;
        set_root(s->chirp, n, n * n % (2 * length), 2 * length);
        s->filter.real[n] = s->filter.real[mirror] = s->chirp.real[n] / (double)longer;
        s->filter.imaginary[n] = s->filter.imaginary[mirror] =
            -s->chirp.imaginary[n] / (double)longer;
    }
    ISA_PICK(fft_kernels, setup->backend->isa)->transform(&s->fft, 1, &s->filter, &spare);
    return OPD_OK;
}

/* Eight frames fill a vector. Short ones get more, and those that would leave L2 fewer. */
static void size_tasks(opd_setup *setup, struct stft *s)
{
    const opd_stft_params *p = setup->params;
    const int64_t bytes = 4 * s->fft.length * (int64_t)sizeof(double);
    s->signals = min64(clamp64((1 << 19) / bytes, 1, bytes <= 1 << 10 ? MOST_SIGNALS : 8),
                       p->batch * p->frames);
    setup->worker_scratch_bytes = (size_t)(s->signals * bytes) + sizeof(double) * 4 * SKEW;
}

static opd_status prepare(opd_setup *setup)
{
    const int64_t length = ((const opd_stft_params *)setup->params)->length;
    struct stft *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    s->fft.length = is_smooth(length, LARGEST_RADIX) ? length : 2 * length - 1;
    while (s->fft.length > length && !is_smooth(s->fft.length, 5))
        s->fft.length++;
    s->fft.roots = new_parts(setup, s->fft.length);
    if (!s->fft.roots.real)
        return OPD_OUT_OF_MEMORY;
    for (int64_t n = 0; n < s->fft.length; n++)
        set_root(s->fft.roots, n, n, s->fft.length);
    size_tasks(setup, s);
    return s->fft.length > length ? prepare_chirp(setup, s, length) : OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    if (((const opd_stft_params *)setup->params)->length !=
        ((const opd_stft_params *)prepared->params)->length)
        return OPD_DECLINED;
    struct stft *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    *s = *(const struct stft *)prepared->data;
    size_tasks(setup, s);
    return OPD_OK;
}

SPECIALIZED double real_at(const void *memory, ptrdiff_t at, bool is_wide)
{
    return is_wide ? ((const double *)memory)[at] : ((const float *)memory)[at];
}

SPECIALIZED void read_frames(const opd_call *call, struct range frames, struct parts to,
                             bool is_wide)
{
    const opd_stft_params *p = call->params;
    const opd_desc *window = call->setup->inputs[OPD_STFT_WINDOW];
    const int64_t *strides = call->setup->inputs[OPD_STFT_INPUT]->strides,
                  signals = range_size(frames);
    const void *in = call->inputs[OPD_STFT_INPUT];
    ptrdiff_t starts[MOST_SIGNALS];
    for (int64_t j = 0, f = frames.begin; j < signals; j++, f++)
        starts[j] = f / p->frames * strides[0] + f % p->frames * p->step * strides[1];
    for (int64_t n = 0; n < p->length; n++) {
        const double weight =
            window ? real_at(call->inputs[OPD_STFT_WINDOW], n * window->strides[0], is_wide) : 1;
        for (int64_t j = 0; j < signals; j++)
            to.real[n * signals + j] = weight * real_at(in, starts[j] + n * strides[1], is_wide);
        for (int64_t j = 0; p->parts == 2 && j < signals; j++)
            to.imaginary[n * signals + j] =
                (p->is_inverse ? -weight : weight) *
                real_at(in, starts[j] + n * strides[1] + strides[2], is_wide);
    }
}

/* A real signal's first and middle bins are real, which rounding must not spoil: phases follow. */
SPECIALIZED void write_bins(const opd_call *call, struct range frames, struct parts from,
                            bool is_wide)
{
    const opd_stft_params *p = call->params;
    const int64_t signals = range_size(frames);
    const double factor = p->is_inverse ? 1 / (double)p->length : 1,
                 other = p->is_inverse ? -factor : factor;
    for (int64_t j = 0, at = 2 * frames.begin * p->bins; j < signals; j++) {
        if (p->parts == 1)
            from.imaginary[j] = from.imaginary[(p->length % 2 ? 0 : p->length / 2 * signals) + j] =
                0;
        for (int64_t k = 0; k < p->bins; k++, at += 2) {
            const double bin[] = {from.real[k * signals + j] * factor,
                                  from.imaginary[k * signals + j] * other};
            if (is_wide)
                memcpy((double *)call->outputs[0] + at, bin, sizeof bin);
            else
                memcpy((float *)call->outputs[0] + at,
                       (const float[]){(float)bin[0], (float)bin[1]}, 2 * sizeof(float));
        }
    }
}

/* With the two parts exchanged, a transform is the inverse one. */
static struct parts exchanged(struct parts x)
{
    return (struct parts){x.imaginary, x.real};
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct stft *s = call->data;
    const opd_stft_params *p = call->params;
    const struct fft_kernels *kernels = ISA_PICK(fft_kernels, call->setup->backend->isa);
    const struct range frames = take_block(&task, p->batch * p->frames, s->signals);
    const int64_t signals = range_size(frames), pitch = signals * s->fft.length + SKEW;
    const bool is_wide = call->setup->key->dtype == OPD_F64;
    double *memory = scratch;
    struct parts data = {memory, memory + pitch}, spare = {memory + 2 * pitch, memory + 3 * pitch};
    if (p->parts == 1 || s->chirp.real)
        memset(s->chirp.real ? data.real : data.imaginary, 0,
               (size_t)((s->chirp.real ? 2 : 1) * pitch) * sizeof *memory);
    if (is_wide)
        read_frames(call, frames, data, true);
    else
        read_frames(call, frames, data, false);
    if (s->chirp.real) {
        kernels->multiply(data, signals, s->chirp, p->length);
        kernels->transform(&s->fft, signals, &data, &spare);
        kernels->multiply(data, signals, s->filter, s->fft.length);
        data = exchanged(data);
    }
    kernels->transform(&s->fft, signals, &data, &spare);
    if (s->chirp.real) {
        data = exchanged(data);
        kernels->multiply(data, signals, s->chirp, p->bins);
    }
    if (is_wide)
        write_bins(call, frames, data, true);
    else
        write_bins(call, frames, data, false);
}

static opd_status execute(const opd_call *call)
{
    const opd_stft_params *p = call->params;
    const struct stft *s = call->data;
    call->host->parallel_for(call, ceil_div(p->batch * p->frames, s->signals), run_task, call);
    return OPD_OK;
}

const opd_kernel stft_list[] = {VECTOR_KERNEL("stft", "frames", .dtypes = REALS, .query = query,
                                              .prepare = prepare, .reshape = reshape,
                                              .execute = execute),
                                {0}};
