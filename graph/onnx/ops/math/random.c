/* Noise. Each node has a stream of its own, which its `seed` attribute moves. */
#include "../../importer.h"

#include <string.h>

static struct value *noise(struct site *s)
{
    struct graph *g = s->g;
    const struct ints dims = ints_attr(s, "shape");
    const opd_desc like = s->in[0] ? s->in[0]->desc : desc_new(OPD_F32, dims.count, dims.at);
    const opd_dtype dtype = has_attr(s, "dtype") ? dtype_of(int_attr(s, "dtype", 0)) : like.dtype;
    if (!opd_is_float(dtype))
        refuse("its result would be %s, but must be a float", opd_dtype_name(dtype));
    const float seed = (float)float_attr(s, "seed", 0);
    uint32_t seed_bits = 0;
    memcpy(&seed_bits, &seed, sizeof seed_bits);
    struct node *node = node_of(g, "random", g->noise_key);
    set_int(g, node, "count", opd_element_count(&like));
    set_text(g, node, "distribution", s->ours);
    set_int(g, node, "stream", (int64_t)seed_bits << 24 ^ g->noise_streams++);
    struct value *x =
        node_emit(g, node, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, opd_element_count(&like)));
    x = reshape(g, cast(g, x, dtype == OPD_F64 ? OPD_F64 : OPD_F32), like.rank, like.dims);
    const bool is_normal = strcmp(s->ours, "normal") == 0;
    const double shift = float_attr(s, is_normal ? "mean" : "low", 0);
    const double scale = is_normal ? float_attr(s, "scale", 1) : float_attr(s, "high", 1) - shift;
    if (scale == 1 && shift == 0)
        return x;
    return binary_with_bias(g, "mul", x, constant_scalar(g, x->desc.dtype, scale),
                            constant_scalar(g, x->desc.dtype, shift));
}

const struct importer random_importers[] = {
    {"RandomNormal", noise, 0, 0, "dtype mean scale seed shape", "normal", .kind = RANDOM_NODE},
    {"RandomNormalLike", noise, 1, 1, "dtype mean scale seed", "normal", .kind = RANDOM_NODE},
    {"RandomUniform", noise, 0, 0, "dtype high low seed shape", "uniform", .kind = RANDOM_NODE},
    {"RandomUniformLike", noise, 1, 1, "dtype high low seed", "uniform", .kind = RANDOM_NODE},
    {0}};
