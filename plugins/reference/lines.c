/* softmax and normalize. */
#include "reference.h"

#include <math.h>

static int64_t index_of(const opd_line_params *p, int64_t line, int64_t i)
{
    return (line / p->inner * p->length + i) * p->inner + line % p->inner;
}

static double read_line(const opd_call *call, int64_t line, int64_t i)
{
    return read_element(call, 0, index_of(call->params, line, i));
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
            write_element(call, index_of(p, line, i),
                          exp(read_line(call, line, i) - largest) / sum);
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
