/* activation, its gradient and sum. The first two are our own vector code on oneDNN's layouts,
 * since oneDNN's turn NaN into a number, and lose small results. */
#include "../common/epilogue/activation_grad.h"
#include "../common/epilogue/epilogue.h"
#include "kernels.h"
#include "sweeps.h"

#include <stdio.h>

static opd_status query_activation(opd_setup *setup)
{
    const opd_desc model = native_like(setup->inputs[0]);
    set_forms_like(setup, setup->input_count, &model);
    return OPD_OK;
}

static opd_status prepare_activation(opd_setup *setup)
{
    snprintf(setup->detail, sizeof setup->detail, "outside oneDNN");
    return OPD_OK;
}

static void activate_span(const opd_call *call, const void *arg, struct range span)
{
    (void)arg;
    const opd_isa isa = call->setup->backend->isa;
    const float *input = (const float *)call->inputs[0] + span.begin;
    float *output = (float *)call->outputs[0] + span.begin;
    if (call->setup->input_count > 1)
        ISA_PICK(activation_grad_f32, isa)
            ->run(output, input, (const float *)call->inputs[OPD_GRAD_OUTPUT_GRAD] + span.begin,
                  range_size(span), call->params);
    else
        ISA_PICK(epilogue_f32, isa)
            ->run(&(struct epilogue_block){1, range_size(span), output, input,
                                           .activation = call->params});
}

static opd_status execute_activation(const opd_call *call)
{
    const struct image image = image_of(call->setup->outputs[0]);
    sweep(call, image_elements(&image), activate_span, NULL);
    clear_empty_lanes(call, &image, call->outputs[0]);
    return OPD_OK;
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

const opd_kernel activation_kernel = {ANY_FORM_KERNEL,
                                      .name = "eltwise",
                                      .features = OPD_FEATURE_ACTIVATIONS,
                                      .query = query_activation,
                                      .prepare = prepare_activation,
                                      .execute = execute_activation};
const opd_kernel sum_kernel = {PROGRAM_KERNEL, .name = "sum", .query = query_sum,
                               .prepare = prepare_sum, .execute = execute_sum};
