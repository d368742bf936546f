#include "hard_values.h"

#include <math.h>
#include <string.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i`. */
#define EACH_INDEX(i, d) for (int64_t i = 0; (i) < (d)->tensor->count; (i)++)

struct draft draft_ordinary(const struct arithmetic *arithmetic, struct tensor *tensor,
                            int depth_axis, int width_axis)
{
    const int last = tensor->desc.rank - 1;
    struct draft d = {arithmetic,
                      tensor,
                      doubles_like(tensor)->data,
                      depth_axis > last ? last : depth_axis,
                      width_axis > last ? last : width_axis,
                      ""};
    double size = 0;
    for (int64_t i = 0; i < tensor->count && i < 16; i++)
        size = fmax(size, fabs(get_real(tensor, i)));
    EACH_INDEX (i, &d)
        d.values[i] = (size > 0 ? size : 1) * (uniform(-1, 1) + uniform(-1, 1)) * uniform(0.3, 1);
    return d;
}

void draft_store(const struct draft *d)
{
    const struct arithmetic *a = d->arithmetic;
    EACH_INDEX (i, d) {
        double x = fabs(d->values[i]) < a->least ? 0 : d->values[i];
        int exponent = 0;
        if (isfinite(x))
            x = fmax(-a->largest, fmin(x, a->largest));
        if (isfinite(x) && a->is_coarse) {
            x = trunc(256 * frexp(x, &exponent));
            x = ldexp(x, exponent - 8);
        }
        put_real(d->tensor, i, x);
    }
}

void draft_note(struct draft *d, const char *words)
{
    d->words = keep_text("%s%s%s", d->words, *d->words ? ", " : "", words);
}

static int64_t size_of(const struct draft *d, int axis)
{
    return axis < 0 ? 1 : d->tensor->desc.dims[axis];
}

/* How far apart neighbours on that axis are. */
static int64_t step_of(const struct draft *d, int axis)
{
    return axis < 0 ? 1 : opd_span(&d->tensor->desc, axis + 1, d->tensor->desc.rank);
}

int64_t draft_place(const struct draft *d, int64_t index, int axis)
{
    return index / step_of(d, axis) % size_of(d, axis);
}

double draft_span(const struct draft *d, double share)
{
    return pow(10, share * log10(d->arithmetic->largest) / 3);
}

/* Seldom one of size 1. */
static int any_axis(const struct draft *d)
{
    int axis = -1;
    for (int tries = 0; tries < 4 && d->tensor->desc.rank && size_of(d, axis) == 1; tries++)
        axis = (int)between(0, d->tensor->desc.rank - 1);
    return axis;
}

/* The index with its coordinate on that axis made 0. */
static int64_t without(const struct draft *d, int64_t index, int axis)
{
    return index - draft_place(d, index, axis) * step_of(d, axis);
}

/* What is left without both axes of the matrix: a filter's tap, or an image's pixel. */
static int64_t tap_of(const struct draft *d, int64_t index)
{
    return without(d, without(d, index, d->depth_axis), d->width_axis);
}

/* ---- Signs and whole numbers ---- */

void make_one_signed(struct draft *d)
{
    static const char *const names[] = {"positive",  "negative",   "rectified",
                                        "all alike", "far from 0", "of one sign in each channel"};
    const int64_t kind = one_in(3) ? 0 : between(0, COUNT(names) - 1);
    const double first = fabs(d->values[0]), offset = first * draft_span(d, uniform(0.1, 0.5));
    const int axis = one_in(2) ? d->depth_axis : d->width_axis;
    EACH_INDEX (i, d) {
        const double x = d->values[i], size = fabs(x);
        d->values[i] = VALUES(size, -size, fmax(x, 0), first, x + offset,
                              draft_place(d, i, axis) % 2 ? -size : size)[kind];
    }
    draft_note(d, names[kind]);
}

void make_whole(struct draft *d)
{
    static const int64_t ranges[][2] = {{1, 1}, {0, 1}, {-1, 1}, {-4, 4}, {-127, 127}, {0, 255}};
    const int64_t *range = PICK(ranges);
    EACH_INDEX (i, d)
        d->values[i] = (double)between(range[0], range[1]);
    draft_note(d, "whole numbers");
}

/* ---- Zeros ---- */

void make_zero(struct draft *d)
{
    memset(d->values, 0, (size_t)d->tensor->count * sizeof *d->values);
    draft_note(d, "zeros");
}

