#include "random.h"

#include <stdlib.h>

static unsigned short state[3];

/* OPDOCK_TEST_SEED gives the whole suite other problems. */
__attribute__((constructor)) static void seed(void)
{
    const char *text = getenv("OPDOCK_TEST_SEED");
    const long value = text ? strtol(text, NULL, 10) : 1;
    state[0] = 0x330e;
    state[1] = (unsigned short)value;
    state[2] = (unsigned short)(value >> 16);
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
