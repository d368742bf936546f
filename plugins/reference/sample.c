/* grid_sample and roi_align. */
#include "reference.h"

#include <inttypes.h>
#include <math.h>

/* Brings a position back between the edges, if the padding does that. */
static double confine(const opd_grid_params *p, double x, int64_t size)
{
    if (p->outside == OPD_REFLECTION) {
        const double edge = p->aligns_corners ? 0 : -0.5, span = (double)(size - 1) - 2 * edge;
        x = span > 0 ? edge + fabs(remainder(x - edge, 2 * span)) : 0;
    }
    return p->outside == OPD_ZEROS ? x : fmin(fmax(x, 0), (double)(size - 1));
}

static double weight_at(opd_interpolation interpolation, double distance)
{
    const double a = -0.75, d = fabs(distance);
    if (interpolation != OPD_GRID_CUBIC)
        return fmax(1 - d, 0);
    return d <= 1  ? (a + 2) * pow(d, 3) - (a + 3) * d * d + 1
           : d < 2 ? a * (pow(d, 3) - 5 * d * d + 8 * d - 4)
                   : 0;
}

/* Along the axes from `axis` on, in the slice at `offset`, for the grid's point number `point`. */
static double interpolate(const opd_call *call, int axis, int64_t point, int64_t offset)
{
    const opd_grid_params *p = call->params;
    const opd_desc *input = call->setup->inputs[OPD_SAMPLED_INPUT];
    if (axis == input->rank)
        return element_load(input->dtype, call->inputs[OPD_SAMPLED_INPUT], offset);
    const int64_t size = input->dims[axis];
    const double given =
        read_element(call, OPD_SAMPLED_AT, point * (input->rank - 2) + input->rank - 1 - axis);
    double x = p->aligns_corners ? (given + 1) / 2 * (double)(size - 1)
                                 : (given + 1) / 2 * (double)size - 0.5,
           sum = 0;
    x = p->interpolation == OPD_GRID_CUBIC ? x : confine(p, x, size);
    x = p->interpolation == OPD_GRID_NEAREST ? nearbyint(x) : x;
    for (int tap = -1; tap <= 2; tap++) {
        const double at = confine(p, floor(x) + tap, size),
                     weight = weight_at(p->interpolation, x - floor(x) - tap);
        if (weight != 0 && at >= 0 && at < (double)size)
            sum += weight *
                   interpolate(call, axis + 1, point, offset + (int64_t)at * input->strides[axis]);
    }
    return sum;
}

static void write_grid_sample(const opd_call *call, int64_t index)
{
    const opd_desc *input = call->setup->inputs[OPD_SAMPLED_INPUT];
    const int axes = input->rank - 2;
    const int64_t pixels = opd_span(call->setup->outputs[0], 2, input->rank);
    int64_t image = index;
    const int64_t pixel = take_digit(&image, pixels), channel = take_digit(&image, input->dims[1]);
    const int64_t point = image * pixels + pixel;
    const int64_t plane = image * input->strides[0] + channel * input->strides[1];
    bool is_finite = true;
    for (int a = 0; a < axes; a++)
        is_finite &= isfinite(read_element(call, OPD_SAMPLED_AT, point * axes + a)) != 0;
    write_element(call, index, is_finite ? interpolate(call, 2, point, plane) : NAN);
}

/* A box along the height (0) or the width (1). */
struct side {
    double start, bin, samples;
};

static struct side side_of(const opd_call *call, int64_t box, int axis)
{
    const opd_roi_params *p = call->params;
    const double from = read_element(call, OPD_SAMPLED_AT, 4 * box + 1 - axis) * p->scale;
    const double length = read_element(call, OPD_SAMPLED_AT, 4 * box + 3 - axis) * p->scale - from;
    const double bin = (p->half_pixel || !(length < 1) ? length : 1) /
                       (double)call->setup->outputs[0]->dims[2 + axis];
    return (struct side){p->half_pixel ? from - 0.5 : from, bin,
                         p->samples ? (double)p->samples : ceilf((float)bin)};
}

/* The sum or the largest of a sample's four weighted pixels. */
static double take_sample(const opd_call *call, struct cell cell, const double at[2])
{
    const int64_t *sizes = call->setup->inputs[OPD_SAMPLED_INPUT]->dims + 2;
    const bool is_max = call->setup->features & OPD_FEATURE_MAX;
    double result = is_max ? -INFINITY : 0;
    for (int corner = 0; corner < 4; corner++) {
        double weight = 1;
        for (int a = 0; a < 2; a++) {
            if (at[a] < -1 || at[a] > (double)sizes[a])
                return 0;
            const double x = fmin(fmax(at[a], 0), (double)(sizes[a] - 1));
            const bool is_upper = corner >> a & 1;
            cell.at[OPD_H + a] = (int64_t)fmin(floor(x) + is_upper, (double)(sizes[a] - 1));
            weight *= is_upper ? x - floor(x) : 1 - (x - floor(x));
        }
        result = on_floats(is_max ? OPD_MAX : OPD_ADD, result,
                           weight * read_cell(call, OPD_SAMPLED_INPUT, cell));
    }
    return result;
}

static double pool_bin(const opd_call *call, struct cell cell)
{
    const struct side rows = side_of(call, cell.outer, 0), columns = side_of(call, cell.outer, 1);
    const struct cell source = {
        read_integer(call, OPD_SAMPLED_IMAGES, cell.outer), cell.channel, {0}};
    double result = 0;
    for (int y = 0; y < rows.samples; y++)
        for (int x = 0; x < columns.samples; x++) {
            const double at[] = {
                rows.start + ((double)cell.at[OPD_H] + (y + 0.5) / rows.samples) * rows.bin,
                columns.start +
                    ((double)cell.at[OPD_W] + (x + 0.5) / columns.samples) * columns.bin};
            const double sample = take_sample(call, source, at);
            if (call->setup->features & OPD_FEATURE_MAX)
                result = x || y ? on_floats(OPD_MAX, result, sample) : sample;
            else
                result += sample / (rows.samples * columns.samples);
        }
    return result;
}

static opd_status run_roi_align(const opd_call *call)
{
    const int64_t images = call->setup->inputs[OPD_SAMPLED_INPUT]->dims[0];
    for (int64_t box = 0; box < call->setup->outputs[0]->dims[0]; box++) {
        const int64_t image = read_integer(call, OPD_SAMPLED_IMAGES, box);
        if (image < 0 || image >= images)
            return call->host->fail(OPD_INVALID_ARGUMENT,
                                    "box %" PRId64 " is in image %" PRId64
                                    ", but there are %" PRId64,
                                    box, image, images);
        for (int axis = 0; axis < 2; axis++)
            if (!isfinite(side_of(call, box, axis).start + side_of(call, box, axis).bin) ||
                side_of(call, box, axis).samples > OPD_MOST_SAMPLES)
                return call->host->fail(OPD_INVALID_ARGUMENT,
                                        "box %" PRId64
                                        " is not finite, or takes over %d samples along a bin",
                                        box, OPD_MOST_SAMPLES);
    }
    write_cells(call, 0, pool_bin);
    return OPD_OK;
}

const struct entry sample_list[] = {
    {"grid_sample", FLOATS, OPD_FEATURE_FUNCTIONS_TO(OPD_GRID_CUBIC), .element = write_grid_sample},
    {"roi_align", FLOATS, OPD_FEATURE_AVERAGE | OPD_FEATURE_MAX, .execute = run_roi_align},
    {0}};
