/* opdock, with constant weights. The variant is "nhwc" or "nchw", then optionally ":BACKEND". */
#include "harness.h"

#include <opdock/opdock.h>
#include <string.h>

static opd_plan *plan;
static float *input, *output;

static void must(opd_status status)
{
    if (status != OPD_OK)
        die(opd_last_error());
}

static void set_weights(opd_context *context, opd_op *op, const char *slot, const opd_desc *desc,
                        const float *data)
{
    opd_weights *weights = NULL;
    must(opd_weights_create(context, desc, data, OPD_BORROW, &weights));
    must(opd_op_set_weights(op, slot, weights));
    opd_weights_release(weights);
}

const char *contestant_prepare(const struct layer *l, const char *variant)
{
    const opd_layout layout = strncmp(variant, "nchw", 4) == 0 ? OPD_NCHW : OPD_NHWC;
    const char *backend = strchr(variant, ':');
    input = l->input;
    output = l->output;
    if (layout == OPD_NCHW) {
        input = new_floats(l->n * l->h * l->w * l->c_in);
        output = new_floats(l->n * l->out_h * l->out_w * l->c_out);
        transpose_images(input, l->input, l->n, l->h * l->w, l->c_in);
    }

    opd_context *context = NULL;
    opd_op *op = NULL;
    must(opd_context_create(NULL, &context));
    must(opd_op_create(context, "conv2d", &op));
    must(opd_op_set_backends(op, backend ? backend + 1 : NULL));
    must(opd_op_set_ints(op, "strides", 1, &l->stride));
    must(opd_op_set_ints(op, "paddings", 1, &l->pad));
    must(opd_op_set_ints(op, "dilations", 1, &l->dilation));
    must(opd_op_set_ints(op, "groups", 1, &l->groups));
    must(opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, layout, l->n, l->c_in, l->h, l->w)));
    set_weights(context, op, "filter",
                OPD_DESC(OPD_F32, OPD_NCHW, l->c_out, l->c_in / l->groups, l->kh, l->kw),
                l->filter);
    set_weights(context, op, "bias", OPD_DESC(OPD_F32, OPD_NCHW, l->c_out), l->bias);
    must(opd_plan_create(op, &plan));
    opd_op_destroy(op);
    opd_context_destroy(context);
    return opd_plan_describe(plan)->backend;
}

void contestant_run(void *unused)
{
    (void)unused;
    must(opd_plan_execute(plan, NULL, (const void *[]){input}, (void *[]){output}));
}

void contestant_collect(const struct layer *l)
{
    if (output != l->output)
        transpose_images(l->output, output, l->n, l->c_out, l->out_h * l->out_w);
}
