#include "multiply.h"

#include <math.h>
#include <string.h>

/* A unit of a tensor in bf16 has to start at an even element. */
static bool reads_in_place(const struct layer *l)
{
    const struct strides *in = &l->in;
    const ptrdiff_t all = l->group_in | in->image | in->axis[0] | in->axis[1] | in->axis[2];
    return is_rounded(l->format) ? l->in_is_short && l->format->reads_bf16 && all % 2 == 0 &&
                                       layer_tap_terms(l) == l->group_in
                                 : !is_guarded(l->format);
}

static ptrdiff_t take_room(ptrdiff_t *end, int64_t count, size_t size)
{
    const ptrdiff_t start = *end;
    *end += round_up(ceil_div(count * (int64_t)size, sizeof(float)), LINE_FLOATS);
    return start;
}

struct room room_for(const struct layer *l, int64_t rows, int64_t runs)
{
    const struct format *format = l->format;
    struct room room = {0};
    if (!is_rounded(format) && !is_guarded(format))
        return room;
    /* Each run of a rounded row may write a vector past its end. */
    const int64_t units = format->copies * round_up(layer_units(l), l->blocking.lanes);
    const bool overshoots =
        is_rounded(format) && l->taps > 1 && l->group_in % (2L * l->blocking.lanes);
    room.pitch = reads_in_place(l) ? 0 : odd_lines(units + (overshoots ? l->blocking.lanes : 0));
    room.end = (rows + (format->takes_whole_tiles ? format->tile_rows : 0)) * room.pitch;
    if (is_guarded(format)) {
        room.copy_pitch = odd_lines(l->taps * layer_tap_terms(l));
        room.copied_rows =
            clamp64(floats_in(l->blocking.strip) / room.copy_pitch / 4 * 4, 4, MOST_COPIED_ROWS);
    }
    room.copies = take_room(&room.end, MOST_COPIED_ROWS * room.copy_pitch, sizeof(float));
    room.offsets = take_room(&room.end, MOST_COPIED_ROWS + rows, sizeof(ptrdiff_t));
    room.runs = take_room(&room.end, 2 * runs, sizeof(struct run));
    room.notes = take_room(&room.end, is_guarded(format) ? rows + 3 : 0, sizeof(struct row_note));
    room.evidence = take_room(&room.end, format->vouches ? rows : 0, sizeof(struct evidence));
    return room;
}

double block_staging_cycles(const struct layer *l, double rows, double inside)
{
    const double COPY = 1.2, RUN = 6; /* Estimates: for a vector, and to start on a run. */
    const double taps = (double)l->taps, terms = (double)l->group_in;
    const bool copies = is_guarded(l->format) && (l->in_is_short || l->taps > 1);
    const bool joins =
        !l->transposed && l->p.dilation[OPD_W] == 1 && layer_tap_terms(l) == l->group_in;
    const double runs = joins ? taps / (double)l->p.kernel[OPD_W] : taps;
    if (reads_in_place(l))
        return 0;
    return (is_guarded(l->format)
                ? staging_cycles(l, rows, (double)layer_units(l))
                : staging_cycles(l, rows * runs * inside, taps / runs * terms / l->format->terms)) +
           (copies ? rows * runs * (COPY * ceil(taps / runs * terms / l->blocking.lanes) + RUN)
                   : 0);
}

struct product copy_rows(const struct block *b, struct product piece, bool clears)
{
    const struct room *room = b->room;
    float *to = b->scratch + room->copies;
    ptrdiff_t *at = (ptrdiff_t *)(b->scratch + room->offsets);
    struct run *runs = (struct run *)(b->scratch + room->runs);
    if (clears)
        memset(to, 0, (size_t)(piece.rows * room->copy_pitch) * sizeof *to);
    ISA_PICK(stored_kernels, b->layer->isa)
        ->copy_runs(&piece, b->layer->in_is_short, to, room->copy_pitch);
    for (int64_t r = 0; r < piece.rows; r++)
        at[r] = r * room->copy_pitch;
    for (int64_t i = 0; i < piece.count; i++) {
        runs[i] = piece.runs[i];
        runs[i].start.in = runs[i].start.weight;
    }
    piece.in = to;
    piece.in_at = at;
    piece.runs = runs;
    return piece;
}

