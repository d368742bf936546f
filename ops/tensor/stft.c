#include "../common/checks.h"

#include <inttypes.h>

static const opd_slot *const inputs[] = {
    [OPD_STFT_INPUT] = OPD_SLOT("input", 0),
    [OPD_STFT_WINDOW] = OPD_SLOT("window", OPD_SLOT_OPTIONAL | OPD_SLOT_WEIGHTS),
    NULL};

enum { LENGTH, STEP, ONE_SIDE, INVERSE };
static const opd_attr *const attrs[] = {
    OPD_ATTR("length", OPD_ATTR_INT, .min = 1, .max = OPD_MAX_ELEMENTS,
             .help = "of a frame; by default the window's, or else the signal's"),
    OPD_ATTR("step", OPD_ATTR_INT, .min = 1, .max = OPD_MAX_ELEMENTS,
             .help = "from frame to frame; by default the length"),
    OPD_ATTR("one_side", OPD_ATTR_BOOL, .preset = "false",
             .help = "keeps only the first length / 2 + 1 bins"),
    OPD_ATTR("inverse", OPD_ATTR_BOOL, .preset = "false", .help = "the inverse transform"), NULL};

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_STFT_INPUT],
                   *window = problem->inputs[OPD_STFT_WINDOW];
    const opd_value *const *given = problem->attrs;
    TRY(check_float(input, "input"));
    TRY(check_unquantized(problem));
    if (input->rank != 3 || input->dims[2] < 1 || input->dims[2] > 2)
        return invalid("input has shape %s, but must be [batch, samples, 1 or 2]",
                       opd_shape_text(input).text);
    const int64_t length = given[LENGTH]->count ? given[LENGTH]->ints[0]
                           : window             ? opd_element_count(window)
                                                : input->dims[1];
    if (length < 1 || length > input->dims[1])
        return invalid("a frame has %" PRId64 " samples, but needs from 1 to the signal's %" PRId64,
                       length, input->dims[1]);
    TRY(check_is(window, "window", OPD_DESC(input->dtype, OPD_ROW_MAJOR, length)));
    const int64_t step = given[STEP]->count ? given[STEP]->ints[0] : length;
    opd_stft_params *p = problem->params;
    *p = (opd_stft_params){sizeof *p,
                           input->dims[0],
                           input->dims[2],
                           length,
                           step,
                           (input->dims[1] - length) / step + 1,
                           given[ONE_SIDE]->ints[0] ? length / 2 + 1 : length,
                           given[INVERSE]->ints[0]};
    opd_shape_like(problem->outputs[0],
                   OPD_DESC(input->dtype, OPD_ROW_MAJOR, p->batch, p->frames, p->bins, 2));
    problem->flops = 5.0 * (double)(p->batch * p->frames) * (double)length *
                     (63 - __builtin_clzll((uint64_t)length));
    return check_shape(problem->outputs[0]);
}

static const char *const examples[] = {"input=2x700x1 window=100 step=40 one_side=1",
                                       "input=5x63x2 inverse=1", "input=3x134x1", NULL};

const opd_schema stft_ops[] = {SCHEMA("stft", "the Fourier transform of each frame of a signal",
                                      .inputs = inputs, .outputs = plain_output, .attrs = attrs,
                                      .params_size = sizeof(opd_stft_params), .infer = infer,
                                      .examples = examples),
                               {0}};
