#include "activation.h"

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
