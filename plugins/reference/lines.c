/* softmax, log_softmax, normalize, reduce, cumsum and top_k. */
#include "reference.h"

#include <math.h>

static int64_t index_of(const opd_line_params *p, int64_t line, int64_t i)
{
    return (line / p->inner * p->length + i) * p->inner + line % p->inner;
}

static double read_line(const opd_call *call, int64_t line, int64_t i)
{
    return real_of(call->setup->inputs[0], read_element(call, 0, index_of(call->params, line, i)));
}

static opd_status run_softmax(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        double largest = -INFINITY, sum = 0;
        for (int64_t i = 0; i < p->length; i++)
            largest = fmax(largest, read_line(call, line, i));
        for (int64_t i = 0; i < p->length; i++)
            sum += exp(read_line(call, line, i) - largest);
        for (int64_t i = 0; i < p->length; i++)
            write_element(
                call, index_of(p, line, i),
                stored_of(call->setup->outputs[0], exp(read_line(call, line, i) - largest) / sum));
    }
    return OPD_OK;
}

/* The largest's own term of 1 stays out of the sum, where it would swamp the others. */
static opd_status run_log_softmax(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        int64_t best = 0;
        for (int64_t i = 0; i < p->length; i++)
            best = read_line(call, line, i) > read_line(call, line, best) ? i : best;
        const double largest = read_line(call, line, best);
        double others = isfinite(largest) ? 0 : NAN;
        for (int64_t i = 0; i < p->length; i++)
            others += i == best ? 0 : exp(read_line(call, line, i) - largest);
        for (int64_t i = 0; i < p->length; i++)
            write_element(call, index_of(p, line, i),
                          read_line(call, line, i) - largest - log1p(others));
    }
    return OPD_OK;
}

static opd_status run_normalize(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < p->length; i++)
            sum += read_line(call, line, i);
        const double mean = call->setup->features & OPD_FEATURE_RMS ? 0 : sum / (double)p->length;
        for (int64_t i = 0; i < p->length; i++)
            squares += pow(read_line(call, line, i) - mean, 2);
        const double deviation = sqrt(squares / (double)p->length + p->epsilon);
        for (int64_t i = 0; i < p->length; i++)
            write_element(call, index_of(p, line, i),
                          (read_line(call, line, i) - mean) / deviation);
    }
    return OPD_OK;
}

/* A line's result so far, in both kinds of arithmetic. */
struct total {
    double real;
    uint64_t integer;
};

static struct total include(const opd_call *call, opd_reduction function, struct total total,
                            int64_t index, bool is_first)
{
    static const opd_binary steps[] = {OPD_ADD, OPD_ADD, OPD_MUL, OPD_MAX, OPD_MIN};
    struct total x = {read_element(call, 0, index), 0};
    if (!opd_is_float(call->setup->key->dtype))
        x.integer = (uint64_t)read_integer(call, 0, index);
    if (function == OPD_SUM_OF_SQUARES)
        x = (struct total){x.real * x.real, x.integer * x.integer};
    if (is_first)
        return x;
    return (struct total){on_floats(steps[function], total.real, x.real),
                          on_integers(steps[function], call->setup->key->dtype,
                                      (int64_t)total.integer, (int64_t)x.integer)};
}

static void write_total(const opd_call *call, int64_t index, struct total total)
{
    if (opd_is_float(call->setup->key->dtype))
        write_element(call, index, total.real);
    else
        write_integer(call, 0, index, total.integer);
}

static opd_status run_reduce(const opd_call *call)
{
    const opd_reduce_params *p = call->params;
    for (int64_t line = 0; line < p->lines->outer * p->lines->inner; line++) {
        struct total total = {0};
        for (int64_t i = 0; i < p->lines->length; i++)
            total = include(call, p->function, total, index_of(p->lines, line, i), i == 0);
        write_total(call, line, total);
    }
    return OPD_OK;
}

static opd_status run_cumsum(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        struct total total = {0};
        for (int64_t i = 0; i < p->length; i++) {
            total = include(call, call->setup->features ? OPD_PRODUCT : OPD_SUM, total,
                            index_of(p, line, i), i == 0);
            write_total(call, index_of(p, line, i), total);
        }
    }
    return OPD_OK;
}

static opd_status prepare_top_k(opd_setup *setup)
{
    const opd_top_params *p = setup->params;
    setup->scratch_bytes = (size_t)p->lines->length * sizeof(struct ranked);
    return OPD_OK;
}

static opd_status run_top_k(const opd_call *call)
{
    const opd_top_params *p = call->params;
    const opd_line_params out = {.length = p->k, .inner = p->lines->inner};
    const bool floats = opd_is_float(call->setup->key->dtype);
    for (int64_t line = 0; line < p->lines->outer * p->lines->inner; line++) {
        struct queue queue = {call->scratch, 0, p->smallest};
        for (int64_t i = 0; i < p->lines->length; i++) {
            const int64_t index = index_of(p->lines, line, i);
            queue_add(&queue, (struct ranked){floats ? read_element(call, 0, index) : 0,
                                              floats ? 0
                                                     : in_order(call->setup->key->dtype,
                                                                read_integer(call, 0, index)),
                                              i});
        }
        for (int64_t i = 0; i < p->k; i++) {
            const int64_t place = queue_take(&queue);
            write_integer(call, OPD_TOP_INDICES, index_of(&out, line, i), (uint64_t)place);
            copy_element(call, 0, index_of(&out, line, i), index_of(p->lines, line, place));
        }
    }
    return OPD_OK;
}

const struct entry lines_list[] = {
    {"softmax", FLOATS, .execute = run_softmax},
    {"softmax", BYTES, .execute = run_softmax, .is_int8 = true},
    {"log_softmax", FLOATS, .execute = run_log_softmax},
    {"normalize", FLOATS, OPD_FEATURE_RMS, .execute = run_normalize},
    {"reduce", NUMBERS, OPD_FEATURE_FUNCTIONS_TO(OPD_SMALLEST), .execute = run_reduce},
    {"cumsum", NUMBERS, OPD_FEATURE_PRODUCT, .execute = run_cumsum},
    {"top_k", NUMBERS, .execute = run_top_k, .prepare = prepare_top_k},
    {0}};
