#include "tiling.h"

#include "../kernels.h"

/* The transforms for pieces of this many taps. Only F(5, 4) is worth cutting a filter up for. */
static const struct transforms *find_kind(const struct layer *l, int tile, int64_t taps,
                                          bool is_flat)
{
    const struct transforms *kinds = ISA_PICK(transform_table, l->isa)->kinds;
    if (tile == 5 && taps > 4 && l->p.groups == 1 && volume(l->p.stride) == 1)
        taps = 4;
    for (const struct transforms *kind = kinds; kind < kinds + TRANSFORM_KINDS; kind++)
        if (kind->tile == tile && kind->kernel == taps && kind->is_flat == is_flat &&
            (!l->to_filter || kind->filter_grad))
            return kind;
    return NULL;
}

static struct tiled_axis tile_axis(const struct transforms *kind, const struct layer *l, int a)
{
    const opd_conv_params *p = &l->p;
    const int stride = (int)p->stride[a];
    const bool has_phases = l->transposed && stride > 1;
    struct tiled_axis t = {1, 1, 1, 1, 1, 1, .pad = p->pad_before[a]};
    if (p->kernel[a] > 1) {
        t.tile = kind->tile;
        t.taps = kind->kernel;
        t.side = kind->side;
    }
    int64_t outputs = p->out[a];
    if (has_phases) {
        t.phases = stride;
        t.crop = p->pad_before[a];
        t.pad = t.taps - 1;
        t.first = t.crop / stride;
        outputs = (outputs - 1 + t.crop) / stride - t.first + 1;
    } else {
        t.stride = stride;
        t.parts = stride * (int)ceil_div(p->kernel[a], (int64_t)stride * t.taps);
        /* At stride 1, a transposed convolution is a plain one with the filter turned round. */
        if (l->transposed)
            t.pad = p->dilation[a] * (p->kernel[a] - 1) - t.pad;
    }
    const int64_t dilation = p->dilation[a], period = dilation * t.tile;
    t.tiles = outputs / period * dilation + min64(outputs % period, dilation);
    /* With room to spare, the tiles overhang at both ends, and both rims have less work. */
    if (dilation == 1 && !l->to_filter && t.tiles * t.tile >= outputs + 2)
        t.first--;
    return t;
}

opd_status tiling_plan(struct tiling *tiling, const struct layer *l, const opd_setup *setup)
{
    const opd_conv_params *p = &l->p;
    const struct method *method = method_of(setup);
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "the ini file has winograd = false");
    const int along = p->kernel[OPD_W] > 1 ? OPD_W : OPD_H, across = OPD_H + OPD_W - along;
    const bool is_flat = p->kernel[across] == 1;
    const int64_t stride = p->stride[along];
    if (p->stride[across] != (is_flat ? 1 : stride) || (stride > 1) != method->polyphase ||
        stride > (is_flat ? MOST_PARTS : 4) || (l->to_filter && stride > 1))
        return setup->host->fail(OPD_DECLINED, "is not for these strides");
    if (l->transposed && stride > 1 && (p->pad_before[OPD_H] < 0 || p->pad_before[OPD_W] < 0))
        return setup->host->fail(OPD_DECLINED, "takes no negative padding");
    *tiling = (struct tiling){.parts = 1, .phases = 1, .planes = 1, .tiles = p->batch};
    if ((is_flat || p->kernel[OPD_H] == p->kernel[OPD_W]) && l->taps <= MOST_FILTER_TAPS)
        tiling->kind =
            find_kind(l, method->winograd_tile, ceil_div(p->kernel[along], stride), is_flat);
    if (!tiling->kind)
        return setup->host->fail(OPD_DECLINED, "has no transforms for a %ldx%ld filter%s",
                                 (long)p->kernel[OPD_H], (long)p->kernel[OPD_W],
                                 l->to_filter ? "'s gradient" : "");
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis t = tiling->axis[a] = tile_axis(tiling->kind, l, a);
        tiling->parts *= t.parts;
        tiling->phases *= t.phases;
        tiling->planes *= t.side;
        tiling->tiles *= t.tiles;
    }
    return OPD_OK;
}

