/* Gives a tile's sums a register each. Otherwise GCC may copy every one of them in each turn of the
 * loop, which then has half as many instructions again. */
#pragma once

#include "vec.h"

/* Sum number `index`, which is a constant, after a term has been added to it. */
SPECIALIZED vec pinned(vec sum, int index)
{
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    /* clang-format off */
#define PIN(n) if (VEC_REGISTERS - 1 - index == (n)) { \
        register vec own __asm__("xmm" #n) = sum; __asm__("" : "+v"(own)); return own; }
    PIN(4) PIN(5) PIN(6) PIN(7) PIN(8) PIN(9) PIN(10) PIN(11) PIN(12) PIN(13) PIN(14) PIN(15)
#if defined(VEC_AVX512)
    PIN(16) PIN(17) PIN(18) PIN(19) PIN(20) PIN(21) PIN(22) PIN(23)
    PIN(24) PIN(25) PIN(26) PIN(27) PIN(28) PIN(29) PIN(30) PIN(31)
#endif
    /* clang-format on */
#endif
                (void) index;
    return sum;
}
