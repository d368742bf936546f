/* Our own passes over a tensor of floats, around oneDNN's. */
#pragma once

#include "layouts.h"

/* Shares [0, count) among the threads, in spans that stay in cache. */
typedef void span_task(const opd_call *call, const void *arg, struct range span);
void sweep(const opd_call *call, int64_t count, span_task *task, const void *arg);

/* Whether any is NaN, an infinity or +-FLT_MAX. The first is for use within a task. */
bool span_has_extremes(const float *values, struct range span);
bool has_extremes(const opd_call *call, const float *values, int64_t count);

/* Zeroes the lanes past the last channel, where an activation leaves its value for 0, and a zero
 * weight times an infinite input leaves NaN. */
void clear_empty_lanes(const opd_call *call, const struct image *image, float *values);