opd_status tiling_plan_rows(struct tiling *tiling, const struct layer *l, const opd_setup *setup)
{
    const opd_conv_params *p = &l->p;
    const int64_t taps = ceil_div(p->kernel[OPD_H], p->stride[OPD_H]);
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "the ini file has winograd = false");
    *tiling = (struct tiling){find_kind(l,
                                        taps == 3   ? 6
                                        : taps == 5 ? 4
                                                    : 5,
                                        taps > 5 ? 4 : taps, true),
                              .phases = 1};
    if (!tiling->kind || l->taps > MOST_FILTER_TAPS ||
        max64(p->kernel[OPD_H], p->kernel[OPD_W]) > MOST_PARTS)
        return setup->host->fail(OPD_DECLINED, "has no transforms for a %ldx%ld filter",
                                 (long)p->kernel[OPD_H], (long)p->kernel[OPD_W]);
    const struct tiled_axis y = tiling->axis[OPD_H] = tile_axis(tiling->kind, l, OPD_H);
    tiling->axis[OPD_W] = (struct tiled_axis){1,
                                              1,
                                              1,
                                              (int)p->kernel[OPD_W],
                                              1,
                                              (int)p->stride[OPD_W],
                                              .tiles = p->out[OPD_W],
                                              .pad = p->pad_before[OPD_W]};
    tiling->parts = y.parts * (int)p->kernel[OPD_W];
    tiling->planes = y.side;
    tiling->tiles = p->batch * y.tiles * p->out[OPD_W];
    return OPD_OK;
}

/* Errors scale with the sums, and these activations may leave results that are far smaller. */
opd_status tiling_accepts_activation(const struct tiling *tiling, const struct layer *l,
                                     const opd_setup *setup)
{
    const opd_activation kind = l->p.activation->kind;
    if (tiling->kind->side > 6 &&
        (kind == OPD_CLIP || kind == OPD_SIGMOID || kind == OPD_TANH || kind == OPD_HARD_SIGMOID))
        return setup->host->fail(OPD_DECLINED, "is not exact enough for a saturating activation");
    return OPD_OK;
}

/* ---- The filter ---- */

static int64_t tap_along(const struct tiled_axis *t, const struct layer *l, int a,
                         struct piece piece, int i)
{
    const int tap = t->phases > 1 ? piece.phase + (t->taps - 1 - i) * t->phases
                                  : tiling_first_tap(t, piece.part) + i * t->stride;
    if (tap >= l->p.kernel[a])
        return -1;
    return l->transposed && t->phases == 1 ? l->p.kernel[a] - 1 - tap : tap;
}

int64_t tiling_tap(const struct tiling *tiling, const struct layer *l, struct piece piece, int y,
                   int x)
{
    const struct tiled_axis *h = &tiling->axis[OPD_H], *w = &tiling->axis[OPD_W];
    const int64_t row =
        tap_along(h, l, OPD_H, (struct piece){piece.part / w->parts, piece.phase / w->phases}, y);
    const int64_t column =
        tap_along(w, l, OPD_W, (struct piece){piece.part % w->parts, piece.phase % w->phases}, x);
    return row < 0 || column < 0 ? -1 : row * l->p.kernel[OPD_W] + column;
}

static int phase_along(const struct tiling *tiling, int a, int phase)
{
    return a == OPD_H ? phase / tiling->axis[OPD_W].phases : phase % tiling->axis[OPD_W].phases;
}

void tiling_windows(const struct tiling *tiling, const struct layer *l, int phase,
                    struct range *windows)
{
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis *t = &tiling->axis[a];
        windows[a] = (struct range){0, l->p.kernel[a]};
        if (t->phases > 1)
            windows[a] = (struct range){
                t->taps - ceil_div(l->p.kernel[a] - phase_along(tiling, a, phase), t->phases),
                t->taps};
    }
}

int64_t tiling_tap_at(const struct tiling *tiling, const struct layer *l, int phase, int64_t y,
                      int64_t x)
{
    int64_t at[OPD_AXES] = {[OPD_H] = y, [OPD_W] = x};
    for (int a = OPD_H; a <= OPD_W && l->transposed; a++) {
        const struct tiled_axis *t = &tiling->axis[a];
        at[a] = t->phases > 1 ? phase_along(tiling, a, phase) + (t->taps - 1 - at[a]) * t->phases
                              : l->p.kernel[a] - 1 - at[a];
    }
    return at[OPD_H] * l->p.kernel[OPD_W] + at[OPD_W];
}

