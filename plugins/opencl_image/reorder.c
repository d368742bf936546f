/* Between images and NCHW or NHWC, on the host or on the device. */
#include "launch.h"

static bool is_plain(const struct client *client, const opd_desc *desc)
{
    return (desc->layout == OPD_NCHW || desc->layout == OPD_NHWC) &&
           (!desc->place || desc->place == &client->place);
}

static opd_status query(opd_setup *setup)
{
    const struct client *client = client_of(setup);
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    if (is_plain(client, from) && is_image(client, to))
        return check_image(client, to);
    if (is_image(client, from) && is_plain(client, to))
        return check_image(client, from);
    return setup->host->fail(OPD_DECLINED, "goes only between its images and NCHW or NHWC");
}

static opd_status prepare(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    const bool uploads = is_image(client_of(setup), to);
    const struct texel_map map = uploads ? texel_map(to, from) : texel_map(from, to);
    return launch_prepare(setup,
                          &(struct launch){reorder_source, "", uploads ? "to_image" : "from_image",
                                           1, .items = {map.width, map.height, 1},
                                           .values = {map.inner, map.strides, map.lanes,
                                                      INT(from->dtype == OPD_F16)}});
}

const opd_kernel reorder_kernel = {TEXELS("reorder", query, prepare),
                                   .features = OPD_FEATURE_DEVICE | OPD_FEATURE_PRIVATE};
