#include "convert.h"

#include "../loops/nest.h"

/* The nest's tensors. The first two count each end's scales. */
enum { FROM_CHANNEL, TO_CHANNEL, FROM, TO };

struct conversion {
    struct nest nest;
    struct row_end ends[2];
    const struct converter *converter;
};

opd_status convert_query(opd_setup *setup)
{
    const opd_desc *to = setup->outputs[0];
    if (to->dtype == OPD_S32 || !(OPD_DTYPE_BIT(to->dtype) & CONVERTIBLE))
        return setup->host->fail(OPD_DECLINED,
                                 "converts only to f32 and to integers of 8 or 16 bits");
    const opd_desc *ends[] = {setup->inputs[0], to};
    for (int end = 0; end < 2; end++)
        for (int64_t i = 0; opd_element_bytes(ends[end]->dtype) > 2 && i < ends[end]->quant_count;
             i++)
            if (opd_zero_point(ends[end], i))
                return setup->host->fail(OPD_DECLINED, "takes zero points only for 8 or 16 bits");
    return OPD_OK;
}

/* A tensor of that shape whose offsets are the numbers of the scales. */
static opd_desc channels_of(const opd_desc *desc)
{
    opd_desc channels = *desc;
    for (int i = 0; i < desc->rank; i++)
        channels.strides[i] = desc->quant_count > 1 && i == desc->quant_axis;
    return channels;
}

static bool plan_end(opd_setup *setup, struct conversion *c, int end, const opd_desc *desc)
{
    const int64_t count = max64(1, desc->quant_count), *inner = c->nest.loops[0].strides;
    float *numbers = setup->host->plan_allocate(setup, 2 * (size_t)count * sizeof *numbers);
    if (!numbers)
        return false;
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = (float)opd_scale(desc, i);
        numbers[count + i] = (float)opd_zero_point(desc, i);
    }
    c->ends[end] = (struct row_end){
        desc->dtype, NULL, inner[FROM + end], numbers, numbers + count, inner[FROM_CHANNEL + end]};
    return true;
}

const struct conversion *convert_plan(opd_setup *setup, const opd_desc *from, const opd_desc *to)
{
    struct conversion *c = setup->host->plan_allocate(setup, sizeof *c);
    if (!c)
        return NULL;
    const opd_desc channels[] = {channels_of(from), channels_of(to)};
    nest_over(&c->nest, (const opd_desc *const[]){&channels[0], &channels[1], from}, TO, to);
    if (c->nest.loops[0].strides[FROM] != 1)
        nest_block_across(&c->nest, FROM);
    c->converter = ISA_PICK(converter, setup->backend->isa);
    return plan_end(setup, c, 0, from) && plan_end(setup, c, 1, to) ? c : NULL;
}

struct execution {
    const struct conversion *conversion;
    char *memory[2];
};

static struct row_end end_at(const struct execution *e, int end, const struct patch *patch,
                             int64_t row)
{
    const int64_t *steps = e->conversion->nest.loops[1].strides;
    const int64_t channel = patch->offsets[FROM_CHANNEL + end] + row * steps[FROM_CHANNEL + end];
    const int64_t offset = patch->offsets[FROM + end] + row * steps[FROM + end];
    struct row_end at = e->conversion->ends[end];
    at.memory = e->memory[end] + offset * opd_element_bytes(at.dtype);
    at.scales += channel;
    at.zero_points += channel;
    return at;
}

static void convert_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct execution *e = arg;
    struct patch patch;
    nest_patch(&e->conversion->nest, task, &patch);
    for (int64_t row = 0; row < patch.rows; row++) {
        const struct row_end from = end_at(e, 0, &patch, row), to = end_at(e, 1, &patch, row);
        e->conversion->converter->row(&from, &to, patch.columns);
    }
}

void convert_run(const opd_call *call, const struct conversion *conversion, const void *from,
                 void *to)
{
    call->host->parallel_for(call, nest_tasks(&conversion->nest), convert_patch,
                             &(struct execution){conversion, {(char *)from, to}});
}
