#include "activation.h"

#include <math.h>

/* Most activations are a gate, or x times a gate. */
struct gate {
    double value, slope;
};

static struct gate logistic(double u, double u_slope)
{
    const double small = exp(-fabs(u)), larger_half = 1 / (1 + small);
    return (struct gate){u < 0 ? small * larger_half : larger_half,
                         small * larger_half * larger_half * u_slope};
}

/* Clamps `value`. If the bounds cross, the upper one wins. */
static struct gate ramp(double value, double slope, double low, double high)
{
    if (value >= high || (value <= low && low >= high))
        return (struct gate){high, 0};
    return value <= low ? (struct gate){low, 0} : (struct gate){value, slope};
}

static struct gate times_x(double x, struct gate gate)
{
    return (struct gate){x * gate.value,
                         gate.slope == 0 ? gate.value : gate.value + x * gate.slope};
}

static struct gate evaluate(const opd_activation_params *activation, double x)
{
    const double alpha = activation->alpha, beta = activation->beta;
    const double linear = M_2_SQRTPI * M_SQRT2, square = linear * 0.044715 * x * x;
    switch (activation->kind) {
    case OPD_RELU:
        return x <= 0 ? (struct gate){0, 0} : (struct gate){x, 1};
    case OPD_LEAKY_RELU:
        return times_x(x, (struct gate){x <= 0 ? alpha : 1, 0});
    case OPD_RELU6:
        return ramp(x, 1, 0, 6);
    case OPD_CLIP:
        return ramp(x, 1, alpha, beta);
    case OPD_SIGMOID:
        return logistic(x, 1);
    case OPD_TANH:
        return (struct gate){tanh(x), logistic(2 * x, 4).slope};
    case OPD_ELU:
        return x <= 0 ? (struct gate){alpha * expm1(x), alpha * exp(x)} : (struct gate){x, 1};
    case OPD_GELU:
        return times_x(x,
                       (struct gate){0.5 * erfc(-M_SQRT1_2 * x), linear / 4 * exp(-0.5 * x * x)});
    case OPD_GELU_TANH:
        return times_x(x, logistic(x * (linear + square), linear + 3 * square));
    case OPD_SWISH:
        return times_x(x, logistic(x, 1));
    case OPD_HARD_SIGMOID:
        return ramp(alpha * x + beta, alpha, 0, 1);
    case OPD_HARD_SWISH:
        return times_x(x, ramp((x + 3) / 6, 1.0 / 6, 0, 1));
    default:
        return (struct gate){x, 1};
    }
}

double activate(const opd_activation_params *activation, double x)
{
    return evaluate(activation, x).value;
}

double activation_gradient(const opd_activation_params *activation, double x, double gradient)
{
    const double slope = evaluate(activation, x).slope;
    return slope == 0 ? 0 : slope * gradient;
}

bool activation_as_clamp(const opd_activation_params *activation, float *low, float *high)
{
    const opd_activation kind = activation->kind;
    *low = kind == OPD_CLIP ? (float)activation->alpha : kind == OPD_IDENTITY ? -INFINITY : 0;
    *high = kind == OPD_CLIP ? (float)activation->beta : kind == OPD_RELU6 ? 6 : INFINITY;
    return kind == OPD_IDENTITY || kind == OPD_RELU || kind == OPD_RELU6 || kind == OPD_CLIP;
}
