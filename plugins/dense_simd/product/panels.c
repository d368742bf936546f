#include "panels.h"

#include "../../common/loops/transpose.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Where a wider tile exists, an odd vector joins a panel and does not get a slow one to itself. */
static int64_t panels_per_group(const struct layer *l)
{
    const struct blocking *b = &l->blocking;
    const int64_t vectors = ceil_div(l->group_out, b->lanes);
    return max64(vectors / b->tile_vectors, ceil_div(vectors, b->widest_tile));
}

/* Those of a group's panel of that number. The first has the most. */
static struct range vectors_of(const struct layer *l, int64_t index)
{
    const int64_t vectors = ceil_div(l->group_out, l->blocking.lanes),
                  most = l->blocking.widest_tile;
    return l->format->fills_panels
               ? (struct range){index * most, min64(vectors, (index + 1) * most)}
               : split_evenly(vectors, panels_per_group(l), index);
}

struct panels panels_of(const struct layer *l)
{
    const int64_t lanes = l->blocking.lanes, vectors = ceil_div(l->group_out, lanes);
    return (struct panels){.count = l->p.groups * panels_per_group(l),
                           .width = l->p.groups * vectors * lanes,
                           .widest = range_size(vectors_of(l, 0)) * lanes};
}

opd_status panels_list(struct panels *panels, const struct layer *l, opd_setup *setup)
{
    const int64_t lanes = l->blocking.lanes, per_group = panels_per_group(l);
    struct panel *at = setup->host->plan_allocate(setup, (size_t)panels->count * sizeof *at);
    if (!at)
        return OPD_OUT_OF_MEMORY;
    for (int64_t i = 0, before = 0; i < panels->count; before += at[i++].width) {
        const struct range vectors = vectors_of(l, i % per_group);
        const int64_t first = vectors.begin * lanes, width = range_size(vectors) * lanes;
        at[i] = (struct panel){i / per_group * l->group_out + first,
                               min64(width, l->group_out - first), width, before, i / per_group};
    }
    panels->at = at;
    return OPD_OK;
}

opd_status panels_request_packing(const struct layer *l, opd_setup *setup, int slot,
                                  const char *order, int64_t floats, opd_packer *packer)
{
    char format[160];
    snprintf(format, sizeof format, "%s %s%s, %" PRId64 " x %" PRId64 " panels of %d lanes",
             l->format->packing, l->transposed ? "transposed " : "", order, l->p.groups,
             panels_per_group(l), l->blocking.lanes);
    return setup->host->pack(setup, slot, format, (size_t)floats * sizeof(float), packer);
}

/* Where a block lies in the caller's filter. A transposed convolution's has its first two axes the
 * other way round, and then the group goes with the input channel. */
struct view {
    ptrdiff_t origin, column, channel;
    bool compact_taps;
};

static struct view view_of(const struct layer *l, const opd_desc *desc, struct filter_block b)
{
    struct view v = {.column = desc->strides[l->transposed],
                     .channel = desc->strides[!l->transposed],
                     .compact_taps = true};
    const int64_t group = l->transposed ? b.panel->group : 0;
    v.origin = (b.panel->first - group * l->group_out) * v.column +
               (b.channels.begin + group * l->group_in) * v.channel;
    for (int64_t i = desc->rank - 1, taps = 1; i >= 2; taps *= desc->dims[i--])
        v.compact_taps &= desc->dims[i] == 1 || desc->strides[i] == taps;
    return v;
}

/* Some rows of a panel, and where they are in the caller's filter. */
struct sheet {
    float *ours, *theirs;
    int64_t rows;
    ptrdiff_t our_row, their_row;
};

static void move_sheet(const struct layer *l, struct sheet s, int64_t columns,
                       ptrdiff_t their_column, bool writes)
{
    if (s.their_row == 1) {
        const struct transposition move =
            writes
                ? (struct transposition){columns, s.rows, s.theirs, s.ours, their_column, s.our_row}
                : (struct transposition){s.rows,   columns,   s.ours,
                                         s.theirs, s.our_row, their_column};
        ISA_PICK(transposer, l->isa)->run(&move);
        return;
    }
    for (int64_t r = 0; r < s.rows; r++, s.ours += s.our_row, s.theirs += s.their_row) {
        if (their_column == 1)
            memcpy(writes ? s.theirs : s.ours, writes ? s.ours : s.theirs,
                   (size_t)columns * sizeof(float));
        for (int64_t c = 0; their_column != 1 && c < columns; c++) {
            float *own = s.ours + c, *other = s.theirs + c * their_column;
            *(writes ? other : own) = *(writes ? own : other);
        }
    }
}

