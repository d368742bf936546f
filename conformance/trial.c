/* One kernel's part of a check: the problems that it is offered, within a budget. */
#include "chain.h"
#include "contract/contract.h"
#include "judge.h"
#include "problems/problems.h"
#include "text.h"
#include "worker.h"

#include <math.h>

/* Unless the request has a number of cases, all the kernels together get this much work, in the
 * nanoseconds that cost_of() estimates. The clock plays no part, so a check repeats exactly. */
static const double BUDGET = 44e9;
enum { USUAL_CASES = 150, DRAWS_PER_CASE = 20 };

static struct trial *trial;
static const struct subject *subject;
static struct check_result *result;
static char kernel_name[2 * CHECK_NAME_SIZE]; /* BACKEND:KERNEL */
static double budgets[2];                     /* What is left: for small problems, and for large. */

static void tick(void)
{
    enter_phase(trial->progress, EXECUTING);
}

/* ---- The budget ---- */

static double count_elements(const struct job *job)
{
    double elements = 0;
    EACH_OPERAND (o, job)
        elements += (double)o->tensor->count;
    return elements;
}

/* `reference` sets the pace, so larger problems get fewer runs, and the largest drawn ones none. */
static int hard_runs_for(const struct job *job, const opd_plan *plan)
{
    const double FLOPS_PER_ELEMENT = 20; /* What making and judging one is worth. */
    const double work = opd_plan_describe(plan)->flops + FLOPS_PER_ELEMENT * count_elements(job);
    if (subject->is_lowering || !has_bounds(trial->context, job))
        return 0;
    return work <= 2e5                        ? 3
           : work <= 2e6 || trial->given.plan ? 1
                                              : work <= 4e7 && result->number % 2;
}

static double cost_of_drawing(const struct job *job)
{
    return 2e5 + 10 * count_elements(job);
}

/* Roughly the nanoseconds that judging it takes on one fast core. `reference` spends longer on each
 * tap of a filter than on a product, and runs twice for each run on hard data. Other kernels
 * cost little beside it. */
static double cost_of(const struct job *job, const opd_plan *plan)
{
    const struct tensor *filter = job_is_standard(job) ? job_get(job, "filter") : NULL;
    const double per_flop = filter ? 1 + 12 / fmax((double)filter->desc.dims[1], 1) : 5;
    const double once = 1e6 + 60 * count_elements(job) + per_flop * opd_plan_describe(plan)->flops;
    return once * (1 + 2 * hard_runs_for(job, plan) + (result->is_reference ? 4 : 0));
}

/* ---- One problem ---- */

static bool has_step(const opd_plan *plan, const opd_kernel_info *kernel)
{
    for (const opd_step_info *const *at = opd_plan_describe(plan)->steps; kernel && *at; at++)
        if (strcmp((*at)->backend, kernel->backend) == 0 &&
            strcmp((*at)->kernel, kernel->name) == 0 && strcmp((*at)->op, kernel->op) == 0)
            return true;
    return false;
}

/* A plugin's lowering may pass a kernel by, or may decline and leave it all to the reference. */
static opd_status plan_on_subject(const struct job *job, opd_plan **plan)
{
    const opd_op_info *op = subject->op;
    OPD_TRY(job_plan(trial->context, job, subject->is_lowering ? NULL : kernel_name, plan));
    if (subject->is_lowering
            ? has_step(*plan, op->reference)
            : op->is_lowered && !is_standard(op) && !has_step(*plan, subject->kernel))
        return opd_fail(OPD_DECLINED, "its operator runs in another way");
    return OPD_OK;
}

/* The last error, or the one line of it that has a kernel's reason for declining. */
static const char *reason_of(const char *kernel)
{
    const char *reasons = opd_last_error(), *line = strchr(reasons, '\n');
    line = line ? strstr(line, kernel) : NULL;
    line = line ? line + strlen(kernel) + strspn(line + strlen(kernel), ": ") : reasons;
    return keep_text("%.*s", (int)strcspn(line, "\n"), line);
}

/* An example as it is written, or the user's own problem. */
static bool is_as_written(void)
{
    return trial->given.plan || result->number < example_count(subject->op);
}

/* A problem that is drawn may be invalid, but one that someone wrote is a failure. */
static void note_invalid(void)
{
    const opd_op_info *op = subject->op;
    if (trial->given.plan)
        COPY(result->fault, "the problem is invalid: %s", opd_last_error());
    else if (is_as_written())
        COPY(result->fault, "the example \"%.900s\" is invalid: %s", op->examples[result->number],
             opd_last_error());
    else if (!result->declined)
        COPY(result->refusal, "%s%s", reason_of(kernel_name),
             op->examples ? "" : "; give its schema examples");
}

static void note_unjudged(void)
{
    const opd_kernel_info *reference = subject->op->reference;
    result->unjudged++;
    if (reference || subject->op->chain || is_standard(subject->op))
        COPY(result->doubt, "the reference must take all that the kernel does, but declines: %s",
             reason_of(reference ? reference->name : "reference"));
    else
        COPY(result->doubt, "there is no reference kernel; give its schema one");
}

