/* stft. A task transforms several frames side by side. An inverse is the same transform between two
 * conjugations.
 *
 * A real frame of even length is read as a complex one of half that, whose transform is then
 * untangled. A length with a large prime factor takes Bluestein's way. With the chirp c[n] =
 * exp(-pi i n^2 / length), the transform of x is c times the convolution of c x with c's conjugate,
 * which two transforms of any greater length can do. */
#include "../../common/util.h"
#include "../kernels.h"
#include "fft.h"

#include <math.h>
#include <string.h>

enum { MOST_SIGNALS = 32 };
enum { SKEW = 8 }; /* Doubles between the four arrays, so that they fall in different cache sets. */

struct stft {
    int64_t length;     /* Of a frame as it is read. */
    struct parts turns; /* If that is half: the whole length's roots. */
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

static struct parts new_roots(opd_setup *setup, int64_t length)
{
    const struct parts roots = new_parts(setup, length);
    for (int64_t n = 0; roots.real && n < length; n++)
        set_root(roots, n, n, length);
    return roots;
}

static opd_status prepare_chirp(opd_setup *setup, struct stft *s)
{
    const int64_t length = s->length, longer = s->fft.length;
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

/* The samples or bins of one signal in an array. */
static int64_t room_for(const struct stft *s, const opd_stft_params *p)
{
    return max64(s->fft.length, p->bins);
}

/* Eight frames fill a vector. Short ones get more, and those that would leave L2 fewer. */
static void size_tasks(opd_setup *setup, struct stft *s)
{
    const opd_stft_params *p = setup->params;
    const int64_t bytes = 4 * room_for(s, p) * (int64_t)sizeof(double);
    s->signals = min64(clamp64((1 << 19) / bytes, 1, bytes <= 1 << 10 ? MOST_SIGNALS : 8),
                       p->batch * p->frames);
    setup->worker_scratch_bytes = (size_t)(s->signals * bytes) + sizeof(double) * 4 * SKEW;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_stft_params *p = setup->params;
    const int64_t length = p->parts == 1 && p->length % 2 == 0 ? p->length / 2 : p->length;
    struct stft *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    s->fft.length = is_smooth(length, LARGEST_RADIX) ? length : 2 * length - 1;
    while (s->fft.length > length && !is_smooth(s->fft.length, 5))
        s->fft.length++;
    s->length = length;
    s->fft.roots = new_roots(setup, s->fft.length);
    s->turns = length < p->length ? new_roots(setup, p->length) : (struct parts){0};
    if (!s->fft.roots.real || (length < p->length && !s->turns.real))
        return OPD_OUT_OF_MEMORY;

    size_tasks(setup, s);
    return s->fft.length > length ? prepare_chirp(setup, s) : OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    const opd_stft_params *p = setup->params, *before = prepared->params;
    if (p->length != before->length || p->parts != before->parts)
        return OPD_DECLINED;
    struct stft *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    *s = *(const struct stft *)prepared->data;
    size_tasks(setup, s);
    return OPD_OK;
}

static double window_at(const opd_call *call, int64_t n)
{
    const opd_desc *window = call->setup->inputs[OPD_STFT_WINDOW];
    const void *values = call->inputs[OPD_STFT_WINDOW];
    return !window                    ? 1
           : window->dtype == OPD_F64 ? ((const double *)values)[n * window->strides[0]]
                                      : ((const float *)values)[n * window->strides[0]];
}

/* A complex number, so that both of its parts are converted by one instruction. */
typedef double pair __attribute__((vector_size(16)));
typedef float short_pair __attribute__((vector_size(8)));

/* A real signal of odd length is read as its own imaginary part, which the caller then clears. */
SPECIALIZED void read_frames(const opd_call *call, struct range frames, struct parts to,
                             bool is_wide)
{
    const struct stft *s = call->data;
    const opd_stft_params *p = call->params;
    const int64_t *strides = call->setup->inputs[OPD_STFT_INPUT]->strides,
                  signals = range_size(frames), each = p->length / s->length;
    const ptrdiff_t other = each == 2 ? strides[1] : p->parts == 2 ? strides[2] : 0;
    const double *doubles = call->inputs[OPD_STFT_INPUT];
    const float *floats = call->inputs[OPD_STFT_INPUT];
    ptrdiff_t starts[MOST_SIGNALS];
    for (int64_t j = 0, f = frames.begin; j < signals; j++, f++)
        starts[j] = f / p->frames * strides[0] + f % p->frames * p->step * strides[1];
    for (int64_t n = 0; n < s->length; n++, to.real += signals, to.imaginary += signals) {
        const double first = window_at(call, n * each);
        const pair weights = {first, each == 2       ? window_at(call, 2 * n + 1)
                                     : p->is_inverse ? -first
                                                     : first};
        const ptrdiff_t offset = n * each * strides[1];
        for (int64_t j = 0; j < signals; j++) {
            const ptrdiff_t at = starts[j] + offset;
            const pair x =
                weights *
                (is_wide
                     ? (pair){doubles[at], doubles[at + other]}
                     : __builtin_convertvector((short_pair){floats[at], floats[at + other]}, pair));
            to.real[j] = x[0];
            to.imaginary[j] = x[1];
        }
    }
}

/* A real signal's first and middle bins are real, which rounding must not spoil: phases follow. */
SPECIALIZED void write_bins(const opd_call *call, struct range frames, struct parts from,
                            bool is_wide)
{
    const opd_stft_params p = *(const opd_stft_params *)call->params;
    const int64_t signals = range_size(frames);
    const pair factors = p.is_inverse ? (pair){1, -1} / (double)p.length : (pair){1, 1};
    char *out = call->outputs[0];
    for (int64_t j = 0, at = frames.begin * p.bins; j < signals; j++) {
        if (p.parts == 1)
            from.imaginary[j] = from.imaginary[(p.length % 2 ? 0 : p.length / 2 * signals) + j] = 0;
        for (int64_t k = 0; k < p.bins; k++, at++) {
            const pair bin =
                factors * (pair){from.real[k * signals + j], from.imaginary[k * signals + j]};
            const short_pair rounded = __builtin_convertvector(bin, short_pair);
            if (is_wide)
                memcpy(out + at * sizeof bin, &bin, sizeof bin);
            else
                memcpy(out + at * sizeof rounded, &rounded, sizeof rounded);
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
    const int64_t signals = range_size(frames), pitch = signals * room_for(s, p) + SKEW;
    const bool is_wide = call->setup->key->dtype == OPD_F64;
    double *memory = scratch;
    struct parts data = {memory, memory + pitch}, spare = {memory + 2 * pitch, memory + 3 * pitch};
    if (s->chirp.real)
        memset(memory, 0, (size_t)(2 * pitch) * sizeof *memory);

    if (is_wide)
        read_frames(call, frames, data, true);
    else
        read_frames(call, frames, data, false);
    if (p->parts == 1 && !s->turns.real)
        memset(data.imaginary, 0, (size_t)pitch * sizeof *memory);

    if (s->chirp.real) {
        kernels->multiply(data, signals, s->chirp, s->length);
        kernels->transform(&s->fft, signals, &data, &spare);
        kernels->multiply(data, signals, s->filter, s->fft.length);
        data = exchanged(data);
    }
    kernels->transform(&s->fft, signals, &data, &spare);
    if (s->chirp.real) {
        data = exchanged(data);
        kernels->multiply(data, signals, s->chirp, s->length);
    }
    if (s->turns.real) {
        kernels->untangle(data, spare, signals, s->length, s->turns, p->bins);
        data = spare;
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
