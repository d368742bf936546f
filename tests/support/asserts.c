#include "asserts.h"

#include "../../conformance/chain.h"
#include "../../conformance/contract/contract.h"
#include "../../conformance/judge.h"

#include <math.h>

/* Every test is a process of its own. OPDOCK_TEST_SEED gives them all other problems. */
__attribute__((constructor)) static void seed(void)
{
    const char *text = getenv("OPDOCK_TEST_SEED");
    random_seed(text ? strtol(text, NULL, 10) : 1);
}

void assert_values(const struct tensor *actual, const double *expected, double tolerance)
{
    for (int64_t i = 0; i < actual->count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): there are `count` of them. */
        const double a = get(actual, i), e = expected[i];
        if (a != e && !(isnan(a) && isnan(e)) && !(fabs(a - e) <= tolerance))
            cr_assert_fail("element %ld is %.17g, not %.17g", (long)i, a, e);
    }
}

void job_run(opd_context *context, const struct job *job, const char *backends)
{
    if (job_try(context, job, backends) != OPD_OK)
        cr_assert_fail("%s\n%s", opd_last_error(), job_text(job));
}

bool job_is_taken(opd_context *context, const struct job *job, const char *backends)
{
    opd_plan *plan = NULL;
    const opd_status status = job_plan(context, job, backends, &plan);
    opd_plan_destroy(plan);
    if (status != OPD_OK && status != OPD_DECLINED)
        cr_assert_fail("%s\n%s", opd_last_error(), job_text(job));
    return status == OPD_OK;
}

const char *steps_text(const opd_plan *plan)
{
    static char text[1024];
    text[0] = '\0';
    for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
        if (!(*step)->once)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s:%s", *text ? " " : "",
                     (*step)->op, (*step)->backend);
    return text;
}

const char *assert_selects(opd_context *context, const struct job *job, const char *backend)
{
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, job, NULL, &plan));
    cr_assert_str_eq(opd_plan_describe(plan)->backend, backend);
    const char *steps = steps_text(plan);
    opd_plan_destroy(plan);
    return steps;
}

void assert_matches_reference(opd_context *context, const struct job *job, const char *backends,
                              double tolerance)
{
    const struct job before = job_clone(job), expected = job_clone(job);
    job_run(context, &expected, "reference");
    job_run(context, job, backends);
    const char *fault = judge_memory(job, &before);
    EACH_OPERAND (o, job)
        if (!fault && o->role == OUTPUT)
            fault = judge_output(job, &expected, o->slot, tolerance, 0);
    if (fault)
        cr_assert_fail("on %s, %s: %s", backends ? backends : "the default", fault, job_text(job));
}

void assert_rounds_once(opd_context *context, const struct job *job, const char *backends)
{
    const struct job before = job_clone(job), copy = job_clone(job);
    const struct job wide = job_retyped(&copy, UINT64_MAX, OPD_F32);
    assert_ok(job_expect(context, &wide, NULL));
    job_run(context, job, backends);
    const char *fault = judge_memory(job, &before);
    cr_assert_null(fault, "%s: %s", fault, job_text(job));
    EACH_OPERAND (o, job) {
        const struct tensor *exact = job_get(&wide, o->slot);
        /* A sigmoid that is about to be rounded to bf16 may be rough. */
        const double share = o->tensor->desc.dtype == OPD_BF16  ? 0x1p-8 + 1.5e-4
                             : o->tensor->desc.dtype == OPD_F16 ? 0x1p-11
                                                                : 0;
        for (int64_t i = 0; o->role == OUTPUT && i < exact->count; i++) {
            const double got = get_real(o->tensor, i), wanted = get(exact, i);
            if (!(fabs(got - wanted) <= share * fabs(wanted) + 2e-5) && got != wanted &&
                !(isnan(got) && isnan(wanted)))
                cr_assert_fail("%s[%ld] is %g, not %g: %s", o->slot, (long)i, got, wanted,
                               job_text(job));
        }
    }
}

void assert_meets_contract(opd_context *context, const struct job *job, const char *backends)
{
    opd_plan *plan = NULL;
    cr_assert(has_bounds(context, job), "it has no sums: %s", job_text(job));
    if (job_plan(context, job, backends, &plan) != OPD_OK)
        cr_assert_fail("%s\n%s", opd_last_error(), job_text(job));
    const char *fault = judge_contract(context, job, plan, true);
    opd_plan_destroy(plan);
    if (fault)
        cr_assert_fail("on %s, %s: %s", backends ? backends : "the default", fault, job_text(job));
}