/* ---- Rounded formats ---- */

/* Each row gets its runs end to end. */
static void round_rows(const struct block *b, const struct product *p, float *to)
{
    const struct format *format = b->layer->format;
    const bool is_short = b->layer->in_is_short;
    for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
        const float *from = element_at(p->in, run->start.in, is_short);
        (is_short ? format->copy_along : format->round_along)(
            (struct rows){p->rows, run->depth, from, p->in_at}, to, b->room->pitch);
        to += format_units(format, run->depth);
    }
}

/* Lists a piece's runs in units, joining those that are now neighbours. Returns the list's end. */
static struct run *list_unit_runs(const struct format *format, struct product *p, bool is_staged,
                                  struct run *end)
{
    struct run *const start = end;
    struct span first = {0};
    int64_t length = 0, staged = 0, summed = 0;
    for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
        const struct span next = {is_staged ? staged : run->start.in / format->terms,
                                  run->start.weight / format->terms};
        if (next.in != first.in + length || next.weight != first.weight + length) {
            end = runs_add(end, first, length, &summed);
            first = next;
            length = 0;
        }
        length += format_units(format, run->depth);
        staged += format_units(format, run->depth);
    }
    end = runs_add(end, first, length, &summed);
    p->runs = start;
    p->count = end - start;
    return end;
}

/* The elements between a piece's rows, if tiles can read them where they lie, or else 0. A tile
 * ends at a gap between rows, but is read whole, and that has to stay below `end`. */
static ptrdiff_t pitch_in_place(const struct block *b, const struct product *p, ptrdiff_t end)
{
    enum { LINE = 2 * LINE_FLOATS };
    /* Copying a tile takes about as long as multiplying it by so many panels. */
    enum { PANELS_WORTH_A_COPY = 2 };
    const int64_t height = b->layer->format->tile_rows;
    if (!b->layer->format->takes_whole_tiles || !b->layer->in_is_short || p->rows < 2)
        return 0;
    ptrdiff_t pitch = PTRDIFF_MAX, depth = 0, all = p->in_at[0];
    for (int64_t r = 1; r < p->rows; r++) {
        pitch = min64(pitch, p->in_at[r] - p->in_at[r - 1]);
        all |= p->in_at[r];
    }
    for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
        depth = max64(depth, run->start.in + run->depth);
        all |= run->start.in | run->depth;
    }
    if (pitch <= 0 || all % LINE || (uintptr_t)p->in % (LINE_FLOATS * sizeof(float)))
        return 0;
    int64_t tiles = 0, last = 0;
    for (int64_t r = 0; r < p->rows; tiles++) {
        last = r;
        r += tile_height(p->in_at + r, min64(height, p->rows - r), pitch);
    }
    const int64_t fewest = ceil_div(p->rows, height);
    const bool pays = (tiles - fewest) * range_size(b->share) <= fewest * PANELS_WORTH_A_COPY;
    return pays && p->in_at[last] + (height - 1) * pitch + depth <= end ? pitch : 0;
}

/* Afterwards the pieces are in units. Their input has `end` elements. */
static void round_pieces(const struct block *b, ptrdiff_t end)
{
    const struct room *room = b->room;
    const bool needs_no_copy = reads_in_place(b->layer);
    ptrdiff_t *at = (ptrdiff_t *)(b->scratch + room->offsets) + MOST_COPIED_ROWS;
    struct run *runs = (struct run *)(b->scratch + room->runs);
    int64_t row = 0;
    for (struct product *p = b->pieces; p < b->pieces + b->count; p++) {
        p->pitch = pitch_in_place(b, p, end) / 2;
        const bool is_staged = !needs_no_copy && !p->pitch;
        if (is_staged) {
            round_rows(b, p, b->scratch + row * room->pitch);
            p->in = b->scratch;
            p->pitch = room->pitch;
        }
        for (int64_t r = 0; r < p->rows; r++)
            at[row + r] = is_staged ? (row + r) * room->pitch : p->in_at[r] / 2;
        p->in_at = at + row;
        row += p->rows;
        runs = list_unit_runs(b->layer->format, p, is_staged, runs);
    }
}

