/* activation, sum and pool2d, so that a network's tensors need not leave the device. */
#include "launch.h"

static opd_status query(opd_setup *setup)
{
    if (setup->input_count > MOST_INPUTS)
        return setup->host->fail(OPD_DECLINED, "takes at most %d inputs", MOST_INPUTS);
    if (setup->outputs[0]->rank != 4)
        return setup->host->fail(OPD_DECLINED, "takes only tensors of 4 axes");
    for (int i = 0; i < setup->input_count; i++)
        TRY(want_image(setup, setup->inputs[i], IMAGE));
    return want_image(setup, setup->outputs[0], IMAGE);
}

/* On the host, these operators cost far less than the copies to the device and back would. */
static opd_status query_elementwise(opd_setup *setup)
{
    bool on_device = setup->outputs[0]->place || setup->outputs[0]->layout == OPD_ANY;
    for (int i = 0; i < setup->input_count; i++)
        on_device |= setup->inputs[i]->place != NULL;
    if (!on_device)
        setup->reluctance = "no tensor is on the device";
    return query(setup);
}

static opd_status prepare_activation(opd_setup *setup)
{
    const opd_activation_params *p = setup->params;
    const struct texel_map map = texel_map(setup->outputs[0], setup->outputs[0]);
    return launch_prepare(setup,
                          &(struct launch){pixelwise_source, "", "activation", 1,
                                           .items = {map.width, map.height, 1},
                                           .values = {INT(p->kind), FLOAT2(p->alpha, p->beta)}});
}

static opd_status prepare_sum(opd_setup *setup)
{
    const opd_sum_params *p = setup->params;
    const struct texel_map map = texel_map(setup->outputs[0], setup->outputs[0]);
    struct value scales = {sizeof(cl_float4), .floats = {0}};
    for (int i = 0; i < setup->input_count; i++)
        scales.floats[i] = (float)p->scales[i];
    return launch_prepare(setup, &(struct launch){pixelwise_source, "", "sum", MOST_INPUTS,
                                                  .items = {map.width, map.height, 1},
                                                  .values = {INT(setup->input_count), scales}});
}

static opd_status query_pool(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    TRY(CHECK_WINDOW(setup, p));
    if (setup->features & OPD_FEATURE_AVERAGE) /* It is a sum of rows' sums. */
        TRY(check_additions(setup, p->kernel[OPD_H] + p->kernel[OPD_W] - 2));
    return query(setup);
}

static opd_status prepare_pool(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const int pads = setup->features & OPD_FEATURE_COUNT_PAD ? 1 : 0;
    const struct value counted =
        INT4(-pads * p->pad_before[OPD_W], -pads * p->pad_before[OPD_H],
             p->in[OPD_W] + pads * p->pad_after[OPD_W], p->in[OPD_H] + pads * p->pad_after[OPD_H]);
    return launch_prepare(
        setup, &(struct launch){
                   pixelwise_source, "", "pool", 1,
                   .items = {p->out[OPD_W], p->batch * p->out[OPD_H], ceil_div(p->channels, 4)},
                   .values = {WINDOW_VALUES(p), INT((setup->features & OPD_FEATURE_AVERAGE) != 0),
                              counted}});
}

const opd_kernel activation_kernel = {TEXELS("activation", query_elementwise, prepare_activation),
                                      .features = OPD_FEATURE_ACTIVATIONS};
const opd_kernel sum_kernel = {TEXELS("sum", query_elementwise, prepare_sum)};
const opd_kernel pool_kernel = {TEXELS("pool2d", query_pool, prepare_pool),
                                .features = OPD_FEATURE_ANY_POOL};
