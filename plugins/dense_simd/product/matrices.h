/* The right-hand side of a matrix product: any number of matrices, each packed as a 1x1 filter. */
#pragma once

#include "multiply.h"
#include "operands.h"

struct matrices {
    struct layer layer;
    struct panels panels;
    int64_t count;
    struct run *runs; /* In terms. */
    int64_t run_count;
};

struct matrices matrices_of(const opd_setup *setup, int slot);
/* `packer` is to call matrices_pack. */
opd_status matrices_prepare(struct matrices *m, opd_setup *setup, int slot, opd_packer *packer);
void matrices_pack(const struct matrices *m, const opd_call *call, const opd_desc *desc,
                   const void *source, void *packed);

static inline int64_t matrix_floats(const struct matrices *m)
{
    return packed_floats(&m->layer, &m->panels);
}

/* The packed matrix of input `slot` that goes with the output's number `matrix`. */
static inline const float *matrix_for(const struct matrices *m, const opd_call *call, int slot,
                                      int64_t matrix)
{
    return (const float *)call->inputs[slot] +
           offset_in(call->setup->inputs[slot], NULL, call->setup->outputs[0], 2, matrix) *
               matrix_floats(m);
}

/* These two are for the kernels of the operator `matmul`. */
void matmul_settle_layouts(opd_setup *setup);
struct fusion matmul_fusion(const struct layer *layer, const opd_call *call);