/* ---- The pixels ---- */

static int64_t origin(const struct tiled_axis *t, int64_t dilation, int64_t index)
{
    if (dilation == 1)
        return t->first + index * t->tile;
    return index / dilation * dilation * t->tile + index % dilation;
}

struct corner tiling_corner(const struct tiling *tiling, const struct layer *l, int64_t tile)
{
    const struct tiled_axis *h = &tiling->axis[OPD_H], *w = &tiling->axis[OPD_W];
    const int64_t x = take_digit(&tile, w->tiles), y = take_digit(&tile, h->tiles);
    struct corner c = {tile, origin(h, l->p.dilation[OPD_H], y), origin(w, l->p.dilation[OPD_W], x),
                       .is_inner = false};
    c.is_inner = c.y >= tiling->inner[OPD_H].begin && c.y < tiling->inner[OPD_H].end &&
                 c.x >= tiling->inner[OPD_W].begin && c.x < tiling->inner[OPD_W].end;
    return c;
}

/* From the corner (0, 0) of the first image. */
static ptrdiff_t in_offset(const struct tiling *tiling, const struct layer *l, struct corner c)
{
    return c.image * l->in.image + c.y * tiling->axis[OPD_H].stride * l->in.axis[OPD_H] +
           c.x * tiling->axis[OPD_W].stride * l->in.axis[OPD_W];
}

static ptrdiff_t out_offset(const struct tiling *tiling, const struct layer *l, struct corner c)
{
    return c.image * l->out.image + c.y * tiling->axis[OPD_H].phases * l->out.axis[OPD_H] +
           c.x * tiling->axis[OPD_W].phases * l->out.axis[OPD_W];
}

/* Where each row or column of a patch or a tile is, or OUTSIDE. */
struct lines {
    int count;
    ptrdiff_t at[MOST_SIDE];
};

static inline void list_lines(struct lines *lines, int64_t first, int64_t step, int64_t size,
                              ptrdiff_t stride)
{
    for (int i = 0; i < lines->count; i++, first += step)
        lines->at[i] = first >= 0 && first < size ? first * stride : OUTSIDE;
}

static inline void list_patch(const struct tiling *tiling, const struct layer *l, int a,
                              int64_t corner, int part, struct lines *lines)
{
    const struct tiled_axis *t = &tiling->axis[a];
    const int64_t skipped = part ? tiling_first_tap(t, part) * l->p.dilation[a] : 0;
    lines->count = t->side;
    list_lines(lines, corner * t->stride - t->pad + skipped, t->stride * l->p.dilation[a],
               l->p.in[a], l->in.axis[a]);
}

static inline int64_t first_output(const struct tiling *tiling, int a, struct corner corner,
                                   int phase)
{
    const struct tiled_axis *t = &tiling->axis[a];
    return (a == OPD_H ? corner.y : corner.x) * t->phases + phase_along(tiling, a, phase) - t->crop;
}

static inline void list_tile(const struct tiling *tiling, const struct layer *l,
                             struct corner corner, int phase, struct lines *lines)
{
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis *t = &tiling->axis[a];
        lines[a].count = t->tile;
        list_lines(&lines[a], first_output(tiling, a, corner, phase), t->phases * l->p.dilation[a],
                   l->p.out[a], l->out.axis[a]);
    }
}

int64_t tiling_outputs(const struct tiling *tiling, const struct layer *l, struct corner corner,
                       int64_t tiles, int phase, struct range *outputs)
{
    int64_t number = corner.image;
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis *t = &tiling->axis[a];
        const int64_t first = first_output(tiling, a, corner, phase);
        outputs[a] = range_inside(first, t->phases * l->p.dilation[a],
                                  (a == OPD_W ? tiles : 1) * t->tile, l->p.out[a]);
        number = number * l->p.out[a] + first;
    }
    return number;
}

static inline void list_pixels(const struct lines *lines, const float *image, const float *zeros,
                               const float **pixels)
{
    const struct lines *rows = &lines[OPD_H], *columns = &lines[OPD_W];
    for (int y = 0; y < rows->count; y++)
        for (int x = 0; x < columns->count; x++)
            *pixels++ = rows->at[y] == OUTSIDE || columns->at[x] == OUTSIDE
                            ? zeros
                            : image + rows->at[y] + columns->at[x];
}

