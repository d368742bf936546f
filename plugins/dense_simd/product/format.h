/* The table of products. An entry, a format, says how operands of one number type are laid out and
 * multiplied on one kind of processor. Direct convolution, Winograd, matmul and attention are
 * written over it, and formats.c picks the entry for a kernel.
 *
 * Operands are units of 32 bits, each with one or more neighbouring terms of a sum, the first in
 * its low bits. A panel of weights is its head and then its units, each row as wide as the panel.
 * Sums come out as floats. There are three kinds of format:
 *
 *     kind       such as   a row of the input is      padding     plain weights
 *     plain      f32       read where it lies         skipped     are the panels
 *     rounded    bf16      rounded, term by term      skipped     are not kept
 *     guarded    int16     scaled as a whole          is zeros    are kept too
 *
 * A guarded format errs by more than its own terms allow on some rows or weights. Those get the
 * plain product, by the tests of guard/survey.h.
 *
 * int8's entries are formats too, but their sums stay integers: int8/micro.h has their functions.
 */
#pragma once

#include "tile.h"

enum number_type { IN_F32, IN_BF16, IN_INT16, IN_PARTS, ON_F16 };

/* Some floats of each of several rows. */
struct rows {
    int64_t count, length;
    const float *from;
    const ptrdiff_t *at; /* Where each starts, or ZERO_ROW. */
};

#define ZERO_ROW PTRDIFF_MIN

/* What a guarded format has found of a row. */
struct row_note {
    float scale;  /* From its units back to its values. */
    int32_t term; /* The format's own. */
    /* The square of its 1-norm over its 2-norm. It is FLT_MAX for a row that is safe with any
     * weights, and 0 for one that is with none. */
    float spread;
};

enum { MOST_WITNESSES = 120 };

/* What a closer look has found of a row whose spread is small, in the scale of its units. */
struct evidence {
    float factor;      /* From its values to that. */
    float error, mass; /* The 2-norm of its rounding errors, and its 1-norm. */
    int count;
    uint16_t witnesses[MOST_WITNESSES]; /* The numbers of some of its largest units. */
};

struct row_staging {
    struct rows rows;
    const float *sizes; /* The survey's, by term. Rows are multiplied by them, weights divided. */
    float *to;
    ptrdiff_t pitch; /* At least the units, in whole vectors. */
    struct row_note *notes;
    /* NULL, or room for each row's. It is found for those whose spread is below the least. */
    struct evidence *evidence;
    float least_spread;
    /* NULL, or weights to prefetch meanwhile: as many floats as the first rows have units. */
    const float *ahead;
};

struct panel_staging {
    const float *plain; /* [depth][width] */
    int64_t depth, width;
    const float *sizes;
    float *to;
};

/* A guarded format's operands for sums that run across rows, as a filter gradient's do, are in
 * bands of LINE_FLOATS columns. A band is ACROSS_HEAD rows and then its units, of which there are a
 * multiple of ACROSS_STEP. */
enum { ACROSS_HEAD = 2, ACROSS_STEP = 4 };

/* out[r][c] = the sum over units of a's column r times b's column first + c. */
struct correlation {
    const float *a, *b;
    int64_t units, rows, first, width; /* The width is a panel's. */
    float *out;
    bool adds;
};

struct block_multiplier;

struct format {
    const char *name;      /* Of its code, for `explain`. */
    const char *packing;   /* Formats of one such name pack alike. */
    int terms;             /* In a unit. */
    int step;              /* Units come in multiples of this, with zeros after the last term. */
    int copies;            /* Of each unit, for operands that are split into parts. */
    bool has_half_weights; /* Its panels are in f16, and so half as large. */
    int head;              /* Rows of a panel. */
    int tile_rows;
    /* A panel's usual and greatest width in vectors, within f32's greatest. 0 is as f32. */
    int tile_vectors, widest_tile;
    bool fills_panels; /* All but a group's last are the widest. Otherwise they share evenly. */
    /* Its rows lie product.pitch apart, and it reads on to the end of a tile of them. */
    bool takes_whole_tiles;
    /* Cycles as cost.h counts them: for a row of a vector of sums, to add a unit and to finish;
     * and to stage a vector of units, and to start on a row. */
    struct {
        double unit, finish, vector, row;
    } cycles;

