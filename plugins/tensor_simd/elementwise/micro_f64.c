/* Doubles get threads and contiguous rows, and no vectors. */
#include "../micro.h"

#include "../../common/epilogue/activation.h"

static void sum(void *out, int64_t length, const struct term *terms, int count)
{
    for (int64_t at = 0; at < length; at++) {
        double total = -0.0;
        for (const struct term *term = terms; term < terms + count; term++)
            total += term->scale * ((const double *)term->values)[term->constant ? 0 : at];
        ((double *)out)[at] = total;
    }
}

static void activation_grad(void *out, int64_t length, const struct term *terms,
                            const opd_activation_params *activation)
{
    const double *input = terms[OPD_GRAD_INPUT].values,
                 *gradient = terms[OPD_GRAD_OUTPUT_GRAD].values;
    for (int64_t at = 0; at < length; at++)
        ((double *)out)[at] = activation_gradient(activation, input[at], gradient[at]);
}

const struct tensor_micro tensor_micro_f64 = {"f64", sum, activation_grad};
