/* Where resize and gather read. */
#ifndef COMMON_LOOKUP_H
#define COMMON_LOOKUP_H

#include "util.h"

#include <inttypes.h>
#include <math.h>

/* An output is input[index], and `fraction` of the way to the next if that is not 0. */
struct sample {
    int64_t index;
    double fraction;
};

static inline struct sample resize_sample(const opd_resize_params *p, int axis, int64_t out,
                                          int64_t in_size)
{
    const double exact =
        ((double)out + p->offset[axis]) * p->numerator[axis] / p->denominator[axis] +
        p->shift[axis];
    const double at = fmin(fmax(exact, 0), (double)(in_size - 1)), fraction = at - floor(at);
    const bool up = p->sampling == OPD_NEAREST_TIES_DOWN ? fraction > 0.5
                    : p->sampling == OPD_NEAREST_TIES_UP ? fraction >= 0.5
                                                         : p->sampling == OPD_ABOVE && fraction > 0;
    return (struct sample){(int64_t)at + up, p->sampling == OPD_LINEAR ? fraction : 0};
}

/* The index at `offset` among gather's, counted from the start. */
static inline opd_status gather_index(const opd_call *call, int64_t offset, int64_t *index)
{
    const int64_t length = ((const opd_gather_params *)call->params)->length;
    const void *indices = call->inputs[OPD_GATHER_INDICES];
    const int64_t given = call->setup->inputs[OPD_GATHER_INDICES]->dtype == OPD_S64
                              ? ((const int64_t *)indices)[offset]
                              : ((const int32_t *)indices)[offset];
    *index = given < 0 ? given + length : given;
    if (*index < 0 || *index >= length)
        return call->host->fail(OPD_INVALID_ARGUMENT,
                                "index %" PRId64 " is outside an axis of size %" PRId64, given,
                                length);
    return OPD_OK;
}

#endif
