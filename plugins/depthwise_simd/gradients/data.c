/* The data pass. Along an axis with stride s, the inputs that are s apart are read by the same
 * taps. Their gradients are a stride-1 sweep over output_grad with those taps, reversed. For 3 taps
 * at stride 2:
 *
 *     input    e o e o e       e gets taps 2 and 0, of two neighbouring outputs
 *     output 0 0 1 2           o gets tap 1
 *     output 1     0 1 2
 *
 * So the pass is one sweep for each pair of such classes, one down and one across. */
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/shorts.h"
#include "../passes.h"
#include "../sweep/sweep.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct part {
    struct sweep sweep;
    int64_t last_tap[OPD_AXES], tap_step[OPD_AXES];
    int64_t packed_at;
};

struct data {
    bool has_unread_inputs; /* Some inputs lie under no tap of any output. */
    int64_t count;
    struct part parts[];
};

static int64_t tap_step(const opd_conv_params *p, int a)
{
    return p->stride[a] / gcd(p->stride[a], p->dilation[a]);
}

static int64_t count_classes(const opd_conv_params *p, int a)
{
    return min64(p->kernel[a], tap_step(p, a));
}

/* Makes axis `a` of the part the class that tap `first` reads. Returns its first input. */
static int64_t set_class(struct part *part, const opd_conv_params *p, int a, int64_t first)
{
    const int64_t stride = p->stride[a], step = tap_step(p, a),
                  taps = ceil_div(p->kernel[a] - first, step);
    const int64_t reach = first * p->dilation[a] - p->pad_before[a],
                  input = (reach % stride + stride) % stride;
    opd_conv_params *q = &part->sweep.p;
    q->in[a] = p->out[a];
    q->out[a] = max64(0, ceil_div(p->in[a] - input, stride));
    q->kernel[a] = taps;
    q->stride[a] = 1;
    q->dilation[a] = taps > 1 ? p->dilation[a] * step / stride : 1;
    q->pad_before[a] = (taps - 1) * q->dilation[a] - (input - reach) / stride;
    part->last_tap[a] = first + (taps - 1) * step;
    part->tap_step[a] = step;
    return input;
}

bool data_merges(const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    return p->out_channels > p->in_channels || p->relu_before || p->accumulate ||
           is_under_a_vector(setup, p->out_channels);
}

static void round_tile(const opd_call *call, const struct finished_tile *tile)
{
    const struct epilogue_block block = {
        .rows = tile->pixels,
        .columns = tile->channels,
        .out = (uint16_t *)call->outputs[OPD_INPUT_GRAD] + tile->at,
        .out_stride = tile->out_stride,
        .in = tile->values,
        .in_stride = tile->stride,
        .activation = ((const opd_conv_params *)call->params)->activation,
        .short_out = true};
    ISA_PICK(epilogue_f32, call->setup->backend->isa)->run(&block);
}

static void merge_tile(const opd_call *call, const struct finished_tile *tile)
{
    const opd_conv_params *p = call->params;
    const int64_t multiplier = p->out_channels / p->in_channels;
    const float *input = call->inputs[OPD_CONV_INPUT];
    const struct merging merging = {
        tile->values,     tile->stride,
        tile->pixels,     tile->channels / multiplier,
        multiplier,       (float *)call->outputs[OPD_INPUT_GRAD] + tile->at,
        tile->out_stride, input ? input + tile->at : NULL,
        p->accumulate};
    ISA_PICK(stager, call->setup->backend->isa)->merge(&merging);
}

