/* A sum's bounds. `reference` on the operands' magnitudes gives each result's summed products. */
#include "../text.h"
#include "bounds.h"

#include <float.h>
#include <math.h>

static bool is_binary(const struct job *job)
{
    return strcmp(job->op, "binary") == 0;
}

/* The bias of a `binary` broadcasts, so it is left to `reference` like a factor. */
static bool is_addend(const struct job *job, const struct operand *o)
{
    return !is_binary(job) && (strcmp(o->slot, "bias") == 0 || strcmp(o->slot, "residual") == 0);
}

/* A gradient reads the forward output only as a mask. */
static bool is_factor(const struct job *job, const struct operand *o)
{
    return o->role != OUTPUT && !is_addend(job, o) && strcmp(o->slot, "output") != 0;
}

/* What an operand is multiplied by before it is added. */
static double weight_of(const struct job *job, const struct operand *o)
{
    const char *value = job_value(job, "residual_weight");
    return value && strcmp(o->slot, "residual") == 0 ? strtod(value, NULL) : 1;
}

static double error_of(const struct step *step, const struct operand *o, int64_t index)
{
    const double *errors = step->errors[o - step->job.operands];
    return errors ? errors[index] : 0;
}

/* NaN and infinity add nothing to S. They stay above 0, which opens the mask of relu_before. */
static double finite_magnitude(double x)
{
    return isfinite(x) ? fabs(x) : 1e-200;
}

static bool multiplies_an_infinity(const struct job *job)
{
    if (is_binary(job) && !job_says(job, "function", "mul"))
        return false;
    EACH_OPERAND (o, job)
        for (int64_t i = 0; is_factor(job, o) && i < o->tensor->count; i++)
            if (isinf(((const double *)o->tensor->data)[i]))
                return true;
    return false;
}

/* With `at_most`, the largest that each can be, given its error: infinite if the results that it
 * is a term of cannot be told. A value of uncertain sign times an infinity is such a term. */
static struct tensor *magnitudes_of(const struct step *step, const struct operand *o, bool at_most)
{
    const struct job *job = &step->job;
    const bool is_rectified = job_is_set(job, "relu_before") && strcmp(o->slot, "input") == 0;
    const bool is_divisor = job_says(job, "function", "div") && strcmp(o->slot, "b") == 0;
    const bool signs_matter = at_most && multiplies_an_infinity(job);
    const double *values = o->tensor->data;
    struct tensor *tensor = doubles_like(o->tensor);
    double *magnitudes = tensor->data;
    for (int64_t i = 0; i < tensor->count; i++) {
        const double x = is_rectified && values[i] < 0 ? 0 : values[i];
        const double error = at_most ? error_of(step, o, i) : 0;
        magnitudes[i] = finite_magnitude(x) + error;
        if (is_divisor)
            magnitudes[i] = fmax(finite_magnitude(x) - error, 0);
        else if ((signs_matter && error > 0 && error >= fabs(x)) ||
                 (is_rectified && isnan(x) && !step->arithmetic->keeps_nan))
            magnitudes[i] = INFINITY;
    }
    return tensor;
}

static bool sum_magnitudes(const struct step *step, bool at_most, struct job *sums)
{
    *sums = step->job;
    job_drop(sums, "accumulate");
    if (job_says(sums, "function", "sub"))
        job_drop(sums, "function");
    EACH_OPERAND (o, &step->job)
        if (o->role == OUTPUT)
            job_set(sums, o->slot, OUTPUT, doubles_like(o->tensor));
        else if (is_addend(&step->job, o))
            job_set(sums, o->slot, INPUT, NULL);
        else if (is_factor(&step->job, o))
            job_set(sums, o->slot, INPUT, magnitudes_of(step, o, at_most));
    return job_try(step->context, sums, "reference") == OPD_OK;
}

static bool is_whole(const struct step *step, const struct operand *o)
{
    const double *values = o->tensor->data, times = weight_of(&step->job, o);
    const double most = step->arithmetic->is_coarse ? 256 : INFINITY;
    for (int64_t i = 0; i < o->tensor->count; i++)
        if (error_of(step, o, i) != 0 || times * values[i] != rint(times * values[i]) ||
            fabs(values[i]) > most)
            return false;
    return true;
}

