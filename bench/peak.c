/* Prints the machine's f32 multiply-add peak in GFLOP/s, on OMP_NUM_THREADS threads. */
#include "timing.h"

#include <omp.h>
#include <stdio.h>
#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

/* Enough independent sums to hide the latency of every FMA unit, and few enough for the registers.
 */
enum { CHAINS = 12, ROUNDS = 200000 };

static volatile float sink = 0.5F;

#define DEFINE_SPIN(name, lanes)                                                \
    static void name(void)                                                      \
    {                                                                           \
        typedef float vector __attribute__((vector_size(4 * (lanes))));         \
        const vector factor = sink - (vector){0};                               \
        vector sums[CHAINS];                                                    \
        for (int i = 0; i < CHAINS; i++)                                        \
            sums[i] = factor * (float)i;                                        \
        for (int round = 0; round < ROUNDS; round++) {                          \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = \
                sums[i] * factor + factor;                                      \
        }                                                                       \
        for (int i = 0; i < CHAINS; i++)                                        \
            if (sums[i][0] < 0)                                                 \
                sink = sums[i][(lanes)-1];                                      \
    }

DEFINE_SPIN(spin_4, 4)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) DEFINE_SPIN(spin_8, 8) __attribute__((target("avx512f")))
DEFINE_SPIN(spin_16, 16)
#endif

    static void (*spin)(void) = spin_4;

static void spin_everywhere(void *unused)
{
    (void)unused;
#pragma omp parallel
    spin();
}

int main(void)
{
    int lanes = 4;
#ifdef __x86_64__
    if (CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA)) {
        lanes = CPU_FEATURE_ACTIVE(AVX512F) ? 16 : 8;
        spin = lanes == 16 ? spin_16 : spin_8;
    }
#endif
    const double flops = 2.0 * lanes * CHAINS * ROUNDS * omp_get_max_threads();
    printf("%.1f\n", flops / time_calls(spin_everywhere, NULL, 0.5).min * 1e-9);
    return 0;
}
