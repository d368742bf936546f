#include "contract.h"

#include "../judge.h"
#include "hard_values.h"

#include <float.h>
#include <math.h>

static struct arithmetic arithmetic_of(const struct job *job, opd_accuracy accuracy, bool keeps_nan)
{
    struct arithmetic a = {1e-3, 2e-5, 0x1p-110, FLT_MIN, FLT_MAX, 0x1p24, false, keeps_nan};
    opd_dtype stored = accuracy == OPD_ACCURACY_HALF ? OPD_F16 : OPD_F32;
    EACH_OPERAND (o, job)
        if (o->role == OUTPUT && fraction_bits(o->tensor->desc.dtype) < fraction_bits(stored))
            stored = o->tensor->desc.dtype;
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

static bool is_allowed(double got, double expected, double error)
{
    if (isinf(error))
        return true;
    return isnan(expected)   ? isnan(got)
           : isinf(expected) ? got == expected
                             : fabs(got - expected) <= error;
}

static const char *broken_rule(const struct bounds *b, int64_t i, double got)
{
    if (!isfinite(got) || !isfinite(get(b->expected, i)))
        return "NaN and infinities reach the results that they are a term of, and no others";
    if (b->products[i] == 0)
        return "where every product is 0, the result is exactly the bias";
    if (b->is_whole && b->error[i] == 0)
        return "with constant whole weights, sums of whole numbers are exact";
    return "an error is a small share of S";
}

/* The sign of a NaN depends on the processor, and means nothing. */
static double unsigned_nan(double x)
{
    return isnan(x) ? NAN : x;
}

static const char *judge_results(const struct operand *o, const struct bounds *b)
{
    const double *expected = b->expected->data;
    for (int64_t i = 0; i < o->tensor->count; i++) {
        const double got = get_real(o->tensor, i);
        if (!is_allowed(got, expected[i], b->error[i]))
            return keep_text(
                "wrong values: %s%s is %.9g, and should be %.9g to within %.2g, as the magnitudes "
                "of its finite terms sum to S = %.3g. The rule: %s",
                o->slot, position_text(&o->tensor->desc, i), unsigned_nan(got),
                unsigned_nan(expected[i]), isfinite(expected[i]) ? b->error[i] : 0, b->magnitude[i],
                broken_rule(b, i, got));
    }
    return NULL;
}

const char *judge_contract(opd_context *context, const struct job *job, const opd_plan *plan,
                           bool keeps_nan)
{
    const struct arithmetic arithmetic =
        arithmetic_of(job, opd_plan_describe(plan)->accuracy, keeps_nan);
    const struct job before = job_clone(job);
    const struct job_memory memory = job_memory(context, job);
    struct bounds bounds[COUNT(job->operands)];
    const bool has_answer = find_bounds(context, job, &arithmetic, bounds);
    if (!has_answer || opd_plan_execute(plan, NULL, memory.inputs, memory.outputs) != OPD_OK ||
        opd_context_synchronize(context) != OPD_OK)
        return keep_text("%s fails: %s", has_answer ? "it" : "reference", opd_last_error());
    const char *found = judge_memory(job, &before);
    EACH_OPERAND (o, job)
        if (!found && o->role == OUTPUT)
            found = judge_results(o, &bounds[o - job->operands]);
    return found;
}

const char *judge_hard_data(opd_context *context, const struct job *job, const char *backends,
                            const opd_kernel_info *kernel, int *judged)
{
    const struct arithmetic arithmetic = arithmetic_of(job, kernel->accuracy, kernel->keeps_nan);
    struct job hard = job_clone(job);
    const char *data = harden(context, &hard, &arithmetic), *found = NULL;
    opd_plan *plan = NULL;
    if (job_plan(context, &hard, backends, &plan) == OPD_OK) {
        found = judge_contract(context, &hard, plan, kernel->keeps_nan);
        ++*judged;
    }
    opd_plan_destroy(plan);
    return found ? keep_text("%s.\nThe data:%s", found, data) : NULL;
}