static void make_sparse(struct draft *d)
{
    static const double densities[] = {0.01, 0.05, 0.2, 0.5, 0.9};
    const double density = PICK(densities);
    const bool by_pixel = one_in(3);
    double *kept = doubles_like(d->tensor)->data;
    EACH_INDEX (i, d) {
        kept[i] = uniform(0, 1) < density;
        d->values[i] *= kept[by_pixel ? without(d, i, d->depth_axis) : i];
    }
    draft_note(d, by_pixel ? "sparse by pixel" : "sparse");
}

void make_one_hot(struct draft *d)
{
    double *hot = doubles_like(d->tensor)->data;
    EACH_INDEX (i, d) {
        hot[i] = (double)between(0, size_of(d, d->depth_axis) - 1);
        d->values[i] *=
            hot[without(d, i, d->depth_axis)] == (double)draft_place(d, i, d->depth_axis);
    }
    draft_note(d, "one-hot");
}

/* A box that takes in every channel. */
static void cut_box(struct draft *d)
{
    int64_t first[OPD_MAX_RANK], last[OPD_MAX_RANK];
    const int rank = d->tensor->desc.rank;
    const bool is_hole = one_in(2);
    for (int axis = 0; axis < rank; axis++) {
        const int64_t size = size_of(d, axis);
        first[axis] = axis == d->depth_axis ? 0 : between(0, (size - 1) / 2);
        last[axis] = axis == d->depth_axis ? size - 1 : between(size / 2, size - 1);
    }
    EACH_INDEX (i, d) {
        bool is_inside = true;
        for (int axis = 0; is_inside && axis < rank; axis++)
            is_inside =
                draft_place(d, i, axis) >= first[axis] && draft_place(d, i, axis) <= last[axis];
        d->values[i] *= is_inside != is_hole;
    }
    draft_note(d, is_hole ? "a hole of zeros" : "a border of zeros");
}

static void fill_tail(struct draft *d, double value)
{
    const int axis = one_in(2) ? d->tensor->desc.rank - 1 : any_axis(d);
    const int64_t first = between(size_of(d, axis) / 2, size_of(d, axis) - 1);
    EACH_INDEX (i, d)
        if (draft_place(d, i, axis) >= first)
            d->values[i] = value;
}

static void cut_tail(struct draft *d)
{
    fill_tail(d, 0);
    draft_note(d, "a tail of zeros");
}

static void kill_channels(struct draft *d)
{
    const int axis = one_in(2) ? d->depth_axis : any_axis(d);
    const int64_t period = one_in(2) ? size_of(d, axis) : between(2, 4),
                  dead = between(0, period - 1);
    EACH_INDEX (i, d)
        d->values[i] *= draft_place(d, i, axis) % period != dead;
    draft_note(d, "dead channels or rows");
}

static void kill_taps(struct draft *d)
{
    const int64_t tap = tap_of(d, between(0, d->tensor->count - 1));
    const bool alone = one_in(3);
    EACH_INDEX (i, d)
        d->values[i] *= (tap_of(d, i) == tap) == alone;
    draft_note(d,
               alone ? "zero but for one tap or pixel" : "a tap or pixel that is zero throughout");
}

static void keep_band(struct draft *d)
{
    static const char *const names[] = {"diagonal", "banded", "upper triangular",
                                        "lower triangular"};
    const int64_t kind = between(0, COUNT(names) - 1), reach = between(1, 4);
    const int64_t depth = size_of(d, d->depth_axis), width = size_of(d, d->width_axis);
    EACH_INDEX (i, d) {
        const int64_t off =
            draft_place(d, i, d->depth_axis) - draft_place(d, i, d->width_axis) * depth / width;
        d->values[i] *= VALUES(off == 0, llabs(off) <= reach, off <= 0, off >= 0)[kind];
    }
    draft_note(d, names[kind]);
}

void add_zeros(struct draft *d)
{
    static void (*const patterns[])(struct draft *) = {
        make_sparse, make_sparse,   make_one_hot, cut_box,   cut_box,
        cut_tail,    kill_channels, kill_taps,    keep_band, keep_band};
    PICK(patterns)(d);
}

/* ---- Magnitudes ---- */

enum grain { BY_ELEMENT, BY_PIXEL, BY_TAP, BY_CHANNEL, BY_ROW, GRAINS };

/* The first element of those that share a scale. */
static int64_t leader_of(const struct draft *d, int64_t index, enum grain grain, int axis)
{
    return grain == BY_ELEMENT ? index
           : grain == BY_PIXEL ? without(d, index, d->depth_axis)
           : grain == BY_TAP   ? tap_of(d, index)
                               : draft_place(d, index, axis) * step_of(d, axis);
}

