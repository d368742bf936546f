/* How far an error in their argument moves an activation and a softmax. */
#include "../text.h"
#include "bounds.h"

#include <math.h>

/* At each expected value, moved by its error in that direction. NULL if `reference` fails. */
static struct tensor *activated(const struct step *step, const struct bounds *b, double direction)
{
    static const char *const attrs[] = {"activation", "alpha", "beta"};
    struct tensor *tensor = doubles_like(b->expected);
    const double *values = b->expected->data;
    for (int64_t i = 0; i < tensor->count; i++)
        ((double *)tensor->data)[i] =
            values[i] + (isinf(b->error[i]) ? 0 : direction * b->error[i]);
    struct job job = {"activation", "", {{"input", tensor, INPUT}, {"output", tensor, OUTPUT}}};
    for (int i = 0; i < COUNT(attrs); i++)
        if (job_value(&step->job, attrs[i]))
            job_attr(&job, "%s=%s", attrs[i], job_value(&step->job, attrs[i]));
    return job_try(step->context, &job, "reference") == OPD_OK ? tensor : NULL;
}

bool bound_activation(const struct step *step, struct bounds *b)
{
    const double steepest = 1.5; /* Of those that dip: hard_swish, just below 3. */
    const char *name = job_value(&step->job, "activation");
    if (!name || is_among(name, " none identity "))
        return true;
    const bool dips = is_among(name, " gelu gelu_tanh swish hard_swish ");
    const bool only_selects = is_among(name, " relu relu6 clip leaky_relu ");
    struct tensor *middle = activated(step, b, 0), *below = activated(step, b, -1),
                  *above = activated(step, b, 1);
    if (!middle || !below || !above)
        return false;
    const double *x = b->expected->data, *y = middle->data, *low = below->data, *high = above->data;
    for (int64_t i = 0; i < middle->count; i++) {
        /* Those that dip make 0 times infinity of -infinity, where their limit is 0. */
        if (isinf(b->error[i]) || (isnan(y[i]) && (!isnan(x[i]) || !step->arithmetic->keeps_nan))) {
            b->error[i] = INFINITY;
        } else if (isfinite(y[i])) {
            const double scale = only_selects ? (y[i] == x[i] ? 0 : fabs(y[i])) : 1 + fabs(y[i]);
            b->error[i] =
                dips ? steepest * b->error[i] : fmax(fabs(high[i] - y[i]), fabs(low[i] - y[i]));
            b->error[i] += step->arithmetic->rounding * scale;
            b->error[i] += fmin(scale, step->arithmetic->underflow);
        }
    }
    b->is_whole &= only_selects;
    b->expected = middle;
    return true;
}

struct line {
    const double *scores;
    double *error;
    int64_t length, step;
};

/* The log of the sum of exponentials, with each score moved by its error in that direction, is
 * `peak + log(sum)`. */
struct total {
    double peak, sum;
};

static struct total total_of(struct line line, double direction)
{
    struct total t = {-INFINITY, 0};
    for (int64_t i = 0; i < line.length * line.step; i += line.step)
        t.peak = fmax(t.peak, line.scores[i] + direction * line.error[i]);
    for (int64_t i = 0; i < line.length * line.step; i += line.step)
        t.sum += exp(line.scores[i] + direction * line.error[i] - t.peak);
    return t;
}

/* A probability is largest if its own score errs upwards and all the others downwards. */
static void bound_line(const struct arithmetic *a, struct line line, double *probabilities)
{
    const struct total least = total_of(line, -1), exact = total_of(line, 0),
                       most = total_of(line, 1);
    bool is_known = true;
    for (int64_t i = 0; i < line.length * line.step; i += line.step)
        is_known &= isfinite(line.error[i]);
    for (int64_t i = 0; i < line.length * line.step; i += line.step) {
        const double score = line.scores[i], p = exp(score - exact.peak) / exact.sum;
        const double high = fmin(exp(score + line.error[i] - least.peak) / least.sum, 1);
        const double low = exp(score - line.error[i] - most.peak) / most.sum;
        probabilities[i] = p;
        line.error[i] =
            !is_known  ? INFINITY
            : isnan(p) ? 0
                       : fmax(high - p, p - low) + a->rounding * high + fmin(high, 4 * a->least);
    }
}

bool bound_softmax(const struct step *step, struct bounds *b)
{
    const opd_desc *shape = &b->expected->desc;
    const char *given = job_value(&step->job, "axis");
    const long axis = ((given ? strtol(given, NULL, 10) : -1) + shape->rank) % shape->rank;
    struct tensor *result = doubles_like(b->expected);
    const int64_t inner = opd_span(shape, (int)axis + 1, shape->rank);
    const int64_t length = shape->dims[axis];
    for (int64_t line = 0; line * length < result->count; line++) {
        const int64_t first = line / inner * length * inner + line % inner;
        bound_line(
            step->arithmetic,
            (struct line){(double *)b->expected->data + first, b->error + first, length, inner},
            (double *)result->data + first);
    }
    b->expected = result;
    return true;
}
