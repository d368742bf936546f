/* conv2d, conv3d and depthwise_conv2d: validation, shapes, features and kernel type. */
#include "builtin.h"
#include "window.h"

#include <inttypes.h>

static const opd_slot *const inputs[] = {
    [OPD_CONV_INPUT] = SLOT("input", OPD_SLOT_IMAGE),
    [OPD_CONV_FILTER] = SLOT("filter", OPD_SLOT_FILTER | OPD_SLOT_WEIGHTS),
    [OPD_CONV_BIAS] = SLOT("bias", OPD_SLOT_IMAGE | OPD_SLOT_WEIGHTS | OPD_SLOT_OPTIONAL),
    [OPD_CONV_RESIDUAL] = SLOT("residual", OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE | OPD_SLOT_OPTIONAL),
    NULL};
static const opd_slot *const outputs[] = {SLOT("output", OPD_SLOT_IMAGE), NULL};

enum { WINDOW, GROUPS = WINDOW + 4, ACTIVATION, RESIDUAL_WEIGHT = ACTIVATION + 3, RELU_BEFORE };
static const opd_attr *const attrs[] = {
    [WINDOW] = &strides_attr,
    &dilations_attr,
    &paddings_attr,
    &auto_pad_attr,
    [GROUPS] = ATTR("groups", OPD_ATTR_INT, .min = 1, .max = MAX_ELEMENTS,
                    .help = "1 if not set; for depthwise_conv2d, the input's channels"),
    [ACTIVATION] = &activation_attr,
    &alpha_attr,
    &beta_attr,
    [RESIDUAL_WEIGHT] =
        ATTR("residual_weight", OPD_ATTR_FLOAT, .preset = "1", .help = "multiplies the residual"),
    [RELU_BEFORE] = ATTR("relu_before", OPD_ATTR_BOOL, .preset = "false",
                         .help = "depthwise only: convolves max(input, 0)"),
    NULL};

/* The parameters, followed by what they point to. */
struct storage {
    opd_conv_params params;
    opd_activation_params activation;
};

static bool is_int8(opd_dtype dtype)
{
    return dtype == OPD_U8 || dtype == OPD_S8;
}

static opd_status check_dtypes(opd_problem *problem)
{
    const opd_dtype dtype = problem->inputs[OPD_CONV_INPUT]->dtype;
    opd_desc *output = problem->outputs[0];
    if (!dtype_is_float(dtype) && !is_int8(dtype))
        return invalid("input is %s, but must be a float, u8 or s8", opd_dtype_name(dtype));
    if (!is_int8(dtype) || output->dtype == OPD_INFER_DTYPE)
        output->dtype = dtype;

    for (int slot = OPD_CONV_FILTER; slot <= OPD_CONV_RESIDUAL; slot++) {
        const opd_desc *other = problem->inputs[slot];
        if (!other)
            continue;
        const char *needed = other->dtype == dtype ? NULL : "the same";
        if (is_int8(dtype) && slot == OPD_CONV_BIAS)
            needed = other->dtype == OPD_S32 ? NULL : "s32";
        else if (is_int8(dtype))
            needed = is_int8(other->dtype) || slot == OPD_CONV_RESIDUAL ? NULL : "s8 or u8";
        if (needed)
            return invalid("%s is %s, but input is %s, and it must be %s", inputs[slot]->name,
                           opd_dtype_name(other->dtype), opd_dtype_name(dtype), needed);
    }
    return OPD_OK;
}

static opd_status check_rank(const opd_desc *desc, const char *name, int axes, int first_nonempty)
{
    if (desc->rank != axes + 2)
        return invalid("%s has shape %s, but needs %d axes", name, shape_label(desc).text,
                       axes + 2);
    for (int i = first_nonempty; i < desc->rank; i++)
        if (desc->dims[i] == 0)
            return invalid("%s has shape %s, but only the batch may be 0", name,
                           shape_label(desc).text);
    return OPD_OK;
}

