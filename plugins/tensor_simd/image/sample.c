/* grid_sample and roi_align, with channels last. The pixels and weights of an output are worked out
 * once, and then vectors run along its channels. */
#include "../kernels.h"
#include "../micro.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_SHARES = 64 }; /* A cubic in three dimensions reads this many pixels. */

/* The pixels that take part along one axis. */
struct taps {
    int count;
    struct share at[4];
};

static opd_status query(opd_setup *setup)
{
    opd_desc *input = setup->inputs[OPD_SAMPLED_INPUT];
    if (input->strides[1] != 1 && input->dims[1] > 1)
        input->layout = OPD_NHWC;
    for (int i = OPD_SAMPLED_AT; i < setup->input_count; i++)
        setup->inputs[i]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_NHWC;
    return OPD_OK;
}

static void add_tap(struct taps *taps, int64_t offset, double weight)
{
    taps->at[taps->count] = (struct share){offset, (float)weight};
    taps->count += weight != 0;
}

/* Makes each share into one for each tap. Returns their new count. */
static int spread(struct share *shares, int count, const struct taps *taps)
{
    for (int t = taps->count - 1; t >= 0; t--)
        for (int i = 0; i < count; i++)
            shares[t * count + i] = (struct share){shares[i].at + taps->at[t].at,
                                                   shares[i].weight * taps->at[t].weight};
    return count * taps->count;
}

static double inside(double x, double last)
{
    return x < 0 ? 0 : x > last ? last : x;
}

/* For |x| < 2^63. On the baseline's instruction set, floor would be a call. */
static int64_t whole_below(double x)
{
    return (int64_t)x - ((double)(int64_t)x > x);
}

/* ---- grid_sample ---- */

/* Moves a position inside the image. With zeros outside, it only brings it into an int's range. */
static double pad(const opd_grid_params *p, double x, double last)
{
    if (p->outside == OPD_ZEROS)
        return x < -4 ? -4 : x > last + 4 ? last + 4 : x;
    const double margin = p->aligns_corners ? 0 : 0.5, span = last + 2 * margin;
    if (p->outside == OPD_REFLECTION && span > 0 && (x < 0 || x > last))
        x = span - fabs(fmod(fabs(x + margin), 2 * span) - span) - margin;
    return inside(x, last);
}

static void add_cubic_taps(struct taps *taps, const opd_grid_params *p, double x, double last,
                           int64_t stride)
{
    const double a = -0.75, t = x - floor(x), u = 1 - t;
    const double weights[] = {a * t * u * u, 1 - t * t * (a + 3 - (a + 2) * t),
                              1 - u * u * (a + 3 - (a + 2) * u), a * u * t * t};
    for (int i = 0; i < 4; i++) {
        const double at = pad(p, floor(x) + i - 1, last);
        if (at >= 0 && at <= last)
            add_tap(taps, (int64_t)at * stride, weights[i]);
    }
}

static void find_taps(struct taps *taps, const opd_grid_params *p, double given, int64_t size,
                      int64_t stride)
{
    const double last = (double)(size - 1);
    double x = p->aligns_corners ? (given + 1) / 2 * last : (given + 1) / 2 * (double)size - 0.5;
    taps->count = 0;
    if (p->interpolation == OPD_GRID_CUBIC) {
        add_cubic_taps(taps, p, x, last, stride);
        return;
    }
    x = p->interpolation == OPD_GRID_NEAREST ? nearbyint(pad(p, x, last)) : pad(p, x, last);
    const int64_t below = whole_below(x);
    if (below >= 0 && below < size)
        add_tap(taps, below * stride, 1 - (x - (double)below));
    if (below >= -1 && below < size - 1)
        add_tap(taps, (below + 1) * stride, x - (double)below);
}

static int find_shares(struct share *shares, const opd_call *call, const float *point)
{
    const opd_desc *input = call->setup->inputs[OPD_SAMPLED_INPUT];
    int count = 1;
    shares[0] = (struct share){0, 1};
    for (int axis = input->rank - 1; axis >= 2; axis--, point++) {
        if (!isfinite(*point)) {
            shares[0] = (struct share){0, NAN};
            return 1;
        }
        struct taps taps;
        find_taps(&taps, call->params, *point, input->dims[axis], input->strides[axis]);
        count = spread(shares, count, &taps);
    }
    return count;
}

/* Finding a point's pixels takes about as long as weighing 64 channels. */
static int64_t points_per_task(const opd_desc *output)
{
    return ceil_div(TASK_ELEMENTS, output->dims[1] + 64);
}

static void sample_points(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_desc *input = call->setup->inputs[OPD_SAMPLED_INPUT],
                   *output = call->setup->outputs[0];
    const struct window_kernels *kernels = ISA_PICK(window_kernels, call->setup->backend->isa);
    const int64_t channels = output->dims[1], pixels = opd_span(output, 2, output->rank);
    const struct range points = take_block(&task, pixels, points_per_task(output));
    const float *image = (const float *)call->inputs[OPD_SAMPLED_INPUT] + task * input->strides[0];
    for (int64_t point = task * pixels + points.begin; point < task * pixels + points.end;
         point++) {
        struct share shares[MOST_SHARES];
        const int count = find_shares(
            shares, call, (const float *)call->inputs[OPD_SAMPLED_AT] + point * (input->rank - 2));
        kernels->weigh((float *)call->outputs[0] + point * channels, image, channels, shares, count,
                       false);
    }
}

