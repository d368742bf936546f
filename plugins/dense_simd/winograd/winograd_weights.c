/* Packs and transforms a filter for winograd.c. */
#include "winograd.h"

#include <stdatomic.h>
#include <stdio.h>

struct survey winograd_survey(const struct winograd *w, const float *packed)
{
    struct survey survey = {&w->layer,
                            &w->panels,
                            packed,
                            .pitch = w->layer.taps * w->layer.group_in,
                            .least_weight = w->least_weight,
                            .shuns_drift = true,
                            .phases = w->tiling.phases,
                            .phase_of_tap = w->guard.phase_of_tap};
    survey_place(&survey, survey.weights + plain_floats(w));
    return survey;
}

static void read_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct survey survey = winograd_survey(w, args->packed);
    const struct panel *panel = &w->panels.at[index];
    panel_pack(&w->layer, args->desc, args->source, panel,
               args->packed + panel->before * survey.pitch);
    survey_columns(&survey, index);
}

static void survey_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct survey survey = winograd_survey(w, args->packed);
    survey_deficits(&survey, index, w->guard.margin.level);
}

struct scaling {
    const opd_call *call;
    float *packed;
    atomic_bool lacks_memory;
};

/* Returns the root mean square of the planes' coarseness, as their errors add up in squares.
 * `temporary` has room for all of them. */
static float scale_phase(const struct winograd *w, float *packed, const struct panel *panel,
                         int phase, float *temporary)
{
    const int64_t channels = w->layer.group_in, plane = w->depth * panel->width;
    float *to = packed + stored_at(w) + phase * w->tiling.planes * weight_plane(w) +
                panel->before * w->column;
    for (int part = 0; part < w->tiling.parts; part++)
        for (int64_t c = 0; c < channels; c += MOST_SLICE)
            winograd_transform_slice(
                w, packed, (struct slice){panel, {c, min64(c + MOST_SLICE, channels)}},
                (struct piece){part, phase},
                (struct planes){temporary + (part * channels + c) * panel->width, plane});
    float norm = 0;
    for (int64_t i = 0; i < w->tiling.planes; i++, to += weight_plane(w))
        norm = hypotf(
            norm, w->layer.format->pack(&(struct panel_staging){
                      temporary + i * plane, w->depth, panel->width, packed + sizes_at(w), to}));
    return norm / sqrtf((float)w->tiling.planes);
}

/* A coarse panel errs as one with larger norms would, so that is what the guard is told. */
static void scale_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    struct scaling *s = (struct scaling *)arg;
    const struct winograd *w = s->call->data;
    const struct survey survey = winograd_survey(w, s->packed);
    const struct panel *panel = &w->panels.at[index];
    const opd_backend *backend = s->call->setup->backend;
    float *temporary = s->call->host->allocate(
        backend, (size_t)(w->tiling.planes * w->depth * panel->width) * sizeof(float));
    if (!temporary) {
        s->lacks_memory = true;
        return;
    }
    float coarseness = 1;
    for (int phase = 0; phase < w->tiling.phases; phase++)
        coarseness = fmaxf(coarseness, scale_phase(w, s->packed, panel, phase, temporary));
    s->call->host->release(backend, temporary);
    survey.peaks[index] *= coarseness;
    survey.deficits[index * survey.phases] += isinf(coarseness) ? INFINITY : 0;
    for (int64_t c = panel->before; c < panel->before + panel->width; c++)
        survey.norms[c] *= coarseness;
}

static opd_status store_scaled(const opd_call *call, float *packed)
{
    const struct winograd *w = call->data;
    const struct survey survey = winograd_survey(w, packed);
    struct scaling scaling = {call, packed, false};
    survey_repeat_sizes(&survey, w->tiling.parts, packed + sizes_at(w));
    call->host->parallel_for(call, w->panels.count, scale_panel, &scaling);
    survey_conclude(&survey);
    return scaling.lacks_memory
               ? call->host->fail(OPD_OUT_OF_MEMORY, "out of memory for a filter's transform")
               : OPD_OK;
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct winograd *w = call->data;
    const struct packing args = {w, desc, source, packed};
    const struct survey survey = winograd_survey(w, packed);
    call->host->parallel_for(call, w->panels.count, read_panel, &args);
    if (survey_conclude(&survey))
        return OPD_OK;
    survey_channels(&survey);
    call->host->parallel_for(call, w->panels.count, survey_panel, &args);
    if (survey_conclude(&survey) || !w->is_stored)
        return OPD_OK;
    if (is_guarded(w->layer.format))
        return store_scaled(call, packed);
    winograd_transform_all(call, packed, args.packed + stored_at(w));
    return OPD_OK;
}

opd_status winograd_request_packing(const struct winograd *w, opd_setup *setup)
{
    const struct layer *l = &w->layer;
    char order[64];
    snprintf(order, sizeof order, "%s F(%d, %d) at stride %d",
             w->is_stored ? "planes of" : "taps for", w->tiling.kind->tile, w->tiling.kind->kernel,
             (int)max64(l->p.stride[OPD_H], l->p.stride[OPD_W]));
    return panels_request_packing(l, setup, OPD_CONV_FILTER, order,
                                  w->is_stored ? sizes_at(w) + w->depth : stored_at(w), pack);
}

void winograd_transform_slice(const struct winograd *w, const float *packed, struct slice slice,
                              struct piece piece, struct planes to)
{
    enum { WIDEST_PANEL = 64 };
    static _Alignas(64) float zeros[MOST_SLICE * WIDEST_PANEL]; /* For a tap that a piece lacks. */
    const struct tiling *tiling = &w->tiling;
    const int width = tiling->axis[OPD_W].taps;
    const float *taps[MOST_PLANES], *first = slice_in(w, packed, slice);
    for (int i = 0; i < tiling->axis[OPD_H].taps * width; i++) {
        const int64_t tap = tiling_tap(tiling, &w->layer, piece, i / width, i % width);
        taps[i] = tap < 0 ? zeros : first + tap * w->layer.group_in * slice.panel->width;
    }
    tiling->kind->filter(taps, to, range_size(slice.channels) * slice.panel->width);
}

enum { TASK_CHANNELS = 8 };

static void transform_task(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct tiling *tiling = &w->tiling;
    const int64_t channels = w->layer.group_in, slices = ceil_div(channels, TASK_CHANNELS);
    const struct range some = split_evenly(channels, slices, take_digit(&index, slices));
    const struct panel *panel = &w->panels.at[index];
    for (int i = 0; i < tiling->parts * tiling->phases; i++) {
        const struct piece piece = {i % tiling->parts, i / tiling->parts};
        float *to = args->packed + piece.phase * tiling->planes * weight_plane(w) +
                    panel->before * w->depth + (piece.part * channels + some.begin) * panel->width;
        winograd_transform_slice(w, args->source, (struct slice){panel, some}, piece,
                                 (struct planes){to, weight_plane(w)});
    }
}

void winograd_transform_all(const opd_call *call, const float *packed, float *to)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->panels.count * ceil_div(w->layer.group_in, TASK_CHANNELS),
                             transform_task, &(struct packing){w, NULL, packed, to});
}
