/* A convolution as this backend's kernels see it, whatever the operator and the pass. */
#pragma once

#include "../common/simd/blocking.h"
#include "../common/util.h"
#include "bf16/tile.h"

/* A tensor's strides, in floats. An axis that it lacks has a stride of 0. */
struct strides {
    ptrdiff_t image, channel, axis[OPD_AXES];
};

/* Which algorithm a convolution kernel uses. The kernel's `user` points to one of these. */
struct method {
    const char *name;
    int winograd_tile; /* The side of a tile of outputs; 0 for direct convolution. */
    bool transposed;   /* The kernel's operator is a transposed convolution. */
    bool polyphase;    /* It splits a strided layer into phases, and takes no stride of 1. */
};

static inline const struct method *method_of(const opd_setup *setup)
{
    return setup->kernel->user;
}

/* A data gradient is a transposed convolution from output_grad to input_grad. A filter gradient
 * has the forward geometry, and reads `out`. */
struct layer {
    opd_conv_params p;
    bool transposed, to_filter;
    int in_slot;
    int64_t group_in, group_out, taps;
    struct strides in, out;
    opd_isa isa;
    const struct tile_kernels *tiles;
    const struct bf16_kernels *bf16; /* NULL, unless the kernel works in bf16. */
    struct blocking blocking;
    int threads;
};

/* How many 32-bit operands hold this many terms of a sum: in bf16, each holds two. */
static inline int64_t layer_units(const struct layer *layer, int64_t terms)
{
    return layer->bf16 ? ceil_div(terms, 2) : terms;
}

static inline const char *layer_code(const struct layer *layer)
{
    return layer->bf16 ? layer->bf16->name : layer->tiles->name;
}

/* Computes a product, and then applies its activation. */
static inline void layer_multiply(const struct layer *layer, const struct product *product)
{
    (layer->bf16 ? layer->bf16->multiply : layer->tiles->multiply)(product);
    layer->tiles->activate(product);
}

/* Sets the layer's instruction set, microkernels and blocking. */
void layer_pick_code(struct layer *layer, const opd_setup *setup);

/* For `query`: asks for layouts in which a pixel's channels are neighbours. Views that have that
 * stay as they are, and with `planar_input` so does any input. */
void layer_settle_layouts(opd_setup *setup, bool planar_input);
struct layer layer_of(const opd_setup *setup);

/* The multiply-adds of the plain algorithm. */
double layer_products(const struct layer *layer);
/* The share of those multiply-adds that do not fall on padding. */
double layer_taps_inside(const struct layer *layer);
/* The share of a vector's lanes that a group's outputs fill. */
double layer_lane_use(const struct layer *layer);
/* Whether its groups are narrow: several whole ones fill a vector, of input and output alike. */
bool layer_is_narrow(const struct layer *layer);
/* A layer of narrow groups, with each vector of them counted as one group and so as one panel. */
struct layer layer_by_vectors(const struct layer *layer);

/* The layer with strides that make each output pixel's offset its number. */
struct layer layer_numbering_outputs(const struct layer *layer);

struct fusion fusion_of(const opd_activation_params *activation, const float *bias,
                        const float *residual, double residual_weight);
/* A forward pass's bias, residual and activation. A data pass has none. */
struct fusion layer_fusion(const struct layer *layer, const opd_call *call);
