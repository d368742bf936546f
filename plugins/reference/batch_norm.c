/* Batch normalization and its gradient, one channel at a time. */
#include "reference.h"

#include <math.h>

struct channel {
    const opd_call *call;
    int64_t number;
    double mean, variance;
};

static int64_t index_of(struct channel c, int64_t pixel)
{
    const opd_batch_norm_params *p = c.call->params;
    const int64_t plane = p->pixels / c.call->setup->inputs[OPD_NORM_INPUT]->dims[0];
    return (pixel / plane * p->channels + c.number) * plane + pixel % plane;
}

static double deviation(struct channel c, int64_t pixel)
{
    return read_element(c.call, OPD_NORM_INPUT, index_of(c, pixel)) - c.mean;
}

static double spread(struct channel c)
{
    return sqrt(c.variance + ((const opd_batch_norm_params *)c.call->params)->epsilon);
}

static double before_activation(struct channel c, int64_t pixel)
{
    return deviation(c, pixel) / spread(c) * read_element(c.call, OPD_NORM_SCALE, c.number) +
           read_element(c.call, OPD_NORM_SHIFT, c.number);
}

static opd_status run_batch_norm(const opd_call *call)
{
    const opd_batch_norm_params *p = call->params;
    for (int64_t number = 0; number < p->channels; number++) {
        struct channel c = {call, number, .mean = 0};
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < p->pixels; i++)
            sum += deviation(c, i);
        c.mean = sum / (double)p->pixels;
        for (int64_t i = 0; i < p->pixels; i++)
            squares += deviation(c, i) * deviation(c, i);
        c.variance = squares / (double)p->pixels;
        for (int64_t i = 0; i < p->pixels; i++)
            write_element(call, index_of(c, i), activate(p->activation, before_activation(c, i)));
        write_output(call, OPD_BATCH_MEAN, number, c.mean);
        write_output(call, OPD_BATCH_VARIANCE, number, c.variance);
    }
    return OPD_OK;
}

static double inner_gradient(struct channel c, int64_t pixel)
{
    return activation_gradient(((const opd_batch_norm_params *)c.call->params)->activation,
                               before_activation(c, pixel),
                               read_element(c.call, OPD_NORM_OUTPUT_GRAD, index_of(c, pixel)));
}

/* An input moves its own output, and all the others through the mean and the variance. */
static opd_status run_batch_norm_grad(const opd_call *call)
{
    const opd_batch_norm_params *p = call->params;
    for (int64_t number = 0; number < p->channels; number++) {
        const struct channel c = {call, number, read_element(call, OPD_NORM_MEAN, number),
                                  read_element(call, OPD_NORM_VARIANCE, number)};
        const double factor = read_element(call, OPD_NORM_SCALE, number) / spread(c);
        double shift_grad = 0, scale_grad = 0;
        for (int64_t i = 0; i < p->pixels; i++) {
            shift_grad += inner_gradient(c, i);
            scale_grad += inner_gradient(c, i) * deviation(c, i) / spread(c);
        }
        for (int64_t i = 0; i < p->pixels; i++) {
            const double through_others = shift_grad + scale_grad * deviation(c, i) / spread(c);
            write_element(call, index_of(c, i),
                          factor * (inner_gradient(c, i) - through_others / (double)p->pixels));
        }
        write_output(call, OPD_NORM_SCALE, number, scale_grad);
        write_output(call, OPD_NORM_SHIFT, number, shift_grad);
    }
    return OPD_OK;
}

const struct entry batch_norm_list[] = {
    {"batch_norm", FLOATS, OPD_FEATURE_ACTIVATIONS, .execute = run_batch_norm},
    {"batch_norm_grad", FLOATS, OPD_FEATURE_ACTIVATIONS, .execute = run_batch_norm_grad},
    {0}};
