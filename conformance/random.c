#include "random.h"

#include <stdlib.h>

static unsigned short state[3];

/* The bits are mixed, as neighbouring seeds would otherwise start alike. */
void random_seed(long seed)
{
    const uint64_t mixed = (uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15);
    for (int i = 0; i < 3; i++)
        state[i] = (unsigned short)((mixed ^ mixed >> 29) >> (16 * i + 16));
}

double uniform(double low, double high)
{
    return low + (high - low) * erand48(state);
}

int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)uniform(0, (double)(high - low + 1));
}

bool one_in(int64_t n)
{
    return between(1, n) == 1;
}