static void judge(const struct job *job, const opd_plan *plan, bool is_large)
{
    enter_phase(trial->progress, EXPECTING);
    const struct job expected = job_clone(job);
    /* With neither of these, the `reference` backend would only run the same lowering again. */
    const bool has_judge = !subject->is_lowering || subject->op->reference || subject->op->chain;
    opd_status status =
        has_judge ? job_expect(trial->context, &expected, subject->kernel) : OPD_DECLINED;
    status = status ? status : job_trim(trial->context, &expected);
    if (status == OPD_INVALID_ARGUMENT && (is_as_written() || subject->op->examples)) {
        note_invalid();
        return;
    }
    if (status != OPD_OK)
        note_unjudged();
    /* The generators' problems cancel now and then, and a plugin's results may all be small. */
    const int64_t most_that_cancel = subject->op->reference ? 63 : INT64_MAX;
    struct plan_test test = {trial->context,
                             job,
                             plan,
                             tick,
                             is_large,
                             .expected = status ? NULL : &expected,
                             .most_that_cancel = is_as_written() ? -1 : most_that_cancel,
                             .starts_on_other_inputs = result->number % 2};
    result->accepted++;
    result->large += is_large;
    for (int i = 0; i < trial->report->count; i++)
        trial->report->results[i].as_step +=
            &trial->subjects[i] != subject && has_step(plan, trial->subjects[i].kernel);
    tick();
    const char *fault = judge_plan(&test);
    for (int runs = hard_runs_for(job, plan); runs > 0 && !fault; runs--) {
        tick();
        fault = judge_hard_data(trial->context, job, kernel_name, subject->kernel, &result->hard);
    }
    COPY(result->fault, "%s", fault ? fault : "");
    result->compared += test.compared;
}

static struct job given_job(const struct given_problem *given)
{
    struct job job = {.op = job_name_of(opd_plan_describe(given->plan)->op_info)};
    job_attr(&job, "%s", given->attrs);
    for (const struct given_tensor *t = given->tensors; t->slot; t++) {
        struct tensor *tensor = tensor_new(opd_plan_tensor(given->plan, t->slot));
        if (t->data)
            memcpy(tensor->memory, t->data, tensor->bytes);
        tensor->keeps_order = !opd_is_float(tensor->desc.dtype) && !opd_is_int8(tensor->desc.dtype);
        job_set(&job, t->slot, t->is_output ? OUTPUT : t->is_constant ? CONSTANT : INPUT, tensor);
    }
    return job;
}

/* A kernel's first large problem is judged whatever it costs, and later ones only if they fit. */
static void try_job(struct job *job, bool is_large)
{
    if (subject->kernel->accuracy == OPD_ACCURACY_BF16 && !job_value(job, "precision"))
        job_attr(job, "precision=bf16");
    COPY(result->problem, "%s", job_text(job));
    budgets[is_large] -= cost_of_drawing(job);
    enter_phase(trial->progress, PLANNING);
    opd_plan *plan = NULL;
    const opd_status status = plan_on_subject(job, &plan);
    if (status == OPD_DECLINED) {
        result->declined++;
        COPY(result->refusal, "%s", reason_of(kernel_name));
    } else if (status != OPD_OK) {
        note_invalid();
    } else if (*opd_plan_describe(plan)->steps &&
               !(is_large && result->large && cost_of(job, plan) > budgets[is_large])) {
        budgets[is_large] -= cost_of(job, plan);
        judge(job, plan, is_large);
    }
    opd_plan_destroy(plan);
}

/* The same problem again, with all or some of its tensors in a type of `stored_dtypes`. A kernel
 * may take only such problems. */
static void try_stored(const struct job *job, bool is_large)
{
    const uint32_t dtypes = subject->kernel->stored_dtypes;
    if (!dtypes || *result->fault || job->operands[0].tensor->desc.dtype != OPD_F32)
        return;
    const uint64_t operands = one_in(2) ? UINT64_MAX : (uint64_t)between(1, 255);
    struct job stored = job_retyped(job, operands, draw_dtype(dtypes));
    const int accepted = result->accepted;
    trial->running = &stored;
    try_job(&stored, is_large);
    trial->running = NULL;
    result->stored += result->accepted - accepted;
}

static void try_case(bool is_large, int cases)
{
    enter_phase(trial->progress, INFERRING);
    result->problem[0] = '\0';
    struct job job = trial->given.plan ? given_job(&trial->given)
                                       : problem_draw(trial->context, subject->op, subject->kernel,
                                                      trial->request->seed, result->number);
    trial->running = &job;
    const int answered = result->accepted + result->declined;
    if (job.op)
        try_job(&job, is_large);
    else
        note_invalid();
    if (result->accepted + result->declined > answered && result->accepted < cases &&
        !is_as_written())
        try_stored(&job, is_large);
    trial->running = NULL;
    tensors_release();
}

void try_subject(struct trial *own, int number)
{
    trial = own;
    subject = &trial->subjects[number];
    result = &trial->report->results[number];
    COPY(kernel_name, "%s:%s", subject->kernel->backend, subject->kernel->name);
    const struct check_request *request = trial->request;
    const int cases = request->cases ? request->cases : USUAL_CASES;
    const int first = request->only_case < 0 ? 0 : request->only_case;
    const int end = request->only_case < 0 && !request->pose ? DRAWS_PER_CASE * cases : first + 1;
    budgets[0] = budgets[1] = request->cases ? INFINITY : BUDGET / 2 / trial->report->count;
    for (int n = first; n < end && !*result->fault; n++) {
        result->number = n;
        const bool is_large = !is_as_written() && problem_is_real(n);
        if (is_as_written() ||
            (result->accepted < cases && budgets[is_large] > 0 && !(is_large && request->small)))
            try_case(is_large, cases);
    }
}