/* Sets up the sweep for one class of inputs. Returns false if the class is empty. */
static bool set_part(struct part *part, const opd_setup *setup, int64_t first_row,
                     int64_t first_tap)
{
    const opd_conv_params *p = setup->params;
    struct sweep *sweep = &part->sweep;
    sweep->p = *p;
    sweep->p.in_channels = sweep->p.groups = p->out_channels;
    sweep->p.relu_before = false;
    const int64_t y = set_class(part, p, OPD_H, first_row),
                  x = set_class(part, p, OPD_W, first_tap);
    const ptrdiff_t row = p->in[OPD_W] * p->in_channels;
    sweep->out_first = y * row + x * p->in_channels;
    sweep->out_image = p->in[OPD_H] * row;
    sweep->out_row = min64(p->stride[OPD_H], p->in[OPD_H]) * row;
    sweep->out_column = min64(p->stride[OPD_W], p->in[OPD_W]) * p->in_channels;
    sweep->keeps_channels_whole = p->out_channels > p->in_channels;
    sweep->short_in = sweep->short_out = is_bf16(setup->outputs[OPD_INPUT_GRAD]);
    if (data_merges(setup))
        sweep->finish = merge_tile;
    else if (sweep->short_out && volume(sweep->p.out) && !sweep_reads_shorts(sweep, setup))
        sweep->finish = round_tile;
    return volume(sweep->p.out) > 0;
}

static opd_status pack_filter(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed)
{
    const struct data *d = call->data;
    const int64_t *s = desc->strides;
    for (const struct part *part = d->parts; part < d->parts + d->count; part++)
        sweep_pack(&part->sweep,
                   (const float *)source + part->last_tap[OPD_H] * s[2] +
                       part->last_tap[OPD_W] * s[3],
                   (int64_t[]){s[0], -part->tap_step[OPD_H] * s[2], -part->tap_step[OPD_W] * s[3]},
                   (float *)packed + part->packed_at);
    return OPD_OK;
}

opd_status data_prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t across = count_classes(p, OPD_W), classes = count_classes(p, OPD_H) * across;
    struct data *d = setup->data =
        setup->host->plan_allocate(setup, sizeof *d + (size_t)classes * sizeof *d->parts);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    d->has_unread_inputs = classes < p->stride[OPD_H] * p->stride[OPD_W];

    int64_t floats = 0;
    uint64_t recipe = 0; /* Tells apart the packings that one filter can have. */
    for (int64_t i = 0; i < classes; i++) {
        struct part *part = &d->parts[d->count];
        if (!set_part(part, setup, i / across, i % across))
            continue;
        TRY(sweep_prepare(&part->sweep, setup));
        part->packed_at = floats;
        floats += sweep_filter_floats(&part->sweep);
        sweep_describe(&part->sweep, setup);
        recipe = recipe * 1000003 + (uint64_t)(i * 64 + part->sweep.lanes);
        d->count++;
    }
    char format[96];
    snprintf(format, sizeof format, "reversed taps, %" PRId64 " by %" PRId64 " apart (%" PRIx64 ")",
             tap_step(p, OPD_H), tap_step(p, OPD_W), recipe);
    return setup->host->pack(setup, OPD_CONV_FILTER, format, (size_t)floats * sizeof(float),
                             pack_filter);
}

/* The sweeps take turns, a block each, so that they find output_grad still in cache. */
static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct data *d = call->data;
    const struct schedule *first = &d->parts[0].sweep.schedule;
    const struct range turns = split_evenly(first->blocks, first->tasks, task);
    for (int64_t turn = turns.begin; turn < turns.end; turn++)
        for (const struct part *part = d->parts; part < d->parts + d->count; part++) {
            const struct sweep_memory memory = {
                call->inputs[OPD_CONV_OUTPUT_GRAD],
                (const float *)call->inputs[OPD_CONV_FILTER] + part->packed_at, scratch};
            sweep_run(&part->sweep, call, memory,
                      split_evenly(part->sweep.schedule.blocks, first->blocks, turn));
        }
}

static void clear_row(const void *arg, int64_t row, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_conv_params *p = call->params;
    const int64_t bytes = p->in[OPD_W] * p->in_channels *
                          opd_element_bytes(call->setup->outputs[OPD_INPUT_GRAD]->dtype);
    memset((char *)call->outputs[OPD_INPUT_GRAD] + row * bytes, 0, (size_t)bytes);
}

opd_status data_execute(const opd_call *call)
{
    const struct data *d = call->data;
    const opd_conv_params *p = call->params;
    if (d->has_unread_inputs && !p->accumulate)
        call->host->parallel_for(call, p->batch * p->in[OPD_H], clear_row, call);
    if (d->count)
        call->host->parallel_for(call, d->parts[0].sweep.schedule.tasks, run_task, call);
    return OPD_OK;
}
