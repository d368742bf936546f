/* A convolution's bias pass: the sum of each channel of output_grad. */
#pragma once

#include <opdock/plugin.h>

/* For f32 or f64, compact, with channels first or last. It accumulates, and needs no `prepare`. */
opd_status bias_grad_execute(const opd_call *call);
