/* Direct int8 convolution: pointwise, stems, groups, and whatever else Winograd does not take. */
#include "kernels.h"
#include "product.h"

opd_status int8_conv_settle(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    finish_settle_layouts(setup);
    return finish_check_range(setup, p->in_channels / p->groups * volume(p->kernel));
}

/* Returns the estimated cycles. If each output reads only its own pixel, all make one line. */
static double plan(struct int8_product *m, const opd_setup *setup)
{
    const opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    *m = (struct int8_product){*(const opd_conv_params *)setup->params, .filters = 1, .repeats = 1};
    opd_conv_params *p = &m->p;
    if (volume(p->kernel) == 1 &&
        !(setup->features & (OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING))) {
        p->in[OPD_W] = p->out[OPD_W] = p->batch * volume(p->in);
        p->batch = p->in[OPD_D] = p->out[OPD_D] = p->in[OPD_H] = p->out[OPD_H] = 1;
    }
    m->image_step = input->layout == OPD_NHWC ? p->in_channels : pixel_pitch(input, 1);
    for (int a = OPD_W; a >= 0; m->image_step *= p->in[a--])
        m->pixel_step[a] = m->image_step;
    return product_plan(m, setup);
}

static opd_status query(opd_setup *setup)
{
    struct int8_product m;
    TRY(int8_conv_settle(setup));
    setup->cost = nanoseconds(plan(&m, setup));
    if (m.p.groups > 1 && m.p.groups == m.p.in_channels && m.p.groups == m.p.out_channels &&
        setup->inputs[OPD_CONV_INPUT]->rank == 4)
        setup->reluctance = "a depthwise filter would fill its panels with zeros";
    return OPD_OK;
}

static opd_status new_plan(opd_setup *setup)
{
    struct int8_product *m = setup->data = setup->host->plan_allocate(setup, sizeof *m);
    if (!m)
        return OPD_OUT_OF_MEMORY;
    plan(m, setup);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    return product_prepare(setup->data, setup);
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    TRY(setup->constant[OPD_CONV_FILTER] ? new_plan(setup) : OPD_DECLINED);
    return product_reshape(setup->data, setup);
}

#define DIRECT                                                                             \
    INT8_KERNEL, .name = "int8_direct", .features = OPD_FEATURE_ANY_GEOMETRY | INT8_FUSED, \
                 .query = query, .prepare = prepare, .reshape = reshape,                   \
                 .execute = product_execute

const opd_kernel int8_conv2d_kernel = {DIRECT, .op = "conv2d"};
const opd_kernel int8_conv3d_kernel = {DIRECT, .op = "conv3d"};
