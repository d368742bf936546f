/* A convolution is a product of three tensors, and any one of them can be solved for:
 *
 *     forward:  y = conv(x, w)      data pass:  x = dx(y, w)      filter pass:  w = dw(x, y)
 *
 * Every gradient, transposed gradient and double gradient is some of these in other roles. Each
 * becomes a problem of its own, since the best kernel differs by pass. */
#include "conv.h"

struct passes {
    opd_planner *planner;
    const opd_step *whole;
    struct conv_kind kind;
    opd_conv_params params; /* What the next pass will get. */
};

static struct passes begin(opd_planner *planner, const opd_step *whole)
{
    struct passes l = {planner, whole, *(const struct conv_kind *)planner->schema->user,
                       *(const opd_conv_params *)whole->params};
    if (l.kind.transposed)
        l.params = opd_conv_reversed(&l.params);
    l.params.activation = &identity_params;
    l.params.residual_weight = 1;
    /* Several kernels read these, so no one of them should choose the layout. */
    const opd_slot *const *slots = planner->schema->inputs;
    for (int i = 0; slots[i]; i++)
        if (whole->inputs[i] && opd_tensor_desc(whole->inputs[i])->layout == OPD_ANY)
            planner->convert(planner, whole->inputs[i],
                             slots[i]->flags & OPD_SLOT_IMAGE ? OPD_NHWC : OPD_ROW_MAJOR,
                             slots[i]->name);
    return l;
}

static const char *name_of(const struct passes *l, int output)
{
    return l->planner->schema->outputs[output]->name;
}

static bool is_wanted(const struct passes *l, int output)
{
    const opd_tensor *tensor = l->whole->outputs[output];
    return tensor && opd_element_count(opd_tensor_desc(tensor)) > 0;
}

static opd_status add_zeros(const struct passes *l, int output)
{
    if (!is_wanted(l, output) || l->params.accumulate)
        return OPD_OK;
    opd_text purpose;
    snprintf(purpose.text, sizeof purpose.text, "%s is 0", name_of(l, output));
    return add_zero_step(l->planner, l->whole->outputs[output], purpose.text);
}

/* `part` has the tensors of a forward convolution, or of a gradient if its features have a pass. */
static opd_status add_part(const struct passes *l, opd_step *part, int output)
{
    static const char *const ops[2][3] = {{"conv2d", "conv3d", "depthwise_conv2d"},
                                          {"conv2d_grad", "conv3d_grad", "depthwise_conv2d_grad"}};
    const bool is_pass = part->features & OPD_FEATURE_ANY_PASS;
    const bool depthwise = l->kind.depthwise || conv_is_depthwise(&l->params, l->kind.axes);
    opd_conv_params params = l->params;
    params.accumulate &= is_pass;
    part->op = ops[is_pass][depthwise ? 2 : l->kind.axes - 2];
    part->purpose = name_of(l, output);
    part->params = l->planner->keep(l->planner, &params, sizeof params);
    part->is_part = true;
    if (!(part->features & OPD_FEATURE_PASS(OPD_BIAS_GRAD))) {
        part->features |= conv_features(&params);
        part->flops = conv_flops(&params);
    }
    return l->planner->add_kernel(l->planner, part);
}

static opd_status add_forward(const struct passes *l, opd_tensor *x, opd_tensor *w, int output)
{
    if (!is_wanted(l, output))
        return OPD_OK;
    opd_step part = {sizeof part, .inputs = {x, w}, .outputs = {l->whole->outputs[output]}};
    if (l->params.accumulate) {
        part.inputs[OPD_CONV_RESIDUAL] = part.outputs[0];
        part.features = OPD_FEATURE_RESIDUAL;
    }
    return add_part(l, &part, output);
}

struct roles {
    opd_tensor *x, *w, *y;
};

static opd_status add_pass(const struct passes *l, opd_pass pass, struct roles roles, int output)
{
    if (!is_wanted(l, output))
        return OPD_OK;
    if (l->params.batch == 0)
        return add_zeros(l, output);
    opd_step part = {
        sizeof part, .inputs = {roles.x, pass == OPD_INPUT_GRAD ? roles.w : NULL, roles.y},
        .features = OPD_FEATURE_PASS(pass) | (l->params.accumulate ? OPD_FEATURE_ACCUMULATE : 0)};
    part.outputs[pass] = l->whole->outputs[output];
    if (pass == OPD_BIAS_GRAD || (pass == OPD_INPUT_GRAD && !l->params.relu_before)) {
        /* The input is not read. Its slot still gives the kernel type, so it gets what is read. */
        part.inputs[OPD_CONV_INPUT] = roles.y;
        part.unread_inputs = 1 << OPD_CONV_INPUT;
    }
    return add_part(l, &part, output);
}