static opd_status read_channels(const opd_problem *problem, bool depthwise, opd_conv_params *p)
{
    const opd_desc *input = problem->inputs[OPD_CONV_INPUT];
    const opd_desc *filter = problem->inputs[OPD_CONV_FILTER];
    const opd_value *groups = problem->attrs[GROUPS];
    p->batch = input->dims[0];
    p->in_channels = input->dims[1];
    p->out_channels = filter->dims[0];
    p->groups = groups->count ? groups->ints[0] : depthwise ? p->in_channels : 1;
    if (depthwise && p->groups != p->in_channels)
        return invalid("groups is %" PRId64 ", but must equal the input's %" PRId64 " channels",
                       p->groups, p->in_channels);
    if (p->in_channels % p->groups)
        return invalid("input has %" PRId64 " channels, which %" PRId64 " groups do not divide",
                       p->in_channels, p->groups);
    if (filter->dims[1] != p->in_channels / p->groups)
        return invalid("filter has %" PRId64 " input channels, but input has %" PRId64
                       " in %" PRId64 " group%s (%" PRId64 " each)",
                       filter->dims[1], p->in_channels, p->groups, p->groups == 1 ? "" : "s",
                       p->in_channels / p->groups);
    if (p->out_channels % p->groups)
        return invalid("filter has %" PRId64 " output channels, which %" PRId64
                       " groups do not divide",
                       p->out_channels, p->groups);
    return OPD_OK;
}

static opd_status read_geometry(opd_problem *problem, int axes, opd_conv_params *p)
{
    opd_desc *output = problem->outputs[0];
    output->rank = axes + 2;
    output->dims[0] = p->batch;
    output->dims[1] = p->out_channels;
    for (int a = 0; a < OPD_AXES; a++) {
        const int axis = a - (OPD_AXES - axes);
        struct window_axis window = {.stride = 1, .dilation = 1, .out = 1};
        p->in[a] = axis < 0 ? 1 : problem->inputs[OPD_CONV_INPUT]->dims[2 + axis];
        p->kernel[a] = axis < 0 ? 1 : problem->inputs[OPD_CONV_FILTER]->dims[2 + axis];
        if (axis >= 0) {
            TRY(window_resolve(problem->attrs + WINDOW, axes, axis, p->in[a], p->kernel[a],
                               &window));
            output->dims[2 + axis] = window.out;
        }
        p->out[a] = window.out;
        p->stride[a] = window.stride;
        p->dilation[a] = p->kernel[a] > 1 ? window.dilation : 1;
        p->pad_before[a] = window.before;
        p->pad_after[a] = window.after;
    }
    return OPD_OK;
}

static opd_status check_addends(const opd_problem *problem)
{
    const opd_desc *bias = problem->inputs[OPD_CONV_BIAS], *output = problem->outputs[0];
    const opd_desc *residual = problem->inputs[OPD_CONV_RESIDUAL];
    if (bias && !(bias->rank == 1 && bias->dims[0] == output->dims[1]) &&
        !desc_same_shape(bias, output))
        return invalid("bias has shape %s, but needs %" PRId64
                       " (one per channel) or the output's %s (channels second)",
                       shape_label(bias).text, output->dims[1], shape_label(output).text);
    if (residual && !desc_same_shape(residual, output))
        return invalid("residual has shape %s, but the output has %s (channels second)",
                       shape_label(residual).text, shape_label(output).text);
    return OPD_OK;
}

static uint64_t features_of(const opd_problem *problem, const opd_conv_params *p)
{
    const opd_desc *bias = problem->inputs[OPD_CONV_BIAS];
    uint64_t features = activation_feature(p->activation->kind);
    features |= p->groups > 1 ? OPD_FEATURE_GROUPS : 0;
    features |=
        p->groups == p->in_channels && p->out_channels > p->groups ? OPD_FEATURE_MULTIPLIER : 0;
    for (int a = 0; a < OPD_AXES; a++) {
        features |= p->stride[a] > 1 ? OPD_FEATURE_STRIDES : 0;
        features |= p->dilation[a] > 1 ? OPD_FEATURE_DILATIONS : 0;
        features |= p->pad_before[a] || p->pad_after[a] ? OPD_FEATURE_PADDING : 0;
        features |= p->pad_before[a] != p->pad_after[a] ? OPD_FEATURE_ASYMMETRIC_PADDING : 0;
    }
    if (bias)
        features |= bias->rank == 1 ? OPD_FEATURE_BIAS : OPD_FEATURE_FULL_BIAS;
    features |= problem->inputs[OPD_CONV_RESIDUAL] ? OPD_FEATURE_RESIDUAL : 0;
    return features | (p->relu_before ? OPD_FEATURE_RELU_BEFORE : 0);
}

