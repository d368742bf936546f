/* A panel is the output channels that one tile covers. Its weights lie together, in the order in
 * which a tile reads them, and zeros fill its last vector:
 *
 *              <- width ->
 *     tap 0    c0 c1 .. 0     input channel 0
 *              c0 c1 .. 0     input channel 1
 *              ...
 *     tap 1    ...
 */
#pragma once

#include "../layer.h"

struct panel {
    int64_t first, columns; /* Its output channels. */
    int64_t width;          /* `columns`, in whole vectors. */
    int64_t before;         /* The width of all earlier panels. */
    int64_t group;
};

struct panels {
    int64_t count, width, widest;
    const struct panel *at; /* NULL until panels_list. */
};

struct panels panels_of(const struct layer *layer);
opd_status panels_list(struct panels *panels, const struct layer *layer, opd_setup *setup);

/* Has input `slot` packed in panels. `order` names whatever else the packer depends on. */
opd_status panels_request_packing(const struct layer *layer, opd_setup *setup, int slot,
                                  const char *order, int64_t floats, opd_packer *packer);

/* The output channels of some neighbouring panels. */
static inline struct range panels_columns(const struct panels *panels, struct range some)
{
    const struct panel *last = &panels->at[some.end - 1];
    return (struct range){panels->at[some.begin].first, last->first + last->columns};
}

/* The first of some panels, and those after it in its group. */
static inline struct range panels_of_one_group(const struct panels *panels, struct range some)
{
    int64_t end = some.begin;
    while (end < some.end && panels->at[end].group == panels->at[some.begin].group)
        end++;
    return (struct range){some.begin, end};
}

/* Walks a range of panels, one group's at a time. */
#define EACH_GROUP(some, panels, all)                                                    \
    for (struct range some = panels_of_one_group(panels, all); (some).begin < (all).end; \
         (some) = panels_of_one_group(panels, (struct range){(some).end, (all).end}))

/* A block of a filter in panel order: element (tap, channel, column) is at
 * memory[tap * tap_stride + (channel - channels.begin) * width + column]. */
struct filter_block {
    const struct panel *panel;
    struct range channels; /* Input channels, within the group. */
    float *memory;
    ptrdiff_t tap_stride;
};

/* These copy a block from and to the caller's filter, which may have any strides. */
void filter_block_read(const struct layer *layer, const opd_desc *desc, const float *filter,
                       struct filter_block block);
void filter_block_write(const struct layer *layer, const opd_desc *desc, float *filter,
                        struct filter_block block);

/* A whole panel: in f32, or in a rounded format, which takes up to MOST_BF16_TAPS. */
void panel_pack(const struct layer *layer, const opd_desc *desc, const float *filter,
                const struct panel *panel, float *to);

enum { MOST_BF16_TAPS = 128 };

/* For a layer of narrow groups, several of which fill the one vector of its panel. The block's
 * "channel" j is the weight from the input in each lane to the output in lane ^ j. */
void narrow_block_read(const struct layer *layer, const opd_desc *desc, const float *filter,
                       struct filter_block block);

/* Lists `depth` values of k from `start` on as runs, none of which takes a sum past LONGEST_SUM
 * terms. `*terms` counts those of the present sum. Returns the end of the list. */
struct run *runs_add(struct run *runs, struct span start, int64_t depth, int64_t *terms);

/* The most runs that one call of runs_add makes. */
static inline int64_t runs_in(int64_t depth)
{
    return ceil_div(depth, LONGEST_SUM);
}

/* Whether pixels of this many channels are better copied than read in place. At a multiple of 512
 * bytes they fall in 8 of L1's 64 sets, and past 1 KB a chunk of them lies on dozens of pages. */
static inline bool is_crowded(int64_t channels)
{
    return channels % 128 == 0 || channels > 256;
}

/* What a packer hands to its tasks. */
struct packing {
    const void *plan;
    const opd_desc *desc;
    const float *source;
    float *packed;
};
