#include "strips.h"

#include <string.h>

enum { WIDEST = 32 };

struct source {
    const opd_call *call;
    const opd_desc *desc;
    const uint8_t *weights;
    char *packed;
};

/* Flipping the top bit of a signed weight makes it unsigned, and moves its zero point alike. */
static uint8_t flip_of(const struct source *s)
{
    return s->desc->dtype == OPD_S8 ? (uint8_t)((const struct strip_form *)s->call->data)->middle
                                    : 0;
}

static void pack_head(const struct source *s, int64_t block, struct range columns, char *to)
{
    const struct strip_form *form = s->call->data;
    const opd_desc *const *descs = (const opd_desc *const *)s->call->setup->inputs;
    const void *scales = s->call->inputs[OPD_BLOCK_SCALES],
               *zeros = s->call->inputs[OPD_BLOCK_ZERO_POINTS];
    char *zeros_to = to + form->width * (int64_t)sizeof(float);
    for (int64_t c = columns.begin, i = 0; c < columns.end; c++, i++) {
        const int64_t *strides = descs[OPD_BLOCK_SCALES]->strides;
        ((float *)to)[i] = ((const float *)scales)[block * strides[0] + c * strides[1]];
        if (!zeros)
            continue;
        strides = descs[OPD_BLOCK_ZERO_POINTS]->strides;
        const ptrdiff_t at = block * strides[0] + c * strides[1];
        if (form->zero_bytes == 1)
            zeros_to[i] =
                (char)((((const uint8_t *)zeros)[at] ^ flip_of(s)) & (2 * form->middle - 1));
        else
            ((float *)zeros_to)[i] = ((const float *)zeros)[at] + (float)flip_of(s);
    }
}

/* Rows `first` to `first + 3` of some columns, each as the bytes of a word. */
static void read_fours(const struct source *s, int64_t first, struct range columns,
                       uint32_t *restrict to)
{
    const struct strip_form *form = s->call->data;
    const ptrdiff_t down = s->desc->strides[0], across = s->desc->strides[1];
    const uint32_t ONES = 0x01010101, flips = flip_of(s) * ONES,
                   mask = (2U * form->middle - 1) * ONES;
    const int64_t count = range_size(columns), rows = clamp64(form->depth - first, 0, 4);
    const uint8_t *from = s->weights + (rows ? first * down + columns.begin * across : 0);
    memset(to, 0, WIDEST * sizeof *to);
    if (down == 1 && rows == 4)
        for (int64_t c = 0; c < count; c++)
            memcpy(to + c, from + c * across, sizeof *to);
    else
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < count; c++)
                to[c] |= (uint32_t)from[r * down + c * across] << 8 * r;
    for (int c = 0; c < WIDEST; c++)
        to[c] = (to[c] ^ flips) & mask;
}

static void pack_strip(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct source *s = arg;
    const struct strip_form *form = s->call->data;
    const struct range columns = {index * form->width,
                                  min64((index + 1) * form->width, s->desc->dims[1])};
    const size_t head = (size_t)form->width * (sizeof(float) + (size_t)form->zero_bytes);
    char *to = s->packed + index * form->blocks * form->pitch;
    for (int64_t block = 0, k = 0; block < form->blocks; block++) {
        pack_head(s, block, columns, memset(to, 0, head));
        for (to += head; k < (block + 1) * form->block; to += form->width * 4) {
            uint32_t units[WIDEST], high[WIDEST];
            read_fours(s, k, columns, units);
            if (form->has_nibbles)
                read_fours(s, k + 4, columns, high);
            for (int c = 0; form->has_nibbles && c < WIDEST; c++)
                units[c] |= high[c] << 4;
            memcpy(to, units, (size_t)form->width * sizeof *units);
            k += form->has_nibbles ? 8 : 4;
        }
    }
}

opd_status pack_strips(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct strip_form *form = call->data;
    call->host->parallel_for(call, ceil_div(desc->dims[1], form->width), pack_strip,
                             &(struct source){call, desc, source, packed});
    return OPD_OK;
}
