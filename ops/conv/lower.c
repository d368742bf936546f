/* A convolution is a product of three tensors, and any one of them can be solved for:
 *
 *     forward:  y = conv(x, w)      data pass:  x = dx(y, w)      filter pass:  w = dw(x, y)
 *
 * Every gradient, transposed gradient and double gradient is some of these in other roles. Each
 * becomes a problem of its own, since the best kernel differs by pass. */
#include "../../runtime/plan/planner.h"
#include "../tensor/elementwise.h"
#include "../tensor/reorder.h"
#include "conv.h"

struct passes {
    struct builder *builder;
    struct problem *whole;
    struct conv_kind kind;
    opd_conv_params params; /* Of the next pass. */
};

static struct passes begin(struct builder *builder, struct problem *whole)
{
    const struct conv_storage *storage = whole->params;
    struct passes l = {builder, whole, storage->kind, storage->params};
    if (l.kind.transposed)
        l.params = opd_conv_reversed(&l.params);
    l.params.activation = &identity_params;
    l.params.residual_weight = 1;
    /* Several kernels read these, so no one of them can choose the layout. */
    for (int i = 0; i < whole->input_count; i++)
        if (whole->tensors[i].desc.layout == OPD_ANY)
            whole->tensors[i].desc = opd_on_host(
                &whole->tensors[i].desc,
                slot_at(whole->type, i)->flags & OPD_SLOT_IMAGE ? OPD_NHWC : OPD_ROW_MAJOR);
    return l;
}

static struct tensor *output_of(const struct passes *l, int output)
{
    return &l->whole->tensors[l->whole->input_count + output];
}

static const char *name_of(const struct passes *l, int output)
{
    return slot_at(l->whole->type, l->whole->type->input_capacity + output)->name;
}

static bool is_wanted(const struct passes *l, int output)
{
    return is_present(output_of(l, output)) && opd_element_count(&output_of(l, output)->desc) > 0;
}

static opd_status add_zeros(const struct passes *l, int output)
{
    if (!is_wanted(l, output) || l->params.accumulate)
        return OPD_OK;
    return add_zero_step(l->builder, output_of(l, output),
                         label("%s is 0", name_of(l, output)).text);
}

/* `tensors` are those of a forward convolution, or of a gradient if `features` has a pass. Both
 * have GRAD_INPUTS inputs. */
static opd_status add_part(const struct passes *l, struct tensor *tensors, uint64_t features,
                           int output)
{
    static const char *const ops[2][3] = {{"conv2d", "conv3d", "depthwise_conv2d"},
                                          {"conv2d_grad", "conv3d_grad", "depthwise_conv2d_grad"}};
    const struct registry *registry = l->builder->registry;
    const bool is_pass = features & OPD_FEATURE_ANY_PASS;
    const bool depthwise = l->kind.depthwise || conv_is_depthwise(&l->params, l->kind.axes);
    opd_conv_params *params = arena_copy(&l->builder->plan->arena, &l->params, sizeof *params);
    if (!params)
        return OPD_OUT_OF_MEMORY;
    params->accumulate &= is_pass;

    struct problem part = problem_for_step(registry, ops[is_pass][depthwise ? 2 : l->kind.axes - 2],
                                           params, tensors, GRAD_INPUTS);
    problem_make_part(registry, &part, l->whole);
    part.features = features;
    if (!(features & OPD_FEATURE_PASS(OPD_BIAS_GRAD))) {
        part.features |= conv_features(params);
        part.flops = conv_flops(params);
    }
    return planner_select(l->builder, &part, name_of(l, output));
}

static opd_status add_forward(const struct passes *l, const struct tensor *x,
                              const struct tensor *w, int output)
{
    if (!is_wanted(l, output))
        return OPD_OK;
    struct tensor *y = output_of(l, output), tensors[] = {*x, *w, [OPD_CONV_RESIDUAL + 1] = *y};
    if (l->params.accumulate)
        tensors[OPD_CONV_RESIDUAL] = *y;
    TRY(add_part(l, tensors, l->params.accumulate ? OPD_FEATURE_RESIDUAL : 0, output));
    *y = tensors[OPD_CONV_RESIDUAL + 1];
    return OPD_OK;
}

struct roles {
    const struct tensor *x, *w, *y;
};

static opd_status add_pass(const struct passes *l, opd_pass pass, struct roles roles, int output)
{
    if (!is_wanted(l, output))
        return OPD_OK;
    if (l->params.batch == 0)
        return add_zeros(l, output);
    struct tensor tensors[GRAD_INPUTS + GRAD_OUTPUTS] = {*roles.x, *roles.w, *roles.y};
    tensors[GRAD_INPUTS + pass] = *output_of(l, output);
    if (pass == OPD_BIAS_GRAD || (pass == OPD_INPUT_GRAD && !l->params.relu_before)) {
        /* It still gives the kernel type, so it takes the layout of what is read. */
        tensors[OPD_CONV_INPUT] = (struct tensor){.desc = roles.y->desc};
    }
    if (pass != OPD_INPUT_GRAD)
        tensors[OPD_CONV_FILTER] = (struct tensor){0};
    TRY(add_part(l, tensors,
                 OPD_FEATURE_PASS(pass) | (l->params.accumulate ? OPD_FEATURE_ACCUMULATE : 0),
                 output));
    *output_of(l, output) = tensors[GRAD_INPUTS + pass];
    return OPD_OK;
}