static opd_status infer(opd_problem *problem, int axes, bool depthwise)
{
    struct storage *storage = problem->params;
    opd_conv_params *p = &storage->params;
    storage->activation = activation_read(problem->attrs + ACTIVATION);
    *p = (opd_conv_params){.size = sizeof *p,
                           .activation = &storage->activation,
                           .residual_weight = problem->attrs[RESIDUAL_WEIGHT]->floats[0],
                           .relu_before = problem->attrs[RELU_BEFORE]->ints[0]};
    TRY(check_rank(problem->inputs[OPD_CONV_INPUT], "input", axes, 1));
    TRY(check_rank(problem->inputs[OPD_CONV_FILTER], "filter", axes, 0));
    TRY(check_dtypes(problem));
    TRY(read_channels(problem, depthwise, p));
    TRY(read_geometry(problem, axes, p));
    TRY(check_addends(problem));
    if (p->relu_before && p->groups != p->in_channels)
        return invalid("relu_before is for depthwise convolutions, but groups is %" PRId64
                       " and input has %" PRId64 " channels",
                       p->groups, p->in_channels);

    problem->features = features_of(problem, p);
    problem->flops =
        2.0 * (double)p->batch * (double)desc_elements(problem->inputs[OPD_CONV_FILTER]);
    for (int a = 0; a < OPD_AXES; a++)
        problem->flops *= (double)p->out[a];
    return OPD_OK;
}

static opd_status infer_conv2d(opd_problem *problem)
{
    return infer(problem, 2, false);
}

static opd_status infer_conv3d(opd_problem *problem)
{
    return infer(problem, 3, false);
}

static opd_status infer_depthwise(opd_problem *problem)
{
    return infer(problem, 2, true);
}

static void get_expected_kernel_type(const opd_problem *problem, opd_kernel_type *key)
{
    const opd_conv_params *p = problem->params;
    if (is_int8(key->dtype))
        key->variant = OPD_VARIANT_INT8;
    if (problem->inputs[OPD_CONV_INPUT]->rank == 4 && p->groups == p->in_channels && p->groups > 1)
        key->op = "depthwise_conv2d";
}

static const char *feature_name(int bit)
{
    static const char *const names[] = {"groups",   "multiplier",         "strides", "dilations",
                                        "padding",  "asymmetric padding", "bias",    "full bias",
                                        "residual", "relu_before"};
    return (size_t)bit < sizeof names / sizeof *names ? names[bit] : activation_feature_name(bit);
}

static opd_status add(opd_context *context, opd_schema schema, uint64_t implied_features)
{
    schema.size = sizeof schema;
    schema.inputs = inputs;
    schema.outputs = outputs;
    schema.attrs = attrs;
    schema.params_size = sizeof(struct storage);
    schema.get_expected_kernel_type = get_expected_kernel_type;
    schema.feature_name = feature_name;
    const struct op_rules rules = {.implied_features = implied_features,
                                   .separable_features = OPD_FEATURE_ANY_FUSION,
                                   .narrow = conv_narrow,
                                   .surround = conv_surround};
    return registry_add_op(context, &schema, &rules);
}

opd_status add_conv_ops(opd_context *context)
{
    const opd_schema conv2d = {
        .name = "conv2d",
        .help = "activation(convolution + bias + residual_weight * residual), in 2-D",
        .infer = infer_conv2d};
    const opd_schema conv3d = {
        .name = "conv3d", .help = "as conv2d, in 3-D", .infer = infer_conv3d};
    const opd_schema depthwise = {.name = "depthwise_conv2d",
                                  .help = "conv2d with one group for each input channel",
                                  .infer = infer_depthwise,
                                  .special_case_of = "conv2d"};
    TRY(add(context, conv2d, OPD_FEATURE_MULTIPLIER));
    TRY(add(context, conv3d, OPD_FEATURE_MULTIPLIER));
    return add(context, depthwise, OPD_FEATURE_GROUPS);
}
