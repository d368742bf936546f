/* opdock. The variant is "nhwc", "changing" (whose filter is not constant), "nchw" or "int8", and
 * then optionally ":BACKEND". The last two run only forward. */
#include "op.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

static opd_plan *plan;
static const void *inputs[3];
static void *outputs[2];

static opd_context *context;
static opd_op *op;

static void set_forward(const struct layer *l, const struct descs *d)
{
    inputs[OPD_CONV_INPUT] = l->input;
    outputs[0] = l->output;
    if (d->input.layout == OPD_NCHW) {
        float *input = new_floats(l->n * l->h * l->w * l->c_in);
        transpose_images(input, l->input, l->n, l->h * l->w, l->c_in);
        inputs[OPD_CONV_INPUT] = input;
        outputs[0] = new_floats(l->n * l->out_h * l->out_w * l->c_out);
    }
    set_weights(context, op, "filter", &d->filter, l->filter);
    set_weights(context, op, "bias", &d->bias, l->bias);
}

static void set_gradient(const struct layer *l, const struct descs *d)
{
    inputs[OPD_CONV_INPUT] = outputs[OPD_INPUT_GRAD] = l->input;
    inputs[OPD_CONV_OUTPUT_GRAD] = l->output;
    outputs[OPD_FILTER_GRAD] = l->filter;
    set_weights(context, op, "filter", &d->filter, l->filter);
    must(opd_op_set_tensor(op, "output_grad", &d->output));
    must(opd_op_set_tensor(op, l->pass == DATA ? "input_grad" : "filter_grad",
                           l->pass == DATA ? &d->input : &d->filter));
}

/* Makes the layer's values whole numbers, with weights that cannot saturate. */
static void set_int8(struct layer *l, struct descs *d)
{
    const int64_t pixels = l->n * l->h * l->w, depth = l->c_in / l->groups * l->kh * l->kw;
    uint8_t *input = (uint8_t *)new_floats(pixels * l->c_in);
    int8_t *filter = (int8_t *)new_floats(l->c_out * depth);
    int32_t *bias = (int32_t *)new_floats(l->c_out);
    for (int64_t i = 0; i < pixels * l->c_in; i++)
        l->input[i] = input[i] = (uint8_t)(fabsf(l->input[i]) * 255);
    for (int64_t i = 0; i < l->c_out * depth; i++)
        l->filter[i] = filter[i] = (int8_t)(l->filter[i] * 64);
    for (int64_t i = 0; i < l->c_out; i++)
        l->bias[i] = (float)(bias[i] = (int32_t)(l->bias[i] * 1000));
    const float step = 256 * sqrtf((float)depth); /* 128 of them are six standard deviations. */
    l->step = step;
    d->input.dtype = OPD_U8;
    d->filter.dtype = d->output.dtype = OPD_S8;
    d->bias.dtype = OPD_S32;
    d->output.quant_count = 1;
    d->output.scales = &step;
    must(opd_op_set_tensor(op, "output", &d->output));
    d->output.scales = NULL;
    set_weights(context, op, "filter", &d->filter, filter);
    set_weights(context, op, "bias", &d->bias, bias);
    inputs[OPD_CONV_INPUT] = input;
    outputs[0] = new_floats(l->n * l->out_h * l->out_w * l->c_out);
}

const char *contestant_prepare(struct layer *l, const char *variant)
{
    const opd_layout layout = strncmp(variant, "nchw", 4) == 0 ? OPD_NCHW : OPD_NHWC;
    const char *backend = strchr(variant, ':');
    must(opd_context_create(NULL, &context));
    op = make_op(context, l, backend ? backend + 1 : NULL);
    struct descs d = descs_of(l, layout);
    if (strstr(variant, "int8"))
        set_int8(l, &d);
    else
        (l->pass == FORWARD ? set_forward : set_gradient)(l, &d);
    if (strstr(variant, "changing")) {
        must(opd_op_set_tensor(op, "filter", &d.filter));
        inputs[OPD_CONV_FILTER] = l->filter;
    }
    must(opd_op_set_tensor(op, "input", &d.input));
    must(opd_plan_create(op, &plan));
    const opd_plan_info *info = opd_plan_describe(plan);
    if (info->accuracy != OPD_ACCURACY_FULL)
        l->tolerance = info->accuracy == OPD_ACCURACY_BF16 ? 2e-2 : 1e-4;
    return strcmp(info->backend, "dense_simd") == 0 ? info->kernel : info->backend;
}

void contestant_run(void *unused)
{
    (void)unused;
    must(opd_plan_execute(plan, NULL, inputs, outputs));
}

void contestant_collect(const struct layer *l)
{
    for (int64_t i = 0; l->step > 0 && i < l->n * l->out_h * l->out_w * l->c_out; i++)
        l->output[i] = (float)(l->step * ((const int8_t *)outputs[0])[i]);
    if (l->pass == FORWARD && l->step == 0 && outputs[0] != l->output)
        transpose_images(l->output, outputs[0], l->n, l->c_out, l->out_h * l->out_w);
}
