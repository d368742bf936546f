#include "micro.h"

#include "../common/vec_math.h"

struct float_term {
    const float *values;
    float scale;
    bool constant;
};

SPECIALIZED void sum_vector(float *out, const struct float_term *terms, int count, int64_t at,
                            int lanes)
{
    vec sum = vec_splat(-0.0F);
    for (const struct float_term *term = terms; term < terms + count; term++) {
        const vec x =
            term->constant ? vec_splat(term->values[0]) : vec_load_some(term->values + at, lanes);
        sum = vec_fma(vec_splat(term->scale), x, sum);
    }
    vec_store_some(out + at, sum, lanes);
}

static void sum(void *out, int64_t length, const struct term *terms, int count)
{
    struct float_term floats[OPD_MAX_SLOTS];
    for (int i = 0; i < count; i++)
        floats[i] = (struct float_term){terms[i].values, (float)terms[i].scale, terms[i].constant};
    const int rest = (int)(length % LANES);
    for (int64_t at = 0; at < length - rest; at += LANES)
        sum_vector(out, floats, count, at, LANES);
    if (rest)
        sum_vector(out, floats, count, length - rest, rest);
}

struct gradient_row {
    float *out;
    const float *input, *gradient;
    float alpha, beta;
};

SPECIALIZED void gradient_vector(struct gradient_row row, int64_t at, int lanes,
                                 opd_activation kind)
{
    const vec x = vec_load_some(row.input + at, lanes),
              gradient = vec_load_some(row.gradient + at, lanes);
    vec_store_some(row.out + at, vec_activation_gradient(x, gradient, kind, row.alpha, row.beta),
                   lanes);
}

SPECIALIZED void gradient_vectors(struct gradient_row row, int64_t length, opd_activation kind)
{
    const int rest = (int)(length % LANES);
    for (int64_t at = 0; at < length - rest; at += LANES)
        gradient_vector(row, at, LANES, kind);
    if (rest)
        gradient_vector(row, length - rest, rest, kind);
}

static void activation_grad(void *out, int64_t length, const struct term *terms,
                            const opd_activation_params *activation)
{
    const struct gradient_row row = {out, terms[OPD_GRAD_INPUT].values,
                                     terms[OPD_GRAD_OUTPUT_GRAD].values, (float)activation->alpha,
                                     (float)activation->beta};
    WITH_ACTIVATION(activation->kind, gradient_vectors, row, length)
}

const struct tensor_micro ISA_SYMBOL(tensor_micro) = {VEC_NAME, sum, activation_grad};
