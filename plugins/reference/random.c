#include "reference.h"

#include <math.h>

/* The constants are SplitMix64's (Steele, Lea and Flood, 2014). */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static opd_status run_random(const opd_call *call)
{
    const opd_random_params *p = call->params;
    uint64_t state = mix((uint64_t)read_integer(call, 0, 0));
    state = mix(mix(state + (uint64_t)read_integer(call, 0, 1)) + (uint64_t)p->stream);
    for (int64_t i = 0; i < call->setup->outputs[0]->dims[0]; i++) {
        const uint64_t bits = mix(state += UINT64_C(0x9e3779b97f4a7c15));
        const double u = ldexp((double)(bits >> 40), -24),
                     v = ldexp((double)(bits << 24 >> 40), -24);
        write_element(call, i,
                      p->distribution == OPD_UNIFORM ? u
                                                     : sqrt(-2 * log(1 - u)) * cos(2 * M_PI * v));
    }
    return OPD_OK;
}

const struct entry random_list[] = {
    {"random", OPD_DTYPE_BIT(OPD_S64), OPD_FEATURE_FUNCTIONS_TO(OPD_NORMAL), .execute = run_random},
    {0}};
