#include "sweeps.h"

#include <stdatomic.h>
#include <string.h>

struct sweep {
    const opd_call *call;
    int64_t count;
    span_task *task;
    const void *arg;
};

static void run_span(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct sweep *s = arg;
    const int64_t begin = index * TASK_ELEMENTS;
    s->task(s->call, s->arg, (struct range){begin, min64(s->count, begin + TASK_ELEMENTS)});
}

void sweep(const opd_call *call, int64_t count, span_task *task, const void *arg)
{
    call->host->parallel_for(call, ceil_div(count, TASK_ELEMENTS), run_span,
                             &(struct sweep){call, count, task, arg});
}

/* It has no early exit, so that the compiler vectorizes it. */
bool span_has_extremes(const float *values, struct range span)
{
    enum { BELOW_FLT_MAX = 0x7f7ffffe };
    int32_t found = 0;
#pragma GCC unroll 4
    for (int64_t i = span.begin; i < span.end; i++) {
        int32_t bits = 0;
        memcpy(&bits, values + i, sizeof bits);
        found |= -((bits & INT32_MAX) > BELOW_FLT_MAX);
    }
    return found;
}

struct search {
    const float *values;
    atomic_bool *found;
};

static void search_span(const opd_call *call, const void *arg, struct range span)
{
    (void)call;
    const struct search *search = arg;
    if (!*search->found && span_has_extremes(search->values, span))
        *search->found = true;
}

bool has_extremes(const opd_call *call, const float *values, int64_t count)
{
    atomic_bool found = false;
    sweep(call, count, search_span, &(struct search){values, &found});
    return found;
}

struct clearing {
    const struct image *image;
    float *values;
};

static void clear_span(const opd_call *call, const void *arg, struct range pixels)
{
    (void)call;
    const struct clearing *c = arg;
    const struct image *image = c->image;
    const size_t empty = (size_t)(image->lanes - image->channels % image->lanes);
    for (int64_t i = pixels.begin; i < pixels.end; i++)
        memset(c->values + image_at(image, i / image->pixels, image->channels, i % image->pixels),
               0, empty * sizeof(float));
}

void clear_empty_lanes(const opd_call *call, const struct image *image, float *values)
{
    if (image->channels % image->lanes)
        sweep(call, image->batch * image->pixels, clear_span, &(struct clearing){image, values});
}
