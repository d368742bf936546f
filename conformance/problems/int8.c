/* The operators in int8. */
#include "problems.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

static int lowest(const struct tensor *tensor)
{
    return tensor->desc.dtype == OPD_S8 ? INT8_MIN : 0;
}

/* The ends of the range alone: all one of them, or mostly one, or either. */
static void make_extreme(struct tensor *tensor)
{
    static const int64_t chances[] = {1, 1, 2, 16};
    const int64_t chance = PICK(chances);
    const bool is_high = one_in(2);
    for (int64_t i = 0; i < tensor->count; i++)
        put(tensor, i, lowest(tensor) + (is_high == one_in(chance) ? UINT8_MAX : 0));
}

/* What a quantizer's reduced range gives, for which a kernel may have a faster way. */
static void make_narrow(struct tensor *weights)
{
    for (int64_t i = 0; i < weights->count; i++)
        put(weights, i, round((get(weights, i) - lowest(weights)) / 2) + lowest(weights) + 64);
    if (one_in(4))
        put(weights, between(0, weights->count - 1), lowest(weights));
}

/* As s32, where the smallest fault shows. */
static struct job with_extreme_sums(struct job job, const char *input, const char *weights)
{
    make_extreme(job_get(&job, input));
    make_extreme(job_get(&job, weights));
    opd_desc output = job_get(&job, "output")->desc;
    output = (opd_desc){sizeof output, OPD_S32, layout_random(), .rank = output.rank};
    memcpy(output.dims, job_get(&job, "output")->desc.dims, sizeof output.dims);
    job_set(&job, "residual", INPUT, NULL);
    job_set(&job, "output", OUTPUT, tensor_new(&output));
    char *activation = strstr(job.attrs, "activation=");
    if (activation)
        *activation = '\0';
    return job;
}

struct job draw_int8_layer(const struct draw *d, struct job job, const char *input,
                           const char *weights)
{
    const struct tensor *filter = job_get(&job, weights), *bias = job_get(&job, "bias");
    for (int64_t i = 1; *filter->desc.zero_points && i < filter->desc.quant_count; i++)
        ((int32_t *)filter->desc.zero_points)[i] = lowest(filter) + (int32_t)between(64, 192);
    if (one_in(3))
        job = with_extreme_sums(job, input, weights);
    if (one_in(4))
        make_narrow(job_get(&job, weights));
    if (bias && job_get(&job, "output")->desc.dtype != OPD_S32 &&
        draw_uses(d, OPD_FEATURE_REAL_BIAS, 3))
        job_set(&job, "bias", INPUT, tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, bias->count)));
    const opd_desc scalar = {sizeof scalar, job_get(&job, input)->desc.dtype, .rank = 0};
    if (draw_uses(d, OPD_FEATURE_DYNAMIC, 4))
        job_set(&job, "input_zero_point", INPUT, tensor_random(&scalar));
    if (draw_uses(d, OPD_FEATURE_DYNAMIC, 4))
        job_set(&job, "input_scale", INPUT,
                tensor_full(&(opd_desc){sizeof scalar, OPD_F32, .rank = 0}, 0.007));
    return job;
}

static void give_scale(struct tensor *tensor, double scale)
{
    quantized(tensor, 1, scale * uniform(0.5, 1.5),
              lowest(tensor) + (int32_t)between(0, UINT8_MAX));
}

void draw_scales(const struct draw *d, struct job *job)
{
    const bool is_softmax = strcmp(job->op, "softmax") == 0;
    const struct tensor *output = job_get(job, "output");
    EACH_OPERAND (o, job) {
        if (o->role == OUTPUT || o->tensor == output || !one_in(3))
            continue;
        opd_desc other = o->tensor->desc;
        other.dtype = (d->kernel->dtypes & OPD_DTYPE_BIT(OPD_S8)) && one_in(2) ? OPD_S8 : d->dtype;
        job_set(job, o->slot, o->role, tensor_random(&other));
    }
    EACH_OPERAND (o, job)
        give_scale(o->tensor, is_softmax && o->role == OUTPUT ? 0.004 : 0.03);
}

void draw_pool_scales(const struct draw *d, struct job *job)
{
    struct tensor *input = job_get(job, "input"), *output = job_get(job, "output");
    if (opd_is_float(d->dtype) || !strstr(job->attrs, "avg") ||
        !draw_uses(d, OPD_FEATURE_REQUANTIZE, 2))
        return;
    give_scale(input, 0.03);
    give_scale(output, 0.02);
}

struct job draw_lookup(const struct draw *d)
{
    opd_desc desc = draw_shape(d);
    struct job job = {"lookup", "", {{"input", tensor_random(&desc), INPUT}}};
    const bool in_place = one_in(3);
    desc.dtype = in_place || one_in(2) ? desc.dtype : desc.dtype == OPD_U8 ? OPD_S8 : OPD_U8;
    desc.layout = one_in(4) ? draw_layout(d) : desc.layout;
    job_set(&job, "table", one_in(2) ? CONSTANT : INPUT,
            tensor_random(OPD_DESC(desc.dtype, draw_layout(d), UINT8_MAX + 1)));
    job_set(&job, "output", OUTPUT, in_place ? job_get(&job, "input") : tensor_new(&desc));
    return job;
}

struct job draw_dynamic_quantize(const struct draw *d)
{
    opd_desc desc = draw_shape(d);
    struct tensor *input = draw_tensor(d, desc, 100);
    const double shift = 100 * (double)between(-1, 1) * uniform(0, 2), factor = !one_in(10);
    for (int64_t i = 0; i < input->count; i++)
        put(input, i, (get(input, i) + shift) * factor);
    desc.dtype = OPD_U8;
    struct job job = {"dynamic_quantize", "", {{"input", input, INPUT}}};
    job_set(&job, "output", OUTPUT, tensor_new(&desc));
    job_set(&job, "scale", OUTPUT, tensor_new(&(opd_desc){sizeof desc, OPD_F32, .rank = 0}));
    job_set(&job, "zero_point", OUTPUT, tensor_new(&(opd_desc){sizeof desc, OPD_U8, .rank = 0}));
    return job;
}
