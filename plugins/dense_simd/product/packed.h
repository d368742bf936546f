/* One filter as it is packed for its layer's format:
 *
 *     the format's panels; and if that is guarded, the plain panels, their survey, the size of each
 *     term's channel, and for each panel the spread that a row needs
 */
#pragma once

#include "../guard/survey.h"

/* What each column of a format's panel takes, for a sum of that many units. */
static inline int64_t column_floats(const struct format *format, int64_t units)
{
    return format->head + ceil_div(format->copies * units, 1 + format->has_half_weights);
}

/* The format's panels alone, which are all that a product usually reads. */
static inline int64_t panel_floats(const struct layer *l, const struct panels *panels)
{
    return panels->width * column_floats(l->format, layer_units(l));
}

int64_t packed_floats(const struct layer *layer, const struct panels *panels);

struct guarded_filter {
    struct survey survey;
    float *sizes, *bounds;
};

struct guarded_filter guarded_filter_in(const struct layer *layer, const struct panels *panels,
                                        const float *packed);

/* Packs one filter for a guarded format, on the call's threads. */
void pack_guarded(const opd_call *call, const struct layer *layer, const struct panels *panels,
                  struct packing filter);

/* For `query`: declines a layer that is too large for its format, and is reluctant if that is slow.
 */
opd_status format_accepts(opd_setup *setup, const struct layer *layer);
/* The estimated cycles to pack a filter that is not constant. */
double format_packing_cycles(const struct layer *layer, const struct panels *panels);
/* The price in nanoseconds of keeping weights in parts, beside the plain ones. */
double parts_price(const opd_setup *setup, const struct layer *layer, const struct panels *panels);
