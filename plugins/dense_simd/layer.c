#include "layer.h"

#include "../common/epilogue/activation.h"
#include "../common/simd/bf16.h"
#include "cost/cost.h"

#include <math.h>
#include <string.h>

static bool is_gradient(const opd_setup *setup)
{
    return setup->features & OPD_FEATURE_ANY_PASS;
}

static bool has_adjacent_channels(const opd_desc *desc)
{
    return desc->strides[1] == 1 || desc->dims[1] == 1;
}

static void settle(opd_desc *desc)
{
    if (desc && !has_adjacent_channels(desc))
        desc->layout = OPD_NHWC;
}

void layer_settle_layouts(opd_setup *setup, bool planar_input)
{
    opd_desc *const *inputs = setup->inputs, *output = setup->outputs[0];
    if (!planar_input)
        settle(inputs[OPD_CONV_INPUT]);
    settle(output);
    if (is_gradient(setup)) {
        settle(inputs[OPD_CONV_OUTPUT_GRAD]);
        return;
    }
    if (inputs[OPD_CONV_BIAS])
        inputs[OPD_CONV_BIAS]->layout = OPD_ROW_MAJOR;
    opd_desc *residual = inputs[OPD_CONV_RESIDUAL];
    if (residual && (!has_adjacent_channels(output) ||
                     memcmp(residual->strides, output->strides, sizeof output->strides) != 0))
        residual->layout = output->layout = OPD_NHWC;
}

static struct strides strides_of(const opd_desc *desc)
{
    struct strides strides = {desc->strides[0], desc->strides[1], {0}};
    for (int i = 2; i < desc->rank; i++)
        strides.axis[OPD_AXES - desc->rank + i] = desc->strides[i];
    if (desc->layout == OPD_NHWC || desc->dims[1] == 1)
        strides.channel = 1;
    return strides;
}

void layer_pick_code(struct layer *l, const opd_setup *setup)
{
    const opd_backend *backend = setup->backend;
    l->format = format_for(backend, method_of(setup)->type);
    /* The emulation has the baseline's vectors, and the rest of the layer must agree with it. */
    l->isa = l->format == &bf16_format_baseline ? OPD_ISA_BASELINE : backend->isa;
    const opd_desc *input = setup->inputs[l->in_slot];
    l->in_is_short = input->dtype == OPD_BF16;
    l->in_end = 1;
    for (int i = 0; i < input->rank; i++)
        l->in_end += max64(0, (input->dims[i] - 1) * input->strides[i]);
    l->tiles = ISA_PICK(tile_kernels, l->isa);
    l->blocking = ISA_PICK(blocking_table, l->isa)->for_cpu(backend->host->cpu(backend));
    l->costs = costs_for(setup);
    l->blocking.tile_rows = l->format->tile_rows;
    if (l->format->tile_vectors) {
        l->blocking.tile_vectors = l->format->tile_vectors;
        l->blocking.widest_tile = l->format->widest_tile;
    }
}

/* product_cycles has f32's costs, which are half a cycle for a unit and one to finish. */
double format_cycles(const struct layer *l, double rows, double vectors, double units)
{
    if (l->format->takes_whole_tiles)
        rows = ceil(rows / l->format->tile_rows) * l->format->tile_rows;
    /* What the guard's closer looks usually add. In a trained network the longest sums have the
     * fewest terms that are not 0, and need the most looks. */
    const double terms = (double)(l->taps * l->group_in);
    const double looks = l->format->deviation > 0 ? 0.04 + fmin(0.2, terms / 20000) : 0;
    return (1 + looks) * product_cycles(l->costs, &l->blocking, rows, vectors,
                                        2 * l->format->cycles.unit * units) +
           rows * vectors * (l->format->cycles.finish - 1);
}

double staging_cycles(const struct layer *l, double rows, double units)
{
    return rows *
           (l->format->cycles.vector * ceil(units / l->blocking.lanes) + l->format->cycles.row);
}

void settle_types(opd_setup *setup, int input_slot, bool takes_input, bool takes_output)
{
    _Static_assert((int)OPD_CONV_RESIDUAL == (int)OPD_MATMUL_RESIDUAL, "one slot serves both");
    const bool is_quick =
        can_store_bf16(setup->backend) && ISA_PICK(stored_kernels, setup->backend->isa)->is_quick;
    takes_input &= is_quick;
    takes_output &= is_quick;
    for (int slot = 0; slot < setup->input_count; slot++)
        if (setup->inputs[slot] &&
            !(slot == input_slot ? takes_input : slot == OPD_CONV_RESIDUAL && takes_output))
            setup->inputs[slot]->dtype = OPD_F32;
    if (!takes_output)
        setup->outputs[0]->dtype = OPD_F32;
}