static opd_status execute_grid(const opd_call *call)
{
    const opd_desc *output = call->setup->outputs[0];
    const int64_t pixels = opd_span(output, 2, output->rank);
    call->host->parallel_for(call, output->dims[0] * ceil_div(pixels, points_per_task(output)),
                             sample_points, call);
    return OPD_OK;
}

/* ---- roi_align ---- */

struct bins {
    double start, size, samples;
};

/* `axis` is the image's, 2 or 3. */
static struct bins bins_of(const opd_call *call, int64_t box, int axis)
{
    const opd_roi_params *p = call->params;
    const float *ends = (const float *)call->inputs[OPD_SAMPLED_AT] + 4 * box + 3 - axis;
    double length = ends[2] * p->scale - ends[0] * p->scale;
    length = !p->half_pixel && length < 1 ? 1 : length;
    const double size = length / (double)call->setup->outputs[0]->dims[axis];
    return (struct bins){ends[0] * p->scale - (p->half_pixel ? 0.5 : 0), size,
                         p->samples ? (double)p->samples : ceilf((float)size)};
}

static void sample_taps(struct taps *taps, const opd_desc *input, int axis, const struct bins *bins,
                        int64_t bin, int sample)
{
    const double last = (double)(input->dims[axis] - 1);
    const double at = bins->start + ((double)bin + (sample + 0.5) / bins->samples) * bins->size,
                 x = inside(at, last);
    const int64_t below = (int64_t)x;
    taps->count = 0;
    if (at < -1 || at > last + 1)
        return;
    add_tap(taps, below * input->strides[axis], (1 - (x - (double)below)) / bins->samples);
    add_tap(taps, (below + 1) * input->strides[axis], (x - (double)below) / bins->samples);
}

static void pool_row(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_desc *input = call->setup->inputs[OPD_SAMPLED_INPUT],
                   *output = call->setup->outputs[0];
    const struct window_kernels *kernels = ISA_PICK(window_kernels, call->setup->backend->isa);
    const int64_t channels = output->dims[1], box = task / output->dims[2];
    const float *image =
        (const float *)call->inputs[OPD_SAMPLED_INPUT] +
        ((const int64_t *)call->inputs[OPD_SAMPLED_IMAGES])[box] * input->strides[0];
    const struct bins down = bins_of(call, box, 2), across = bins_of(call, box, 3);
    for (int64_t column = 0; column < output->dims[3]; column++) {
        float *out = (float *)call->outputs[0] + (task * output->dims[3] + column) * channels;
        struct share shares[MOST_SHARES];
        int count = 0, batches = 0;
        for (int y = 0; y < down.samples; y++)
            for (int x = 0; x < across.samples; x++) {
                struct taps rows, columns;
                sample_taps(&rows, input, 2, &down, task % output->dims[2], y);
                sample_taps(&columns, input, 3, &across, column, x);
                shares[count] = (struct share){0, 1};
                count += spread(shares + count, spread(shares + count, 1, &rows), &columns);
                if (count > MOST_SHARES - 4) {
                    kernels->weigh(out, image, channels, shares, count, batches++);
                    count = 0;
                }
            }
        kernels->weigh(out, image, channels, shares, count, batches);
    }
}

static opd_status check_box(const opd_call *call, int64_t box)
{
    const int64_t image = ((const int64_t *)call->inputs[OPD_SAMPLED_IMAGES])[box],
                  images = call->setup->inputs[OPD_SAMPLED_INPUT]->dims[0];
    if (image < 0 || image >= images)
        return call->host->fail(OPD_INVALID_ARGUMENT,
                                "box %" PRId64 " is in image %" PRId64 ", but there are %" PRId64,
                                box, image, images);
    for (int axis = 2; axis < 4; axis++) {
        const struct bins bins = bins_of(call, box, axis);
        if (!isfinite(bins.start + bins.size) || bins.samples > OPD_MOST_SAMPLES)
            return call->host->fail(OPD_INVALID_ARGUMENT,
                                    "box %" PRId64
                                    " is not finite, or takes over %d samples along a bin",
                                    box, OPD_MOST_SAMPLES);
    }
    return OPD_OK;
}

static opd_status execute_roi(const opd_call *call)
{
    const opd_desc *output = call->setup->outputs[0];
    for (int64_t box = 0; box < output->dims[0]; box++)
        TRY(check_box(call, box));
    call->host->parallel_for(call, output->dims[0] * output->dims[2], pool_row, call);
    return OPD_OK;
}

const opd_kernel sample_list[] = {
    VECTOR_KERNEL("grid_sample", "pixels", .features = OPD_FEATURE_FUNCTIONS_TO(OPD_GRID_CUBIC),
                  .query = query, .execute = execute_grid),
    VECTOR_KERNEL("roi_align", "pixels", .features = OPD_FEATURE_AVERAGE, .query = query,
                  .execute = execute_roi),
    {0}};
