/* resize, gather and scatter. */
#include "reference.h"

#include <inttypes.h>
#include <math.h>

/* Where an output samples the input along one axis. */
static double source_position(const opd_resize_params *p, int axis, int64_t out, int64_t size)
{
    double x = ((double)out + p->offset[axis]) * p->numerator[axis] / p->denominator[axis];
    x += p->shift[axis];
    if (x <= 0 || x >= (double)(size - 1))
        return x <= 0 ? 0 : (double)(size - 1);
    switch (p->sampling) {
    case OPD_LINEAR:
        return x;
    case OPD_ABOVE:
        return ceil(x);
    case OPD_NEAREST_TIES_UP:
        return round(x);
    case OPD_NEAREST_TIES_DOWN:
        return round(x) - x == 0.5 ? floor(x) : round(x);
    default:
        return floor(x);
    }
}

/* Interpolates along the axes from `axis` down, in the slice of the input at `offset`. */
static double interpolate(const opd_call *call, int axis, int64_t index, int64_t offset)
{
    const opd_desc *input = call->setup->inputs[0];
    if (axis < 0)
        return element_load(input->dtype, call->inputs[0], offset);
    const int64_t out = take_digit(&index, call->setup->outputs[0]->dims[axis]);
    const double x = source_position(call->params, axis, out, input->dims[axis]);
    const double fraction = x - floor(x);
    offset += (int64_t)x * input->strides[axis];
    const double low = interpolate(call, axis - 1, index, offset);
    if (fraction == 0)
        return low;
    return (1 - fraction) * low +
           fraction * interpolate(call, axis - 1, index, offset + input->strides[axis]);
}

/* The number of the input's element that an output lies on, or -1 if it lies between some. */
static int64_t element_under(const opd_call *call, int64_t index)
{
    const opd_desc *input = call->setup->inputs[0];
    int64_t element = 0, span = 1;
    for (int axis = input->rank - 1; axis >= 0; span *= input->dims[axis--]) {
        const int64_t out = take_digit(&index, call->setup->outputs[0]->dims[axis]);
        const double x = source_position(call->params, axis, out, input->dims[axis]);
        if (x != floor(x))
            return -1;
        element += (int64_t)x * span;
    }
    return element;
}

static opd_status run_resize(const opd_call *call)
{
    if (is_filter(call->setup))
        return filter_execute(call);
    const opd_desc *output = call->setup->outputs[0];
    for (int64_t i = 0, count = opd_element_count(output); i < count; i++) {
        const int64_t element = element_under(call, i);
        if (element >= 0) /* A double cannot hold every s64. */
            copy_element(call, 0, i, element);
        else
            write_element(call, i, interpolate(call, output->rank - 1, i, 0));
    }
    return OPD_OK;
}

/* The input's element that number `pick` of gather's output comes from. */
static opd_status find_pick(const opd_call *call, const opd_gather_params *p, int64_t pick,
                            int64_t *element)
{
    const int64_t inner = take_digit(&pick, p->inner);
    const int64_t index = read_integer(call, OPD_GATHER_INDICES, take_digit(&pick, p->indices));
    if (index < -p->length || index >= p->length)
        return call->host->fail(OPD_INVALID_ARGUMENT,
                                "index %" PRId64 " is outside an axis of size %" PRId64, index,
                                p->length);
    *element = (pick * p->length + (index + p->length) % p->length) * p->inner + inner;
    return OPD_OK;
}

static opd_status run_gather(const opd_call *call)
{
    const opd_gather_params *p = call->params;
    for (int64_t i = 0, from = 0; i < p->outer * p->indices * p->inner; i++) {
        OPD_TRY(find_pick(call, p, i, &from));
        copy_element(call, OPD_GATHER_INPUT, i, from);
    }
    return OPD_OK;
}

static void update(const opd_call *call, int64_t to, int64_t from)
{
    const opd_scatter_params *p = call->params;
    const opd_desc *output = call->setup->outputs[0];
    const int64_t at = offset_of(output, to);
    if (p->replaces)
        copy_element(call, OPD_SCATTER_UPDATES, to, from);
    else if (opd_is_float(output->dtype))
        write_element(call, to,
                      on_floats(p->function, element_load(output->dtype, call->outputs[0], at),
                                read_element(call, OPD_SCATTER_UPDATES, from)));
    else
        write_integer(call, 0, to,
                      on_integers(p->function, output->dtype,
                                  integer_load(output->dtype, call->outputs[0], at),
                                  read_integer(call, OPD_SCATTER_UPDATES, from)));
}

static opd_status run_scatter(const opd_call *call)
{
    const opd_gather_params *p = ((const opd_scatter_params *)call->params)->shape;
    for (int64_t i = 0; i < p->outer * p->length * p->inner; i++)
        copy_element(call, OPD_GATHER_INPUT, i, i);
    for (int64_t i = 0, to = 0; i < p->outer * p->indices * p->inner; i++) {
        OPD_TRY(find_pick(call, p, i, &to));
        update(call, to, i);
    }
    return OPD_OK;
}

#define SAMPLINGS (OPD_FEATURE_FUNCTIONS_TO(OPD_CUBIC) | OPD_FEATURE_ANTIALIAS)
#define COMBINERS                                                    \
    (OPD_FEATURE_FUNCTION(OPD_ADD) | OPD_FEATURE_FUNCTION(OPD_MUL) | \
     OPD_FEATURE_FUNCTION(OPD_MAX) | OPD_FEATURE_FUNCTION(OPD_MIN))

const struct entry lookup_list[] = {
    {"resize", ALL_DTYPES, SAMPLINGS, .execute = run_resize, .prepare = filter_prepare},
    {"gather", ALL_DTYPES, .execute = run_gather},
    {"scatter", ALL_DTYPES, COMBINERS, .execute = run_scatter},
    {0}};
