#include "allowance.h"

#include <float.h>
#include <math.h>

struct arithmetic arithmetic_of(opd_dtype dtype, opd_accuracy accuracy, bool keeps_nan)
{
    struct arithmetic a = {1e-3, 2e-5, 0x1p-110, FLT_MIN, FLT_MAX, 0x1p24, false, keeps_nan};
    const opd_dtype stored = accuracy == OPD_ACCURACY_HALF ? OPD_F16 : dtype;
    if (is_short_float(stored)) {
        a.share = a.rounding = allowed_error("", stored, OPD_ACCURACY_FULL);
        a.largest = dtype_limits(stored).high;
        a.least = ldexp(2, -ilogb(a.largest));
        a.underflow = fmax(a.underflow, a.least);
        a.whole = ldexp(2, fraction_bits(stored));
    }
    if (accuracy == OPD_ACCURACY_BF16 || fraction_bits(stored) <= fraction_bits(OPD_BF16))
        a.share = fmax(2e-2, 2 * a.rounding);
    a.is_coarse = is_short_float(stored) || accuracy == OPD_ACCURACY_BF16;
    return a;
}
