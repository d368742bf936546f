/* Packs a filter for winograd.c. */
#include "winograd.h"

#include <stdio.h>
#include <string.h>

/* A buffer of 16 KB on the stack: some channels of AVX-512's panel, for one piece of the filter. */
enum { PACKED_CHANNELS = 4, MOST_PANEL_WIDTH = 64, PIECE_TAPS = 16 };

struct survey winograd_survey(const struct winograd *w, const float *packed)
{
    struct survey survey = {&w->layer,
                            &w->panels,
                            packed + transformed_floats(w),
                            .pitch = w->layer.taps * w->layer.group_in,
                            .least_weight = w->least_weight,
                            .shuns_drift = true,
                            .phases = w->tiling.phases,
                            .phase_of_tap = w->guard.phase_of_tap};
    survey_place(&survey, survey.weights + plain_floats(w));
    return survey;
}

static struct planes take_piece(const struct winograd *w, struct planes taps, int64_t floats,
                                struct piece piece, float *to)
{
    const struct tiling *tiling = &w->tiling;
    if (tiling->parts * tiling->phases == 1)
        return w->layer.transposed
                   ? (struct planes){taps.first + (w->layer.taps - 1) * taps.stride, -taps.stride}
                   : taps;
    const int width = tiling->axis[OPD_W].taps;
    const size_t bytes = (size_t)floats * sizeof(float);
    for (int i = 0; i < tiling->axis[OPD_H].taps * width; i++) {
        const int64_t tap = tiling_tap(tiling, &w->layer, piece, i / width, i % width);
        if (tap >= 0)
            memcpy(to + i * floats, taps.first + tap * taps.stride, bytes);
        else
            memset(to + i * floats, 0, bytes);
    }
    return (struct planes){to, floats};
}

static void read_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct survey survey = winograd_survey(w, args->packed);
    const struct panel *panel = &w->panels.at[index];
    panel_pack(&w->layer, args->desc, args->source, panel,
               args->packed + transformed_floats(w) + panel->before * survey.pitch);
    survey_columns(&survey, index);
}

static void transform_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct tiling *tiling = &w->tiling;
    const struct survey survey = winograd_survey(w, args->packed);
    const struct panel *panel = &w->panels.at[index];
    const int64_t channels = w->layer.group_in;
    float *plain = args->packed + transformed_floats(w) + panel->before * survey.pitch;
    _Alignas(64) float some[PIECE_TAPS * PACKED_CHANNELS * MOST_PANEL_WIDTH];
    if (!survey_deficits(&survey, index, w->guard.margin.level))
        return;
    for (int64_t c = 0; c < channels; c += PACKED_CHANNELS) {
        const struct planes taps = {plain + c * panel->width, channels * panel->width};
        const int64_t floats = min64(PACKED_CHANNELS, channels - c) * panel->width;
        for (int i = 0; i < tiling->parts * tiling->phases; i++) {
            const struct piece piece = {i % tiling->parts, i / tiling->parts};
            float *to = args->packed + piece.phase * tiling->planes * weight_plane(w) +
                        panel->before * w->depth + (piece.part * channels + c) * panel->width;
            tiling->kind->filter(take_piece(w, taps, floats, piece, some),
                                 (struct planes){to, weight_plane(w)}, floats);
        }
    }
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
    call->host->parallel_for(call, w->panels.count, transform_panel, &args);
    survey_conclude(&survey);
    return OPD_OK;
}

opd_status winograd_request_packing(const struct winograd *w, opd_setup *setup)
{
    const struct layer *l = &w->layer;
    char order[64];
    snprintf(order, sizeof order, "planes of F(%d, %d) at stride %d", w->tiling.kind->tile,
             w->tiling.kind->kernel, (int)max64(l->p.stride[OPD_H], l->p.stride[OPD_W]));
    return panels_request_packing(l, setup, OPD_CONV_FILTER, order,
                                  transformed_floats(w) + plain_floats(w) +
                                      survey_floats(l, &w->panels, w->tiling.phases),
                                  pack);
}
