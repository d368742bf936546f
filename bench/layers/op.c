#include "op.h"

void must(opd_status status)
{
    if (status != OPD_OK)
        die(opd_last_error());
}

struct descs descs_of(const struct layer *l, opd_layout layout)
{
    return (struct descs){*OPD_DESC(OPD_F32, layout, l->n, l->c_in, l->h, l->w),
                          *OPD_DESC(OPD_F32, OPD_NCHW, l->c_out, l->c_in / l->groups, l->kh, l->kw),
                          *OPD_DESC(OPD_F32, OPD_NCHW, l->c_out),
                          *OPD_DESC(OPD_F32, layout, l->n, l->c_out, l->out_h, l->out_w)};
}

opd_op *make_op(opd_context *context, const struct layer *l, const char *backends)
{
    opd_op *op = NULL;
    must(opd_op_create(context, l->pass == FORWARD ? "conv2d" : "conv2d_grad", &op));
    must(opd_op_set_backends(op, backends));
    must(opd_op_set_ints(op, "strides", 1, &l->stride));
    must(opd_op_set_ints(op, "paddings", 1, &l->pad));
    must(opd_op_set_ints(op, "dilations", 1, &l->dilation));
    must(opd_op_set_ints(op, "groups", 1, &l->groups));
    return op;
}

void set_weights(opd_context *context, opd_op *op, const char *slot, const opd_desc *desc,
                 const void *data)
{
    opd_weights *weights = NULL;
    must(opd_weights_create(context, desc, data, OPD_BORROW, &weights));
    must(opd_op_set_weights(op, slot, weights));
    opd_weights_release(weights);
}
