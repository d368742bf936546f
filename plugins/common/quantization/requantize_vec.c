#include "requantize.h"

#include "../epilogue/epilogue.h"
#include "../simd/vec.h"

/* Integers travel as the bits of floats. They add as unsigned, which wraps without harm. */
SPECIALIZED void sum_vector(const struct requantization *b, int64_t at, int64_t channel, int lanes)
{
    const float *pixel = (const float *)b->sums + (b->first + at - channel) * b->slices;
    uvec sum = b->bias ? (uvec)vec_load_some((const float *)b->bias + channel, lanes) : (uvec){0};
    if (b->zero_point)
        sum -= (uint32_t)b->zero_point *
               (uvec)vec_load_some((const float *)b->filter_sums + channel, lanes);
    for (int part = 0; part < b->parts; part++)
        for (int64_t slice = 0; slice < b->slices; slice++)
            sum += (uvec)vec_load_some(
                pixel + part * b->part_stride + slice * b->channels + channel, lanes);
    if (b->scales)
        vec_store_some(b->reals + at,
                       __builtin_convertvector((ivec)sum, vec) *
                           vec_load_some(b->scales + channel, lanes),
                       lanes);
    else
        vec_store_some((float *)b->output + b->first + at, (vec)sum, lanes);
}

static void sum_parts(struct requantization b)
{
    const int rest = (int)(b.channels % LANES);
    for (int64_t row = 0; row < b.rows * b.channels; row += b.channels) {
        for (int64_t c = 0; c < b.channels - rest; c += LANES)
            sum_vector(&b, row + c, c, LANES);
        if (rest)
            sum_vector(&b, row + b.channels - rest, b.channels - rest, rest);
    }
}

/* An s8 is a u8 with its top bit flipped, less 128. */
static int flip_of(const opd_desc *desc)
{
    return desc->dtype == OPD_S8 ? 0x80 : 0;
}

static void add_residual(const struct requantization *b, float *restrict reals, int64_t count)
{
    const opd_desc *desc = b->residual_desc;
    const float weight = (float)(b->residual_weight * opd_scale(desc, 0));
    const int flip = flip_of(desc), zero = opd_zero_point(desc, 0) + flip;
    if (desc->dtype == OPD_F32) {
        const float *restrict floats = (const float *)b->residual + b->first;
        for (int64_t i = 0; i < count; i++)
            reals[i] += weight * (floats[i] - (float)zero);
        return;
    }
    const uint8_t *restrict bytes = (const uint8_t *)b->residual + b->first;
    for (int64_t i = 0; i < count; i++)
        reals[i] += weight * (float)((bytes[i] ^ flip) - zero);
}

/* Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves it in the low bits. */
SPECIALIZED void round_vector(float *reals, int lanes, float inverse, float low)
{
    vec_store_some(
        reals, vec_clamp(vec_load_some(reals, lanes) * inverse, low, low + UINT8_MAX) + 0x1.8p23F,
        lanes);
}

static void quantize(const struct requantization *b, float *restrict reals, int64_t count)
{
    const int zero = opd_zero_point(b->output_desc, 0), rest = (int)(count % LANES);
    const float inverse = (float)(1 / opd_scale(b->output_desc, 0)),
                low = (float)(-flip_of(b->output_desc) - zero);
    for (int64_t i = 0; i < count - rest; i += LANES)
        round_vector(reals + i, LANES, inverse, low);
    if (rest)
        round_vector(reals + count - rest, rest, inverse, low);
    uint8_t *restrict bytes = (uint8_t *)b->output + b->first;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, reals + i, sizeof bits);
        bytes[i] = (uint8_t)(bits + (uint32_t)zero);
    }
}

static void run(const struct requantization *block)
{
    struct requantization b = *block;
    const opd_dtype dtype = b.output_desc->dtype;
    const int64_t count = b.rows * b.channels;
    b.scales = dtype == OPD_S32 ? NULL : b.scales;
    sum_parts(b);
    if (b.residual)
        add_residual(&b, b.reals, count);
    if (dtype == OPD_F32 || b.activation->kind != OPD_IDENTITY)
        ISA_SYMBOL(epilogue_f32)
            .run(&(struct epilogue_block){1, count,
                                          dtype == OPD_F32 ? (float *)b.output + b.first : b.reals,
                                          b.reals, .activation = b.activation});
    if (dtype == OPD_U8 || dtype == OPD_S8)
        quantize(&b, b.reals, count);
}

const struct requantizer ISA_SYMBOL(requantizer) = {run};
