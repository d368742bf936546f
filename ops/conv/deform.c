#include "../common/activation.h"
#include "../common/checks.h"
#include "conv.h"

#include <inttypes.h>

static const opd_slot *const inputs[] = {
    [OPD_CONV_INPUT] = OPD_SLOT("input", OPD_SLOT_IMAGE),
    [OPD_CONV_FILTER] = OPD_SLOT("filter", OPD_SLOT_WEIGHTS | OPD_SLOT_FILTER),
    [OPD_CONV_BIAS] = OPD_SLOT("bias", OPD_SLOT_OPTIONAL | OPD_SLOT_WEIGHTS),
    [OPD_CONV_RESIDUAL] =
        OPD_SLOT("residual", OPD_SLOT_OPTIONAL | OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE),
    [OPD_DEFORM_OFFSETS] = OPD_SLOT("offsets", OPD_SLOT_IMAGE),
    [OPD_DEFORM_MASK] = OPD_SLOT("mask", OPD_SLOT_OPTIONAL | OPD_SLOT_IMAGE),
    NULL};

static opd_status check_moves(const opd_problem *problem, opd_desc wanted)
{
    const opd_conv_params *p = problem->params;
    const opd_desc *offsets = problem->inputs[OPD_DEFORM_OFFSETS];
    const int64_t taps = p->kernel[OPD_H] * p->kernel[OPD_W];
    const int64_t sets = offsets->rank == 4 ? offsets->dims[1] / taps / 2 : 0;
    if (!sets || p->in_channels % sets)
        return invalid("offsets has shape %s, but needs %" PRId64
                       " channels for each of some sets that divide the input's %" PRId64,
                       opd_shape_text(offsets).text, 2 * taps, p->in_channels);
    wanted.dims[1] = sets * taps;
    TRY(check_is(problem->inputs[OPD_DEFORM_MASK], "mask", &wanted));
    wanted.dims[1] *= 2;
    return check_is(offsets, "offsets", &wanted);
}

static opd_status infer(opd_problem *problem)
{
    const struct conv_storage *storage = problem->params;
    const opd_desc *bias = problem->inputs[OPD_CONV_BIAS],
                   *residual = problem->inputs[OPD_CONV_RESIDUAL];
    opd_desc output;
    TRY(check_float(problem->inputs[OPD_CONV_INPUT], "input"));
    TRY(conv_read(problem, &output));
    if (storage->params.relu_before)
        return invalid("it has no relu_before");
    TRY(check_moves(problem, output));
    TRY(check_is(bias, "bias", OPD_DESC(output.dtype, OPD_ROW_MAJOR, output.dims[1])));
    TRY(check_like(residual, "residual", &output, "the output"));
    opd_shape_like(problem->outputs[0], &output);
    problem->features = conv_features(&storage->params) |
                        activation_feature(storage->activation.kind) |
                        (bias ? OPD_FEATURE_BIAS : 0) | (residual ? OPD_FEATURE_RESIDUAL : 0);
    return OPD_OK;
}

static const char *const examples[] = {
    "input=2x20x7x9 filter=24x20x3x3 offsets=2x18x7x9:f32:-3..3 mask=2x9x7x9 bias=24 paddings=1",
    "input=1x12x9x9 filter=6x6x2x2 offsets=1x24x4x4:f32:-2..2 groups=2 strides=2 activation=relu",
    NULL};

const opd_schema deform_ops[] = {
    CONV_SCHEMA("deform_conv2d", "conv2d whose taps read the input at moved places", plain_2d,
                DENSE, .inputs = inputs, .outputs = image_output, .attrs = conv_attrs,
                .infer = infer, .examples = examples),
    {0}};
