/* activation, its gradient and sum. */
#include "kernels.h"

opd_status translate_activation(const opd_setup *setup, const opd_activation_params *activation,
                                struct function *functions)
{
    const float alpha = (float)activation->alpha, beta = (float)activation->beta;
    const struct function table[][2] = {
        [OPD_IDENTITY] = {{dnnl_eltwise_linear, 1, 0}},
        [OPD_RELU] = {{dnnl_eltwise_relu, 0, 0}},
        [OPD_LEAKY_RELU] = {{dnnl_eltwise_relu, alpha, 0}},
        [OPD_RELU6] = {{dnnl_eltwise_clip_v2, 0, 6}},
        [OPD_CLIP] = {{dnnl_eltwise_clip_v2, alpha, beta}},
        [OPD_SIGMOID] = {{dnnl_eltwise_logistic, 0, 0}},
        [OPD_TANH] = {{dnnl_eltwise_tanh, 0, 0}},
        [OPD_ELU] = {{dnnl_eltwise_elu, alpha, 0}},
        [OPD_GELU] = {{dnnl_eltwise_gelu_erf, 0, 0}},
        [OPD_GELU_TANH] = {{dnnl_eltwise_gelu_tanh, 0, 0}},
        [OPD_SWISH] = {{dnnl_eltwise_swish, 1, 0}},
        [OPD_HARD_SIGMOID] = {{dnnl_eltwise_linear, alpha, beta}, {dnnl_eltwise_clip_v2, 0, 1}},
        [OPD_HARD_SWISH] = {{dnnl_eltwise_hardswish, 1.0F / 6, 0.5F}}};
    if (activation->kind == OPD_CLIP && alpha > beta)
        return setup->host->fail(OPD_DECLINED, "oneDNN's clip takes no floor above its ceiling");
    functions[0] = table[activation->kind][0];
    functions[1] = table[activation->kind][1];
    return OPD_OK;
}

/* The second function, if any, works on the result of the first. */
static opd_status read_functions(const opd_setup *setup, struct function *functions)
{
    const opd_activation_params *activation = setup->params;
    TRY(translate_activation(setup, activation, functions));
    if (setup->input_count == 1 || activation->kind != OPD_HARD_SIGMOID)
        return OPD_OK;
    /* Its gradient is a clip's between the two corners, times its slope. */
    const double alpha = activation->alpha, beta = activation->beta;
    if (alpha <= 0)
        return setup->host->fail(OPD_DECLINED, "takes only a hard_sigmoid that rises");
    functions[0] = (struct function){dnnl_eltwise_clip_v2, (float)(-beta / alpha),
                                     (float)((1 - beta) / alpha)};
    functions[1] = (struct function){dnnl_eltwise_linear, (float)alpha, 0};
    return OPD_OK;
}

static dnnl_primitive_desc_t describe_function(const opd_setup *setup, struct function function,
                                               bool gradient)
{
    const struct shape shape = shape_of(setup->outputs[0]);
    struct request r = {ELTWISE, function, .training = gradient, .src = shape, .dst = shape};
    dnnl_primitive_desc_t forward = describe(setup, &r);
    if (!forward || !gradient)
        return forward;
    r.primitive = ELTWISE_GRAD;
    r.forward = forward;
    dnnl_primitive_desc_t backward = describe(setup, &r);
    dnnl_primitive_desc_destroy(forward);
    return backward;
}

static dnnl_primitive_desc_t describe_activation(const opd_setup *setup)
{
    struct function functions[2] = {0};
    read_functions(setup, functions);
    return describe_function(setup, functions[0], setup->input_count > 1);
}

static opd_status query_activation(opd_setup *setup)
{
    TRY(check_sizes(setup));
    TRY(read_functions(setup, (struct function[2]){0}));
    return choose_form(setup, setup->input_count, describe_activation);
}

static opd_status prepare_activation(opd_setup *setup)
{
    struct function functions[2] = {0};
    TRY(read_functions(setup, functions));
    struct program *program = program_begin(setup, sizeof *program);
    if (!program)
        return OPD_OUT_OF_MEMORY;
    const bool gradient = setup->input_count > 1;
    const struct stage *main = program_add(
        program, describe_activation(setup),
        ARGUMENTS(
            {DNNL_ARG_SRC, .address = AT(INPUT, 0)},
            {DNNL_ARG_DIFF_DST, .address = AT(gradient ? INPUT : NOWHERE, OPD_GRAD_OUTPUT_GRAD)},
            {gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, .address = AT(OUTPUT, 0)}));
    if (functions[1].algorithm)
        program_add(program, describe_function(setup, functions[1], false),
                    ARGUMENTS({DNNL_ARG_SRC, .address = AT(OUTPUT, 0)},
                              {DNNL_ARG_DST, .address = AT(OUTPUT, 0)}));
    return program_finish(program, main);
}

static dnnl_primitive_desc_t describe_sum(const opd_setup *setup)
{
    const opd_sum_params *params = setup->params;
    const struct shape shape = shape_of(setup->outputs[0]);
    float scales[OPD_MAX_SLOTS];
    for (int i = 0; i < setup->input_count; i++)
        scales[i] = (float)params->scales[i];
    return describe(setup, &(struct request){SUM, .src = shape, .dst = shape,
                                             .count = setup->input_count, .scales = scales});
}

static opd_status query_sum(opd_setup *setup)
{
    TRY(check_sizes(setup));
    return choose_form(setup, setup->input_count, describe_sum);
}

/* oneDNN can sum in place only into the first input. For any other, it goes by way of scratch. */
static opd_status prepare_sum(opd_setup *setup)
{
    struct program *program = program_begin(setup, sizeof *program);
    if (!program)
        return OPD_OUT_OF_MEMORY;
    struct argument arguments[OPD_MAX_SLOTS + 1] = {{DNNL_ARG_DST, .address = AT(MOVABLE, 0)}};
    for (int i = 0; i < setup->input_count; i++)
        arguments[1 + i] = (struct argument){DNNL_ARG_MULTIPLE_SRC + i, .address = AT(INPUT, i)};
    dnnl_primitive_desc_t desc = describe_sum(setup);
    program_reserve(program, desc ? dnnl_memory_desc_get_size(layout_of(desc, DNNL_ARG_DST)) : 0);
    const struct stage *main = program_add(program, desc, arguments);
    const struct shape shape = shape_of(setup->outputs[0]);
    program_add_copy(program, shape, AT(MOVABLE, 0), shape, AT(OUTPUT, 0));
    return program_finish(program, main);
}

static opd_status execute_sum(const opd_call *call)
{
    void *target = call->outputs[0];
    for (int i = 1; i < call->setup->input_count; i++)
        if (call->inputs[i] == call->outputs[0])
            target = call->scratch;
    return program_run(call, 0, &target);
}

const opd_kernel activation_kernel = {PROGRAM_KERNEL,
                                      .name = "eltwise",
                                      .features = OPD_FEATURE_ACTIVATIONS,
                                      .query = query_activation,
                                      .prepare = prepare_activation,
                                      .execute = program_execute};
const opd_kernel sum_kernel = {PROGRAM_KERNEL, .name = "sum", .query = query_sum,
                               .prepare = prepare_sum, .execute = execute_sum};
