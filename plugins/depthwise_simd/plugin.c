/* Depthwise convolution in NHWC, with the channels across the lanes of a vector. */
#include "../common/epilogue/bias_grad.h"
#include "../common/finite.h"
#include "../common/loops/shorts.h"
#include "int8/int8.h"
#include "passes.h"
#include "sweep/strip.h"

/* A sweep sums all of an output's taps in one float. */
static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    if (setup->outputs[0] && volume(p->kernel) > MOST_ADDITIONS)
        return setup->host->fail(OPD_DECLINED, "takes up to %d taps", MOST_ADDITIONS);
    if (!(setup->features & OPD_FEATURE_ANY_PASS))
        keep_bf16(setup, 1 << OPD_CONV_INPUT | 1 << OPD_CONV_RESIDUAL, true);
    else if (pass_of(setup) == OPD_INPUT_GRAD)
        keep_bf16_together(setup, (uint64_t)!data_merges(setup) << OPD_CONV_OUTPUT_GRAD,
                           !data_merges(setup));
    else
        keep_bf16(setup, 1 << OPD_CONV_INPUT | 1 << OPD_CONV_OUTPUT_GRAD, false);
    return OPD_OK;
}

static opd_status prepare_gradient(opd_setup *setup)
{
    if (pass_of(setup) == OPD_INPUT_GRAD)
        return quads_suit(setup) ? quads_prepare(setup) : data_prepare(setup);
    return pass_of(setup) == OPD_FILTER_GRAD ? filter_prepare(setup) : OPD_OK;
}

static opd_status execute_gradient(const opd_call *call)
{
    if (pass_of(call->setup) == OPD_INPUT_GRAD)
        return quads_suit(call->setup) ? quads_execute(call) : data_execute(call);
    return pass_of(call->setup) == OPD_FILTER_GRAD ? filter_execute(call) : bias_grad_execute(call);
}

#define STRIPS                                                                           \
    .size = sizeof(opd_kernel), .name = "strips", .layout = OPD_NHWC, .keeps_nan = true, \
    .query = query
#define BACKWARD (OPD_FEATURE_ANY_PASS | OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_ACCUMULATE)
static const opd_kernel forward = {STRIPS,
                                   .op = "depthwise_conv2d",
                                   .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                                   .prepare = forward_prepare,
                                   .reshape = forward_reshape,
                                   .execute = forward_execute,
                                   STORES_BF16};
static const opd_kernel gradient = {STRIPS,
                                    .op = "depthwise_conv2d_grad",
                                    .features = OPD_FEATURE_ANY_GEOMETRY | BACKWARD,
                                    .prepare = prepare_gradient,
                                    .execute = execute_gradient,
                                    STORES_BF16};

static opd_status start(opd_backend *self)
{
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(strip_kernels, self->isa)->name);
    return OPD_OK;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .ops = OPD_LIST(opd_schema, &expand_schema),
           .kernels = OPD_LIST(opd_kernel, &forward, &gradient, &int8_depthwise_kernel,
                               &expand_kernel, &bf16_expand_kernel));
