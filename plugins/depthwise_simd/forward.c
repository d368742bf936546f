/* The forward pass: one sweep. */
#include "../common/epilogue/activation.h"
#include "../common/epilogue/epilogue.h"
#include "../common/loops/shorts.h"
#include "passes.h"
#include "sweep/sweep.h"

#include <inttypes.h>
#include <stdio.h>

/* False if the microkernels cannot do the activation. */
static bool set_ending(struct strip *strip, const opd_activation_params *activation, bool is_short)
{
    const opd_activation kind = activation->kind;
    const bool swishes = kind == OPD_SWISH && is_short;
    if (!swishes && !activation_as_clamp(activation, &strip->low, &strip->high))
        return false;
    if (kind != OPD_IDENTITY)
        strip->ending = swishes ? SWISH : kind == OPD_RELU ? CLAMP_BELOW : CLAMP_BOTH;
    return true;
}

static void finish(const opd_call *call, const struct finished_tile *tile)
{
    const struct sweep *sweep = call->data;
    const float *bias = call->inputs[OPD_CONV_BIAS];
    const char *residual = call->inputs[OPD_CONV_RESIDUAL];
    const bool short_residual = is_bf16(call->setup->inputs[OPD_CONV_RESIDUAL]);
    const bool full_bias = call->setup->features & OPD_FEATURE_FULL_BIAS;
    const struct epilogue_block block = {
        .rows = tile->pixels,
        .columns = tile->channels,
        .out = (char *)call->outputs[0] + tile->at * (sweep->short_out ? 2 : 4),
        .out_stride = tile->out_stride,
        .in = tile->values,
        .in_stride = tile->stride,
        .bias = full_bias          ? bias + tile->at
                : sweep->adds_bias ? NULL
                                   : bias,
        .bias_stride = full_bias ? tile->out_stride : 0,
        .residual = residual ? residual + tile->at * (short_residual ? 2 : 4) : NULL,
        .residual_weight = sweep->p.residual_weight,
        .activation = sweep->p.activation,
        .short_residual = short_residual,
        .short_out = sweep->short_out};
    ISA_PICK(epilogue_f32, call->setup->backend->isa)->run(&block);
}

static opd_status pack_filter(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed)
{
    sweep_pack(call->data, source,
               (int64_t[]){desc->strides[0], desc->strides[2], desc->strides[3]}, packed);
    return OPD_OK;
}

static opd_status new_plan(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    struct sweep *sweep = setup->data = setup->host->plan_allocate(setup, sizeof *sweep);
    if (!sweep)
        return OPD_OUT_OF_MEMORY;
    const bool has_few = is_under_a_vector(setup, p->out_channels);
    *sweep = (struct sweep){*p,
                            .out_image = volume(p->out) * p->out_channels,
                            .out_row = p->out[OPD_W] * p->out_channels,
                            .out_column = p->out_channels,
                            .adds_bias = !has_few && setup->features & OPD_FEATURE_BIAS,
                            .short_in = is_bf16(setup->inputs[OPD_CONV_INPUT]),
                            .short_out = is_bf16(setup->outputs[0])};
    if (has_few || setup->features & (OPD_FEATURE_FULL_BIAS | OPD_FEATURE_RESIDUAL) ||
        (sweep->short_out && !sweep_reads_shorts(sweep, setup)) ||
        !set_ending(&sweep->strip, p->activation, sweep->short_out))
        sweep->finish = finish;
    TRY(sweep_prepare(sweep, setup));
    setup->tasks = sweep->schedule.tasks;
    DECLARE_WINDOW(setup, p, 4);
    return OPD_OK;
}

opd_status forward_reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    setup->worker_scratch_bytes = 0;
    return setup->constant[OPD_CONV_FILTER] ? new_plan(setup) : OPD_DECLINED;
}

opd_status forward_prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    const struct sweep *sweep = setup->data;
    sweep_describe(sweep, setup);
    char format[64];
    snprintf(format, sizeof format, "vectors of %" PRId64 " channels", sweep->lanes);
    return setup->host->pack(setup, OPD_CONV_FILTER, format,
                             (size_t)sweep_filter_floats(sweep) * sizeof(float), pack_filter);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct sweep *sweep = call->data;
    const struct sweep_memory memory = {call->inputs[OPD_CONV_INPUT], call->inputs[OPD_CONV_FILTER],
                                        scratch};
    sweep_run(sweep, call, memory,
              split_evenly(sweep->schedule.blocks, sweep->schedule.tasks, task));
}

opd_status forward_execute(const opd_call *call)
{
    const struct sweep *sweep = call->data;
    call->host->parallel_for(call, sweep->schedule.tasks, run_task, call);
    return OPD_OK;
}