/* It sums the forward output's channels, whichever side of the product that is. */
static opd_status add_bias_pass(struct passes l, const struct tensor *dy)
{
    if (l.kind.transposed)
        l.params = opd_conv_reversed(&l.params);
    l.params.relu_before = false;
    return add_pass(&l, OPD_BIAS_GRAD, (struct roles){dy, dy, dy}, OPD_BIAS_GRAD);
}

static opd_status add_residual_grad(const struct passes *l, const struct tensor *dy)
{
    const opd_conv_params *p = l->whole->params;
    struct tensor *result = output_of(l, RESIDUAL_GRAD), terms[3] = {*dy, *result};
    if (!is_wanted(l, RESIDUAL_GRAD))
        return OPD_OK;
    return add_sum_step(l->builder, (double[]){p->residual_weight, 1}, terms, 1 + p->accumulate,
                        result, name_of(l, RESIDUAL_GRAD));
}

/* Makes `*gradient` stand for itself times the activation's slope at `at`. */
static opd_status mask(const struct passes *l, const opd_activation_params *activation,
                       const struct tensor *at, struct tensor *gradient, const char *purpose)
{
    const struct tensor unmasked = *gradient;
    if (!is_present(gradient) || l->params.batch == 0)
        return OPD_OK;
    *gradient = intermediate_tensor(&unmasked.desc);
    return add_activation_grad_step(l->builder, activation, at, &unmasked, gradient, purpose);
}

opd_status conv_grad_lower(struct builder *builder, struct problem *whole, const char *purpose)
{
    (void)purpose;
    const opd_conv_params *p = whole->params;
    const struct passes l = begin(builder, whole);
    const struct tensor *x = &whole->tensors[OPD_CONV_INPUT], *w = &whole->tensors[OPD_CONV_FILTER];
    struct tensor dy = whole->tensors[OPD_CONV_OUTPUT_GRAD];
    if (p->activation->kind != OPD_IDENTITY)
        TRY(mask(&l, p->activation, &whole->tensors[GRAD_OUTPUT], &dy,
                 "the fused activation's mask"));

    const struct roles roles =
        l.kind.transposed ? (struct roles){&dy, w, x} : (struct roles){x, w, &dy};
    TRY(l.kind.transposed ? add_forward(&l, &dy, w, OPD_INPUT_GRAD)
                          : add_pass(&l, OPD_INPUT_GRAD, roles, OPD_INPUT_GRAD));
    TRY(add_pass(&l, OPD_FILTER_GRAD, roles, OPD_FILTER_GRAD));
    TRY(add_bias_pass(l, &dy));
    return add_residual_grad(&l, &dy);
}

/* The terms in which the gradient of a gradient is the input: a relu_before has become its mask. */
static opd_status add_ddx_terms(struct passes l, const struct tensor *inputs)
{
    struct tensor ddx = inputs[INPUT_GRAD_GRAD];
    const struct tensor *w = &inputs[OPD_CONV_FILTER], *dy = &inputs[OPD_CONV_OUTPUT_GRAD];
    if (l.params.relu_before &&
        (is_wanted(&l, OUTPUT_GRAD_GRAD) || is_wanted(&l, SECOND_FILTER_GRAD)))
        TRY(mask(&l, &relu_params, &inputs[OPD_CONV_INPUT], &ddx, "relu_before's mask"));
    l.params.relu_before = false;
    TRY(add_forward(&l, &ddx, w, OUTPUT_GRAD_GRAD));
    return add_pass(&l, OPD_FILTER_GRAD, (struct roles){&ddx, w, dy}, SECOND_FILTER_GRAD);
}

opd_status conv_grad_grad_lower(struct builder *builder, struct problem *whole, const char *purpose)
{
    (void)purpose;
    struct passes l = begin(builder, whole);
    const struct tensor *inputs = whole->tensors, *x = &inputs[OPD_CONV_INPUT],
                        *ddw = &inputs[FILTER_GRAD_GRAD];
    const bool has_ddx = is_present(&inputs[INPUT_GRAD_GRAD]);
    TRY(has_ddx ? add_ddx_terms(l, inputs) : add_zeros(&l, SECOND_FILTER_GRAD));
    if (!is_present(ddw)) {
        TRY(add_zeros(&l, SECOND_INPUT_GRAD));
        return has_ddx ? OPD_OK : add_zeros(&l, OUTPUT_GRAD_GRAD);
    }
    TRY(add_pass(&l, OPD_INPUT_GRAD, (struct roles){x, ddw, &inputs[OPD_CONV_OUTPUT_GRAD]},
                 SECOND_INPUT_GRAD));
    l.params.accumulate |= has_ddx;
    return add_forward(&l, x, ddw, OUTPUT_GRAD_GRAD);
}
