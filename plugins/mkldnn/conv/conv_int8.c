/* int8 convolution. oneDNN computes the accumulators and nothing else, from u8 and s8 in NHWC.
 *
 * Without VNNI it adds pairs of products in 16 bits, which saturate unless the weights are within
 * [-64, 64]. It also has no zero points for the filter. So the filter, less its zero point, is
 * split into as many parts as bring it in range, and the one primitive runs on each:
 *
 *     input (as u8) -> part 0, part 1... -> sum + bias -> scale, residual, activation -> output
 *
 * oneDNN's own zero point for the input is wrong at some borders, and in 2.6 for some filters. So
 * that times the filter's sum is taken off afterwards, and padding has to hold it. For that, or to
 * make s8 into u8, the input is first copied.
 *
 * oneDNN passes its sums through floats. Where rounding at 2^24 would show, the input's channels
 * are cut into slices with shorter sums, which oneDNN sees as groups. */
#include "../../common/quantization/requantize.h"
#include "../kernels.h"

#include <stdio.h>
#include <string.h>

enum { IMAGE, WEIGHTS, SUMS }; /* The movable addresses. */
enum { TASK_SUMS = 4096 };     /* As floats they take half of L1. */
enum { UNSATURATED = 64, EXACT_IN_FLOAT = 1 << 24 };

struct int8 {
    struct program program;
    int parts;
    int64_t slices;
    opd_conv_params inner;
    int32_t zero_point; /* The input's, as u8. */
    size_t part_bytes;  /* Of the packed filter. */
    struct address copy, sums;
    int64_t task_rows;
    float scales[];
};

static int32_t zero_point_as_u8(const opd_desc *input)
{
    return opd_zero_point(input, 0) - (input->dtype == OPD_S8 ? INT8_MIN : 0);
}

static bool copies_input(const opd_setup *setup)
{
    const opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    return input->dtype == OPD_S8 ||
           (zero_point_as_u8(input) && setup->features & OPD_FEATURE_PADDING);
}

/* 0 if the channels do not divide well. Without a zero point to take off, rounding is only a
 * float's own, and shows in nothing but an s32 output. */
static int64_t count_slices(const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t depth = p->in_channels / p->groups * volume(p->kernel);
    const int64_t fewest = ceil_div(depth, EXACT_IN_FLOAT / (UINT8_MAX * -INT8_MIN));
    const bool shows =
        setup->outputs[0]->dtype == OPD_S32 || zero_point_as_u8(setup->inputs[OPD_CONV_INPUT]);
    if (fewest == 1 || !shows)
        return 1;
    for (int64_t block = LINE_FLOATS; p->groups == 1 && block >= 1;
         block /= 2) /* Whole blocks are faster. */
        for (int64_t slices = fewest; slices <= 4 * fewest; slices++)
            if (p->in_channels % (slices * block) == 0)
                return slices;
    return 0;
}

/* The convolution that oneDNN sees. */
static opd_conv_params inner_params(const opd_setup *setup)
{
    opd_conv_params p = *(const opd_conv_params *)setup->params;
    const int64_t slices = max64(1, count_slices(setup));
    p.groups *= slices;
    p.out_channels *= slices;
    for (int a = 0; copies_input(setup) && a < OPD_AXES; a++) {
        p.in[a] += p.pad_before[a] + p.pad_after[a];
        p.pad_before[a] = p.pad_after[a] = 0;
    }
    return p;
}

static opd_desc inner_filter(const opd_setup *setup)
{
    const opd_conv_params p = inner_params(setup);
    opd_desc filter = *setup->inputs[OPD_CONV_FILTER];
    filter.dtype = OPD_S8;
    filter.dims[0] = p.out_channels;
    filter.dims[1] /= max64(1, count_slices(setup));
    return filter;
}

/* Whether the windows leave gaps between them. With AMX, the brgemm kernels then crash or race, as
 * they do anywhere for a window that is all padding. */
static bool skips_input(const opd_conv_params *p)
{
    bool skips = false;
    for (int a = 0; a < OPD_AXES; a++)
        skips |= p->stride[a] > p->kernel[a];
    return skips;
}

static struct request make_request(const opd_setup *setup)
{
    const opd_conv_params p = inner_params(setup);
    const opd_desc filter = inner_filter(setup);
    opd_desc input = *setup->inputs[OPD_CONV_INPUT], output = *setup->outputs[0];
    output.dims[1] = p.out_channels;
    for (int i = 2; i < input.rank; i++)
        input.dims[i] = p.in[OPD_AXES - input.rank + i];
    struct request r = conv_request(&p, CONV, &filter);
    r.src = shape_of(&input);
    r.dst = shape_of(&output);
    r.src.type = dnnl_u8;
    r.dst.type = dnnl_s32;
    r.shunned = has_empty_window(&r) || skips_input(&p) ? "brg" : NULL;
    return r;
}

