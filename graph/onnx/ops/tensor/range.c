/* Range. A short one of fixed numbers is a constant, and any other is computed in each run. */
#include "../../importer.h"

#include <math.h>

enum { START, LIMIT, STEP };

/* How many steps of that size it takes to cover a distance, both positive. */
static struct size steps_over(struct size distance, struct size step)
{
    return is_surely(step, 1) ? distance : plus(over(minus(distance, 1), step), 1);
}

static struct value *of_integers(const struct site *s)
{
    struct graph *g = s->g;
    const struct size start = size_of(s, START, 0), step = size_of(s, STEP, 0);
    if (is_equal(step, 0))
        refuse("its step is 0");
    const bool falls = is_less(step, 0);
    const struct size low = falls ? size_of(s, LIMIT, 0) : start,
                      high = falls ? start : size_of(s, LIMIT, 0);
    struct size count = SIZE(0);
    if (!is_less(high, low)) {
        if (is_less(minus(high, low), 0))
            decline("it spans over 2^63");
        const struct size stride = falls ? minus(0, most(step, -INT64_MAX)) : step;
        if (is_surely(stride, 1) || is_less(low, high))
            count = steps_over(minus(high, low), stride);
    }
    struct value *x = steps_of(g, count, step);
    x = is_surely(start, 0) ? x : with_size(g, "add", x, start);
    x->ramp = KEEP(g->scope, ((struct ramp){start, step}));
    return converted(g, x, s->in[START]->shape.dtype);
}

struct span_slots {
    opd_dtype dtype;
    int slots[3];
};

static int64_t float_count(opd_dtype dtype, const int64_t *bits)
{
    double in[3];
    for (int i = 0; i < 3; i++)
        in[i] = number_of_bits(dtype, bits[i]);
    if (in[STEP] == 0)
        refuse("its step is 0");
    const double distance = in[LIMIT] - in[START];
    const double count = fmax(
        dtype == OPD_F64 ? ceil(distance / in[STEP]) : ceilf((float)distance / (float)in[STEP]), 0);
    if (count > (double)OPD_MAX_ELEMENTS)
        refuse("its %g values are past the limit of 2^48 elements", count);
    return (int64_t)count;
}

static void count_slots(const void *user, const int64_t *sizes, int64_t *count)
{
    const struct span_slots *span = user;
    *count = float_count(span->dtype,
                         (const int64_t[]){sizes[span->slots[START]], sizes[span->slots[LIMIT]],
                                           sizes[span->slots[STEP]]});
}

/* Each value is start + i step in f64, rounded once. */
static struct value *of_floats(const struct site *s)
{
    struct graph *g = s->g;
    struct span_slots span = {.dtype = s->in[START]->shape.dtype};
    struct size count = {0};
    bool is_open = false;
    for (int i = 0; i < 3; i++) {
        span.slots[i] = size_slot(g->sizes, element_at(s->in[i], 0));
        is_open |= !is_constant(s->in[i]);
    }
    if (is_open)
        size_call(g->sizes, count_slots, KEEP(g->home, span), 1, &count);
    else
        count_slots(&span, sizes_now(g->sizes), &count.now);
    struct value *x = binary_with_bias(g, "mul", converted(g, steps_of(g, count, 1), OPD_F64),
                                       converted(g, reshape(g, s->in[STEP], 0, NULL), OPD_F64),
                                       converted(g, reshape(g, s->in[START], 0, NULL), OPD_F64));
    return converted(g, x, span.dtype);
}

static struct value *range(struct site *s)
{
    for (int i = 0; i < 3; i++) {
        need_type(s->in[i], s->in[START]->shape.dtype);
        if (count_of(known(s, i)) != 1)
            refuse("its input '%s' is %s, but must be one number", input_name(s, i),
                   shape_text(&s->in[i]->shape).text);
    }
    return opd_is_float(s->in[START]->shape.dtype) ? of_floats(s) : of_integers(s);
}

const struct importer range_importers[] = {
    {"Range", range, 3, 3, "stash_type", .fixed_inputs = FROM_INPUT(0)}, {0}};
