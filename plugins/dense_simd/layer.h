/* A convolution as this backend's kernels see it, whatever the operator and the pass. */
#pragma once

#include "../common/simd/blocking.h"
#include "../common/util.h"
#include "cost/constants.h"
#include "product/format.h"

/* A tensor's strides, in floats. An axis that it lacks has a stride of 0. */
struct strides {
    ptrdiff_t image, channel, axis[OPD_AXES];
};

/* Which algorithm and numbers a kernel uses. Its `user` points to one of these, or is NULL for a
 * direct product in f32. */
struct method {
    const char *name;
    int winograd_tile; /* The side of a tile of outputs; 0 for direct convolution. */
    bool transposed;   /* The kernel's operator is a transposed convolution. */
    bool polyphase;    /* It splits a strided layer into phases, and takes no stride of 1. */
    enum number_type type;
};

static inline const struct method *method_of(const opd_setup *setup)
{
    static const struct method plain;
    return setup->kernel->user ? setup->kernel->user : &plain;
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
    const struct tile_kernels *tiles; /* In f32, whatever the format. */
    const struct format *format;
    bool in_is_short; /* Its input is in bf16. */
    ptrdiff_t in_end; /* The offset just past the input's last element. */
    struct blocking blocking;
    const double *costs; /* By enum cost_constant. */

    int threads;
};

/* From one tap to the next in a column of weights. A rounded format can skip a tap, so there each
 * has whole units. */
static inline int64_t layer_tap_terms(const struct layer *l)
{
    return is_rounded(l->format) ? format_units(l->format, l->group_in) * l->format->terms
                                 : l->group_in;
}

static inline int64_t layer_units(const struct layer *l)
{
    return format_units(l->format, l->taps * layer_tap_terms(l));
}

/* The estimated cycles, in the layer's format, to multiply `rows` by `vectors` of columns, and to
 * stage such rows. */
double format_cycles(const struct layer *layer, double rows, double vectors, double units);
double staging_cycles(const struct layer *layer, double rows, double units);

/* Sets the layer's instruction set, microkernels and blocking. */
void layer_pick_code(struct layer *layer, const opd_setup *setup);

/* For `query`: asks for layouts in which a pixel's channels are neighbours. Views that have that
 * stay as they are, and with `planar_input` so does any input. */
void layer_settle_layouts(opd_setup *setup, bool planar_input);
struct layer layer_of(const opd_setup *setup);
/* The same in f32, with the panels of the kernel's own format. */
struct layer layer_in_f32(const opd_setup *setup);

/* The multiply-adds of the plain algorithm. */
double layer_products(const struct layer *layer);
/* The share of those multiply-adds that do not fall on padding. */
double layer_taps_inside(const struct layer *layer);
/* The share of a vector's lanes that a group's outputs fill. */
double layer_lane_use(const struct layer *layer);
/* For `query`: makes the kernel reluctant on a depthwise layer. */
void layer_weigh_lanes(const struct layer *layer, opd_setup *setup);
/* Whether its groups are narrow: several whole ones fill a vector, of input and output alike. */
bool layer_is_narrow(const struct layer *layer);
/* A layer of narrow groups, with each vector of them counted as one group and so as one panel. */
struct layer layer_by_vectors(const struct layer *layer);

/* The layer with strides that make each output pixel's offset its number. */
struct layer layer_numbering_outputs(const struct layer *layer);

struct fusion fusion_of(const opd_activation_params *activation, const float *bias,
                        const float *residual, double residual_weight);
/* Has the fusion write and add tensors of those types. The addend may be NULL. */
void fusion_store_as(struct fusion *fusion, const struct layer *layer, const opd_desc *out,
                     const opd_desc *addend);
/* For the `query` of a kernel with stored_dtypes: asks for f32 in all slots but those where it
 * takes bf16. They are the input's, and the output's and the residual's. */
void settle_types(opd_setup *setup, int input_slot, bool takes_input, bool takes_output);
/* A forward pass's bias, residual and activation. A data pass has none. */
struct fusion layer_fusion(const struct layer *layer, const opd_call *call);

/* Tells the core a forward layer's tasks, and the rows that it reads. Bands are best a multiple of
 * `step` rows. */
void layer_declare(const struct layer *layer, opd_setup *setup, int64_t tasks, int64_t step);
