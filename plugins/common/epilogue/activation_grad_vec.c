#include "activation_grad.h"

#include "../simd/stored.h"
#include "../simd/vec_math.h"

struct gradient_row {
    void *out;
    const void *input, *gradient;
    float alpha, beta;
    bool is_short;
};

SPECIALIZED void gradient_vector(struct gradient_row row, int64_t at, int lanes,
                                 opd_activation kind)
{
    const vec x = stored_load(row.input, at, lanes, row.is_short),
              gradient = stored_load(row.gradient, at, lanes, row.is_short);
    stored_store(row.out, at, vec_activation_gradient(x, gradient, kind, row.alpha, row.beta),
                 lanes, row.is_short);
}

SPECIALIZED void gradient_vectors(struct gradient_row row, int64_t length, opd_activation kind)
{
    const int rest = (int)(length % LANES);
    for (int64_t at = 0; at < length - rest; at += LANES)
        gradient_vector(row, at, LANES, kind);
    if (rest)
        gradient_vector(row, length - rest, rest, kind);
}

static void run(float *out, const float *input, const float *gradient, int64_t length,
                const opd_activation_params *activation)
{
    const struct gradient_row row = {
        out, input, gradient, (float)activation->alpha, (float)activation->beta, false};
    WITH_ACTIVATION(activation->kind, gradient_vectors, row, length)
}

static void run_short(void *out, const void *input, const void *gradient, int64_t length,
                      const opd_activation_params *activation)
{
    const struct gradient_row row = {
        out, input, gradient, (float)activation->alpha, (float)activation->beta, true};
    WITH_ACTIVATION(activation->kind, gradient_vectors, row, length)
}

const struct activation_grad ISA_SYMBOL(activation_grad_f32) = {
    run, LANES == LINE_FLOATS ? run_short : NULL};
