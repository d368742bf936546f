/* Noise. Each node has a stream of its own, which its `seed` attribute moves. */
#include "../../importer.h"

#include <string.h>

static struct value *noise(struct site *s)
{
    struct graph *g = s->g;
    const struct size_list dims = sizes_of(s, 1, "shape");
    const struct shape like = s->in[0] ? s->in[0]->shape : shape_of(OPD_F32, dims.count, dims.at);
    const opd_dtype dtype = has_attr(s, "dtype") ? dtype_of(int_attr(s, "dtype", 0)) : like.dtype;
    if (!opd_is_float(dtype))
        refuse("its result would be %s, but must be a float", opd_dtype_name(dtype));
    const float seed = (float)float_attr(s, "seed", 0);
    uint32_t seed_bits = 0;
    memcpy(&seed_bits, &seed, sizeof seed_bits);
    struct node *node = node_of(g, "random", g->noise_key);
    set_sizes(g, node, "count", 1, SIZES(element_count(&like)));
    set_text(g, node, "distribution", s->ours);
    set_int(g, node, "stream", (int64_t)seed_bits << 24 ^ g->noise_streams++);
    struct value *x = node_emit(g, node, SHAPE(OPD_F32, element_count(&like)));
    x = reshape_like(g, cast(g, x, dtype == OPD_F64 ? OPD_F64 : OPD_F32), &like);
    const bool is_normal = strcmp(s->ours, "normal") == 0;
    const double shift = float_attr(s, is_normal ? "mean" : "low", 0);
    const double scale = is_normal ? float_attr(s, "scale", 1) : float_attr(s, "high", 1) - shift;
    if (scale == 1 && shift == 0)
        return x;
    return binary_with_bias(g, "mul", x, constant_scalar(g, x->shape.dtype, scale),
                            constant_scalar(g, x->shape.dtype, shift));
}

const struct importer random_importers[] = {
    {"RandomNormal", noise, 0, 0, "dtype mean scale seed shape", "normal", .kind = RANDOM_NODE},
    {"RandomNormalLike", noise, 1, 1, "dtype mean scale seed", "normal", .kind = RANDOM_NODE},
    {"RandomUniform", noise, 0, 0, "dtype high low seed shape", "uniform", .kind = RANDOM_NODE},
    {"RandomUniformLike", noise, 1, 1, "dtype high low seed", "uniform", .kind = RANDOM_NODE},
    {0}};