/* ---- Any format ---- */

void aim_at_panel(const struct block *b, int64_t index, bool is_largest, struct product *p)
{
    const struct panel *panel = &b->panels->at[index];
    const int64_t floats = column_floats(b->layer->format, layer_units(b->layer));
    const bool has_next = index + 1 < b->share.end;
    if (b->fetches_input && p->ahead && index > b->share.begin)
        p->ahead += (ptrdiff_t)(p->ahead_share * (float)(panel[-1].width * floats));
    p->columns = panel->columns;
    p->weights = b->packed + panel->before * floats;
    p->out = element_at(b->out, panel->first, b->fusion.out_is_short);
    p->fusion = fusion_at(b->fusion, panel->first);
    p->streams = b->streams && is_largest;
    if (b->fetches_input || !is_largest)
        return;
    const bool is_one_tile = b->streams && b->count == 1 && p->rows < b->layer->blocking.tile_rows;
    p->ahead = is_one_tile ? p->weights + LEAD_FLOATS
               : has_next  ? p->weights + panel->width * floats
                           : NULL;
    if (b->streams && index == b->share.begin)
        prefetch_lead(p->weights, panel_floats(b->layer, b->panels) - panel->before * floats);
    if (b->streams && b->fusion.bias && has_next)
        prefetch_lead(b->fusion.bias + panel[1].first, panel[1].columns + 1);
}

/* `group_step` is from one group's input to the next, or 0 if each piece has its own. */
static void multiply_pieces(const struct block *b, struct range some, ptrdiff_t group_step)
{
    const struct layer *l = b->layer;
    const float *const in = b->pieces->in;
    const struct product *largest = b->pieces;
    for (const struct product *piece = b->pieces; piece < b->pieces + b->count; piece++)
        largest = piece->rows > largest->rows ? piece : largest;
    for (int64_t i = some.begin; i < some.end; i++)
        for (struct product *piece = b->pieces; piece < b->pieces + b->count; piece++) {
            aim_at_panel(b, i, piece == largest, piece);
            if (group_step)
                piece->in = in + b->panels->at[i].group * group_step;
            l->format->multiply(piece);
            l->tiles->activate(piece);
        }
}

/* Each group's rows are rounded in turn, from copies of the pieces. */
static void multiply_rounded(const struct block *b)
{
    const struct layer *l = b->layer;
    struct product pieces[MOST_PIECES];
    struct block group = *b;
    group.pieces = pieces;
    EACH_GROUP (some, b->panels, b->share) {
        group.share = some;
        const int64_t first = b->panels->at[some.begin].group * l->group_in * l->in.channel;
        memcpy(pieces, b->pieces, (size_t)b->count * sizeof *pieces);
        for (int i = 0; i < b->count; i++)
            pieces[i].in = element_at(pieces[i].in, first, l->in_is_short);
        round_pieces(&group, l->in_end - first);
        multiply_pieces(&group, some, 0);
        for (int i = 0; i < b->count; i++)
            b->pieces[i].ahead = pieces[i].ahead;
    }
}

void multiply_block(const struct block *b)
{
    const struct layer *l = b->layer;
    format_enter(l->format);
    if (is_rounded(l->format))
        multiply_rounded(b);
    else if (is_guarded(l->format))
        multiply_guarded(b);
    else
        multiply_pieces(b, b->share, l->group_in * l->in.channel);
    format_leave(l->format);
}
