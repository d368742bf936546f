/* The activations in double. */
#pragma once

#include <opdock/ops.h>

/* NaN gives NaN. */
double activate(const opd_activation_params *activation, double x);
/* `gradient` times the slope at x. At a corner, that is the slope of the flatter side. */
double activation_gradient(const opd_activation_params *activation, double x, double gradient);
/* Whether it is min(max(x, low), high). A bound that it lacks is infinite. */
bool activation_as_clamp(const opd_activation_params *activation, float *low, float *high);
