/* Changes of layout, type and quantization. The pairs of layouts take turns. */
#include "problems.h"

#include <math.h>
#include <opdock/ops.h>

enum { LAYOUT_PAIRS = 9 };

static struct job reorder_job(const struct draw *d, opd_desc desc, opd_dtype to, int turn)
{
    static const opd_layout layouts[] = {OPD_NHWC, OPD_NCHW, OPD_STRIDED};
    desc.layout = layouts[turn % 3];
    struct tensor *input = draw_tensor(d, desc, 8);
    desc.layout = layouts[turn / 3 % 3];
    desc.dtype = to;
    return (struct job){
        "reorder", "", {{"input", input, INPUT}, {"output", tensor_new(&desc), OUTPUT}}};
}

/* What a quantized network does, in each direction and pair of layouts, first on any shape and then
 * on a classifier's last map. With a scale of 1/16 there is one right answer, and half the floats
 * are ties. */
static struct job draw_network_step(const struct draw *d, opd_dtype byte, int turn)
{
    const bool quantizes = turn / LAYOUT_PAIRS % 2 == 0, last_map = turn / LAYOUT_PAIRS / 2 % 2;
    opd_desc desc = draw_shape(d);
    if (last_map)
        desc = *OPD_DESC(OPD_F32, OPD_NCHW, 1, 64 << between(0, 3), 7, 7);
    desc.dtype = quantizes ? OPD_F32 : byte;
    const struct job job = reorder_job(d, desc, quantizes ? byte : OPD_F32, turn);
    quantized(job_get(&job, quantizes ? "output" : "input"), 1, 0.0625, (int32_t)between(1, 100));
    struct tensor *input = job_get(&job, "input");
    for (int64_t i = 0; quantizes && i < input->count; i++)
        put(input, i, round(32 * get(input, i)) / 32);
    return job;
}

static void draw_quantization(struct tensor *end)
{
    const int axis = one_in(2) ? end->desc.rank > 1 : (int)between(0, end->desc.rank - 1);
    const int64_t count = one_in(2) ? 1 : end->desc.dims[axis];
    quantized(end, count, 0.07, one_in(3) ? 0 : (int32_t)between(1, 100));
    end->desc.quant_axis = axis;
    for (int64_t i = 1, varies = one_in(3); varies && i < count; i++)
        ((int32_t *)end->desc.zero_points)[i] = (int32_t)between(0, 100);
}

struct job draw_reorder(const struct draw *d)
{
    const bool casts = d->features & OPD_FEATURE_CAST;
    const bool quantizes = d->features & OPD_FEATURE_QUANTIZATION;
    if (casts && quantizes && d->number % 2 == 0)
        return draw_network_step(d, one_in(2) ? OPD_U8 : OPD_S8, d->number / 2);
    const opd_desc desc = draw_shape(d);
    const struct job job = reorder_job(
        d, desc, casts && !one_in(3) ? draw_dtype(UINT32_MAX) : desc.dtype, d->number / 2);
    EACH_OPERAND (o, &job)
        if (quantizes && opd_is_int8(o->tensor->desc.dtype) && !one_in(4))
            draw_quantization(o->tensor);
    return job;
}