static inline void list_part(const struct tiling *tiling, const struct layer *l,
                             struct corner corner, int part, struct lines *lines)
{
    const int across = tiling->axis[OPD_W].parts;
    list_patch(tiling, l, OPD_H, corner.y, part / across, &lines[OPD_H]);
    list_patch(tiling, l, OPD_W, corner.x, part % across, &lines[OPD_W]);
}

void tiling_patch(const struct tiling *tiling, const struct layer *l, struct corner corner,
                  int part, const float *in, const float **restrict pixels)
{
    if (corner.is_inner) {
        const ptrdiff_t offset = in_offset(tiling, l, corner);
        const ptrdiff_t *at = tiling->patch_at + part * tiling->planes;
        for (int64_t i = 0; i < tiling->planes; i++)
            pixels[i] = in + (offset + at[i]);
        return;
    }
    struct lines lines[OPD_AXES];
    list_part(tiling, l, corner, part, lines);
    list_pixels(lines, in + corner.image * l->in.image, tiling->zeros, pixels);
}

void tiling_prefetch(const struct tiling *tiling, const struct layer *l, struct corner corner,
                     const float *in)
{
    const struct tiled_axis *h = &tiling->axis[OPD_H], *w = &tiling->axis[OPD_W];
    if (!corner.is_inner)
        return;
    const ptrdiff_t down = l->p.dilation[OPD_H] * l->in.axis[OPD_H];
    const ptrdiff_t across = l->p.dilation[OPD_W] * l->in.axis[OPD_W];
    const float *last =
        in + (in_offset(tiling, l, corner) + tiling->patch_at[tiling->parts * tiling->planes - 1]);
    for (int64_t y = 1 - (int64_t)h->tile * h->stride; y <= 0; y++)
        for (int64_t x = 1 - (int64_t)w->tile * w->stride; x <= 0; x++)
            for (int64_t c = 0; c < l->p.in_channels; c += LINE_FLOATS)
                __builtin_prefetch(last + (y * down + x * across + c), 0, 2);
}

void tiling_tile(const struct tiling *tiling, const struct layer *l, struct corner corner,
                 const float *out, const float **pixels)
{
    struct lines lines[OPD_AXES];
    list_tile(tiling, l, corner, 0, lines);
    list_pixels(lines, out + corner.image * l->out.image, tiling->zeros, pixels);
}

void tiling_offsets(const struct tiling *tiling, const struct layer *l, struct corner corner,
                    int phase, ptrdiff_t *restrict at)
{
    if (corner.is_inner) {
        const ptrdiff_t offset = out_offset(tiling, l, corner), pixels = tiling_pixels(tiling);
        for (int64_t i = 0; i < pixels; i++)
            at[i] = offset + tiling->tile_at[phase * pixels + i];
        return;
    }
    const ptrdiff_t image = corner.image * l->out.image;
    struct lines lines[OPD_AXES];
    list_tile(tiling, l, corner, phase, lines);
    const struct lines *rows = &lines[OPD_H], *columns = &lines[OPD_W];
    for (int x = 0; x < columns->count; x++)
        for (int y = 0; y < rows->count; y++)
            *at++ = rows->at[y] == OUTSIDE || columns->at[x] == OUTSIDE
                        ? OUTSIDE
                        : image + rows->at[y] + columns->at[x];
}

static struct range inner_corners(const struct tiled_axis *t, const struct layer *l, int a)
{
    const int64_t dilation = l->p.dilation[a], corners = l->p.out[a] + t->crop;
    const struct range in =
        range_inside(-t->pad, t->stride, corners, l->p.in[a] - (tiling_span(t) - 1) * dilation);
    const struct range out =
        range_inside(-t->crop, t->phases, corners,
                     l->p.out[a] - (t->phases - 1) - (t->tile - 1L) * t->phases * dilation);
    return (struct range){max64(in.begin, out.begin), min64(in.end, out.end)};
}

