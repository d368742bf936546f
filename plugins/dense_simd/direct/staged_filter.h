/* The filter pass in a format with several terms to a unit. Its sums run over pixels, so each two
 * pixels of a chunk make a unit. The chunk's gradients are staged once, and its input for each tap,
 * with zeros where that falls on padding. staged_filter.c shares out the chunks, and each kind of
 * format has a file that adds one up. */
#pragma once

#include "../product/partial.h"

enum {
    ROUNDED_CHUNK = 192,         /* Pixels. A panel of their units takes 24 KB, and fits L1. */
    GUARDED_CHUNK = LONGEST_SUM, /* Longer, since each has its scales and its guard to pay for. */
    BAND = LINE_FLOATS           /* The channels that lie together. */
};

struct staged_filter {
    struct partials sums;
    int64_t pixels, units; /* Zeros fill each chunk up to that many units. */
    ptrdiff_t *in_at;      /* By input channel, in a rounded format. */
    struct span steps[ROUNDED_CHUNK / 2];
};

/* One chunk of a task. */
struct chunk {
    const opd_call *call;
    int64_t part;
    struct range share, pixels;
    bool adds; /* It is not its part's first. */
    float *grads, *input, *plain_grads;
    ptrdiff_t *out_at, *channels; /* Room for one for each input channel. */
};

/* A rounded format that adds several units at a step gets each band turned, as [channel][unit]. */
static inline bool turns_input(const struct layer *l)
{
    return l->format->step > 1;
}

/* For both pixels of each of the chunk's units, where that tap reads the input; or with NULL, where
 * its gradient is. Padding, and what follows the last pixel, is a ZERO_ROW. */
void list_pixels(const struct chunk *chunk, const int64_t *tap, ptrdiff_t *at);

void add_rounded_chunk(const struct chunk *chunk);
/* It keeps to f32 unless `tries`. Returns the share of the sums that the guard sent to f32. */
double add_guarded_chunk(const struct chunk *chunk, bool tries);
