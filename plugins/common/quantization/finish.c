#include "finish.h"

#include <string.h>

int64_t pixel_pitch(const opd_desc *desc, int channel_axis)
{
    int64_t pitch = 0, pixels = 1;
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        if (axis == channel_axis || desc->dims[axis] == 1)
            continue;
        pitch = pixels == 1 ? desc->strides[axis] : pitch;
        if (desc->strides[axis] != pitch * pixels)
            return 0;
        pixels *= desc->dims[axis];
    }
    return pixels == 1 ? desc->dims[channel_axis] : pitch;
}

/* Whether a channels-last image's pixels are evenly spaced, as in a piece of a concatenation. */
static bool is_pixel_list(const opd_desc *desc)
{
    return desc->layout == OPD_NHWC ||
           (desc->layout == OPD_STRIDED && desc->strides[1] == 1 && pixel_pitch(desc, 1) > 0);
}

void finish_settle_layouts(opd_setup *setup)
{
    opd_desc *images[] = {setup->inputs[OPD_CONV_INPUT], setup->inputs[OPD_CONV_RESIDUAL],
                          setup->outputs[0]};
    for (int i = 0; i < 3; i++)
        if (images[i] && !is_pixel_list(images[i]))
            images[i]->layout = OPD_NHWC;
    if (setup->inputs[OPD_CONV_BIAS])
        setup->inputs[OPD_CONV_BIAS]->layout = OPD_ROW_MAJOR;
}

/* How many of the zero points it takes to see every value. They are seldom unequal. */
static int64_t telling_zero_points(const opd_desc *filter)
{
    const int32_t *points = filter->zero_points;
    const bool vary =
        points && filter->quant_count > 1 &&
        memcmp(points, points + 1, (size_t)(filter->quant_count - 1) * sizeof *points) != 0;
    return vary ? filter->quant_count : 1;
}

int largest_weight(const opd_desc *filter)
{
    const int flip = byte_form_of(filter).flip;
    int64_t largest = -INT8_MIN;
    for (int64_t c = telling_zero_points(filter) - 1; c >= 0; c--) {
        const int zero_point = opd_zero_point(filter, c) + flip;
        largest = max64(largest, max64(zero_point, UINT8_MAX - zero_point));
    }
    return (int)largest;
}

bool has_zero_points(const opd_desc *filter)
{
    const int middle = filter->dtype == OPD_U8 ? -INT8_MIN : 0;
    bool any = false;
    for (int64_t c = telling_zero_points(filter) - 1; c >= 0; c--)
        any |= opd_zero_point(filter, c) != middle;
    return any;
}

opd_status finish_check_range(const opd_setup *setup, int64_t depth)
{
    if (depth > INT32_MAX / UINT8_MAX / largest_weight(setup->inputs[OPD_CONV_FILTER]))
        return setup->host->fail(OPD_DECLINED, "the accumulators could overflow 32 bits");
    if (opd_scale(setup->outputs[0], 0) < 0x1p-80)
        return setup->host->fail(OPD_DECLINED, "dividing by the output's scale could overflow");
    return OPD_OK;
}

static struct pixels pixels_of(const opd_desc *desc, const void *memory, int axis)
{
    if (!desc)
        return (struct pixels){0};
    return (struct pixels){(char *)memory, pixel_pitch(desc, axis) * opd_element_bytes(desc->dtype),
                           desc->dtype, byte_form_of(desc)};
}

static struct byte_form input_form(const opd_call *call)
{
    struct byte_form form = byte_form_of(call->setup->inputs[0]);
    const int slots = call->setup->input_count;
    if (slots > OPD_DYNAMIC_SCALE && call->inputs[OPD_DYNAMIC_SCALE])
        form.scale = *(const float *)call->inputs[OPD_DYNAMIC_SCALE];
    if (slots > OPD_DYNAMIC_ZERO_POINT)
        form.zero_point = *(const uint8_t *)call->inputs[OPD_DYNAMIC_ZERO_POINT] ^ form.flip;
    return form;
}

/* The output has its channels along `axis`. */
static struct finish finish_of(const opd_call *call, int axis, int64_t depth,
                               const opd_activation_params *activation, double residual_weight)
{
    const opd_setup *setup = call->setup;
    struct finish f = {.filter = setup->inputs[OPD_CONV_FILTER],
                       .input = input_form(call),
                       .bias = call->inputs[OPD_CONV_BIAS],
                       .real_bias = setup->features & OPD_FEATURE_REAL_BIAS,
                       .residual = pixels_of(setup->inputs[OPD_CONV_RESIDUAL],
                                             call->inputs[OPD_CONV_RESIDUAL], axis),
                       .output = pixels_of(setup->outputs[0], call->outputs[0], axis)};
    const bool to_bytes = opd_element_bytes(f.output.dtype) == 1;
    const bool is_folded = activation->kind == OPD_IDENTITY ||
                           (to_bytes && byte_form_clamp(&f.output.form, activation));
    f.activation = is_folded ? NULL : activation;
    f.activate = ISA_PICK(epilogue_f32, setup->backend->isa)->run;
    f.before = is_folded ? f.output.form.scale : 1;
    f.after = is_folded ? 1 : 1 / f.output.form.scale;
    f.largest_bias = (int32_t)max64(0, INT32_MAX - depth * UINT8_MAX * UINT8_MAX);
    f.residual.form.scale *= (float)residual_weight / f.before;
    f.is_quick = to_bytes && is_folded && f.residual.dtype != OPD_F32;
    f.is_real = f.output.dtype == OPD_F32 && is_folded &&
                (!f.residual.memory || f.residual.dtype == OPD_F32);
    return f;
}

struct finish finish_of_conv(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    return finish_of(call, 1, p->in_channels / p->groups * volume(p->kernel), p->activation,
                     p->residual_weight);
}

struct finish finish_of_matmul(const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    return finish_of(call, call->setup->outputs[0]->rank - 1, p->depth, p->activation,
                     p->residual_weight);
}