static void list_inner_offsets(struct tiling *tiling, const struct layer *l)
{
    const struct corner corner = {0, tiling->inner[OPD_H].begin, tiling->inner[OPD_W].begin, false};
    ptrdiff_t *at = tiling->patch_at;
    for (int part = 0; part < tiling->parts; part++) {
        struct lines lines[OPD_AXES];
        list_part(tiling, l, corner, part, lines);
        for (int y = 0; y < lines[OPD_H].count; y++)
            for (int x = 0; x < lines[OPD_W].count; x++)
                *at++ = lines[OPD_H].at[y] + lines[OPD_W].at[x] - in_offset(tiling, l, corner);
    }
    at = tiling->tile_at;
    for (int phase = 0; phase < tiling->phases; phase++) {
        tiling_offsets(tiling, l, corner, phase, at);
        for (int i = 0; i < tiling_pixels(tiling); i++)
            *at++ -= out_offset(tiling, l, corner);
    }
}

opd_status tiling_prepare(struct tiling *tiling, const struct layer *l, opd_setup *setup)
{
    const int64_t channels = max64(l->p.in_channels, l->p.out_channels);
    const size_t bytes = (size_t)tiling->planes * sizeof(ptrdiff_t);
    tiling->zeros = setup->host->plan_allocate(setup, (size_t)channels * sizeof(float));
    tiling->patch_at = setup->host->plan_allocate(setup, (size_t)tiling->parts * bytes);
    tiling->tile_at = setup->host->plan_allocate(setup, (size_t)tiling->phases * bytes);
    if (!tiling->zeros || !tiling->patch_at || !tiling->tile_at)
        return OPD_OUT_OF_MEMORY;
    for (int a = OPD_H; a <= OPD_W; a++)
        tiling->inner[a] = inner_corners(&tiling->axis[a], l, a);
    if (range_size(tiling->inner[OPD_H]) > 0 && range_size(tiling->inner[OPD_W]) > 0)
        list_inner_offsets(tiling, l);
    return OPD_OK;
}

/* ---- The rims ---- */

int rims_of_plane(const struct tiling *tiling, int64_t plane)
{
    const int height = tiling->axis[OPD_H].side, width = tiling->axis[OPD_W].side;
    const int64_t y = plane / width, x = plane % width;
    return (y == 0            ? TOP
            : y == height - 1 ? BOTTOM
                              : 0) |
           (x == 0           ? LEFT
            : x == width - 1 ? RIGHT
                             : 0);
}

int rims_missing_from_piece(const struct tiling *tiling, const struct layer *l, struct piece piece)
{
    const int height = tiling->axis[OPD_H].taps, width = tiling->axis[OPD_W].taps;
    int missing = TOP | BOTTOM | LEFT | RIGHT;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            if (tiling_tap(tiling, l, piece, y, x) >= 0)
                missing &= ~((y == 0 ? TOP : 0) | (y == height - 1 ? BOTTOM : 0) |
                             (x == 0 ? LEFT : 0) | (x == width - 1 ? RIGHT : 0));
    return missing;
}

int rims_missing_from_tile(const struct tiling *tiling, const struct layer *l, struct corner corner,
                           int phase)
{
    if (corner.is_inner)
        return 0;
    struct lines lines[OPD_AXES] = {0};
    list_tile(tiling, l, corner, phase, lines);
    const struct lines *rows = &lines[OPD_H], *columns = &lines[OPD_W];
    return (rows->at[0] == OUTSIDE ? TOP : 0) |
           (rows->at[rows->count - 1] == OUTSIDE ? BOTTOM : 0) |
           (columns->at[0] == OUTSIDE ? LEFT : 0) |
           (columns->at[columns->count - 1] == OUTSIDE ? RIGHT : 0);
}

struct usage tiling_usage(const struct tiling *tiling, const struct layer *l)
{
    struct usage usage = {1, 1};
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis *t = &tiling->axis[a];
        const int pieces = t->parts * t->phases;
        const int64_t short_pieces =
            min64((int64_t)pieces * t->taps - l->p.kernel[a], (int64_t)t->stride * t->phases);
        const int64_t spare = t->tiles * t->tile - ceil_div(l->p.out[a], t->phases);
        usage.weights *= 1 - (double)short_pieces / pieces / t->side;
        usage.tiles *= 1 - (double)min64(spare, 2) / (double)t->tiles / t->side;
    }
    return usage;
}
