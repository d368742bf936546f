/* Direct convolution, for a faster kernel to fall back on where it cannot vouch for its results. */
#pragma once

#include <opdock/plugin.h>

struct direct;

/* Plans it, and sets the setup's worker_scratch_bytes. The caller packs the weights into panels.
 * `like` is NULL, or such a plan for other sizes that outlives this one. */
opd_status direct_prepare_fallback(opd_setup *setup, const struct direct *like,
                                   struct direct **plan);
/* Computes the output pixels for which `is_wanted` has 1, by number, or with NULL all of them. */
void direct_run(const struct direct *d, const opd_call *call, const float *weights,
                const uint8_t *is_wanted);
