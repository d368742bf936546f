/* Sweeps a depthwise filter over an image: the whole of the forward pass, and the data pass too.
 * The microkernels add a per-channel bias and clamp. For anything else they write a tile to
 * scratch, and a finisher takes it from there to the output. */
#pragma once

#include "schedule.h"
#include "stage.h"

/* Some neighbouring pixels of a row. Offsets and strides count elements. */
struct finished_tile {
    const float *values;
    ptrdiff_t stride;
    int64_t pixels, channels;
    ptrdiff_t at, out_stride; /* In the output. */
};

struct sweep {
    /* For the caller to set before sweep_prepare: */
    opd_conv_params p;
    ptrdiff_t out_first, out_image, out_row, out_column;
    void (*finish)(const opd_call *call, const struct finished_tile *tile); /* Or NULL. */
    bool keeps_channels_whole; /* Each tile has all the channels. */
    bool adds_bias;            /* The microkernels add the call's bias. */
    bool short_in, short_out;  /* Those in bf16. */
    struct strip strip;        /* What all strips have in common. The caller sets the ending. */

    struct schedule schedule;
    int64_t lanes;
    const struct stager *stager; /* NULL if the kernels read the input itself. */
    size_t tile_bytes;           /* At the start of scratch, before the staged input. */
};

/* Whether the channels are too few to fill a vector. Such a sweep needs a finisher, and cannot add
 * the bias itself. */
static inline bool is_under_a_vector(const opd_setup *setup, int64_t channels)
{
    return channels < ISA_PICK(strip_kernels, setup->backend->isa)->lanes;
}

/* Whether the microkernels will read bf16 themselves. Only then can they write it too. */
bool sweep_reads_shorts(const struct sweep *f, const opd_setup *setup);
/* Raises the setup's worker_scratch_bytes to what it needs. */
opd_status sweep_prepare(struct sweep *f, opd_setup *setup);
/* Writes the setup's detail. */
void sweep_describe(const struct sweep *f, opd_setup *setup);

int64_t sweep_filter_floats(const struct sweep *f);
/* `strides` are the source's, from channel to channel, row to row and tap to tap. */
void sweep_pack(const struct sweep *f, const float *source, const int64_t strides[3],
                float *packed);

struct sweep_memory {
    const void *input;
    const float *filter;
    char *scratch;
};
/* Computes some blocks of the call's first output. */
void sweep_run(const struct sweep *f, const opd_call *call, struct sweep_memory memory,
               struct range blocks);
