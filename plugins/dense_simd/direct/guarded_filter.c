/* A chunk of staged_filter.h in a guarded format. The input channels that its guard refuses get the
 * f32 tile, on the caller's own input. */
#include "staged_filter.h"

/* Where each pixel's gradient lies, and where one tap reads the input for it. */
struct places {
    ptrdiff_t grads[GUARDED_CHUNK], input[GUARDED_CHUNK];
};

/* For the first `count` of the chunk's `channels`. */
static void add_plainly(const struct chunk *t, const struct places *at, const struct panel *panel,
                        int64_t count, float *sums)
{
    const struct layer *l = &((const struct staged_filter *)t->call->data)->sums.layer;
    const float *grads = t->call->inputs[OPD_CONV_OUTPUT_GRAD];
    struct span steps[GUARDED_CHUNK];
    struct product p = {count,
                        panel->width,
                        t->call->inputs[OPD_CONV_INPUT],
                        sums,
                        t->channels,
                        t->out_at,
                        t->plain_grads,
                        .steps = steps,
                        .fusion = {.addend = t->adds ? sums : NULL, .addend_weight = 1}};
    for (int64_t i = 0; i < range_size(t->pixels); i++)
        if (at->input[i] != ZERO_ROW)
            steps[p.count++] = (struct span){at->input[i], i};
    for (int64_t i = 0; i < count; i++)
        t->out_at[i] = t->channels[i] * panel->width;
    l->tiles->gather(t->plain_grads, grads + panel->first, at->grads, range_size(t->pixels),
                     panel->columns);
    l->tiles->multiply(&p);
}

/* Returns how many input channels, in all the panels, got f32. */
static int64_t add_tap(const struct chunk *t, const struct places *at, int64_t tap, bool tries)
{
    const struct staged_filter *d = t->call->data;
    const struct layer *l = &d->sums.layer;
    const struct panel *first = &d->sums.panels.at[t->share.begin];
    if (tries)
        l->format->stage_across(
            (struct rows){2 * d->units, l->group_in, t->call->inputs[OPD_CONV_INPUT], at->input},
            false, t->input);
    for (int64_t c = 0; !tries && c < l->group_in; c++)
        t->channels[c] = c;
    int64_t total = 0;
    for (const struct panel *panel = first; panel < first + range_size(t->share); panel++) {
        const struct filter_block block =
            partials_block(t->call, &d->sums, t->part, panel, (struct range){0, l->group_in});
        const struct correlation product = {t->input,
                                            t->grads,
                                            d->units,
                                            l->group_in,
                                            panel->first - first->first,
                                            panel->width,
                                            block.memory + tap * block.tap_stride,
                                            t->adds};
        const int64_t refused = tries ? l->format->correlate(&product, t->channels) : l->group_in;
        if (refused)
            add_plainly(t, at, panel, refused, product.out);
        total += refused;
    }
    return total;
}

double add_guarded_chunk(const struct chunk *t, bool tries)
{
    const struct staged_filter *d = t->call->data;
    const struct layer *l = &d->sums.layer;
    const struct range columns = panels_columns(&d->sums.panels, t->share);
    const float *grads = (const float *)t->call->inputs[OPD_CONV_OUTPUT_GRAD] + columns.begin;
    struct places at;
    list_pixels(t, NULL, at.grads);
    if (tries)
        l->format->stage_across((struct rows){2 * d->units, range_size(columns), grads, at.grads},
                                true, t->grads);
    int64_t refused = 0;
    for (int64_t tap = 0; tap < l->taps; tap++) {
        int64_t position[OPD_AXES];
        unravel(tap, l->p.kernel, position);
        list_pixels(t, position, at.input);
        refused += add_tap(t, &at, tap, tries);
    }
    return (double)refused / (double)(l->taps * l->group_in * range_size(t->share));
}
