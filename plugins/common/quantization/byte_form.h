/* How a tensor of u8 or s8 stores real numbers. Kernels compute as if it were u8: an s8 with its
 * top bit flipped is a u8 that is larger by 128. */
#pragma once

#include "../epilogue/activation.h"
#include "../util.h"

#include <math.h>

#define BYTE_DTYPES (OPD_DTYPE_BIT(OPD_U8) | OPD_DTYPE_BIT(OPD_S8))

struct byte_form {
    float scale;
    int flip;                  /* 0x80 for s8. */
    int zero_point, low, high; /* As u8. The last two are the range of an output. */
};

static inline struct byte_form byte_form_of(const opd_desc *desc)
{
    const int flip = desc->dtype == OPD_S8 ? 0x80 : 0;
    return (struct byte_form){(float)opd_scale(desc, 0), flip, opd_zero_point(desc, 0) + flip, 0,
                              UINT8_MAX};
}

static inline int byte_nearest(const struct byte_form *form, float real)
{
    return (int)fminf(fmaxf(nearbyintf(real / form->scale) + (float)form->zero_point, 0),
                      UINT8_MAX);
}

/* Tightens the range so that it does the activation's work. False if no range would. */
static inline bool byte_form_clamp(struct byte_form *form, const opd_activation_params *activation)
{
    float low = 0, high = 0;
    if (!activation_as_clamp(activation, &low, &high))
        return false;
    form->high = byte_nearest(form, high);
    form->low = (int)min64(byte_nearest(form, low), form->high);
    return true;
}
