/* softmax, normalize, reduce, cumsum and top_k. */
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

opd_status reference_softmax(const opd_call *call)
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

opd_status reference_normalize(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < p->length; i++)
            sum += read_line(call, line, i);
        const double mean = sum / (double)p->length;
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
    if (!is_float(call->setup->key->dtype))
        x.integer = (uint64_t)read_integer(call, 0, index);
    if (function == OPD_SUM_OF_SQUARES)
        x = (struct total){x.real * x.real, x.integer * x.integer};
    if (is_first)
        return x;
    return (struct total){on_floats(steps[function], total.real, x.real),
                          on_integers(steps[function], (int64_t)total.integer, (int64_t)x.integer)};
}

static void write_total(const opd_call *call, int64_t index, struct total total)
{
    if (is_float(call->setup->key->dtype))
        write_element(call, index, total.real);
    else
        write_integer(call, 0, index, total.integer);
}

opd_status reference_reduce(const opd_call *call)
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

opd_status reference_cumsum(const opd_call *call)
{
    const opd_line_params *p = call->params;
    for (int64_t line = 0; line < p->outer * p->inner; line++) {
        struct total total = {0};
        for (int64_t i = 0; i < p->length; i++) {
            total = include(call, OPD_SUM, total, index_of(p, line, i), i == 0);
            write_total(call, index_of(p, line, i), total);
        }
    }
    return OPD_OK;
}

static bool is_larger(const opd_call *call, int64_t a, int64_t b)
{
    if (!is_float(call->setup->key->dtype))
        return read_integer(call, 0, a) > read_integer(call, 0, b);
    const double x = read_element(call, 0, a), y = read_element(call, 0, b);
    return x > y || (isnan(x) && !isnan(y));
}

static bool ranks_before(const opd_call *call, int64_t line, int64_t i, int64_t j)
{
    const opd_top_params *p = call->params;
    const int64_t a = index_of(p->lines, line, i), b = index_of(p->lines, line, j);
    return is_larger(call, a, b) ? !p->smallest : is_larger(call, b, a) ? p->smallest : i < j;
}

/* An insertion sort, into the indices that it has found so far. */
static void rank_line(const opd_call *call, const opd_line_params *out, int64_t line)
{
    const opd_top_params *p = call->params;
    const opd_desc *desc = call->setup->outputs[OPD_TOP_INDICES];
    int64_t *indices = call->outputs[OPD_TOP_INDICES];
    for (int64_t i = 0; i < p->lines->length; i++) {
        int64_t place = i < p->k ? i : p->k;
        for (; place > 0; place--) {
            const int64_t before = indices[offset_of(desc, index_of(out, line, place - 1))];
            if (!ranks_before(call, line, i, before))
                break;
            if (place < p->k)
                write_integer(call, OPD_TOP_INDICES, index_of(out, line, place), (uint64_t)before);
        }
        if (place < p->k)
            write_integer(call, OPD_TOP_INDICES, index_of(out, line, place), (uint64_t)i);
    }
    for (int64_t i = 0; i < p->k; i++)
        copy_element(call, 0, index_of(out, line, i),
                     index_of(p->lines, line, indices[offset_of(desc, index_of(out, line, i))]));
}

opd_status reference_top_k(const opd_call *call)
{
    const opd_top_params *p = call->params;
    const opd_line_params out = {.length = p->k, .inner = p->lines->inner};
    for (int64_t line = 0; line < p->lines->outer * p->lines->inner; line++)
        rank_line(call, &out, line);
    return OPD_OK;
}
