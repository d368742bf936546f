/* What every convolution and gradient has: attributes, geometry, features and kernel type. */
#include "../common/activation.h"
#include "../common/checks.h"
#include "../common/fusion.h"
#include "../common/int8.h"
#include "../common/window.h"
#include "conv.h"

#include <inttypes.h>
#include <string.h>

const struct conv_kind plain_2d = {.axes = 2}, plain_3d = {.axes = 3};
const struct conv_kind depthwise_2d = {2, .depthwise = true};
const struct conv_kind transposed_2d = {2, .transposed = true};
const struct conv_kind transposed_3d = {3, .transposed = true};

#define RELU_BEFORE_ATTR                            \
    OPD_ATTR("relu_before", OPD_ATTR_BOOL, "false", \
             .help = "depthwise only: convolves max(input, 0)")
#define OUTPUT_PADDING_ATTR                                          \
    OPD_ATTR("output_padding", OPD_ATTR_INTS, "0", .max = INT32_MAX, \
             .help = "lengthens each axis of the output at its end")
#define ACCUMULATE_ATTR \
    OPD_ATTR("accumulate", OPD_ATTR_BOOL, "false", .help = "adds to what the outputs hold")
#define GROUPS_ATTR                                                     \
    OPD_ATTR("groups", OPD_ATTR_INT, .min = 1, .max = OPD_MAX_ELEMENTS, \
             .help = "1 if not set; for depthwise_conv2d, the input's channels")

/* OWN is relu_before, or a transposed convolution's output_padding. */
enum { WINDOW, GROUPS = WINDOW + 4, ACTIVATION, RESIDUAL_WEIGHT = ACTIVATION + 3, OWN, ACCUMULATE };
#define SHARED_ATTRS                                                                       \
    WINDOW_ATTRS(.preset = "1", .help = "one for each axis, or one for all"), GROUPS_ATTR, \
        ACTIVATION_ATTRS, &residual_weight_attr
const opd_attr *const conv_attrs[] = {SHARED_ATTRS, RELU_BEFORE_ATTR, NULL};
const opd_attr *const conv_grad_attrs[] = {SHARED_ATTRS, RELU_BEFORE_ATTR, ACCUMULATE_ATTR, NULL};
const opd_attr *const transposed_attrs[] = {SHARED_ATTRS, OUTPUT_PADDING_ATTR, NULL};
const opd_attr *const transposed_grad_attrs[] = {SHARED_ATTRS, OUTPUT_PADDING_ATTR, ACCUMULATE_ATTR,
                                                 NULL};

