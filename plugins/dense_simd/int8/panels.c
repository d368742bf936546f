/* The packed weights of an int8 product. */
#include "../product/operands.h"
#include "product.h"

#include <string.h>

enum { LARGEST_REDUCED = 64 };

/* The weights of one column that lie together. */
static int joined_terms(const struct format *format)
{
    return format->terms * (format->takes_whole_tiles ? 1 : format->step);
}

int64_t column_bytes(const struct int8_product *m)
{
    return round_up(m->layer.taps * m->layer.group_in, joined_terms(m->layer.format));
}

size_t filter_offset(const struct int8_product *m, int64_t filter)
{
    const int64_t line = sizeof(struct packing_header);
    return (size_t)(line + filter * round_up(panels_size(m) +
                                                 m->layer.p.out_channels * (int64_t)sizeof(int32_t),
                                             line));
}

struct source {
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
SPECIALIZED void pack_columns(const struct source *p, struct columns c, int count, int depth)
{
    const struct int8_product *m = p->m;
    const int flip = p->filter.dtype == OPD_U8 ? 0x80 : 0;
    const int64_t own = m->layer.group_in / m->merged, taps = m->layer.taps;
    const int64_t first = c.channel % m->layer.group_out / (m->layer.group_out / m->merged) * own;
    const ptrdiff_t across = p->filter.strides[0], along = p->filter.strides[1];
    int32_t sums[MOST_COLUMNS] = {0};
    for (ptrdiff_t j = 0; j < count; j++) {
        const int zero = opd_zero_point(&p->filter, c.channel + j) - flip;
        c.sums[j] = (int32_t)(-zero * taps * own);
        for (int64_t k = 0; m->merged > 1 && k < taps * m->layer.group_in; k++)
            c.to[k / depth * c.unit_step + k % depth + j * depth] = (int8_t)zero;
    }
    for (int64_t tap = 0, position[OPD_AXES]; tap < taps; tap++) {
        unravel(tap, m->layer.p.kernel, position);
        const uint8_t *from = c.source + image_offset(&p->filter, c.channel, 0, position);
        uint64_t k = (uint64_t)(tap * m->layer.group_in + first);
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
    const struct source *p = arg;
    const struct int8_product *m = p->m;
    if (p->tries_reduced && !p->header->is_reduced)
        return;
    const struct panel panel = m->panels.at[take_digit(&index, m->panels.count)];
    const opd_desc *b = p->matrices;
    const uint8_t *source = p->source + (b ? offset_in(b, b->strides, b, 2, index) : 0);
    char *packed = (char *)p->header + filter_offset(m, index);
    const int depth = joined_terms(m->layer.format);
    const ptrdiff_t unit_step = panel.width * depth, bytes = panel.width * column_bytes(m);
    int8_t *to = memset(packed + panel.before * column_bytes(m), 0, (size_t)bytes);
    int32_t *sums = (int32_t *)(packed + panels_size(m)) + panel.first;
    for (int64_t first = 0, count = 0; first < panel.columns; first += count) {
        const struct columns c = {source, panel.first + first, to + first * depth, unit_step,
                                  sums + first};
        count = m->merged == 1 && panel.columns - first >= MOST_COLUMNS ? MOST_COLUMNS : 1;
        if (depth == 2)
            count == 1 ? pack_columns(p, c, 1, 2) : pack_columns(p, c, MOST_COLUMNS, 2);
        else if (depth == 4)
            count == 1 ? pack_columns(p, c, 1, 4) : pack_columns(p, c, MOST_COLUMNS, 4);
        else
            count == 1 ? pack_columns(p, c, 1, 8) : pack_columns(p, c, MOST_COLUMNS, 8);
    }
    if (p->tries_reduced && !are_reduced(to, bytes))
        p->header->is_reduced = false;
}

/* The first weight that is too large for the reduced-range kernels ends that attempt. */
opd_status product_pack(const opd_call *call, const opd_desc *desc, const void *source,
                        void *packed)
{
    const struct int8_product *m = call->data;
    const int64_t tasks = m->filters * m->panels.count;
    struct source p = {m->reduced, true, *desc, NULL, source, packed};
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
