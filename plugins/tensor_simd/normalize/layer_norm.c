/* Layer or RMS normalization with its scale and shift, as one fused operator. */
#include "../reduce/lines.h"

enum { INPUT, SCALE, SHIFT };
enum { AXIS, EPSILON, RMS };
enum { LONGEST_LINE = 1 << 16 };

/* Whether it has the input's axes from `first` on, and ones before. */
static bool spans_a_line(const opd_desc *term, const opd_desc *input, int first)
{
    bool spans = term->rank <= input->rank && term->rank >= input->rank - first;
    for (int i = 0, axis = input->rank - term->rank; spans && i < term->rank; i++, axis++)
        spans = term->dims[i] == (axis < first ? 1 : input->dims[axis]);
    return spans;
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[INPUT];
    const int64_t axis = problem->attrs[AXIS]->ints[0];
    if (axis < -input->rank || axis >= input->rank)
        return problem->host->fail(OPD_INVALID_ARGUMENT, "the input has no axis %ld", (long)axis);
    if (!(problem->attrs[EPSILON]->number >= 0))
        return problem->host->fail(OPD_INVALID_ARGUMENT, "epsilon must be 0 or more");
    for (int slot = SCALE; slot <= SHIFT; slot++)
        if (problem->inputs[slot] && !spans_a_line(problem->inputs[slot], input,
                                                   (int)(axis < 0 ? axis + input->rank : axis)))
            return problem->host->fail(OPD_INVALID_ARGUMENT,
                                       "scale and shift must have the input's axes from `axis` on");
    opd_shape_like(problem->outputs[0], input);
    problem->flops = (double)opd_element_count(input);
    return OPD_OK;
}

const opd_schema layer_norm_schema = {
    .size = sizeof(opd_schema),
    .name = "layer_norm_chain",
    .help = "normalize(input) * scale + shift",
    .inputs = OPD_LIST(opd_slot, OPD_SLOT("input", OPD_SLOT_IN_PLACE),
                       OPD_SLOT("scale", OPD_SLOT_WEIGHTS),
                       OPD_SLOT("shift", OPD_SLOT_WEIGHTS | OPD_SLOT_OPTIONAL)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", 0)),
    .attrs =
        OPD_LIST(opd_attr, OPD_ATTR("axis", OPD_ATTR_INT, .preset = "-1", .help = "as normalize's"),
                 OPD_ATTR("epsilon", OPD_ATTR_FLOAT, .preset = "1e-5", .help = "as normalize's"),
                 OPD_ATTR("rms", OPD_ATTR_BOOL, .preset = "false", .help = "as normalize's")),
    .infer = infer,
    .onnx_domain = "opdock",
    .chain = OPD_LIST(
        opd_link, OPD_LINK("normalize", "input", "plain", "axis=@axis epsilon=@epsilon rms=@rms"),
        OPD_LINK("binary", "plain scale shift", "output", "function=mul"))};

static opd_status query(opd_setup *setup)
{
    if (opd_element_count(setup->inputs[SCALE]) > LONGEST_LINE)
        return setup->host->fail(OPD_DECLINED, "takes lines of up to 65,536");
    keep_bf16(setup, 0, true);
    const int64_t length = opd_element_count(setup->inputs[SCALE]);
    lines_declare(setup, (struct line_job){
                             .outer = opd_element_count(setup->inputs[INPUT]) / length, length, 1});
    return OPD_OK;
}

static opd_status execute(const opd_call *call)
{
    const opd_setup *setup = call->setup;
    const int64_t length = opd_element_count(setup->inputs[SCALE]);
    const enum line_work work = setup->attrs[RMS]->ints[0] ? RMS_LINES : NORMALIZE_LINES;
    return lines_run(
        call, (struct line_job){work, opd_element_count(setup->inputs[INPUT]) / length, length, 1,
                                .epsilon = (float)setup->attrs[EPSILON]->number,
                                .factors = call->inputs[SCALE], .offsets = call->inputs[SHIFT]});
}

const opd_kernel layer_norm_list[] = {KERNEL("layer_norm_chain", "lines", .keeps_nan = true,
                                             .query = query, .execute = execute, STORES_BF16),
                                      {0}};
