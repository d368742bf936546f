#include "constants.h"

#include "../../common/simd/blocking.h"
#include "../kernels.h"

/* On a Zen 5, in the order of their names. */
static const double fitted_costs[COST_COUNT] = {1.92,  0.454, 14,    72.4,  1.04, 1.34,  2.4,  1,
                                                3.07,  14,    79.7,  16.5,  3,    10.9,  80,   1.05,
                                                1.6,   0.325, 0.357, 0.307, 3.48, 1.73,  2.18, 1170,
                                                0.864, 4.52,  6.75,  6.16,  50.2, 0.994, 42.5};

const double *costs_for(const opd_setup *setup)
{
    const opd_backend *backend = setup->backend;
    if (setup->key->precision != OPD_F32 || setup->features & OPD_FEATURE_PASS(OPD_FILTER_GRAD))
        return estimated_costs;
    if (backend->options[OPTION_COSTS]->count)
        return backend->options[OPTION_COSTS]->floats;
    return backend->isa == OPD_ISA_AVX512 && blocking_of(backend).passes == 1 ? fitted_costs
                                                                              : estimated_costs;
}
