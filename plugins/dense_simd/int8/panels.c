/* The packed weights of an int8 product. */
#include "../product/operands.h"
#include "product.h"

#include <string.h>

enum { LARGEST_REDUCED = 64 };

/* The bytes of weights that each output channel has in a panel. */
static int64_t packed_depth(const struct int8_product *m)
{
    return round_up(m->units, m->kernels->joined) * m->kernels->depth;
}

int64_t panels_size(const struct int8_product *m)
{
    return m->groups * round_up(m->group_out, m->kernels->lanes) * packed_depth(m);
}

size_t filter_offset(const struct int8_product *m, int64_t filter)
{
    const int64_t line = sizeof(struct packing_header);
    return (size_t)(line +
                    filter * round_up(panels_size(m) + m->p.out_channels * (int64_t)sizeof(int32_t),
                                      line));
}

struct panel panel_at(const struct int8_product *m, int64_t index)
{
    const int64_t first = take_digit(&index, m->group_panels) * panel_width(m);
    const int64_t channels = min64(panel_width(m), m->group_out - first), lanes = m->kernels->lanes;
    return (struct panel){index, index * m->group_out + first, (int)channels,
                          (index * round_up(m->group_out, lanes) + first) * packed_depth(m),
                          round_up(channels, lanes) * packed_depth(m)};
}

struct packing {
    const struct int8_product *m;
    bool tries_reduced;
    opd_desc filter;          /* [out, in, window...] */
    const opd_desc *matrices; /* For a matrix product; otherwise NULL. */
    const uint8_t *source;
    struct packing_header *header;
};

/* Neighbouring output channels of one group, and their place in a panel. */
struct columns {
    const uint8_t *source;
    int64_t channel;
    int8_t *to;
    ptrdiff_t unit_step;
    int32_t *sums;
};

enum { MOST_COLUMNS = 8 }; /* So few stay in L1, however far apart they lie in the source. */

/* Between merged groups lies the zero point, which stands for 0. */
SPECIALIZED void pack_columns(const struct packing *p, struct columns c, int count, int depth)
{
    const struct int8_product *m = p->m;
    const int flip = p->filter.dtype == OPD_U8 ? 0x80 : 0;
    const int64_t own = m->group_in / m->merged, taps = volume(m->p.kernel);
    const int64_t first = c.channel % m->group_out / (m->group_out / m->merged) * own;
    const ptrdiff_t across = p->filter.strides[0], along = p->filter.strides[1];
    int32_t sums[MOST_COLUMNS] = {0};
    for (ptrdiff_t j = 0; j < count; j++) {
        const int zero = opd_zero_point(&p->filter, c.channel + j) - flip;
        c.sums[j] = (int32_t)(-zero * taps * own);
        for (int64_t k = 0; m->merged > 1 && k < taps * m->group_in; k++)
            c.to[k / depth * c.unit_step + k % depth + j * depth] = (int8_t)zero;
    }
    for (int64_t tap = 0, position[OPD_AXES]; tap < taps; tap++) {
        unravel(tap, m->p.kernel, position);
        const uint8_t *from = c.source + image_offset(&p->filter, c.channel, 0, position);
        uint64_t k = (uint64_t)(tap * m->group_in + first);
        for (int64_t i = 0; i < own; i++, k++) {
            int8_t *to = c.to + k / depth * c.unit_step + k % depth;
            UNROLL
            for (ptrdiff_t j = 0; j < count; j++)
                sums[j] += to[j * depth] = (int8_t)(from[i * along + j * across] ^ flip);
        }
    }
    for (int j = 0; j < count; j++)
        c.sums[j] += sums[j];
}

static bool are_reduced(const int8_t *weights, int64_t count)
{
    uint8_t wide = 0;
    for (int64_t i = 0; i < count; i++)
        wide |= (uint8_t)(weights[i] + LARGEST_REDUCED) > 2 * LARGEST_REDUCED;
    return !wide;
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *p = arg;
    const struct int8_product *m = p->m;
    if (p->tries_reduced && !p->header->is_reduced)
        return;
    const struct panel panel = panel_at(m, take_digit(&index, m->groups * m->group_panels));
    const opd_desc *b = p->matrices;
    const uint8_t *source = p->source + (b ? offset_in(b, b->strides, b, 2, index) : 0);
    char *packed = (char *)p->header + filter_offset(m, index);
    const int depth = m->kernels->depth * m->kernels->joined;
    const ptrdiff_t unit_step = round_up(panel.channels, m->kernels->lanes) * depth;
    int8_t *to = memset(packed + panel.at, 0, (size_t)panel.bytes);
    int32_t *sums = (int32_t *)(packed + panels_size(m)) + panel.channel;
    for (int64_t first = 0, count = 0; first < panel.channels; first += count) {
        const struct columns c = {source, panel.channel + first, to + first * depth, unit_step,
                                  sums + first};
        count = m->merged == 1 && panel.channels - first >= MOST_COLUMNS ? MOST_COLUMNS : 1;
        if (depth == 2)
            count == 1 ? pack_columns(p, c, 1, 2) : pack_columns(p, c, MOST_COLUMNS, 2);
        else if (depth == 4)
            count == 1 ? pack_columns(p, c, 1, 4) : pack_columns(p, c, MOST_COLUMNS, 4);
        else
            count == 1 ? pack_columns(p, c, 1, 8) : pack_columns(p, c, MOST_COLUMNS, 8);
    }
    if (p->tries_reduced && !are_reduced(to, panel.bytes))
        p->header->is_reduced = false;
}

/* The first weight that is too large for the reduced-range kernels ends that attempt. */
opd_status product_pack(const opd_call *call, const opd_desc *desc, const void *source,
                        void *packed)
{
    const struct int8_product *m = call->data;
    const int64_t tasks = m->filters * m->groups * m->group_panels;
    struct packing p = {m->reduced, true, *desc, NULL, source, packed};
    if (m->is_matmul) {
        p.matrices = desc;
        p.filter = as_filter(desc);
    }
    atomic_init(&p.header->is_reduced, m->reduced != NULL);
    if (m->reduced)
        call->host->parallel_for(call, tasks, pack_panel, &p);
    p.m = m;
    p.tries_reduced = false;
    if (!p.header->is_reduced)
        call->host->parallel_for(call, tasks, pack_panel, &p);
    return OPD_OK;
}