struct layer layer_of(const opd_setup *setup)
{
    const bool data_pass = is_gradient(setup) && pass_of(setup) == OPD_INPUT_GRAD;
    const opd_backend *backend = setup->backend;
    struct layer l = {.p = *(const opd_conv_params *)setup->params,
                      .transposed = data_pass || method_of(setup)->transposed,
                      .to_filter = is_gradient(setup) && !data_pass,
                      .in_slot = data_pass ? OPD_CONV_OUTPUT_GRAD : OPD_CONV_INPUT};
    layer_pick_code(&l, setup);
    if (data_pass)
        l.p = opd_conv_reversed(&l.p);
    l.group_in = l.p.in_channels / l.p.groups;
    l.group_out = l.p.out_channels / l.p.groups;
    l.taps = volume(l.p.kernel);
    l.in = strides_of(setup->inputs[l.in_slot]);
    l.out = strides_of(l.to_filter ? setup->inputs[OPD_CONV_OUTPUT_GRAD] : setup->outputs[0]);
    /* A layer of a few pixels is bound by reading its weights, at about four FMAs for each. */
    const double weights = (double)(l.p.out_channels * l.group_in * l.taps);
    l.threads = (int)useful_threads(fmax(layer_products(&l), 4 * weights), backend->threads);
    return l;
}

struct layer layer_in_f32(const opd_setup *setup)
{
    struct layer l = layer_of(setup);
    l.format = ISA_PICK(f32_format, l.isa);
    l.blocking.tile_rows = l.format->tile_rows;
    return l;
}

double layer_products(const struct layer *l)
{
    return (double)(l->p.batch * volume(l->transposed ? l->p.in : l->p.out)) *
           (double)(l->p.out_channels * l->group_in * l->taps);
}

double layer_taps_inside(const struct layer *l)
{
    const opd_conv_params p = l->transposed ? opd_conv_reversed(&l->p) : l->p;
    double share = 1;
    for (int a = 0; a < OPD_AXES; a++) {
        double inside = 0;
        for (int64_t k = 0; k < p.kernel[a]; k++)
            inside += (double)range_size(
                range_inside(k * p.dilation[a] - p.pad_before[a], p.stride[a], p.out[a], p.in[a]));
        share *= inside / (double)p.kernel[a] / (double)p.out[a];
    }
    return share;
}

double layer_lane_use(const struct layer *l)
{
    return (double)l->group_out / (double)round_up(l->group_out, l->blocking.lanes);
}

void layer_weigh_lanes(const struct layer *l, opd_setup *setup)
{
    if (l->p.groups > 1 && (l->group_in == 1 || (l->transposed && l->group_out == 1)) &&
        layer_lane_use(l) < 1)
        setup->reluctance = "a depthwise filter would leave lanes of each vector idle";
}

bool layer_is_narrow(const struct layer *l)
{
    const int64_t group = l->group_in, lanes = l->blocking.lanes;
    return l->in.channel == 1 && group == l->group_out && group > 1 && group < lanes &&
           lanes % group == 0 && l->p.out_channels % lanes == 0;
}

struct layer layer_by_vectors(const struct layer *l)
{
    struct layer wide = *l;
    wide.group_in = wide.group_out = l->blocking.lanes;
    wide.p.groups = l->p.out_channels / wide.group_out;
    return wide;
}

struct layer layer_numbering_outputs(const struct layer *l)
{
    struct layer numbered = *l;
    const int64_t *sizes = l->p.out;
    numbered.out =
        (struct strides){volume(sizes), 0, {sizes[OPD_H] * sizes[OPD_W], sizes[OPD_W], 1}};
    return numbered;
}

struct fusion fusion_of(const opd_activation_params *activation, const float *bias,
                        const float *residual, double residual_weight)
{
    struct fusion fusion = {bias, residual, .addend_weight = (float)residual_weight};
    if (activation_as_clamp(activation, &fusion.low, &fusion.high)) {
        fusion.clamps_low = fusion.low > -INFINITY;
        fusion.clamps_high = fusion.high < INFINITY;
    } else {
        fusion.activation = activation;
    }
    return fusion;
}

void fusion_store_as(struct fusion *fusion, const struct layer *l, const opd_desc *out,
                     const opd_desc *addend)
{
    fusion->out_is_short = out->dtype == OPD_BF16;
    fusion->addend_is_short = addend && addend->dtype == OPD_BF16;
    fusion->is_all_short =
        fusion->out_is_short && (!addend || fusion->addend_is_short) && !fusion->activation;
    if (fusion->out_is_short || fusion->addend_is_short)
        fusion->finish = ISA_PICK(stored_kernels, l->isa)->finish;
}

struct fusion layer_fusion(const struct layer *l, const opd_call *call)
{
    const opd_setup *setup = call->setup;
    const bool fuses = !is_gradient(setup);
    struct fusion fusion = {0};
    if (fuses)
        fusion = fusion_of(l->p.activation, call->inputs[OPD_CONV_BIAS],
                           call->inputs[OPD_CONV_RESIDUAL], l->p.residual_weight);
    fusion_store_as(&fusion, l, setup->outputs[0], fuses ? setup->inputs[OPD_CONV_RESIDUAL] : NULL);
    return fusion;
}

void layer_declare(const struct layer *l, opd_setup *setup, int64_t tasks, int64_t step)
{
    const opd_conv_params *p = &l->p;
    setup->tasks = tasks;
    if (is_gradient(setup) || strcmp(setup->kernel->op, "matmul") == 0)
        return;
    if (!l->transposed) {
        DECLARE_WINDOW(setup, p, step);
    } else if (p->out[OPD_H] == p->in[OPD_H] * p->stride[OPD_H] &&
               p->kernel[OPD_H] == p->stride[OPD_H] && p->dilation[OPD_H] == 1 &&
               !p->pad_before[OPD_H] && !p->pad_after[OPD_H]) {
        setup->rows->step = step;
        setup->rows->outputs = p->stride[OPD_H];
    }
}
