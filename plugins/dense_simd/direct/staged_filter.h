/* The filter pass in a format with several terms to a unit. Its sums run over pixels, so each two
 * pixels of a chunk make a unit. The chunk's gradients are staged once, and its input for each tap,
 * with zeros where that falls on padding. staged_filter.c shares out the chunks, and each kind of
 * format has a file that adds one up. Where it pays, boxed_filter.c or flat_filter.c stages the
 * input only once. */
#pragma once

#include "../product/partial.h"

enum {
    ROUNDED_CHUNK = 192,         /* Pixels. A panel of their units takes 24 KB, and fits L1. */
    GUARDED_CHUNK = LONGEST_SUM, /* Longer, since each has its scales and its guard to pay for. */
    BAND = LINE_FLOATS,          /* The channels that lie together. */
    MOST_UNITS = ROUNDED_CHUNK / 2,
    LARGEST_PATCH = 768 /* Pixels. A band of them takes 48 KB. */
};

/* A factor on staging: across rows it takes a shuffle more, and reads with a stride. */
#define STAGING_ACROSS 2.0

/* The output of each image, as a grid of boxes. */
struct boxes {
    int64_t chunks; /* 0 if the plan has none. */
    int64_t grid[OPD_AXES], sides[OPD_AXES], patch[OPD_AXES];
    int64_t channels; /* Those of the input that are staged at once. */
    ptrdiff_t *in_at; /* For each of those, by tap. */
    struct span steps[MOST_UNITS];
};

/* All the pixels along one line, for tiles. */
struct flat_filter {
    struct partials sums; /* Its panels are of input channels. No chunks means no plan. */
    int64_t sides[OPD_AXES];
    int64_t units, reach; /* The last tap is `reach` further on than the first. */
    int64_t phases;
    uint8_t phase_of[MOST_BF16_TAPS]; /* By tap. They are numbered as they first occur. */
    double cycles;                    /* For all the chunks. */
};

struct staged_filter {
    struct partials sums;
    int64_t pixels, units; /* Zeros fill each chunk up to that many units. */
    ptrdiff_t *in_at;      /* By input channel, in a rounded format. */
    struct span steps[MOST_UNITS];
    struct boxes boxes;
    struct flat_filter flat;
    double cycles; /* For all the chunks. */
};

/* One chunk of a task. */
struct chunk {
    const opd_call *call;
    int64_t part;
    struct range share, pixels;
    bool adds; /* It is not its part's first. */
    float *grads, *input, *plain_grads;
    ptrdiff_t *out_at, *channels; /* Room for one for each row of a product. */
};

/* A rounded format that adds several units at a step gets each band turned, as [channel][unit]. */
static inline bool turns_input(const struct layer *l)
{
    return l->format->step > 1;
}

/* The chunk, for only some of its panels. */
static inline struct chunk chunk_for(const struct chunk *chunk, struct range panels)
{
    struct chunk some = *chunk;
    some.share = panels;
    return some;
}

/* The input channels of the groups of a chunk's panels. */
static inline struct range inputs_of(const struct chunk *chunk)
{
    const struct partials *sums = &((const struct staged_filter *)chunk->call->data)->sums;
    return (struct range){sums->panels.at[chunk->share.begin].group * sums->layer.group_in,
                          (sums->panels.at[chunk->share.end - 1].group + 1) * sums->layer.group_in};
}

/* How often each pixel's input is staged, a group's channels at a time. */
static inline double input_stagings(const struct staged_filter *d)
{
    return (double)max64(d->sums.split.shares, d->sums.layer.p.groups);
}

/* For both pixels of each of the chunk's units, where that tap reads the input; or with NULL, where
 * its gradient is. Padding, and what follows the last pixel, is a ZERO_ROW. */
void list_pixels(const struct chunk *chunk, const int64_t *tap, ptrdiff_t *at);

/* To multiply that many rows by all the panels, in a rounded format. */
double rounded_cycles(const struct staged_filter *d, double rows, double units);
/* Makes units of a slot's tensor, from channel `first` on. `rows` has no `from` yet. */
void make_units(const opd_call *call, int slot, int64_t first, struct rows rows, float *to,
                ptrdiff_t pitch);
void round_grads(const struct chunk *chunk, int64_t units, const ptrdiff_t *at);
void add_rounded_chunk(const struct chunk *chunk);

/* Sets `boxes` and `cycles`, if any would be faster than the plan is. */
void choose_boxes(struct staged_filter *d);
opd_status prepare_boxes(struct staged_filter *d, opd_setup *setup);
/* Adds all the chunks of a task's part. */
void add_boxes(struct chunk *chunk);

static inline int64_t boxed_rows(const struct staged_filter *d)
{
    return d->boxes.channels * d->sums.layer.taps;
}

struct flat_filter flat_filter_plan(const struct layer *layer);
size_t flat_filter_worker_bytes(const struct flat_filter *f);
/* Returns false if operands that are not finite may have spoiled the result. */
bool flat_filter_run(const opd_call *call);

/* It keeps to f32 unless `tries`. Returns the share of the sums that the guard sent to f32. */
double add_guarded_chunk(const struct chunk *chunk, bool tries);
