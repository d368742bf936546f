#include "packed.h"

#include "../cost/cost.h"
#include "../kernels.h"

#include <float.h>

static int64_t terms_of(const struct layer *l)
{
    return l->taps * l->group_in;
}

int64_t packed_floats(const struct layer *l, const struct panels *panels)
{
    if (!is_guarded(l->format))
        return panel_floats(l, panels);
    return panel_floats(l, panels) + panels->width * terms_of(l) + survey_floats(l, panels, 1) +
           terms_of(l) + panels->count;
}

struct guarded_filter guarded_filter_in(const struct layer *l, const struct panels *panels,
                                        const float *packed)
{
    struct guarded_filter f = {.survey = {l, panels, packed + panel_floats(l, panels), terms_of(l),
                                          .least_weight = LEAST_SCALED_NORM, .phases = 1}};
    survey_place(&f.survey, f.survey.weights + panels->width * terms_of(l));
    f.sizes = f.survey.norms + survey_floats(l, panels, 1);
    f.bounds = f.sizes + terms_of(l);
    return f;
}

struct guarding {
    struct packing filter;
    struct guarded_filter to;
};

static void read_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct guarding *g = arg;
    const struct survey *s = &g->to.survey;
    const struct panel *panel = &s->panels->at[index];
    panel_pack(s->layer, g->filter.desc, g->filter.source, panel,
               (float *)s->weights + panel->before * s->pitch);
    survey_columns(s, index);
}

static void convert_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct guarding *g = arg;
    const struct survey *s = &g->to.survey;
    const struct format *format = s->layer->format;
    const struct panel *panel = &s->panels->at[index];
    /* A format whose error follows the terms has no use for the level. */
    const struct margin margin =
        margin_for(ratio_for(fmax(format->deviation, FLT_EPSILON)), 1, s->pitch);
    g->to.bounds[index] = INFINITY;
    if (!survey_deficits(s, index, margin.level))
        return;
    const float coarseness = format->pack(&(struct panel_staging){
        s->weights + panel->before * s->pitch, s->pitch, panel->width, g->to.sizes,
        g->filter.packed + panel->before * column_floats(format, layer_units(s->layer))});
    const float root = s->deficits[index] + margin.reach * s->peaks[index] * coarseness;
    g->to.bounds[index] = format->deviation > 0 || isinf(coarseness) ? root * root : FLT_MIN;
}

void pack_guarded(const opd_call *call, const struct layer *l, const struct panels *panels,
                  struct packing filter)
{
    const struct guarding g = {filter, guarded_filter_in(l, panels, filter.packed)};
    call->host->parallel_for(call, panels->count, read_panel, &g);
    survey_channels(&g.to.survey);
    survey_repeat_sizes(&g.to.survey, l->taps, g.to.sizes);
    call->host->parallel_for(call, panels->count, convert_panel, &g);
}

/* The smallest block of such rows, with all that is staged beside it, takes up to 8 MB. */
opd_status format_accepts(opd_setup *setup, const struct layer *l)
{
    enum { MOST_ROUNDED_TERMS = 1 << 16, MOST_GUARDED_TERMS = 1 << 14 };
    if (is_rounded(l->format) &&
        (l->taps > MOST_BF16_TAPS || l->taps * layer_tap_terms(l) > MOST_ROUNDED_TERMS))
        return setup->host->fail(OPD_DECLINED, "takes up to %d taps, and sums of up to %d terms",
                                 MOST_BF16_TAPS, MOST_ROUNDED_TERMS);
    if (is_guarded(l->format) && (!terms_of(l) || terms_of(l) > MOST_GUARDED_TERMS))
        return setup->host->fail(OPD_DECLINED, "takes sums of 1 to %d terms", MOST_GUARDED_TERMS);
    if (method_of(setup)->type == IN_PARTS && !setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "winograd = false");
    format_weigh(setup, l->format);
    return OPD_OK;
}

double format_packing_cycles(const struct layer *l, const struct panels *panels)
{
    const double plain = (double)(panels->width * terms_of(l));
    return packing_cycles(&l->blocking, plain, (double)packed_floats(l, panels)) +
           (is_guarded(l->format) ? 2 * survey_cycles(&l->blocking, plain) : 0);
}

double parts_price(const opd_setup *setup, const struct layer *l, const struct panels *panels)
{
    const double bytes = (double)panel_floats(l, panels) * sizeof(float);
    return l->format->copies > 1 ? setup->key->memory_price * bytes / setup->backend->threads : 0;
}
