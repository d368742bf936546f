#include "others.h"

#include <math.h>

static int64_t pooled_size(const struct axis *a, bool ceil_mode)
{
    const int64_t whole = axis_out(a),
                  covered = (whole - 1) * a->stride + (a->kernel - 1) * a->dilation + 1;
    const int64_t out = whole + (ceil_mode && covered < a->before + a->in + a->after);
    return out - (ceil_mode && (out - 1) * a->stride >= a->before + a->in);
}

struct job pool_job(const struct conv *shape, opd_dtype dtype, opd_layout layout, bool global,
                    bool ceil_mode)
{
    const struct axis *axis = shape->axis;
    const opd_desc input = conv_input(shape, dtype, layout);
    opd_desc output = input;
    for (int i = 0; i < shape->axes; i++)
        output.dims[2 + i] = global ? 1 : pooled_size(&axis[i], ceil_mode);
    struct job job = {
        shape->axes == 2 ? "pool2d" : "pool3d",
        "",
        {{"input", tensor_random(&input), INPUT}, {"output", tensor_new(&output), OUTPUT}}};
    job_attr(&job, "global=%d ceil_mode=%d", global, ceil_mode);
    job_attr(&job, shape->axes == 2 ? "kernel=%ld,%ld" : "kernel=%ld,%ld,%ld", (long)axis[0].kernel,
             (long)axis[1].kernel, (long)axis[2].kernel);
    job_window(&job, axis, shape->axes);
    return job;
}

struct job pool_random(int axes, opd_dtype dtype, opd_layout layout)
{
    struct conv shape = {between(1, 2), 1, between(1, 20), .axes = axes};
    for (struct axis *a = shape.axis; a < shape.axis + axes; a++) {
        *a = axis_random(axes == 2 ? 12 : 6, 4);
        a->before = between(0, a->kernel - 1);
        a->after = one_in(2) ? a->before : between(0, a->kernel - 1);
        a->dilation = one_in(2) ? 1 : a->dilation;
        a->in += axis_out(a) ? 0 : a->kernel * a->dilation;
    }
    struct job job = pool_job(&shape, dtype, layout, one_in(10), one_in(3));
    job_attr(&job, "mode=%s count_include_pad=%d", one_in(2) ? "max" : "avg", one_in(2));
    return job;
}

struct job lrn_random(opd_dtype dtype, opd_layout layout)
{
    opd_desc *desc =
        OPD_DESC(dtype, layout, between(1, 2), one_in(2) ? 8 * between(1, 4) : between(1, 20),
                 between(1, 7), between(1, 7), 2);
    desc->rank = one_in(4) ? (int)between(2, 5) : 4;
    struct job job = {
        "lrn", "", {{"input", tensor_random(desc), INPUT}, {"output", tensor_new(desc), OUTPUT}}};
    job_attr(&job, "size=%d alpha=%g beta=%g k=%g", one_in(2) ? 5 : (int)between(1, 7),
             uniform(0.5, 3), one_in(3) ? uniform(0.3, 1.5) : 0.75, uniform(1, 2));
    return job;
}

struct tensor *quantized(struct tensor *tensor, int64_t count, double scale, int32_t zero_point)
{
    struct tensor *scales = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, count), scale);
    for (int64_t i = 1; i < count; i++)
        put(scales, i, scale * uniform(0.5, 1.5));
    tensor->desc.quant_count = count;
    tensor->desc.scales = scales->data;
    tensor->desc.zero_points =
        tensor_full(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, count), zero_point)->data;
    return tensor;
}

static struct tensor *random_bytes(opd_desc desc, int64_t count, double scale,
                                   int zero_point_one_in)
{
    const int low = desc.dtype == OPD_S8 ? INT8_MIN : 0;
    return quantized(tensor_random(&desc), count, scale,
                     one_in(zero_point_one_in) ? (int32_t)between(low, low + 255) : 0);
}

struct job int8_layer(struct job job, int weights_axis)
{
    static const opd_dtype types[] = {OPD_U8, OPD_S8, OPD_F32, OPD_S32};
    struct operand *input = &job.operands[0], *weights = &job.operands[1];
    const opd_desc shape = job_get(&job, "output")->desc;
    const opd_desc filter = retyped(weights->tensor->desc, one_in(5) ? OPD_U8 : OPD_S8);
    const opd_desc output = retyped(shape, PICK(types));
    const int64_t channels = filter.dims[weights_axis];
    const double spread = sqrt((double)weights->tensor->count / (double)channels);
    input->tensor = random_bytes(retyped(input->tensor->desc, types[between(0, 1)]), 1, 0.01, 2);
    weights->tensor = random_bytes(filter, one_in(2) ? 1 : channels, 0.02 / spread, 5);
    weights->tensor->desc.quant_axis = weights_axis;
    weights->role = one_in(2) ? CONSTANT : INPUT;
    struct tensor *result = job_set(&job, "output", OUTPUT,
                                    opd_is_int8(output.dtype) ? random_bytes(output, 1, 0.05, 2)
                                                              : tensor_random(&output));
    if (one_in(2))
        job_set(&job, "bias", CONSTANT, tensor_random(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, channels)));
    if (output.dtype != OPD_S32 && one_in(3)) {
        job_set(&job, "residual", INPUT,
                one_in(2) ? result
                          : random_bytes(retyped(shape, types[between(0, 1)]), 1, 0.03, 2));
        job_attr(&job, "residual_weight=0.75");
    }
    if (output.dtype != OPD_S32 && one_in(2))
        job_attr(&job, "%s", PICK(activations));
    return job;
}

struct job int8_random(const struct conv *conv)
{
    return int8_layer(conv_job(conv, OPD_F32, layout_random()), 0);
}
