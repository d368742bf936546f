/* A block in a guarded format. Its pieces' rows are staged whole, and make one product. In each
 * panel a row takes that way if its spread passes the survey's bound, or else if the format vouches
 * for its terms. The others get the plain product. */
#include "../cost/cost.h"
#include "multiply.h"

struct staged {
    const struct block *block;
    struct guarded_filter filter;
    struct product all;
    struct evidence *evidence;
    float least_spread;
};

/* Returns the least of its rows' spreads. */
static float stage_piece(const struct block *b, const struct product *piece, struct row_staging s)
{
    const struct layer *l = b->layer;
    int64_t terms = 0;
    for (int64_t i = 0; i < piece->count; i++)
        terms += piece->runs[i].depth;
    if (l->taps == 1 && terms && !l->in_is_short) {
        s.rows = (struct rows){piece->rows, terms, piece->in + piece->runs->start.in, piece->in_at};
        return l->format->stage(&s);
    }
    float least = INFINITY;
    for (int64_t first = 0; first < piece->rows; first += s.rows.count) {
        struct product some = *piece;
        some.in_at += first;
        some.rows = min64(b->room->copied_rows, piece->rows - first);
        some = copy_rows(b, some, !first && terms < l->taps * l->group_in);
        s.rows = (struct rows){some.rows, l->taps * l->group_in, some.in, some.in_at};
        least = fminf(least, l->format->stage(&s));
        s.to += some.rows * s.pitch;
        s.notes += some.rows;
        s.ahead =
            s.ahead && first < 2L * MOST_COPIED_ROWS ? s.ahead + some.rows * layer_units(l) : NULL;
        s.evidence = s.evidence ? s.evidence + some.rows : NULL;
    }
    return least;
}

static struct staged stage_block(const struct block *b)
{
    const struct room *room = b->room;
    ptrdiff_t *at = (ptrdiff_t *)(b->scratch + room->offsets) + MOST_COPIED_ROWS;
    struct row_note *notes = (struct row_note *)(b->scratch + room->notes);
    struct staged s = {b,
                       guarded_filter_in(b->layer, b->panels, b->packed),
                       {.in = b->scratch,
                        .in_at = at,
                        .out_at = b->pieces->out_at,
                        .count = b->layer->taps * b->layer->group_in,
                        .pitch = room->pitch,
                        .notes = notes},
                       b->layer->format->vouches ? (struct evidence *)(b->scratch + room->evidence)
                                                 : NULL,
                       INFINITY};
    const float *weights = b->packed + b->panels->at[b->share.begin].before *
                                           column_floats(b->layer->format, layer_units(b->layer));
    float needed = 0;
    for (int64_t i = b->share.begin; i < b->share.end; i++)
        needed =
            s.filter.bounds[i] > needed && !isinf(s.filter.bounds[i]) ? s.filter.bounds[i] : needed;
    for (const struct product *piece = b->pieces; piece < b->pieces + b->count; piece++) {
        const int64_t row = s.all.rows;
        const struct row_staging staging = {.sizes = s.filter.sizes,
                                            .to = b->scratch + row * room->pitch,
                                            .pitch = room->pitch,
                                            .notes = notes + row,
                                            .evidence = s.evidence ? s.evidence + row : NULL,
                                            .least_spread = needed,
                                            .ahead = b->streams && row < b->panels->widest
                                                         ? weights + row * layer_units(b->layer)
                                                         : NULL};
        s.least_spread = fminf(s.least_spread, stage_piece(b, piece, staging));
        s.all.rows += piece->rows;
        if (piece->ahead_share > s.all.ahead_share) {
            s.all.ahead = piece->ahead;
            s.all.ahead_share = piece->ahead_share;
        }
    }
    for (int64_t r = 0; r < s.all.rows; r++)
        at[r] = r * room->pitch;
    return s;
}

/* Some of a product's rows. */
struct subset {
    int64_t rows;
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
};

static void add_row(struct subset *subset, const struct product *p, int64_t row)
{
    subset->in_at[subset->rows] = p->in_at[row];
    subset->out_at[subset->rows++] = p->out_at[row];
}

static void multiply_plainly(const struct staged *s, int64_t panel, const struct product *piece,
                             const struct subset *subset)
{
    const struct layer *l = s->block->layer;
    const struct survey *survey = &s->filter.survey;
    const int64_t most = l->in_is_short ? MOST_COPIED_ROWS : subset->rows;
    for (int64_t first = 0; first < subset->rows; first += most) {
        struct product p = {min64(most, subset->rows - first),
                            s->all.columns,
                            piece->in,
                            s->all.out,
                            subset->in_at + first,
                            subset->out_at + first,
                            survey->weights + survey->panels->at[panel].before * survey->pitch,
                            piece->count,
                            piece->runs,
                            .fusion = s->all.fusion};
        if (l->in_is_short)
            p = copy_rows(s->block, p, false);
        l->tiles->multiply(&p);
    }
}

static bool passes(const struct staged *s, int64_t row, float bound)
{
    const float spread = s->all.notes[row].spread;
    return spread >= bound || (spread > 0 && !isinf(bound) && s->evidence &&
                               s->block->layer->format->vouches(&s->all, row, &s->evidence[row]));
}

/* The residual may be the output itself, so each row is computed just one way. */
static void multiply_both_ways(const struct staged *s, int64_t panel)
{
    const struct block *b = s->block;
    struct subset fast, plain;
    struct row_note notes[MOST_BLOCK_ROWS];
    fast.rows = 0;
    int64_t row = 0;
    for (const struct product *piece = b->pieces; piece < b->pieces + b->count; piece++) {
        plain.rows = 0;
        for (int64_t r = 0; r < piece->rows; r++, row++) {
            notes[fast.rows] = s->all.notes[row];
            if (passes(s, row, s->filter.bounds[panel]))
                add_row(&fast, &s->all, row);
            else
                add_row(&plain, piece, r);
        }
        multiply_plainly(s, panel, piece, &plain);
    }
    struct product p = s->all;
    p.rows = fast.rows;
    p.in_at = fast.in_at;
    p.out_at = fast.out_at;
    p.notes = notes;
    if (p.rows)
        b->layer->format->multiply(&p);
}

void multiply_guarded(const struct block *b)
{
    struct staged s = stage_block(b);
    for (int64_t i = b->share.begin; i < b->share.end; i++) {
        aim_at_panel(b, i, true, &s.all);
        if (s.least_spread >= s.filter.bounds[i])
            b->layer->format->multiply(&s.all);
        else
            multiply_both_ways(&s, i);
        b->layer->tiles->activate(&s.all);
    }
}