static void scale_at_random(struct draft *d)
{
    static const char *const names[] = {
        "magnitudes that vary by element", "magnitudes that vary by pixel or column",
        "magnitudes that vary by tap or pixel", "magnitudes that vary by channel",
        "magnitudes that vary by row"};
    const enum grain grain = (enum grain)between(0, GRAINS - 1);
    const int axis = grain == BY_CHANNEL ? d->depth_axis : any_axis(d);
    const double reach = uniform(0.1, 0.8), outlier = draft_span(d, one_in(4) ? -reach : reach);
    const int64_t rarity = one_in(2) ? 0 : between(3, 30);
    double *scales = doubles_like(d->tensor)->data;
    EACH_INDEX (i, d) {
        const int64_t leader = leader_of(d, i, grain, axis);
        if (leader == i)
            scales[i] = !rarity          ? draft_span(d, uniform(-reach, reach))
                        : one_in(rarity) ? outlier
                                         : 1;
        d->values[i] *= scales[leader];
    }
    draft_note(d, names[grain]);
}

static void fade(struct draft *d)
{
    const int axis = one_in(2) ? d->depth_axis : any_axis(d);
    const double slope = uniform(0.3, 1.2) * (one_in(3) ? 1 : -1) / (double)size_of(d, axis);
    EACH_INDEX (i, d)
        d->values[i] *= draft_span(d, slope * (double)draft_place(d, i, axis));
    draft_note(d, "falling or rising like a spectrum");
}

static void scale_all(struct draft *d)
{
    const double scale = draft_span(d, uniform(1, 2.9) * (one_in(2) ? 1 : -1));
    EACH_INDEX (i, d)
        d->values[i] *= scale;
    draft_note(d, scale > 1 ? "all huge" : "all tiny");
}

void shrink_a_few(struct draft *d)
{
    const double scale = one_in(3) ? 0 : draft_span(d, -uniform(0.3, 1));
    for (int64_t n = 1 + d->tensor->count / between(50, 400); n > 0; n--)
        d->values[between(0, d->tensor->count - 1)] *= scale;
    draft_note(d, "a few that are tiny or 0");
}

void spread_magnitudes(struct draft *d)
{
    static void (*const patterns[])(struct draft *) = {
        scale_at_random, scale_at_random, scale_at_random, scale_at_random, fade,
        scale_all,       shrink_a_few};
    PICK(patterns)(d);
}

/* ---- Values that stand for no data ---- */

static int64_t index_at_an_edge(const struct draft *d)
{
    int64_t index = between(0, d->tensor->count - 1);
    for (int axis = 0; axis < d->tensor->desc.rank; axis++)
        if (one_in(2))
            index = without(d, index, axis) + one_in(2) * (size_of(d, axis) - 1) * step_of(d, axis);
    return index;
}

static void plant(struct draft *d, double value)
{
    static const char *const places[] = {"once", "once at an edge", "in a whole pixel",
                                         "here and there", "as a tail"};
    const int64_t kind = between(0, one_in(2) ? 1 : COUNT(places) - 1);
    const int64_t index = kind % 2 ? index_at_an_edge(d) : between(0, d->tensor->count - 1);
    for (int64_t c = 0; kind == 2 && c < size_of(d, d->depth_axis); c++)
        d->values[without(d, index, d->depth_axis) + c * step_of(d, d->depth_axis)] = value;
    for (int64_t n = kind == 3 ? between(2, 6) : 0; n > 0; n--)
        d->values[between(0, d->tensor->count - 1)] = one_in(2) ? value : -value;
    if (kind == 4)
        fill_tail(d, value);
    else
        d->values[index] = value;
    draft_note(d, keep_text("%g %s", value, places[kind]));
}

void add_huge(struct draft *d)
{
    static const double values[] = {1e30, -3.4e38, 1.7e9, -9999};
    const double value = PICK(values);
    plant(d, copysign(fmin(fabs(value), d->arithmetic->largest), value));
}

void add_nonfinite(struct draft *d)
{
    static const double values[] = {NAN, INFINITY, -INFINITY};
    plant(d, PICK(values));
}

void make_score_mask(struct draft *d)
{
    static const double values[] = {-INFINITY, -3.4e38, -1e9, -1e4, -80, -40};
    const double value = PICK(values);
    const int last = d->tensor->desc.rank - 1;
    const int64_t kind = between(0, 2), kept = between(1, size_of(d, last));
    EACH_INDEX (i, d) {
        const int64_t key = draft_place(d, i, last), query = draft_place(d, i, last - 1);
        d->values[i] = (kind == 0 ? key >= kept : kind == 1 ? key > query : one_in(2)) ? value : 0;
    }
    draft_note(d, keep_text("a mask of %g", value));
}