    /* As tile.h describes it. A guarded product has no runs: its `count` is of all its terms. */
    void (*multiply)(const struct product *product);
    /* NULL, or what a thread calls before and after some products, with no other code between. */
    void (*enter)(void), (*leave)(void);
    const struct block_multiplier *blocks; /* For attention, or NULL. */

    /* ---- Rounded formats. A sum that lacks its last terms is joined by zeros. ---- */

    /* Makes units of each row's neighbours, in whole vectors. */
    void (*round_along)(struct rows rows, float *to, ptrdiff_t pitch);
    /* The same for rows that are in bf16 already. */
    void (*copy_along)(struct rows rows, float *to, ptrdiff_t pitch);
    /* Makes units of each even row and the next, in whole vectors. Only these take a ZERO_ROW. */
    void (*round_across)(struct rows rows, float *to, ptrdiff_t pitch);
    void (*copy_across)(struct rows rows, float *to, ptrdiff_t pitch); /* From bf16. */
    /* NULL, or what puts a panel of such units in the order that `multiply` reads. */
    void (*arrange)(float *panel, int64_t units, int64_t width);
    bool reads_bf16; /* `multiply` takes rows at any offsets, so a tensor in bf16 needs no copy. */

    /* ---- Guarded formats ---- */

    /* The deviation of a sum's error, over the product of its row's and its column's 2-norms. It
     * is 0 if the error follows the terms. */
    double deviation;
    /* Returns the least of the rows' spreads. It may write the notes of three more. */
    float (*stage)(const struct row_staging *staging);
    /* Returns how many times that deviation the panel's worst column has, which is at least 1; or
     * infinity if the format cannot hold it. */
    float (*pack)(const struct panel_staging *staging);
    /* NULL, or whether the terms of that row of a product are surely large enough in each column.
     */
    bool (*vouches)(const struct product *product, int64_t row, const struct evidence *evidence);
    /* NULL, or what stages the `a` or the `b` of a correlation. It takes a ZERO_ROW. */
    void (*stage_across)(struct rows rows, bool is_b, float *to);
    /* Leaves alone the rows that its guard refuses. Lists them, and returns how many. */
    int64_t (*correlate)(const struct correlation *correlation, ptrdiff_t *refused);
};

/* NULL if the processor has none for IN_PARTS, which is f32 split into two parts in bf16. */
const struct format *format_for(const opd_backend *backend, enum number_type type);

/* For a `query`: makes a kernel in reduced precision reluctant if that would be no faster. */
void format_weigh(opd_setup *setup, const struct format *format);

static inline bool is_rounded(const struct format *format)
{
    return format->round_along != NULL;
}

static inline bool is_guarded(const struct format *format)
{
    return format->stage != NULL;
}

/* The units that hold that many terms. */
static inline int64_t format_units(const struct format *format, int64_t terms)
{
    return round_up(ceil_div(terms, format->terms), format->step);
}

static inline void format_enter(const struct format *format)
{
    if (format->enter)
        format->enter();
}

static inline void format_leave(const struct format *format)
{
    if (format->leave)
        format->leave();
}

ISA_DECLARE(struct format, f32_format);
ISA_DECLARE(struct format, f16_format);
/* The baseline build does in plain vector code what the instructions do. */
ISA_DECLARE(struct format, bf16_format);
/* The second pairs its terms. Where a build lacks that one, it is the same as the first. */
ISA_DECLARE(struct format, int16_format);
ISA_DECLARE(struct format, paired_int16_format);
