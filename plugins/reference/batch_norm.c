/* Batch and group normalization and their gradients, one group of one set at a time. */
#include "reference.h"

#include <math.h>
#include <string.h>

struct group {
    const opd_call *call;
    int64_t number; /* Among those of all the sets. */
    int64_t count;  /* Of its elements. */
    double mean, variance;
};

static struct group group_of(const opd_call *call, int64_t number)
{
    const opd_batch_norm_params *p = call->params;
    const bool is_given = call->setup->input_count > OPD_NORM_MEAN && call->inputs[OPD_NORM_MEAN];
    return (struct group){call, number, p->channels / p->groups * p->pixels,
                          is_given ? read_element(call, OPD_NORM_MEAN, number) : 0,
                          is_given ? read_element(call, OPD_NORM_VARIANCE, number) : 0};
}

static int64_t channel_of(struct group g, int64_t element)
{
    const opd_batch_norm_params *p = g.call->params;
    return g.number % p->groups * (p->channels / p->groups) + element / p->pixels;
}

static int64_t index_of(struct group g, int64_t element)
{
    const opd_batch_norm_params *p = g.call->params;
    const int64_t plane = p->sets * p->pixels / g.call->setup->inputs[OPD_NORM_INPUT]->dims[0];
    const int64_t pixel = g.number / p->groups * p->pixels + element % p->pixels;
    return (pixel / plane * p->channels + channel_of(g, element)) * plane + pixel % plane;
}

static double deviation(struct group g, int64_t element)
{
    return read_element(g.call, OPD_NORM_INPUT, index_of(g, element)) - g.mean;
}

static double spread(struct group g)
{
    return sqrt(g.variance + ((const opd_batch_norm_params *)g.call->params)->epsilon);
}

static double scale_of(struct group g, int64_t element)
{
    return read_element(g.call, OPD_NORM_SCALE, channel_of(g, element));
}

static double before_activation(struct group g, int64_t element)
{
    return deviation(g, element) / spread(g) * scale_of(g, element) +
           read_element(g.call, OPD_NORM_SHIFT, channel_of(g, element));
}

static void measure(struct group *g)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < g->count; i++)
        sum += deviation(*g, i);
    g->mean = sum / (double)g->count;
    for (int64_t i = 0; i < g->count; i++)
        squares += deviation(*g, i) * deviation(*g, i);
    g->variance = squares / (double)g->count;
}

static opd_status run_norm(const opd_call *call)
{
    const opd_batch_norm_params *p = call->params;
    for (int64_t number = 0; number < p->sets * p->groups; number++) {
        struct group g = group_of(call, number);
        if (!(call->setup->features & OPD_FEATURE_FIXED_STATISTICS))
            measure(&g);
        for (int64_t i = 0; i < g.count; i++)
            write_element(call, index_of(g, i), activate(p->activation, before_activation(g, i)));
        write_output(call, OPD_BATCH_MEAN, number, g.mean);
        write_output(call, OPD_BATCH_VARIANCE, number, g.variance);
    }
    return OPD_OK;
}

static double inner_gradient(struct group g, int64_t element)
{
    return activation_gradient(((const opd_batch_norm_params *)g.call->params)->activation,
                               before_activation(g, element),
                               read_element(g.call, OPD_NORM_OUTPUT_GRAD, index_of(g, element)));
}

static opd_status prepare_grad(opd_setup *setup)
{
    const opd_batch_norm_params *p = setup->params;
    setup->scratch_bytes = 2 * (size_t)p->channels * sizeof(double);
    return OPD_OK;
}

/* An input moves its own output, and all its group's through the mean and the variance. */
static opd_status run_norm_grad(const opd_call *call)
{
    const opd_batch_norm_params *p = call->params;
    const bool is_fixed = call->setup->features & OPD_FEATURE_FIXED_STATISTICS;
    double *scale_grad = memset(call->scratch, 0, call->setup->scratch_bytes);
    double *shift_grad = scale_grad + p->channels;
    for (int64_t number = 0; number < p->sets * p->groups; number++) {
        const struct group g = group_of(call, number);
        double by_mean = 0, by_variance = 0;
        for (int64_t i = 0; i < g.count; i++) {
            const double inner = inner_gradient(g, i), normal = deviation(g, i) / spread(g);
            shift_grad[channel_of(g, i)] += inner;
            scale_grad[channel_of(g, i)] += inner * normal;
            by_mean += scale_of(g, i) * inner;
            by_variance += scale_of(g, i) * inner * normal;
        }
        for (int64_t i = 0; i < g.count; i++) {
            const double others = by_mean + by_variance * deviation(g, i) / spread(g);
            const double own = scale_of(g, i) * inner_gradient(g, i);
            write_element(call, index_of(g, i),
                          (is_fixed ? own : own - others / (double)g.count) / spread(g));
        }
    }
    for (int64_t c = 0; c < p->channels; c++) {
        write_output(call, OPD_NORM_SCALE, c, scale_grad[c]);
        write_output(call, OPD_NORM_SHIFT, c, shift_grad[c]);
    }
    return OPD_OK;
}

#define BATCH_FEATURES (OPD_FEATURE_ACTIVATIONS | OPD_FEATURE_FIXED_STATISTICS)

const struct entry batch_norm_list[] = {
    {"batch_norm", FLOATS, BATCH_FEATURES, .execute = run_norm},
    {"batch_norm_grad", FLOATS, BATCH_FEATURES, .execute = run_norm_grad, .prepare = prepare_grad},
    {"group_norm", FLOATS, OPD_FEATURE_ACTIVATIONS, .execute = run_norm},
    {"group_norm_grad", FLOATS, OPD_FEATURE_ACTIVATIONS, .execute = run_norm_grad,
     .prepare = prepare_grad},
    {0}};
