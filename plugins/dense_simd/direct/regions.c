#include "regions.h"

/* Cuts `whole`, which has all its taps, wherever the taps inside the input change. Returns the
 * number of parts, and lists them unless `parts` is NULL. */
static int64_t cut(struct stretch whole, int64_t size, struct stretch *parts)
{
    int64_t count = 0;
    for (int64_t j = 0, end = 0; j < whole.count; j = end, count++) {
        const int64_t in = whole.in + j * whole.in_step;
        const struct range taps = range_inside(in, whole.reach, whole.taps, size);
        end = whole.count;
        if (taps.begin > 0) /* Until the tap before the first enters. */
            end = min64(end, j + ceil_div(-in - (taps.begin - 1) * whole.reach, whole.in_step));
        if (taps.end > taps.begin) /* Until the last one leaves. */
            end = min64(end, j + ceil_div(size - in - (taps.end - 1) * whole.reach, whole.in_step));
        if (!parts)
            continue;
        struct stretch *part = &parts[count];
        *part = whole;
        part->count = end - j;
        part->out += j * whole.out_step;
        part->taps = range_size(taps);
        part->tap += taps.begin * whole.tap_step;
        part->in = part->taps ? in + taps.begin * whole.reach : 0;
        part->in_step = part->taps && part->count > 1 ? whole.in_step : 0;
        part->reach = part->taps > 1 ? whole.reach : 0;
    }
    return count;
}

/* The outputs that are `phase` past a multiple of the stride. Their taps come last first, so that
 * the inputs ascend. */
static struct stretch phase_of(const opd_conv_params *p, int a, int64_t phase)
{
    const int64_t stride = p->stride[a], dilation = p->dilation[a], common = gcd(stride, dilation);
    const int64_t origin = phase + p->pad_before[a], period = stride / common;
    int64_t last = p->kernel[a] - 1;
    while (last >= 0 && (origin - last * dilation) % stride != 0)
        last--;
    return (struct stretch){.count = ceil_div(p->out[a] - phase, stride),
                            .out = phase,
                            .out_step = stride,
                            .taps = last < 0 ? 0 : last / period + 1,
                            .tap = last,
                            .tap_step = -period,
                            .in = (origin - last * dilation) / stride,
                            .in_step = 1,
                            .reach = dilation / common};
}

static int64_t cut_axis(const struct layer *l, int a, struct stretch *parts)
{
    const opd_conv_params *p = &l->p;
    if (!l->transposed)
        return cut((struct stretch){p->out[a], 0, 1, p->kernel[a], 0, 1, -p->pad_before[a],
                                    p->stride[a], p->dilation[a]},
                   p->in[a], parts);
    int64_t count = 0;
    for (int64_t phase = 0; phase < min64(p->stride[a], p->out[a]); phase++)
        count += cut(phase_of(p, a, phase), p->in[a], parts ? parts + count : NULL);
    return count;
}

opd_status regions_plan(struct regions *regions, const struct layer *l, opd_setup *setup)
{
    for (int a = 0; a < OPD_AXES; a++) {
        struct stretch *parts =
            setup->host->plan_allocate(setup, (size_t)cut_axis(l, a, NULL) * sizeof *parts);
        if (!parts)
            return OPD_OUT_OF_MEMORY;
        cut_axis(l, a, parts);
        regions->stretches[a] = parts;
    }
    return OPD_OK;
}

struct region region_of(const struct regions *regions, const struct layer *l, int64_t pixel)
{
    struct region region = {0};
    int64_t first = 0, size = l->p.batch; /* Of the region's part on the axes so far. */
    for (int a = 0; a < OPD_AXES; a++) {
        int64_t slice = size;
        for (int later = a + 1; later < OPD_AXES; later++)
            slice *= l->p.out[later];
        const struct stretch *stretch = regions->stretches[a];
        for (; first + stretch->count * slice <= pixel; stretch++)
            first += stretch->count * slice;
        region.axis[a] = stretch;
        size *= stretch->count;
    }
    region.pixels = (struct range){first, first + size};
    return region;
}

void region_list_pixels(const struct region *region, const struct layer *l, struct range pixels,
                        ptrdiff_t *in_at, ptrdiff_t *out_at)
{
    const struct stretch *const *axis = region->axis;
    const ptrdiff_t in_step = axis[OPD_W]->in_step * l->in.axis[OPD_W];
    const ptrdiff_t out_step = axis[OPD_W]->out_step * l->out.axis[OPD_W];
    int64_t image = pixels.begin - region->pixels.begin, j[OPD_AXES];
    for (int a = OPD_W; a >= 0; a--)
        j[a] = take_digit(&image, axis[a]->count);
    for (int64_t left = range_size(pixels); left > 0;) {
        ptrdiff_t in = image * l->in.image, out = image * l->out.image;
        for (int a = 0; a < OPD_AXES; a++) {
            in += (axis[a]->in + j[a] * axis[a]->in_step) * l->in.axis[a];
            out += (axis[a]->out + j[a] * axis[a]->out_step) * l->out.axis[a];
        }
        const int64_t count = min64(left, axis[OPD_W]->count - j[OPD_W]);
        list_evenly(in_at, count, in, in_step);
        list_evenly(out_at, count, out, out_step);
        in_at += count;
        out_at += count;
        left -= count;
        j[OPD_W] = 0;
        int a = OPD_H;
        for (; a >= 0 && ++j[a] == axis[a]->count; a--)
            j[a] = 0;
        image += a < 0;
    }
}

int64_t region_list_taps(const struct region *region, const struct layer *l, struct span *taps)
{
    const struct stretch *d = region->axis[OPD_D], *h = region->axis[OPD_H],
                         *w = region->axis[OPD_W];
    const ptrdiff_t *strides = l->in.axis;
    int64_t count = 0;
    for (int64_t z = 0; z < d->taps; z++)
        for (int64_t y = 0; y < h->taps; y++) {
            const int64_t row =
                (d->tap + z * d->tap_step) * l->p.kernel[OPD_H] + h->tap + y * h->tap_step;
            const ptrdiff_t in = z * d->reach * strides[OPD_D] + y * h->reach * strides[OPD_H];
            for (int64_t x = 0; x < w->taps; x++)
                taps[count++] = (struct span){in + x * w->reach * strides[OPD_W],
                                              row * l->p.kernel[OPD_W] + w->tap + x * w->tap_step};
        }
    return count;
}