/* In the usual layout each column has its taps side by side, so a sheet is a channel. In others,
 * such as channels-last, it is a tap. */
static void move_block(const struct layer *l, const opd_desc *desc, float *filter,
                       struct filter_block b, bool writes)
{
    const struct view v = view_of(l, desc, b);
    const int64_t channels = range_size(b.channels), width = b.panel->width;
    if (l->taps > 1 && v.compact_taps) {
        for (int64_t i = 0; i < channels; i++)
            move_sheet(l,
                       (struct sheet){b.memory + i * width, filter + v.origin + i * v.channel,
                                      l->taps, b.tap_stride, 1},
                       b.panel->columns, v.column, writes);
        return;
    }
    for (int64_t tap = 0, position[OPD_AXES]; tap < l->taps; tap++) {
        unravel(tap, l->p.kernel, position);
        float *theirs = filter + v.origin + image_offset(desc, 0, 0, position);
        move_sheet(
            l, (struct sheet){b.memory + tap * b.tap_stride, theirs, channels, width, v.channel},
            b.panel->columns, v.column, writes);
    }
}

void filter_block_read(const struct layer *l, const opd_desc *desc, const float *filter,
                       struct filter_block b)
{
    for (int64_t tap = 0; b.panel->columns < b.panel->width && tap < l->taps; tap++)
        memset(b.memory + tap * b.tap_stride, 0,
               (size_t)(range_size(b.channels) * b.panel->width) * sizeof(float));
    move_block(l, desc, (float *)filter, b, false);
}

void filter_block_write(const struct layer *l, const opd_desc *desc, float *filter,
                        struct filter_block b)
{
    move_block(l, desc, filter, b, true);
}

void panel_pack(const struct layer *l, const opd_desc *desc, const float *filter,
                const struct panel *panel, float *to)
{
    enum { ROWS = 2 * MOST_BF16_TAPS, WIDEST = 64 }; /* 64 KB of stack. */
    const int64_t width = panel->width,
                  units = layer_tap_terms(l) / (is_rounded(l->format) ? l->format->terms : 1);
    if (!is_rounded(l->format)) {
        filter_block_read(l, desc, filter,
                          (struct filter_block){panel, {0, units}, to, units * width});
        return;
    }
    _Alignas(64) float some[ROWS * WIDEST];
    ptrdiff_t at[ROWS];
    if (l->format->step > 1)
        memset(to, 0, (size_t)(l->taps * units * width) * sizeof *to);
    const int64_t most = MOST_BF16_TAPS / l->taps * 2;
    for (int64_t i = 0; i < most; i++)
        at[i] = i * width;
    for (int64_t c = 0; c < l->group_in; c += most) {
        const struct range channels = {c, min64(c + most, l->group_in)};
        filter_block_read(l, desc, filter,
                          (struct filter_block){panel, channels, some, most * width});
        for (int64_t tap = 0; tap < l->taps; tap++)
            l->format->round_across(
                (struct rows){range_size(channels), width, some + tap * most * width, at},
                to + (tap * units + c / 2) * width, width);
    }
    if (l->format->arrange)
        l->format->arrange(to, l->taps * units, width);
}

void narrow_block_read(const struct layer *l, const opd_desc *desc, const float *filter,
                       struct filter_block b)
{
    for (int64_t tap = 0; tap < l->taps; tap++) {
        int64_t position[OPD_AXES];
        unravel(tap, l->p.kernel, position);
        float *to = b.memory + tap * b.tap_stride;
        for (int64_t j = b.channels.begin; j < b.channels.end; j++)
            for (int64_t c = b.panel->first; c < b.panel->first + b.panel->width; c++) {
                const int64_t outer = l->transposed ? c : c ^ j, inner = outer ^ j;
                *to++ = filter[image_offset(desc, outer, inner & (l->group_in - 1), position)];
            }
    }
}

struct run *runs_add(struct run *runs, struct span start, int64_t depth, int64_t *terms)
{
    /* What is set aside is a running sum too, so a huge depth gets as many terms as sums. */
    int64_t longest = LONGEST_SUM;
    while (depth > longest * longest)
        longest *= 2;
    for (int64_t done = 0; done < depth; done += longest) {
        const int64_t length = min64(longest, depth - done);
        if (*terms + length > longest) {
            runs[-1].ends_sum = true;
            *terms = 0;
        }
        *terms += length;
        *runs++ = (struct run){{start.in + done, start.weight + done}, (int32_t)length, false};
    }
    return runs;
}
