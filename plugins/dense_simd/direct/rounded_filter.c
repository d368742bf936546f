/* A chunk of staged_filter.h in a rounded format. A tile's rows are input channels, and its steps
 * the units:
 *
 *     grads[panel][unit][column]
 *     input[band][unit][channel]
 *
 * If a gradient that is not finite would meet the zeros of padding, the gradients are rounded again
 * for that tap, with zeros in the same places. */
#include "../../common/finite.h"
#include "../../common/loops/shorts.h"
#include "../../common/loops/transpose.h"
#include "staged_filter.h"

void make_units(const opd_call *call, int slot, int64_t first, struct rows rows, float *to,
                ptrdiff_t pitch)
{
    const struct format *format = ((const struct staged_filter *)call->data)->sums.layer.format;
    const bool is_short = is_bf16(call->setup->inputs[slot]);
    rows.from = element_at(call->inputs[slot], first, is_short);
    (is_short ? format->copy_across : format->round_across)(rows, to, pitch);
}

void round_grads(const struct chunk *chunk, int64_t units, const ptrdiff_t *at)
{
    const struct staged_filter *d = chunk->call->data;
    for (int64_t i = chunk->share.begin; i < chunk->share.end; i++) {
        const struct panel *panel = &d->sums.panels.at[i];
        const struct format *format = d->sums.layer.format;
        float *to = chunk->grads + panel->before * units;
        make_units(chunk->call, OPD_CONV_OUTPUT_GRAD, panel->first,
                   (struct rows){2 * units, panel->columns, .at = at}, to, panel->width);
        if (format->arrange)
            format->arrange(to, units, panel->width);
    }
}

static bool rounds_to_finite(const void *values, int64_t count, bool is_short)
{
    enum { EXPONENT = 0x7f80 };
    if (!is_short)
        return all_below(values, count, 0x1.ffp127F);
    uint16_t spoiled = 0;
    for (int64_t i = 0; i < count; i++)
        spoiled |= (((const uint16_t *)values)[i] & EXPONENT) == EXPONENT;
    return !spoiled;
}

static bool is_finite_on_padding(const struct chunk *chunk, const ptrdiff_t *grad_at,
                                 const ptrdiff_t *in_at)
{
    const struct staged_filter *d = chunk->call->data;
    const struct range columns = panels_columns(&d->sums.panels, chunk->share);
    const float *grads = chunk->call->inputs[OPD_CONV_OUTPUT_GRAD];
    const bool is_short = is_bf16(chunk->call->setup->inputs[OPD_CONV_OUTPUT_GRAD]);
    for (int64_t i = 0; i < range_size(chunk->pixels); i++)
        if (in_at[i] == ZERO_ROW &&
            !rounds_to_finite(element_at(grads, grad_at[i] + columns.begin, is_short),
                              range_size(columns), is_short))
            return false;
    return true;
}

static void round_input(const struct chunk *chunk, const ptrdiff_t *at)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;

    _Alignas(64) float band[MOST_UNITS * BAND];
    for (int64_t c = 0; c < l->group_in; c += BAND) {
        const struct rows rows = {2 * d->units, min64(BAND, l->group_in - c), .at = at};
        float *to = chunk->input + c * d->units;
        make_units(chunk->call, OPD_CONV_INPUT, inputs_of(chunk).begin + c, rows,
                   turns_input(l) ? band : to, BAND);
        if (turns_input(l))
            ISA_PICK(transposer, l->isa)
                ->run(&(struct transposition){rows.length, d->units, to, band, d->units, BAND});
    }
}

/* For one group's panels. `at` has where the tap reads the input. */
static void add_tap(const struct chunk *chunk, int64_t tap, const ptrdiff_t *at)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const struct run all = {.depth = (int32_t)d->units};
    round_input(chunk, at);
    struct product p = {l->group_in,
                        .in = chunk->input,
                        .in_at = d->in_at,
                        .out_at = chunk->out_at,
                        .count = turns_input(l) ? 1 : d->units,
                        .runs = turns_input(l) ? &all : NULL,
                        .steps = turns_input(l) ? NULL : d->steps,
                        .fusion.addend_weight = 1,
                        .pitch = d->units};
    for (int64_t i = chunk->share.begin; i < chunk->share.end; i++) {
        const struct panel *panel = &d->sums.panels.at[i];
        const struct filter_block sums = partials_block(chunk->call, &d->sums, chunk->part, panel,
                                                        (struct range){0, l->group_in});
        for (int64_t c = 0; p.columns != panel->width && c < l->group_in; c++)
            chunk->out_at[c] = c * panel->width;
        p.columns = panel->width;
        p.weights = chunk->grads + panel->before * d->units;
        p.out = sums.memory + tap * sums.tap_stride;
        p.fusion.addend = chunk->adds ? p.out : NULL;
        l->format->multiply(&p);
    }
}

void add_rounded_chunk(const struct chunk *chunk)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    ptrdiff_t grad_at[ROUNDED_CHUNK], in_at[ROUNDED_CHUNK], masked_at[ROUNDED_CHUNK];
    list_pixels(chunk, NULL, grad_at);
    bool has_all_grads = false;
    for (int64_t tap = 0; tap < l->taps; tap++) {
        int64_t position[OPD_AXES];
        unravel(tap, l->p.kernel, position);
        list_pixels(chunk, position, in_at);
        const bool masks = !is_finite_on_padding(chunk, grad_at, in_at);
        for (int64_t i = 0; masks && i < 2 * d->units; i++)
            masked_at[i] = in_at[i] == ZERO_ROW ? ZERO_ROW : grad_at[i];
        if (masks || !has_all_grads)
            round_grads(chunk, d->units, masks ? masked_at : grad_at);
        has_all_grads = !masks;
        EACH_GROUP (panels, &d->sums.panels, chunk->share)
            add_tap((const struct chunk[]){chunk_for(chunk, panels)}, tap, in_at);
    }
}