/* Whether the output `o` sums whole numbers under constant weights. */
static bool is_exact(const struct step *step, const struct operand *output)
{
    const struct job *job = &step->job;
    const bool is_gradient = strstr(job->op, "_grad");
    bool has_constant_weights = false;
    if (is_binary(job) || strstr(job->op, "_grad_grad") ||
        (is_gradient && (strcmp(output->slot, "input_grad") != 0 || job_get(job, "output"))))
        return false;
    EACH_OPERAND (o, job) {
        const bool is_term = o->role == OUTPUT ? o == output && job_is_set(job, "accumulate")
                                               : !is_gradient || strcmp(o->slot, "input") != 0;
        if (is_term && !is_whole(step, o))
            return false;
        has_constant_weights |= o->role == CONSTANT && is_among(o->slot, " filter b ");
    }
    return has_constant_weights;
}

/* Adds an operand that is added to the products: to S, and what it may be off by to the error. */
static void add_term(const struct step *step, const struct operand *o, struct bounds *b)
{
    const double weight = fabs(weight_of(&step->job, o));
    const opd_desc *shape = &b->expected->desc;
    const bool channels_are_last = strcmp(step->job.op, "matmul") == 0 ||
                                   is_among(job_value(&step->job, "data_format"), " NHWC NDHWC ");
    const int64_t count = o->tensor->count;
    const int64_t run = count == b->expected->count || channels_are_last
                            ? 1
                            : b->expected->count / shape->dims[0] / count;
    for (int64_t i = 0; i < b->expected->count; i++) {
        const int64_t own = i / run % count;
        b->magnitude[i] += weight * finite_magnitude(((double *)o->tensor->data)[own]);
        b->error[i] += weight * error_of(step, o, own);
    }
}

/* On entry, `error` has what the operands' own errors can cause. */
static void add_own_error(const struct step *step, const struct operand *output, struct bounds *b)
{
    const struct job *job = &step->job;
    const struct arithmetic *a = step->arithmetic;
    const bool has_residual = job_get(job, "residual");
    /* An average is summed before it is divided. */
    const double most_divisor =
        strstr(job->op, "pool") ? (double)job->operands[0].tensor->count : 1;
    b->is_whole = is_exact(step, output);
    for (int64_t i = 0; i < b->expected->count; i++) {
        const double most = b->magnitude[i] + b->error[i];
        if (!(most <= a->largest && most * most_divisor <= FLT_MAX))
            b->error[i] = INFINITY;
        else if (b->is_whole && most <= a->whole)
            b->error[i] = 0;
        else if (b->products[i] == 0 && b->error[i] == 0)
            b->error[i] = has_residual ? a->rounding * most + fmin(most, a->underflow) : 0;
        else
            b->error[i] +=
                (is_binary(job) ? a->rounding : a->share) * most + fmin(most, a->underflow);
    }
}

bool bound_sums(const struct step *step, struct bounds *bounds)
{
    const struct job *job = &step->job;
    struct job values = *job, sums, largest_sums;
    bool has_errors = false;
    EACH_OPERAND (o, job) {
        has_errors |= step->errors[o - job->operands] != NULL;
        if (o->role == OUTPUT)
            memcpy(job_set(&values, o->slot, OUTPUT, doubles_like(o->tensor))->data,
                   o->tensor->data, o->tensor->bytes);
    }
    if (job_try(step->context, &values, "reference") != OPD_OK ||
        !sum_magnitudes(step, false, &sums) ||
        (has_errors && !sum_magnitudes(step, true, &largest_sums)))
        return false;
    EACH_OPERAND (output, job) {
        if (output->role != OUTPUT)
            continue;
        struct bounds *b = &bounds[output - job->operands];
        const double *largest = job_get(has_errors ? &largest_sums : &sums, output->slot)->data;
        *b = (struct bounds){job_get(&values, output->slot), doubles_like(output->tensor)->data,
                             job_get(&sums, output->slot)->data, doubles_like(output->tensor)->data,
                             false};
        for (int64_t i = 0; i < b->expected->count; i++) {
            b->magnitude[i] = b->products[i] = fabs(b->products[i]);
            b->error[i] = largest[i] - b->products[i];
        }
        EACH_OPERAND (o, job)
            if (is_addend(job, o) || (o == output && job_is_set(job, "accumulate")))
                add_term(step, o, b);
        add_own_error(step, output, b);
    }
    return true;
}
