/* binary in int8, lookup and dynamic_quantize. */
#include "bytes.h"

#include "../../common/loops/nest.h"
#include "../kernels.h"

#include <string.h>

static const struct byte_kernels *kernels_of(const opd_call *call)
{
    return ISA_PICK(byte_kernels, call->setup->backend->isa);
}

static struct byte_rows rows_of(const opd_call *call, const struct patch *patch, int index,
                                const opd_desc *desc)
{
    const struct nest *nest = call->data;
    return (struct byte_rows){(uint8_t *)nest_row(call, patch, index, 0),
                              nest->loops[1].strides[index], nest->loops[0].strides[index] == 0,
                              byte_form_of(desc)};
}

static struct byte_block block_of(const opd_call *call, const struct patch *patch)
{
    const opd_setup *setup = call->setup;
    return (struct byte_block){patch->rows, patch->columns,
                               rows_of(call, patch, 0, setup->inputs[0]),
                               rows_of(call, patch, 1, setup->inputs[1]),
                               rows_of(call, patch, setup->input_count, setup->outputs[0])};
}

/* ---- binary ---- */

static opd_status query_binary(opd_setup *setup)
{
    const double LARGEST_RATIO = 1 << 14; /* 255 times that is still whole in a float. */
    const double a = opd_scale(setup->inputs[0], 0), b = opd_scale(setup->inputs[1], 0);
    const bool multiplies = ((const opd_binary_params *)setup->params)->function == OPD_MUL;
    if ((multiplies ? a * b : fmax(a, b)) > LARGEST_RATIO * opd_scale(setup->outputs[0], 0))
        return setup->host->fail(OPD_DECLINED, "the output's scale is too small for the inputs'");
    return nest_query(setup);
}

/* A value for each channel, over pixels too short to fill whole vectors. So many of them become one
 * row as always do. */
enum { SHORT_ROW = 128, JOINED = 64 };

static bool repeats_a_short_row(const struct byte_block *b)
{
    return b->columns < SHORT_ROW && b->columns % JOINED && b->rows >= 2L * JOINED &&
           !b->b.stride && !b->b.is_constant && !b->a.is_constant && b->a.stride == b->columns &&
           b->out.stride == b->columns;
}

static void run_on_longer_rows(const opd_call *call, const struct byte_block *block)
{
    const opd_binary_params *p = call->params;
    uint8_t repeated[SHORT_ROW * JOINED];
    struct byte_block b = *block;
    for (int i = 0; i < JOINED; i++)
        memcpy(repeated + i * b.columns, b.b.memory, (size_t)b.columns);
    b.b.memory = repeated;
    b.rows = 1;
    for (int64_t row = 0; row < block->rows; row += JOINED) {
        b.columns = min64(JOINED, block->rows - row) * block->columns;
        kernels_of(call)->binary(&b, p->function);
        b.a.memory += b.columns;
        b.out.memory += b.columns;
    }
}

static void binary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_binary_params *p = call->params;
    struct byte_block block = block_of(call, patch);
    byte_form_clamp(&block.out.form, p->activation);
    if (repeats_a_short_row(&block))
        run_on_longer_rows(call, &block);
    else
        kernels_of(call)->binary(&block, p->function);
}

/* ---- lookup. To the loops, the table is an empty slot. ---- */

static opd_status query_lookup(opd_setup *setup)
{
    opd_setup without_table = *setup;
    without_table.input_count = 1;
    nest_settle_layouts(&without_table, false);
    setup->inputs[OPD_LOOKUP_TABLE]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

static opd_status prepare_lookup(opd_setup *setup)
{
    struct nest *nest = setup->data = setup->host->plan_allocate(setup, sizeof *nest);
    if (!nest)
        return OPD_OUT_OF_MEMORY;
    nest_over(nest, (const opd_desc *[]){setup->inputs[OPD_LOOKUP_INPUT], NULL}, 2,
              setup->outputs[0]);
    return OPD_OK;
}

static void lookup_patch(const opd_call *call, const struct patch *patch)
{
    const struct byte_block block = block_of(call, patch);
    kernels_of(call)->lookup(&block);
}

/* ---- dynamic_quantize: each thread finds the range of its part, and then quantizes that ---- */

struct quantizing {
    const opd_call *call;
    int64_t count, parts;
    struct byte_form form;
};

static int64_t count_parts(const opd_setup *setup)
{
    return clamp64(opd_element_count(setup->inputs[0]) / TASK_ELEMENTS, 1, setup->backend->threads);
}

static opd_status query_quantize(opd_setup *setup)
{
    setup->inputs[0]->layout = setup->outputs[OPD_QUANTIZED]->layout =
        is_channels_last(setup->inputs[0]) ? OPD_NHWC : OPD_ROW_MAJOR;
    return OPD_OK;
}

static opd_status prepare_quantize(opd_setup *setup)
{
    setup->scratch_bytes = (size_t)count_parts(setup) * sizeof(float[2]);
    return OPD_OK;
}

static void find_range(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct quantizing *q = arg;
    const struct range part = split_evenly(q->count, q->parts, index);
    float *range = (float *)q->call->scratch + 2 * index;
    range[0] = range[1] = 0;
    if (q->count)
        kernels_of(q->call)->widen_range(range, (const float *)q->call->inputs[0] + part.begin,
                                         range_size(part));
}

static void quantize_part(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct quantizing *q = arg;
    const struct range part = split_evenly(q->count, q->parts, index);
    kernels_of(q->call)->quantize((uint8_t *)q->call->outputs[OPD_QUANTIZED] + part.begin,
                                  (const float *)q->call->inputs[0] + part.begin, range_size(part),
                                  q->form);
}

static opd_status execute_quantize(const opd_call *call)
{
    struct quantizing q = {call, opd_element_count(call->setup->inputs[0]),
                           count_parts(call->setup), .form.high = UINT8_MAX};
    float range[2] = {0, 0};
    call->host->parallel_for(call, q.parts, find_range, &q);
    kernels_of(call)->widen_range(range, call->scratch, 2 * q.parts);
    const float step = (range[1] - range[0]) / UINT8_MAX;
    q.form.scale = step == 0 ? 1 : step;
    q.form.zero_point = byte_nearest(&q.form, -range[0]);
    *(float *)call->outputs[OPD_QUANTIZED_SCALE] = q.form.scale;
    *(uint8_t *)call->outputs[OPD_QUANTIZED_ZERO_POINT] = (uint8_t)q.form.zero_point;
    call->host->parallel_for(call, q.count ? q.parts : 0, quantize_part, &q);
    return OPD_OK;
}

#define CLAMPS                                                              \
    (OPD_FEATURE_ACTIVATION(OPD_RELU) | OPD_FEATURE_ACTIVATION(OPD_RELU6) | \
     OPD_FEATURE_ACTIVATION(OPD_CLIP))

const opd_kernel bytes_list[] = {
    BYTE_KERNEL("binary", "int8_rows", .variant = OPD_VARIANT_INT8,
                .features = OPD_FEATURE_FUNCTIONS_TO(OPD_MUL) | CLAMPS, .query = query_binary,
                .prepare = nest_prepare, ON_PATCHES(binary_patch)),
    BYTE_KERNEL("lookup", "shuffles", .query = query_lookup, .prepare = prepare_lookup,
                ON_PATCHES(lookup_patch)),
    KERNEL("dynamic_quantize", "two_passes", .layout = OPD_STRIDED, .query = query_quantize,
           .prepare = prepare_quantize, .execute = execute_quantize),
    {0}};
