#include "random.h"

/* The generator is POSIX's rand48. Calling erand48() for it took a twentieth of a check's time. */
static uint64_t state;

/* The bits are mixed, as neighbouring seeds would otherwise start alike. */
void random_seed(long seed)
{
    const uint64_t mixed = (uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15);
    state = (mixed ^ mixed >> 29) >> 16;
}

double uniform(double low, double high)
{
    state = (state * 0x5deece66d + 0xb) & ((UINT64_C(1) << 48) - 1);
    return low + (high - low) * ((double)(int64_t)state * 0x1p-48);
}

int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)uniform(0, (double)(high - low + 1));
}

bool one_in(int64_t n)
{
    return between(1, n) == 1;
}
