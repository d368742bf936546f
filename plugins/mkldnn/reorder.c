/* reorder, and so transpose: between plain and blocked layouts, with casts and quantization. */
#include "kernels.h"

struct reorder {
    struct program program;
    int32_t zero_points[2];
    float scales[]; /* The input's over the output's. */
};

static opd_status check_side(const opd_setup *setup, const opd_desc *desc)
{
    const opd_host *host = setup->host;
    if (!type_of(desc->dtype))
        return host->fail(OPD_DECLINED, "takes only f32, s32, s8 and u8");
    if (desc->layout == OPD_PRIVATE && !is_blocked(desc))
        return host->fail(OPD_DECLINED, "does not know the layout %s", desc->format->name);
    for (int i = 0; desc->layout == OPD_STRIDED && i < desc->rank; i++)
        if (desc->dims[i] > 1 &&
            (desc->strides[i] <= 0 || desc->strides[i] * desc->dims[i] > INT32_MAX / 4))
            return host->fail(OPD_DECLINED, "oneDNN takes only positive strides within 2 GB");
    for (int64_t i = 0; i < desc->quant_count; i++)
        if (zero_point_of(desc, i) != zero_point_of(desc, 0) ||
            (element_bytes(desc->dtype) > 1 && zero_point_of(desc, i)))
            return host->fail(OPD_DECLINED,
                              "oneDNN takes only one zero point, and only for u8 and s8");
    return OPD_OK;
}

/* Of the two sides, the one that has the more scales. */
static const opd_desc *finer_side(const opd_setup *setup)
{
    return setup->inputs[0]->quant_count > setup->outputs[0]->quant_count ? setup->inputs[0]
                                                                          : setup->outputs[0];
}

static struct request make_request(const opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0], *finer = finer_side(setup);
    const bool scaled = setup->features & OPD_FEATURE_QUANTIZATION;
    return (struct request){REORDER,
                            .src = shape_of(from),
                            .dst = shape_of(to),
                            .scaled = scaled,
                            .scale_mask = finer->quant_count > 1 ? 1 << finer->quant_axis : 0,
                            .src_zero_point = scaled && zero_point_of(from, 0),
                            .dst_zero_point = scaled && zero_point_of(to, 0)};
}

static opd_status query(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    TRY(check_side(setup, from));
    TRY(check_side(setup, to));
    TRY(check_sizes(setup));
    if (to->dtype == OPD_S32)
        return setup->host->fail(OPD_DECLINED,
                                 "oneDNN would round large s32 values, by way of floats");
    if (from->quant_count > 1 && to->quant_count > 1 && from->quant_axis != to->quant_axis)
        return setup->host->fail(OPD_DECLINED, "oneDNN takes scales along only one axis");
    const struct request r = make_request(setup);
    if ((r.src_zero_point || r.dst_zero_point) &&
        (from->layout == OPD_STRIDED || to->layout == OPD_STRIDED))
        return setup->host->fail(OPD_DECLINED, "oneDNN ignores the zero point of some views");
    return judge(setup, describe(setup, &r));
}

static opd_status prepare(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    const int64_t count = max64(1, finer_side(setup)->quant_count);
    struct reorder *own =
        program_begin(setup, sizeof *own + (size_t)round_up(count, LINE_FLOATS) * sizeof(float));
    if (!own)
        return OPD_OUT_OF_MEMORY;
    own->zero_points[0] = zero_point_of(from, 0);
    own->zero_points[1] = zero_point_of(to, 0);
    for (int64_t i = 0; i < count; i++)
        own->scales[i] = (float)(scale_of(from, i) / scale_of(to, i));

    const struct request r = make_request(setup);
    const struct stage *main = program_add(
        &own->program, describe(setup, &r),
        ARGUMENTS({DNNL_ARG_FROM, .address = AT(INPUT, 0)}, {DNNL_ARG_TO, .address = AT(OUTPUT, 0)},
                  {REORDER_SCALES_ARG,
                   {r.scaled ? FIXED : NOWHERE, .memory = own->scales},
                   dnnl_f32,
                   count},
                  {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC,
                   {r.src_zero_point ? FIXED : NOWHERE, .memory = &own->zero_points[0]},
                   dnnl_s32,
                   1},
                  {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST,
                   {r.dst_zero_point ? FIXED : NOWHERE, .memory = &own->zero_points[1]},
                   dnnl_s32,
                   1}));
    return program_finish(&own->program, main);
}

const opd_kernel reorder_kernel = {PROGRAM_KERNEL,
                                   .name = "reorder",
                                   .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_S32) |
                                             OPD_DTYPE_BIT(OPD_S8) | OPD_DTYPE_BIT(OPD_U8),
                                   .features = OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION |
                                               OPD_FEATURE_PRIVATE,
                                   .query = query,
                                   .prepare = prepare,
                                   .execute = program_execute};