static bool saturates(const opd_setup *setup, const_dnnl_primitive_desc_t desc)
{
    const opd_conv_params *p = setup->params;
    const char *name = implementation_of(desc);
    const bool depthwise =
        p->groups > 1 && p->groups == p->in_channels && p->groups == p->out_channels;
    return !strstr(name, "vnni") && !strstr(name, "amx") &&
           !(depthwise && strncmp(name, "jit", 3) == 0);
}

static int count_parts(const opd_desc *filter, bool saturating)
{
    const int low = filter->dtype == OPD_S8 ? INT8_MIN : 0, high = low + UINT8_MAX;
    int64_t parts = 1;
    for (int64_t c = 0; c < filter->dims[0]; c++)
        parts = max64(
            parts,
            max64(ceil_div(high - opd_zero_point(filter, c), saturating ? UNSATURATED : INT8_MAX),
                  ceil_div(opd_zero_point(filter, c) - low, saturating ? UNSATURATED : -INT8_MIN)));
    return (int)parts;
}

static opd_status check_range(const opd_setup *setup)
{
    const opd_desc *filter = setup->inputs[OPD_CONV_FILTER];
    if (opd_element_count(filter) / filter->dims[0] * UINT8_MAX * UINT8_MAX > INT32_MAX)
        return setup->host->fail(OPD_DECLINED, "the accumulators could overflow 32 bits");
    if (!count_slices(setup))
        return setup->host->fail(OPD_DECLINED, "oneDNN would round its sums at 2^24, and the "
                                               "channels cannot be cut into shorter ones");
    return OPD_OK;
}

static opd_status query(opd_setup *setup)
{
    set_form(setup->inputs[OPD_CONV_INPUT], CHANNELS_LAST);
    set_form(setup->inputs[OPD_CONV_FILTER], CHANNELS_FIRST);
    set_form(setup->inputs[OPD_CONV_BIAS], CHANNELS_FIRST);
    set_form(setup->inputs[OPD_CONV_RESIDUAL], CHANNELS_LAST);
    set_form(setup->outputs[0], CHANNELS_LAST);
    const struct request given = conv_request(setup->params, CONV, setup->inputs[OPD_CONV_FILTER]);
    TRY(check_window(setup, &given));
    TRY(check_range(setup));
    const struct request r = make_request(setup);
    return judge(setup, describe(setup, &r));
}

/* The packing is [packed parts][each channel's sum][room for one plain part]. */
static int32_t *filter_sums(const struct int8 *q, const void *packed)
{
    return (int32_t *)((char *)packed + (size_t)q->parts * q->part_bytes);
}

/* The parts of v are floor((v + i) / parts), which add up to v. */
static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct int8 *q = call->data;
    const int64_t channels = desc->dims[0], depth = opd_element_count(desc) / channels;
    const int lift = 256 * q->parts; /* Makes the division a floor. */
    int32_t *sums = memset(filter_sums(q, packed), 0, (size_t)channels * sizeof *sums);
    int8_t *plain = (int8_t *)(sums + channels);
    for (int part = 0; part < q->parts; part++) {
        int8_t *to = plain;
        for (int64_t row = 0; row < q->slices * channels; row++) {
            const int64_t c = row % channels,
                          first = c * depth + row / channels * (depth / q->slices);
            for (int64_t i = first; i < first + depth / q->slices; i++) {
                const int stored = desc->dtype == OPD_S8 ? ((const int8_t *)source)[i]
                                                         : ((const uint8_t *)source)[i];
                const int value = (stored - opd_zero_point(desc, c) + part + lift) / q->parts - 256;
                *to++ = (int8_t)value;
                sums[c] += value;
            }
        }
        TRY(program_pack(call, plain, (char *)packed + (size_t)part * q->part_bytes));
    }
    return OPD_OK;
}

static void add_filter(struct int8 *q, const struct stage *main)
{
    opd_setup *setup = q->program.setup;
    const opd_desc *filter = setup->inputs[OPD_CONV_FILTER];
    const opd_desc sliced = inner_filter(setup);
    const struct shape plain = filter_shape(&q->inner, CONV, &sliced);
    q->parts = count_parts(filter, saturates(setup, main->desc));
    q->part_bytes =
        program_add_packing(&q->program, plain, layout_of(main->desc, DNNL_ARG_WEIGHTS));
    request_packing(&q->program, main, q->parts,
                    (size_t)q->parts * q->part_bytes + (size_t)filter->dims[0] * sizeof(int32_t) +
                        (size_t)opd_element_count(filter),
                    pack);
    q->sums = program_reserve(
        &q->program,
        (size_t)(q->parts * q->slices * opd_element_count(setup->outputs[0])) * sizeof(int32_t));
    snprintf(setup->detail, sizeof setup->detail, "%s, with the filter in %d part%s",
             implementation_of(main->desc), q->parts, q->parts > 1 ? "s" : "");
}

