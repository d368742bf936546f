#include "../micro.h"

#include "../../common/epilogue/activation_grad.h"
#include "../../common/simd/vec_math.h"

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

static void activation_grad(void *out, int64_t length, const struct term *terms,
                            const opd_activation_params *activation)
{
    const struct activation_grad *gradient = &ISA_SYMBOL(activation_grad_f32);
    gradient->run(out, terms[OPD_GRAD_INPUT].values, terms[OPD_GRAD_OUTPUT_GRAD].values, length,
                  activation);
}

const struct tensor_micro ISA_SYMBOL(tensor_micro) = {VEC_NAME, sum, activation_grad};
