/* The activations and their gradients, by their definitions. */
#include "reference.h"

#include <math.h>

/* If the bounds cross, the upper one wins, as in PyTorch and ONNX. */
static double clip(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

double activate(const opd_activation_params *activation, double x)
{
    const double alpha = activation->alpha, beta = activation->beta;
    switch (activation->kind) {
    case OPD_IDENTITY:
        break;
    case OPD_RELU:
        return x < 0 ? 0 : x;
    case OPD_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case OPD_RELU6:
        return clip(x, 0, 6);
    case OPD_CLIP:
        return clip(x, alpha, beta);
    case OPD_SIGMOID:
        return sigmoid(x);
    case OPD_TANH:
        return tanh(x);
    case OPD_ELU:
        return x < 0 ? alpha * expm1(x) : x;
    case OPD_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    case OPD_GELU_TANH: /* (1 + tanh(u)) / 2, without its cancellation. */
        return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    case OPD_SWISH:
        return x * sigmoid(x);
    case OPD_HARD_SIGMOID:
        return clip(alpha * x + beta, 0, 1);
    case OPD_HARD_SWISH:
        return x * clip(x + 3, 0, 6) / 6;
    }
    return x;
}

static double sigmoid_slope(double x)
{
    return sigmoid(x) * sigmoid(-x);
}

double activation_gradient(const opd_activation_params *activation, double x, double gradient)
{
    const double alpha = activation->alpha, beta = activation->beta, c = 2 * sqrt(2 / M_PI);
    const double u = c * (x + 0.044715 * x * x * x), u_slope = c * (1 + 3 * 0.044715 * x * x);
    switch (activation->kind) {
    case OPD_IDENTITY:
        break;
    case OPD_RELU:
        return x <= 0 ? 0 : gradient;
    case OPD_LEAKY_RELU:
        return x <= 0 ? alpha * gradient : gradient;
    case OPD_RELU6:
        return x <= 0 || x >= 6 ? 0 : gradient;
    case OPD_CLIP:
        return x <= alpha || x >= beta ? 0 : gradient;
    case OPD_SIGMOID:
        return gradient * sigmoid_slope(x);
    case OPD_TANH:
        return gradient / (cosh(x) * cosh(x));
    case OPD_ELU:
        return x <= 0 ? gradient * alpha * exp(x) : gradient;
    case OPD_GELU:
        return gradient * (erfc(-x / sqrt(2)) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI));
    case OPD_GELU_TANH:
        return gradient * (sigmoid(u) + x * sigmoid_slope(u) * u_slope);
    case OPD_SWISH:
        return gradient * (sigmoid(x) + x * sigmoid_slope(x));
    case OPD_HARD_SIGMOID:
        return alpha * x + beta <= 0 || alpha * x + beta >= 1 ? 0 : alpha * gradient;
    case OPD_HARD_SWISH:
        return x <= -3 ? 0 : x >= 3 ? gradient : gradient * (x / 3 + 0.5);
    }
    return gradient;
}
