/* Depthwise convolution in NHWC, with the channels across the lanes of a vector. */
#include "../common/bias_grad.h"
#include "passes.h"
#include "strip.h"

#include <stdio.h>

static opd_status prepare_gradient(opd_setup *setup)
{
    const opd_pass pass = pass_of(setup);
    return pass == OPD_BIAS_GRAD    ? OPD_OK
           : pass == OPD_INPUT_GRAD ? data_prepare(setup)
                                    : filter_prepare(setup);
}

static opd_status execute_gradient(const opd_call *call)
{
    const opd_pass pass = pass_of(call->setup);
    return pass == OPD_BIAS_GRAD    ? bias_grad_execute(call)
           : pass == OPD_INPUT_GRAD ? data_execute(call)
                                    : filter_execute(call);
}

static opd_status start(opd_backend *self)
{
    const opd_kernel forward = {.size = sizeof forward,
                                .op = "depthwise_conv2d",
                                .name = "strips",
                                .layout = OPD_NHWC,
                                .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                                .keeps_nan = true,
                                .prepare = forward_prepare,
                                .execute = forward_execute};
    const opd_kernel gradient = {.size = sizeof gradient,
                                 .op = "depthwise_conv2d_grad",
                                 .name = "strips",
                                 .layout = OPD_NHWC,
                                 .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_PASS |
                                             OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_ACCUMULATE,
                                 .keeps_nan = true,
                                 .prepare = prepare_gradient,
                                 .execute = execute_gradient};
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(strip_kernels, self->isa)->name);
    return add_kernels(self, (const opd_kernel *[]){&forward, &gradient, NULL});
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