/* It sums the forward output's channels, whichever side of the product that is. */
static opd_status add_bias_pass(struct passes l, opd_tensor *dy)
{
    if (l.kind.transposed)
        l.params = opd_conv_reversed(&l.params);
    l.params.relu_before = false;
    return add_pass(&l, OPD_BIAS_GRAD, (struct roles){dy, dy, dy}, OPD_BIAS_GRAD);
}

static opd_status add_residual_grad(const struct passes *l, opd_tensor *dy)
{
    const opd_conv_params *p = l->whole->params;
    opd_tensor *result = l->whole->outputs[RESIDUAL_GRAD];
    if (!is_wanted(l, RESIDUAL_GRAD))
        return OPD_OK;
    const struct terms terms = {{dy, p->accumulate ? result : NULL}, {p->residual_weight, 1}};
    return add_sum_step(l->planner, terms, result, name_of(l, RESIDUAL_GRAD));
}

/* Makes `*gradient` stand for itself times the activation's slope at `at`. */
static opd_status mask(const struct passes *l, const opd_activation_params *activation,
                       opd_tensor *at, opd_tensor **gradient, const char *purpose)
{
    opd_tensor *unmasked = *gradient;
    if (l->params.batch == 0)
        return OPD_OK;
    *gradient = temporary_like(l->planner, unmasked);
    return add_activation_grad_step(l->planner, activation, at, unmasked, *gradient, purpose);
}

opd_status conv_grad_lower(opd_planner *planner, opd_step *whole)
{
    const opd_conv_params *p = whole->params;
    const struct passes l = begin(planner, whole);
    opd_tensor *x = whole->inputs[OPD_CONV_INPUT], *w = whole->inputs[OPD_CONV_FILTER];
    opd_tensor *dy = whole->inputs[OPD_CONV_OUTPUT_GRAD];
    if (p->activation->kind != OPD_IDENTITY)
        TRY(mask(&l, p->activation, whole->inputs[GRAD_OUTPUT], &dy,
                 "the fused activation's mask"));

    const struct roles roles =
        l.kind.transposed ? (struct roles){dy, w, x} : (struct roles){x, w, dy};
    TRY(l.kind.transposed ? add_forward(&l, dy, w, OPD_INPUT_GRAD)
                          : add_pass(&l, OPD_INPUT_GRAD, roles, OPD_INPUT_GRAD));
    TRY(add_pass(&l, OPD_FILTER_GRAD, roles, OPD_FILTER_GRAD));
    TRY(add_bias_pass(l, dy));
    return add_residual_grad(&l, dy);
}

/* The terms of a double gradient in which ddx stands where the input did. A relu_before then means
 * masking ddx by the input's sign. */
static opd_status add_ddx_terms(struct passes l, opd_tensor *const *inputs)
{
    opd_tensor *ddx = inputs[INPUT_GRAD_GRAD];
    opd_tensor *w = inputs[OPD_CONV_FILTER], *dy = inputs[OPD_CONV_OUTPUT_GRAD];
    if (l.params.relu_before &&
        (is_wanted(&l, OUTPUT_GRAD_GRAD) || is_wanted(&l, SECOND_FILTER_GRAD)))
        TRY(mask(&l, &relu_params, inputs[OPD_CONV_INPUT], &ddx, "relu_before's mask"));
    l.params.relu_before = false;
    TRY(add_forward(&l, ddx, w, OUTPUT_GRAD_GRAD));
    return add_pass(&l, OPD_FILTER_GRAD, (struct roles){ddx, w, dy}, SECOND_FILTER_GRAD);
}

opd_status conv_grad_grad_lower(opd_planner *planner, opd_step *whole)
{
    struct passes l = begin(planner, whole);
    opd_tensor *const *inputs = whole->inputs, *x = inputs[OPD_CONV_INPUT];
    opd_tensor *ddw = inputs[FILTER_GRAD_GRAD];
    const bool has_ddx = inputs[INPUT_GRAD_GRAD];
    TRY(has_ddx ? add_ddx_terms(l, inputs) : add_zeros(&l, SECOND_FILTER_GRAD));
    if (!ddw) {
        TRY(add_zeros(&l, SECOND_INPUT_GRAD));
        return has_ddx ? OPD_OK : add_zeros(&l, OUTPUT_GRAD_GRAD);
    }
    TRY(add_pass(&l, OPD_INPUT_GRAD, (struct roles){x, ddw, inputs[OPD_CONV_OUTPUT_GRAD]},
                 SECOND_INPUT_GRAD));
    l.params.accumulate |= has_ddx;
    return add_forward(&l, x, ddw, OUTPUT_GRAD_GRAD);
}
