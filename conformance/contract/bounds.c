#include "bounds.h"

#include "../text.h"

/* ---- Which jobs have bounds ---- */

static bool is_sum(const struct job *job)
{
    static const char convolutions[] =
        " conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose conv2d_grad conv3d_grad "
        "depthwise_conv2d_grad conv2d_transpose_grad conv3d_transpose_grad conv2d_grad_grad "
        "conv3d_grad_grad depthwise_conv2d_grad_grad ";
    if (is_among(job->op, " pool2d pool3d pool2d_grad pool3d_grad "))
        return job_says(job, "mode", "avg") && !job_get(job, "state");
    if (strcmp(job->op, "reduce") == 0)
        return is_among(job_value(job, "function"), " sum sum_of_squares ");
    return is_among(job->op, convolutions) || is_among(job->op, " matmul cumsum ");
}

static bool is_arithmetic(const struct job *job)
{
    const char *function = job_value(job, "function");
    return strcmp(job->op, "binary") == 0 && (!function || is_among(function, " add sub mul div "));
}

struct census {
    int sums, unknown;
};

static struct tensor *count_link(void *arg, struct job *link)
{
    struct census *census = arg;
    census->sums += is_sum(link);
    census->unknown +=
        !is_sum(link) && !is_arithmetic(link) && !is_among(link->op, " softmax activation ");
    return link->operands[0].tensor;
}

bool has_bounds(opd_context *context, const struct job *job)
{
    EACH_OPERAND (o, job)
        if (!opd_is_float(o->tensor->desc.dtype))
            return false;
    struct census census = {0};
    return job_is_chain(context, job)
               ? chain_visit(context, job, count_link, &census) && census.sums && !census.unknown
               : is_sum(job) || is_plain_attention(job);
}

/* ---- From a job to its steps ---- */

static struct job in_f64(const struct job *job)
{
    struct job wide = *job;
    job_drop(&wide, "precision");
    for (struct operand *o = wide.operands; o->slot; o++) {
        struct tensor *copy = doubles_like(o->tensor);
        for (int64_t i = 0; i < copy->count; i++)
            ((double *)copy->data)[i] = get_real(o->tensor, i);
        o->tensor = copy;
    }
    return wide;
}

/* A gradient's activation only masks what is summed. */
static bool bound_step(const struct step *step, struct bounds *bounds)
{
    const struct job *job = &step->job;
    if (strstr(job->op, "_grad"))
        return bound_sums(step, bounds);
    struct bounds *result = bounds;
    for (const struct operand *o = job->operands; o->slot && o->role != OUTPUT; o++)
        result++;
    if (is_among(job->op, " softmax activation ")) {
        struct tensor *input = job->operands[0].tensor;
        double *error = doubles_like(input)->data, *none = doubles_like(input)->data;
        if (step->errors[0])
            memcpy(error, step->errors[0], input->bytes);
        *result = (struct bounds){input, error, none, none, false};
        return (strcmp(job->op, "softmax") == 0 ? bound_softmax : bound_activation)(step, result);
    }
    struct step linear = *step;
    job_drop(&linear.job, "activation");
    job_drop(&linear.job, "alpha");
    job_drop(&linear.job, "beta");
    return bound_sums(&linear, bounds) && bound_activation(step, result);
}

struct progress_along_chain {
    struct step whole;
    struct bounds results[MOST_LINKS];
    int count;
};

static struct tensor *bound_link(void *arg, struct job *link)
{
    struct progress_along_chain *p = arg;
    struct step step = {p->whole.context, p->whole.arithmetic, *link, {NULL}};
    int inputs = 0;
    for (; link->operands[inputs].slot; inputs++) {
        struct operand *input = &step.job.operands[inputs];
        for (int i = 0; i < p->count; i++)
            if (p->results[i].expected == input->tensor)
                step.errors[inputs] = p->results[i].error;
        EACH_OPERAND (o, &p->whole.job)
            if (o->tensor == input->tensor)
                input->role = o->role;
    }
    struct bounds bounds[COUNT(link->operands)];
    if (job_add_output(step.context, &step.job, "output", OPD_ROW_MAJOR) != OPD_OK ||
        !bound_step(&step, bounds))
        return NULL;
    p->results[p->count++] = bounds[inputs];
    return bounds[inputs].expected;
}

bool find_bounds(opd_context *context, const struct job *job, const struct arithmetic *arithmetic,
                 struct bounds *bounds)
{
    struct progress_along_chain p = {.whole = {context, arithmetic, in_f64(job), {NULL}}};
    const bool is_chain = job_is_chain(context, job);
    if (!is_chain && !is_plain_attention(job))
        return bound_step(&p.whole, bounds);
    if (!(is_chain ? chain_visit(context, &p.whole.job, bound_link, &p)
                   : attention_visit(&p.whole.job, bound_link, &p)) ||
        !p.count)
        return false;
    EACH_OPERAND (o, job) {
        bounds[o - job->operands] = p.results[p.count - 1];
        if (o->role == OUTPUT && o->tensor->count != p.results[p.count - 1].expected->count)
            return false;
    }
    return true;
}
