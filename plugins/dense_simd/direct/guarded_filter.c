/* A chunk of staged_filter.h in a guarded format. The input channels that its guard refuses get the
 * f32 tile, on the caller's own input. */
#include "staged_filter.h"

/* Where each pixel's gradient lies, and where one tap reads the input for it. */
struct places {
    ptrdiff_t grads[GUARDED_CHUNK], input[GUARDED_CHUNK];
};

/* For the first `count` of the chunk's `channels`. */
static void add_plainly(const struct chunk *chunk, const struct places *at,
                        const struct panel *panel, int64_t count, float *sums)
{
    const struct layer *l = &((const struct staged_filter *)chunk->call->data)->sums.layer;
    const float *grads = chunk->call->inputs[OPD_CONV_OUTPUT_GRAD];
    struct span steps[GUARDED_CHUNK];
    struct product p = {count,
                        panel->width,
                        chunk->call->inputs[OPD_CONV_INPUT],
                        sums,
                        chunk->channels,
                        chunk->out_at,
                        chunk->plain_grads,
                        .steps = steps,
                        .fusion = {.addend = chunk->adds ? sums : NULL, .addend_weight = 1}};
    for (int64_t i = 0; i < range_size(chunk->pixels); i++)
        if (at->input[i] != ZERO_ROW)
            steps[p.count++] = (struct span){at->input[i], i};
    for (int64_t i = 0; i < count; i++)
        chunk->out_at[i] = chunk->channels[i] * panel->width;
    l->tiles->gather(chunk->plain_grads, grads + panel->first, at->grads, range_size(chunk->pixels),
                     panel->columns);
    l->tiles->multiply(&p);
}

/* Returns how many input channels, in all the panels, got f32. */
static int64_t add_tap(const struct chunk *chunk, const struct places *at, int64_t tap, bool tries)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const struct panel *first = &d->sums.panels.at[chunk->share.begin];
    if (tries)
        l->format->stage_across((struct rows){2 * d->units, l->group_in,
                                              chunk->call->inputs[OPD_CONV_INPUT], at->input},
                                false, chunk->input);
    for (int64_t c = 0; !tries && c < l->group_in; c++)
        chunk->channels[c] = c;
    int64_t total = 0;
    for (const struct panel *panel = first; panel < first + range_size(chunk->share); panel++) {
        const struct filter_block block = partials_block(chunk->call, &d->sums, chunk->part, panel,
                                                         (struct range){0, l->group_in});
        const struct correlation product = {chunk->input,
                                            chunk->grads,
                                            d->units,
                                            l->group_in,
                                            panel->first - first->first,
                                            panel->width,
                                            block.memory + tap * block.tap_stride,
                                            chunk->adds};
        const int64_t refused =
            tries ? l->format->correlate(&product, chunk->channels) : l->group_in;
        if (refused)
            add_plainly(chunk, at, panel, refused, product.out);
        total += refused;
    }
    return total;
}

double add_guarded_chunk(const struct chunk *chunk, bool tries)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const struct range columns = panels_columns(&d->sums.panels, chunk->share);
    const float *grads = (const float *)chunk->call->inputs[OPD_CONV_OUTPUT_GRAD] + columns.begin;
    struct places at;
    list_pixels(chunk, NULL, at.grads);
    if (tries)
        l->format->stage_across((struct rows){2 * d->units, range_size(columns), grads, at.grads},
                                true, chunk->grads);
    int64_t refused = 0;
    for (int64_t tap = 0; tap < l->taps; tap++) {
        int64_t position[OPD_AXES];
        unravel(tap, l->p.kernel, position);
        list_pixels(chunk, position, at.input);
        refused += add_tap(chunk, &at, tap, tries);
    }
    return (double)refused / (double)(l->taps * l->group_in * range_size(chunk->share));
}