static opd_status prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    struct int8 *q = program_begin(setup, sizeof *q + (size_t)p->out_channels * sizeof(float));
    if (!q)
        return OPD_OUT_OF_MEMORY;
    for (int64_t c = 0; c < p->out_channels; c++)
        q->scales[c] = (float)(opd_scale(input, 0) * opd_scale(setup->inputs[OPD_CONV_FILTER], c));
    q->zero_point = zero_point_as_u8(input);
    q->slices = count_slices(setup);
    q->inner = inner_params(setup);
    if (copies_input(setup))
        q->copy =
            program_reserve(&q->program, (size_t)(p->batch * volume(q->inner.in) * p->in_channels));
    q->task_rows = ceil_div(TASK_SUMS, p->out_channels);
    setup->worker_scratch_bytes = (size_t)(q->task_rows * p->out_channels) * sizeof(float);

    const struct request r = make_request(setup);
    const struct stage *main =
        program_add(&q->program, describe(setup, &r),
                    ARGUMENTS({DNNL_ARG_SRC, .address = AT(MOVABLE, IMAGE)},
                              {DNNL_ARG_WEIGHTS, .address = AT(MOVABLE, WEIGHTS)},
                              {DNNL_ARG_DST, .address = AT(MOVABLE, SUMS)}));
    if (q->program.status == OPD_OK)
        add_filter(q, main);
    return program_finish(&q->program, main);
}

/* One row of the copy. */
static void copy_input(const void *arg, int64_t row, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct int8 *q = call->data;
    const opd_conv_params *p = call->params, inner = q->inner;
    const int64_t bytes = inner.in[OPD_W] * p->in_channels,
                  real_bytes = p->in[OPD_W] * p->in_channels;
    uint8_t *restrict to = (uint8_t *)call->scratch + q->copy.index + row * bytes;
    memset(to, q->zero_point, (size_t)bytes);
    const int64_t h = take_digit(&row, inner.in[OPD_H]) - p->pad_before[OPD_H];
    const int64_t d = take_digit(&row, inner.in[OPD_D]) - p->pad_before[OPD_D];
    if (h < 0 || h >= p->in[OPD_H] || d < 0 || d >= p->in[OPD_D])
        return;
    const uint8_t *restrict from = (const uint8_t *)call->inputs[OPD_CONV_INPUT] +
                                   ((row * p->in[OPD_D] + d) * p->in[OPD_H] + h) * real_bytes;
    const uint8_t flip = call->setup->key->dtype == OPD_S8 ? 0x80 : 0;
    to += p->pad_before[OPD_W] * p->in_channels;
    for (int64_t i = 0; i < real_bytes; i++)
        to[i] = from[i] ^ flip;
}

static void finish_rows(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct int8 *q = call->data;
    const opd_conv_params *p = call->params;
    const int64_t rows = p->batch * volume(p->out), first = task * q->task_rows;
    const struct requantization block = {
        .first = first * p->out_channels,
        .rows = min64(q->task_rows, rows - first),
        .channels = p->out_channels,
        .sums = (const int32_t *)((char *)call->scratch + q->sums.index),
        .parts = q->parts,
        .slices = q->slices,
        .part_stride = rows * q->slices * p->out_channels,
        .bias = call->inputs[OPD_CONV_BIAS],
        .filter_sums = filter_sums(q, call->inputs[OPD_CONV_FILTER]),
        .zero_point = q->zero_point,
        .scales = q->scales,
        .residual_desc = call->setup->inputs[OPD_CONV_RESIDUAL],
        .residual = call->inputs[OPD_CONV_RESIDUAL],
        .residual_weight = p->residual_weight,
        .activation = p->activation,
        .output_desc = call->setup->outputs[0],
        .output = call->outputs[0],
        .reals = scratch};
    ISA_PICK(requantizer, call->setup->backend->isa)->run(&block);
}

static opd_status execute(const opd_call *call)
{
    const struct int8 *q = call->data;
    const opd_conv_params *p = call->params;
    void *movable[] = {[IMAGE] = (void *)call->inputs[OPD_CONV_INPUT], [SUMS] = NULL};
    if (q->copy.base != NOWHERE) {
        const opd_conv_params inner = q->inner;
        call->host->parallel_for(call, p->batch * inner.in[OPD_D] * inner.in[OPD_H], copy_input,
                                 call);
        movable[IMAGE] = (char *)call->scratch + q->copy.index;
    }
    for (int part = 0; part < q->parts; part++) {
        movable[WEIGHTS] = (char *)call->inputs[OPD_CONV_FILTER] + (size_t)part * q->part_bytes;
        movable[SUMS] = (int32_t *)((char *)call->scratch + q->sums.index) +
                        part * q->slices * opd_element_count(call->setup->outputs[0]);
        TRY(program_run(call, 0, movable));
    }
    call->host->parallel_for(call, ceil_div(p->batch * volume(p->out), q->task_rows), finish_rows,
                             call);
    return OPD_OK;
}

const opd_kernel int8_kernel = {PROGRAM_KERNEL,
                                .name = "int8",
                                .dtypes = OPD_DTYPE_BIT(OPD_U8) | OPD_DTYPE_BIT(OPD_S8),
                                .variant = OPD_VARIANT_INT8,
                                .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_BIAS |
                                            OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS,
                                .query = query,
                                .prepare = prepare,
                                .execute = execute};
