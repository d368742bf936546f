#include "allowance.h"

#include <float.h>

struct arithmetic arithmetic_of(opd_dtype dtype, opd_accuracy accuracy, bool keeps_nan)
{
    struct arithmetic a = {1e-3, 2e-5, 0x1p-110, FLT_MIN, FLT_MAX, 0x1p24, false, keeps_nan};
    if (dtype == OPD_F16 || accuracy == OPD_ACCURACY_HALF)
        return (struct arithmetic){4e-3, 4e-3, 0x1p-14, 0x1p-14, 65504, 0x1p11, true, keeps_nan};
    if (dtype == OPD_BF16 || accuracy == OPD_ACCURACY_BF16) {
        a.share = 2e-2;
        a.is_coarse = true;
    }
    if (dtype == OPD_BF16) {
        a.rounding = 0x1p-7;
        a.largest = 0x1.fep127;
        a.whole = 0x1p8;
    }
    return a;
}
