/* A picture is scaled to cover the input, cropped about its centre, and normalized. */
#include "image.h"

#include "../../conformance/spec.h"
#include "../report.h"

#include <math.h>

enum { Y, X };

/* The picture as it is meant to be seen. */
struct upright {
    const uint8_t *first;
    int64_t size[2], step[2];
};

static struct upright turn_upright(const struct picture *p)
{
    const int turn = (p->orientation - 1) % 4, sideways = p->orientation > 4;
    const bool flips[2] = {[Y] = turn >= 2, [X] = turn == 1 || turn == 2};
    const int64_t sizes[2] = {p->height, p->width},
                  steps[2] = {p->width * p->channels, p->channels};
    struct upright u = {.first = p->pixels};
    for (int a = Y; a <= X; a++) {
        u.size[a] = sizes[a ^ sideways];
        u.step[a] = flips[a] ? -steps[a ^ sideways] : steps[a ^ sideways];
        u.first -= flips[a] ? (u.size[a] - 1) * u.step[a] : 0;
    }
    return u;
}

/* A triangle about `centre`, as wide as an output pixel if that is the wider. */
static double sample(const struct upright *u, const double centre[2], double radius,
                     int64_t channel)
{
    int64_t begin[2], end[2];
    for (int a = Y; a <= X; a++) {
        begin[a] = (int64_t)fmax(0, ceil(centre[a] - radius));
        end[a] = (int64_t)fmin((double)u->size[a], floor(centre[a] + radius) + 1);
    }
    double sum = 0, weights = 0;
    for (int64_t y = begin[Y]; y < end[Y]; y++)
        for (int64_t x = begin[X]; x < end[X]; x++) {
            const double weight =
                (radius - fabs((double)y - centre[Y])) * (radius - fabs((double)x - centre[X]));
            sum += weight * u->first[y * u->step[Y] + x * u->step[X] + channel];
            weights += weight;
        }
    return sum / weights;
}

/* One value for all the channels, or one for each. */
static void read_levels(const char *option, const char *text, int64_t channels, double levels[3])
{
    int count = 0;
    char *end = NULL;
    for (const char *at = text; text && (!end || *end); at = end + 1) {
        const double level = strtod(at, &end);
        if (end == at || (*end && *end != ',') || !isfinite(level) || count == 3)
            misuse("--%s takes numbers with commas between, not '%s'", option, text);
        levels[count++] = level;
    }
    if (count > 1 && count != channels)
        misuse("--%s has %d values, but the input has %d channels", option, count, (int)channels);
    if (count == 1)
        levels[1] = levels[2] = levels[0];
}

static void read_size(const char *text, int64_t size[2])
{
    struct spec shape;
    if (spec_parse(text, OPD_F32, &shape) != OPD_OK || shape.desc.rank < 1 || shape.desc.rank > 2 ||
        !desc_bytes(&shape.desc))
        misuse("--size takes a side, or HEIGHTxWIDTH, not '%s'", text);
    size[Y] = shape.desc.dims[0];
    size[X] = shape.desc.dims[shape.desc.rank - 1];
}

struct fitting {
    bool channels_last;
    int64_t channels, size[2];
    double mean[3], deviation[3];
};

static bool suits_channels(int64_t size)
{
    return size == 1 || size == 3;
}

static struct fitting fit(const char *path, const opd_desc *declared, const struct args *args)
{
    const int64_t *dims = declared->rank == 4 ? declared->dims : (const int64_t[]){1, 3, -1, -1};
    struct fitting f = {!suits_channels(dims[1]) && suits_channels(dims[3]),
                        .mean = {0.485, 0.456, 0.406}, .deviation = {0.229, 0.224, 0.225}};
    f.channels = f.channels_last ? dims[3] : dims[1] < 0 ? 3 : dims[1];
    if ((declared->rank != 4 && declared->rank != OPD_INFER_RANK) || !suits_channels(f.channels) ||
        (declared->dtype != OPD_F32 && declared->dtype != OPD_U8))
        die("%s is a picture, but the input is not a batch of 1 or 3 channels in f32 or u8", path);
    f.size[Y] = dims[2 - f.channels_last];
    f.size[X] = dims[3 - f.channels_last];
    if (args->size)
        read_size(args->size, f.size);
    if (f.channels == 1) {
        f.mean[0] = 0;
        f.deviation[0] = 1;
    }
    read_levels("mean", args->mean, f.channels, f.mean);
    read_levels("deviation", args->deviation, f.channels, f.deviation);
    if (f.deviation[0] * f.deviation[1] * f.deviation[2] == 0)
        misuse("--deviation cannot be 0");
    return f;
}

struct tensor image_load(const char *path, const opd_desc *declared, const struct args *args)
{
    struct fitting f = fit(path, declared, args);
    const struct picture picture = picture_decode(path, (int)f.channels);
    const struct upright u = turn_upright(&picture);
    double step = INFINITY;
    for (int a = Y; a <= X; a++) {
        f.size[a] = f.size[a] < 0 ? u.size[a] : f.size[a];
        step = fmin(step, (double)u.size[a] / (double)f.size[a]);
    }
    struct tensor tensor = {
        f.channels_last
            ? *OPD_DESC(declared->dtype, OPD_ROW_MAJOR, 1, f.size[Y], f.size[X], f.channels)
            : *OPD_DESC(declared->dtype, OPD_ROW_MAJOR, 1, f.channels, f.size[Y], f.size[X]),
        NULL};
    tensor.data = allocate(desc_bytes(&tensor.desc));
    for (int64_t i = 0, pixels = f.size[Y] * f.size[X]; i < pixels * f.channels; i++) {
        const int64_t place = f.channels_last ? i % f.channels : i / pixels;
        const int64_t c = args->bgr ? f.channels - 1 - place : place;
        const int64_t pixel = f.channels_last ? i / f.channels : i % pixels;
        const int64_t at[2] = {pixel / f.size[X], pixel % f.size[X]};
        double centre[2];
        for (int a = Y; a <= X; a++)
            centre[a] = ((double)(2 * at[a] + 1 - f.size[a]) * step + (double)(u.size[a] - 1)) / 2;
        const double value = sample(&u, centre, fmax(step, 1), c);
        if (declared->dtype == OPD_U8)
            ((uint8_t *)tensor.data)[i] = (uint8_t)lrint(value);
        else
            ((float *)tensor.data)[i] = (float)((value / 255 - f.mean[c]) / f.deviation[c]);
    }
    free(picture.pixels);
    return tensor;
}