static opd_status read_channels(const opd_problem *problem, struct conv_kind kind,
                                opd_conv_params *p)
{
    const opd_desc *input = problem->inputs[OPD_CONV_INPUT];
    const opd_desc *filter = problem->inputs[OPD_CONV_FILTER];
    const opd_value *groups = problem->attrs[GROUPS];
    p->batch = input->dims[0];
    p->in_channels = input->dims[1];
    p->out_channels = filter->dims[0];
    p->groups = groups->count ? groups->ints[0] : kind.depthwise ? p->in_channels : 1;
    if (kind.depthwise && p->groups != p->in_channels)
        return invalid("groups is %" PRId64 ", but must equal the input's %" PRId64 " channels",
                       p->groups, p->in_channels);
    if (p->in_channels % p->groups)
        return invalid("input has %" PRId64 " channels, which %" PRId64 " groups do not divide",
                       p->in_channels, p->groups);

    if (kind.transposed && filter->dims[0] != p->in_channels)
        return invalid("filter %s is [in, out / groups, window], but input has %" PRId64
                       " channels",
                       opd_shape_text(filter).text, p->in_channels);
    if (kind.transposed) {
        p->out_channels = filter->dims[1] * p->groups;
        return OPD_OK;
    }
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

static opd_status read_geometry(const opd_problem *problem, struct conv_kind kind,
                                opd_conv_params *p, opd_desc *output)
{
    const opd_value *const *attrs = problem->attrs;
    *output = (opd_desc){sizeof *output, problem->inputs[OPD_CONV_INPUT]->dtype,
                         .rank = kind.axes + 2, .dims = {p->batch, p->out_channels}};
    for (int a = 0; a < OPD_AXES; a++) {
        const int axis = a - (OPD_AXES - kind.axes);
        struct window_axis window = unit_axis;
        if (axis >= 0) {
            window.in = problem->inputs[OPD_CONV_INPUT]->dims[2 + axis];
            window.kernel = problem->inputs[OPD_CONV_FILTER]->dims[2 + axis];
            TRY(kind.transposed ? window_resolve_transposed(attrs + WINDOW, attrs[OWN], kind.axes,
                                                            axis, &window)
                                : window_resolve(attrs + WINDOW, kind.axes, axis, &window));
            output->dims[2 + axis] = window.out;
        }
        WINDOW_STORE(p, a, window);
    }
    return OPD_OK;
}

opd_status conv_read(opd_problem *problem, opd_desc *output)
{
    const opd_value *const *attrs = problem->attrs;
    struct conv_storage *storage = problem->params;
    const struct conv_kind kind = *(const struct conv_kind *)problem->schema->user;
    opd_conv_params *p = &storage->params;
    TRY(activation_read(attrs + ACTIVATION, &storage->activation));
    TRY(check_unquantized(problem));
    *p = (opd_conv_params){.size = sizeof *p,
                           .activation = &storage->activation,
                           .residual_weight = attrs[RESIDUAL_WEIGHT]->floats[0],
                           .relu_before = !kind.transposed && attrs[OWN]->ints[0],
                           .accumulate = problem->output_count > 1 && attrs[ACCUMULATE]->ints[0]};
    const opd_desc *input = problem->inputs[OPD_CONV_INPUT],
                   *filter = problem->inputs[OPD_CONV_FILTER];
    TRY(check_rank(input, "input", kind.axes, 1));
    TRY(check_rank(filter, "filter", kind.axes, 0));
    if (opd_is_float(input->dtype) && filter->dtype != input->dtype)
        return invalid("filter is %s, but input is %s", opd_dtype_name(filter->dtype),
                       opd_dtype_name(input->dtype));
    TRY(read_channels(problem, kind, p));
    TRY(read_geometry(problem, kind, p, output));
    if (p->relu_before && p->groups != p->in_channels)
        return invalid("relu_before is for depthwise convolutions, but groups is %" PRId64
                       " and input has %" PRId64 " channels",
                       p->groups, p->in_channels);

    const opd_conv_params plain = kind.transposed ? opd_conv_reversed(p) : *p;
    problem->flops = conv_flops(&plain);
    return OPD_OK;
}

uint64_t conv_features(const opd_conv_params *p)
{
    uint64_t features = p->relu_before ? OPD_FEATURE_RELU_BEFORE : 0;
    features |= p->groups > 1 ? OPD_FEATURE_GROUPS : 0;
    features |=
        p->groups == p->in_channels && p->out_channels > p->groups ? OPD_FEATURE_MULTIPLIER : 0;
    for (int a = 0; a < OPD_AXES; a++)
        features |=
            window_features(p->stride[a], p->dilation[a], p->pad_before[a], p->pad_after[a]);
    return features;
}

double conv_flops(const opd_conv_params *p)
{
    double flops = 2.0 * (double)p->batch * (double)p->out_channels * (double)p->in_channels /
                   (double)p->groups;
    for (int a = 0; a < OPD_AXES; a++)
        flops *= (double)p->out[a] * (double)p->kernel[a];
    return flops;
}

bool conv_is_depthwise(const opd_conv_params *p, int axes)
{
    return axes == 2 && p->groups == p->in_channels && p->groups > 1;
}

void conv_kernel_type(const opd_problem *problem, opd_kernel_type *key)
{
    static const char *const depthwise[] = {"depthwise_conv2d", "depthwise_conv2d_grad",
                                            "depthwise_conv2d_grad_grad"};
    const struct conv_kind *kind = problem->schema->user;
    int8_kernel_type(problem, key);
    for (int i = 0; i < 3 && conv_is_depthwise(problem->params, kind->axes); i++)
        if (strcmp(key->op, depthwise[i] + strlen("depthwise_")) == 0)
            key->op = depthwise[i];
}

const char *conv_feature_name(int bit)
{
    static const char *const names[] = {"groups",    "multiplier",  [6] = "bias", "full bias",
                                        "residual",  "relu_before", "input_grad", "filter_grad",
                                        "bias_grad", "accumulate"};
    if ((size_t)bit >= sizeof names / sizeof *names)
        return int8_feature_name(bit) ? int8_feature_name(bit) : activation_feature_name(bit);
    return names[bit] ? names[bit] : window_feature_name(bit);
}

void conv_describe(const void *params, opd_text *words)
{
    const opd_conv_params *p = params;
    char strides[64] = "", dilations[64] = "", paddings[128] = "";
    for (int a = p->in[OPD_D] > 1 || p->kernel[OPD_D] > 1 ? OPD_D : OPD_H; a < OPD_AXES; a++) {
        sprintf(strchr(strides, '\0'), ",%" PRId64, p->stride[a]);
        sprintf(strchr(dilations, '\0'), ",%" PRId64, p->dilation[a]);
        sprintf(strchr(paddings, '\0'), ",%" PRId64 ",%" PRId64, p->pad_before[a], p->pad_after[a]);
    }
    snprintf(words->text, sizeof words->text,
             "strides=%.40s dilations=%.40s paddings=%.110s groups=%" PRId64, strides + 1,
             dilations + 1, paddings + 1, p->groups);
}
