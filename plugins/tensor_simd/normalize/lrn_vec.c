#include "../elementwise/unary.h"
#include "../micro.h"

SPECIALIZED void square_vector(float *squares, const float *in, int lanes)
{
    const vec x = vec_load_some(in, lanes);
    vec_store_some(squares, x * x, lanes);
}

/* Nearly every network has a beta of 3/4, which two roots give. */
SPECIALIZED void scale_vector(const struct lrn_rows *r, const float *window, int64_t at, int lanes)
{
    vec sum = {0};
    for (int64_t i = 0; i <= r->below + r->above; i++)
        sum += vec_load_some(window + i, lanes);
    const vec base = vec_fma(sum, vec_splat(r->factor), vec_splat(r->k));
    const vec x = vec_load_some(r->in + at, lanes), root = vec_sqrt(base);
    vec_store_some(r->out + at,
                   r->beta == 0.75F ? x / (root * vec_sqrt(root))
                                    : x * vec_exp(-r->beta * vec_log(base)),
                   lanes);
}

/* All the squares come first: a load that straddles two recent stores would wait for them. */
static void run(const struct lrn_rows *rows)
{
    const struct lrn_rows r = *rows;
    const int rest = (int)(r.channels % LANES);
    const int64_t pitch = r.below + r.channels + r.above, whole = r.channels - rest;
    memset(r.squares, 0, (size_t)(r.pixels * pitch) * sizeof(float));
    for (int64_t pixel = 0; pixel < r.pixels; pixel++) {
        float *squares = r.squares + pixel * pitch + r.below;
        const float *in = r.in + pixel * r.channels;
        for (int64_t c = 0; c < whole; c += LANES)
            square_vector(squares + c, in + c, LANES);
        if (rest)
            square_vector(squares + whole, in + whole, rest);
    }
    for (int64_t pixel = 0; pixel < r.pixels; pixel++) {
        const float *squares = r.squares + pixel * pitch;
        for (int64_t c = 0; c < whole; c += LANES)
            scale_vector(&r, squares + c, pixel * r.channels + c, LANES);
        if (rest)
            scale_vector(&r, squares + whole, pixel * r.channels + whole, rest);
    }
}

const struct lrn_kernels ISA_SYMBOL(lrn_kernels) = {run};
