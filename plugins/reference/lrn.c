/* Local response normalization and its gradient. */
#include "reference.h"

#include <math.h>

/* The elements of one pixel, from `below` channels under that of `index` to `above` over it. */
struct neighbours {
    int64_t first, last, step;
};

static struct neighbours neighbours_of(const opd_call *call, int64_t index, int64_t below,
                                       int64_t above)
{
    const opd_desc *input = call->setup->inputs[0];
    const int64_t channels = input->dims[1], step = opd_span(input, 2, input->rank);
    const int64_t channel = index / step % channels, after = channels - 1 - channel;
    return (struct neighbours){index - (below < channel ? below : channel) * step,
                               index + (above < after ? above : after) * step, step};
}

static double base_at(const opd_call *call, int64_t index)
{
    const opd_lrn_params *p = call->params;
    const struct neighbours window = neighbours_of(call, index, (p->window - 1) / 2, p->window / 2);
    double squares = 0;
    for (int64_t i = window.first; i <= window.last; i += window.step)
        squares += read_element(call, 0, i) * read_element(call, 0, i);
    return p->k + p->alpha / (double)p->window * squares;
}

static void write_lrn(const opd_call *call, int64_t i)
{
    const opd_lrn_params *p = call->params;
    write_element(call, i, read_element(call, 0, i) * pow(base_at(call, i), -p->beta));
}

/* An input is its own output's numerator, and is in the base of each window that holds it. */
static void write_lrn_grad(const opd_call *call, int64_t i)
{
    const opd_lrn_params *p = call->params;
    const struct neighbours readers = neighbours_of(call, i, p->window / 2, (p->window - 1) / 2);
    const double base_slope =
        2 * p->alpha / (double)p->window * read_element(call, OPD_GRAD_INPUT, i);
    double sum = read_element(call, OPD_GRAD_OUTPUT_GRAD, i) * pow(base_at(call, i), -p->beta);
    for (int64_t j = readers.first; j <= readers.last; j += readers.step)
        sum -= read_element(call, OPD_GRAD_OUTPUT_GRAD, j) * read_element(call, OPD_GRAD_INPUT, j) *
               p->beta * pow(base_at(call, j), -p->beta - 1) * base_slope;
    write_element(call, i, sum);
}

const struct entry lrn_list[] = {
    {"lrn", FLOATS, .element = write_lrn}, {"lrn_grad", FLOATS, .element = write_lrn_grad}, {0}};
