/* Direct int8 convolution: pointwise, stems, groups, and whatever else Winograd does not take. */
#include "kernels.h"
#include "product.h"

opd_status int8_conv_settle(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    finish_settle_layouts(setup);
    return finish_check_range(setup, p->in_channels / p->groups * volume(p->kernel));
}

/* If each output reads only its own pixel, all make one line. */
static void describe(struct int8_product *m, const opd_setup *setup)
{
    const opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    m->layer.p = *(const opd_conv_params *)setup->params;
    m->filters = m->repeats = 1;
    opd_conv_params *p = &m->layer.p;
    if (volume(p->kernel) == 1 &&
        !(setup->features & (OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING))) {
        p->in[OPD_W] = p->out[OPD_W] = p->batch * volume(p->in);
        p->batch = p->in[OPD_D] = p->out[OPD_D] = p->in[OPD_H] = p->out[OPD_H] = 1;
    }
    m->layer.in.image = input->layout == OPD_NHWC ? p->in_channels : pixel_pitch(input, 1);
    for (int a = OPD_W; a >= 0; m->layer.in.image *= p->in[a--])
        m->layer.in.axis[a] = m->layer.in.image;
}

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    TRY(int8_conv_settle(setup));
    setup->cost = product_cost(setup);
    if (p->groups > 1 && p->groups == p->in_channels && p->groups == p->out_channels &&
        setup->inputs[OPD_CONV_INPUT]->rank == 4)
        setup->reluctance = "a depthwise filter would fill its panels with zeros";
    return OPD_OK;
}

#define DIRECT                                     \
    INT8_PRODUCT(describe), .name = "int8_direct", \
                            .features = OPD_FEATURE_ANY_GEOMETRY | INT8_FUSED, .query = query

const opd_kernel int8_conv2d_kernel = {DIRECT, .op = "conv2d"};
const opd_kernel int8_conv3d_kernel = {DIRECT, .op = "conv3d"};
