/* What the processor's bf16 instructions are good for. */
#ifndef COMMON_BF16_H
#define COMMON_BF16_H

#include "isa.h"
#include "util.h"

static inline bool rounds_to_bf16(const opd_setup *setup)
{
    return setup->kernel->accuracy == OPD_ACCURACY_BF16;
}

/* NULL if vectors multiply faster in bf16. A Zen has twice its f32 rate. Intel's cores start one
 * such product where they start two FMAs, or fewer. */
static inline const char *why_bf16_vectors_are_slow(const opd_backend *backend)
{
    if (!CPU_HAS(backend, OPD_CPU_AVX512_BF16))
        return "this processor has no bf16 product, or the ini file's isa leaves it out";
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd"))
        return NULL;
#endif
    return "this processor's bf16 vector product is no faster than its f32 one";
}

/* The 2-D layers that mkldnn takes in bf16. Outside these, oneDNN 2.6 and 3.x give wrong sums or
 * read scratch that they have not written: for odd channels, for a map narrower than the filter,
 * and in 3-D. With AMX, their int8 twins fail where the stride skips pixels. */
static inline bool bf16_suits_onednn(const opd_conv_params *p)
{
    bool suits = p->groups == 1 && p->in_channels % 16 == 0 && p->out_channels % 16 == 0;
    for (int a = OPD_H; a <= OPD_W; a++) {
        const int64_t reach = (p->kernel[a] - 1) * p->dilation[a] + 1;
        suits &= p->stride[a] <= p->kernel[a] && p->in[a] >= reach &&
                 max64(p->pad_before[a], p->pad_after[a]) <= reach / 2;
    }
    return suits;
}

/* AMX multiplies tiles of 16 by 32 by 16, and its sums go through memory. So a product needs
 * whole tiles and some depth to gain. */
static inline bool bf16_suits_amx(const opd_setup *setup, int64_t rows, int64_t depth,
                                  int64_t columns)
{
    return setup->key->precision == OPD_BF16 && CPU_HAS(setup->backend, OPD_CPU_AMX) &&
           rows >= 32 && depth >= 64 && columns >= 64;
}

#endif
