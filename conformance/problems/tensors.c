/* The standard operators that compute, and have no window. */
#include "problems.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

opd_desc draw_shape(const struct draw *d)
{
    while (d->real) {
        const int64_t side = draw_side();
        const opd_desc desc =
            *OPD_DESC(d->dtype, draw_layout(d), draw_batch(d), draw_channels(d), side, side);
        if (opd_element_count(&desc) <= REAL_ELEMENTS)
            return desc;
    }
    opd_desc desc = {sizeof desc, d->dtype, draw_layout(d),
                     .rank = one_in(2) ? 4 : (int)between(1, 5)};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = i == 1               ? draw_channels(d)
                       : i == desc.rank - 1 ? draw_size(d, 40)
                                            : draw_size(d, i == 2 ? 12 : 3);
    return desc;
}

opd_desc draw_relaid(const struct draw *d, opd_desc desc)
{
    desc.layout = one_in(4) ? draw_layout(d) : desc.layout;
    memset(desc.strides, 0, sizeof desc.strides);
    return desc;
}

static struct job in_and_out(const struct draw *d, const char *op, const char *slot, opd_desc desc,
                             bool in_place)
{
    struct tensor *input = draw_tensor(d, desc, 8);
    desc = draw_relaid(d, desc);
    return (struct job){
        op, "", {{slot, input, INPUT}, {"output", in_place ? input : tensor_new(&desc), OUTPUT}}};
}

struct job draw_direction(const struct draw *d, struct job forward)
{
    const bool is_gradient = strstr(d->op->name, "_grad");
    if (draw_uses(d, OPD_FEATURE_STATE, 2) &&
        job_add_output(d->context, &forward, "state", OPD_ROW_MAJOR) == OPD_OK && is_gradient &&
        job_try(d->context, &forward, d->kernel->backend) != OPD_OK)
        job_set(&forward, "state", OUTPUT, NULL);
    if (!is_gradient)
        return forward;
    struct job job = job_gradient(&forward);
    job_set(&job, "output_grad", INPUT, draw_tensor(d, job_get(&job, "output_grad")->desc, 1));
    return job;
}

struct job draw_lrn(const struct draw *d)
{
    struct job job = in_and_out(d, "lrn", "input", draw_shape(d), false);
    job_attr(&job, "size=%d alpha=0.1 beta=%g k=1.5", (int)between(1, one_in(3) ? 17 : 7),
             one_in(4) ? 0.6 : 0.75);
    return draw_direction(d, job);
}

/* Rounding decides the slope near an activation's corner, so nothing flows back through there.
 * Every corner that is drawn is a multiple of 1/4. */
static void avoid_corners(const struct job *job, double epsilon)
{
    const struct tensor *input = job_get(job, "input"), *scale = job_get(job, "scale"),
                        *shift = job_get(job, "shift"), *mean = job_get(job, "mean"),
                        *variance = job_get(job, "variance");
    struct tensor *gradient = job_get(job, "output_grad");
    const int64_t plane = input->count / input->desc.dims[0] / scale->count;
    const int64_t width = mean->desc.rank > 1 ? scale->count / mean->desc.dims[1] : 1;
    for (int64_t i = 0; i < input->count; i++) {
        const int64_t c = i / plane % scale->count;
        const int64_t group = i / plane / width % mean->count;
        const double normal =
            (get(input, i) - get(mean, group)) / sqrt(get(variance, group) + epsilon);
        if (fabs(remainder(normal * get(scale, c) + get(shift, c), 0.25)) < 1e-4)
            put(gradient, i, 0);
    }
}

/* For group_norm, it is often a matrix with one group, as a layer norm has. */
static opd_desc draw_normalized(const struct draw *d, bool has_groups, int64_t *groups)
{
    opd_desc desc = draw_shape(d);
    while (desc.rank < 2)
        desc = draw_shape(d);
    *groups = between(1, 32);
    if (has_groups && one_in(3)) {
        *groups = 1;
        desc = *OPD_DESC(d->dtype, draw_layout(d), d->real ? between(2, 400) : draw_size(d, 40),
                         desc.dims[1]);
    }
    while (desc.dims[1] % *groups)
        --*groups;
    return desc;
}

static void fix_statistics(const struct draw *d, struct job *job, const opd_desc *vector)
{
    struct tensor *variance = draw_tensor(d, *vector, 30);
    for (int64_t c = 0; c < variance->count; c++)
        put(variance, c, fabs(get(variance, c)));
    job_set(job, "fixed_mean", INPUT, draw_tensor(d, *vector, 2));
    job_set(job, "fixed_variance", INPUT, variance);
}

struct job draw_norm(const struct draw *d)
{
    const double epsilon = 0.01;
    const bool has_groups = strstr(d->op->name, "group");
    int64_t groups = 0;
    const opd_desc desc = draw_normalized(d, has_groups, &groups);
    const opd_desc vector = *OPD_DESC(d->dtype, OPD_ROW_MAJOR, desc.dims[1]);
    const opd_desc statistics =
        has_groups ? *OPD_DESC(d->dtype, OPD_ROW_MAJOR, desc.dims[0], groups) : vector;
    struct job job = in_and_out(d, has_groups ? "group_norm" : "batch_norm", "input", desc, false);
    job_set(&job, "scale", INPUT, draw_tensor(d, vector, 3));
    job_set(&job, "shift", INPUT, draw_tensor(d, vector, 2));
    job_set(&job, "mean", OUTPUT, tensor_new(&statistics));
    job_set(&job, "variance", OUTPUT, tensor_new(&statistics));
    if (has_groups)
        job_attr(&job, "groups=%d", (int)groups);
    else if (draw_uses(d, OPD_FEATURE_FIXED_STATISTICS, 4))
        fix_statistics(d, &job, &vector);
    job_attr(&job, "epsilon=%g", epsilon);
    draw_activation(d, &job, 1 + one_in(2));
    if (strcmp(d->op->name, job.op) == 0) {
        draw_nan(d, &job, "input");
        return job;
    }
    job_try(d->context, &job, "reference");
    job.op = d->op->name;
    if (job_get(&job, "fixed_mean")) {
        job_attr(&job, "fixed=true");
        job_set(&job, "fixed_mean", INPUT, NULL);
        job_set(&job, "fixed_variance", INPUT, NULL);
    }
    job_set(&job, "mean", INPUT, job_get(&job, "mean"));
    job_set(&job, "variance", INPUT, job_get(&job, "variance"));
    job_set(&job, "input_grad", OUTPUT, tensor_new(&job_get(&job, "output")->desc));
    job_set(&job, "output", OUTPUT, NULL);
    job_set(&job, "output_grad", INPUT, draw_tensor(d, draw_relaid(d, desc), 1));
    job_set(&job, "scale_grad", OUTPUT, tensor_new(&vector));
    job_set(&job, "shift_grad", OUTPUT, tensor_new(&vector));
    avoid_corners(&job, epsilon);
    return job;
}

const char *draw_function(const struct draw *d, struct job *job, const char *name)
{
    const opd_attr *const *attr = d->op->attrs;
    while (strcmp((*attr)->name, name) != 0)
        attr++;
    int declared[32] = {0}, count = 0;
    for (int i = 0; (*attr)->choices[i]; i++)
        if (d->features & OPD_FEATURE_FUNCTION(i))
            declared[count++] = i;
    const char *choice = (*attr)->choices[declared[count ? between(0, count - 1) : 0]];
    job_attr(job, "%s=%s", name, choice);
    return choice;
}

static struct job draw_sum(const struct draw *d)
{
    const opd_desc desc = draw_shape(d);
    struct job job = in_and_out(d, "sum", "input0", desc, one_in(3));
    job_set(&job, "input1", INPUT, draw_tensor(d, draw_relaid(d, desc), 1));
    if (one_in(2)) {
        job_set(&job, "input2", INPUT, draw_tensor(d, draw_relaid(d, desc), 1));
        job_attr(&job, "scales=2,-1,0.25");
    }
    return job;
}

struct job draw_elementwise(const struct draw *d)
{
    const char *op = d->op->name;
    const opd_desc desc = draw_shape(d);
    if (strcmp(op, "sum") == 0)
        return draw_sum(d);
    const bool is_gradient = strcmp(op, "activation_grad") == 0;
    struct job job =
        in_and_out(d, is_gradient ? "activation" : op, "input", desc, !is_gradient && one_in(3));
    if (strcmp(op, "unary") == 0)
        draw_function(d, &job, "function");
    else if (strcmp(job.op, "activation") != 0)
        job_attr(&job, "axis=%d", (int)between(-desc.rank, desc.rank - 1));
    else if (draw_activation(d, &job, 1) == 0 && !is_gradient)
        draw_nan(d, &job, "input");
    if (strcmp(op, "normalize") == 0 && draw_uses(d, OPD_FEATURE_RMS, 2))
        job_attr(&job, "rms=1");
    if (d->kernel->is_int8)
        draw_scales(d, &job);
    if (!is_gradient)
        return job;
    job = draw_direction(&(struct draw){d->context, d->op, d->kernel, .dtype = d->dtype}, job);
    if (one_in(3))
        job_set(&job, "input_grad", OUTPUT, job_get(&job, "output_grad"));
    return job;
}

opd_desc draw_narrowed(const struct draw *d, opd_desc desc, int kept)
{
    for (int i = 0; i < desc.rank - kept; i++)
        desc.dims[i] = one_in(2) ? 1 : desc.dims[i];
    for (; desc.rank > kept && one_in(3); desc.rank--)
        memmove(desc.dims, desc.dims + 1, sizeof desc.dims - sizeof *desc.dims);
    return draw_relaid(d, desc);
}

struct job draw_binary(const struct draw *d)
{
    const opd_desc desc = draw_shape(d);
    const bool a_is_whole = !one_in(3);
    struct job job = in_and_out(d, "binary", a_is_whole ? "a" : "b", desc, one_in(3));
    job_set(&job, a_is_whole ? "b" : "a", one_in(3) ? CONSTANT : INPUT,
            draw_tensor(d, one_in(3) ? draw_relaid(d, desc) : draw_narrowed(d, desc, 0), 2));
    if (draw_uses(d, OPD_FEATURE_BIAS, 3))
        job_set(&job, "bias", INPUT, draw_tensor(d, draw_narrowed(d, desc, 0), 1));
    struct draw own = *d;
    if (opd_is_float(d->dtype))
        own.features &= OPD_FEATURE_FUNCTIONS_TO(OPD_FMOD);
    if (strcmp(draw_function(&own, &job, "function"), "max") == 0)
        draw_nan(d, &job, one_in(2) ? "a" : "b");
    else if (opd_is_float(d->dtype) || d->kernel->is_int8)
        draw_activation(d, &job, 3);
    if (d->kernel->is_int8)
        draw_scales(d, &job);
    return job;
}

struct job draw_matmul(const struct draw *d)
{
    const int64_t depth = draw_channels(d), columns = draw_channels(d);
    const int64_t real_rows = REAL_PRODUCTS / 3 / depth / columns;
    const int64_t rows = one_in(4) ? 1
                         : d->real ? between(1, real_rows < 200 ? real_rows : 200)
                                   : draw_size(d, 20);
    opd_desc a =
        *OPD_DESC(d->dtype, one_in(4) ? OPD_STRIDED : OPD_ROW_MAJOR, draw_size(d, 3), rows, depth);
    if (one_in(2))
        a = *OPD_DESC(d->dtype, a.layout, rows, depth);
    opd_desc b = a, output = a;
    b.dims[a.rank - 2] = depth;
    b.dims[a.rank - 1] = output.dims[a.rank - 1] = columns;
    struct job job = {"matmul", "", {{"a", draw_tensor(d, a, 1), INPUT}}};
    struct tensor *weights = draw_tensor(d, draw_narrowed(d, b, 2), 3 / sqrt((double)depth));
    job_set(&job, "b", one_in(2) ? CONSTANT : INPUT, weights);
    job_set(&job, "output", OUTPUT, tensor_new(&output));
    if (opd_is_int8(d->dtype))
        return draw_int8_layer(d, int8_layer(job, weights->desc.rank - 1), "a", "b");
    if (!opd_is_float(d->dtype))
        return job;
    if (draw_uses(d, OPD_FEATURE_BIAS, 2))
        job_set(&job, "bias", CONSTANT,
                draw_tensor(d, *OPD_DESC(d->dtype, OPD_ROW_MAJOR, columns), 4));
    if (draw_uses(d, OPD_FEATURE_RESIDUAL, 3))
        job_set(&job, "residual", INPUT, draw_tensor(d, output, 1));
    if (job_get(&job, "residual") && one_in(2))
        job_set(&job, "output", OUTPUT, job_get(&job, "residual"));
    if (draw_activation(d, &job, 2) == 0)
        draw_nan(d, &job, "a");
    return job;
}

struct job draw_resize(const struct draw *d)
{
    static const char *const placings[] = {"half_pixel", "align_corners", "asymmetric",
                                           "pytorch_half_pixel", "half_pixel_symmetric"};
    opd_desc desc = draw_shape(d);
    struct job job = in_and_out(d, "resize", "input", desc, false);
    char sizes[128] = "";
    for (int a = 0; a < desc.rank; a++) {
        if (a < 2 ? !d->real && one_in(5) : true)
            desc.dims[a] = one_in(3) ? 2 * desc.dims[a] : between(1, 2 * desc.dims[a]);
        snprintf(sizes + strlen(sizes), sizeof sizes - strlen(sizes), ",%d", (int)desc.dims[a]);
    }
    job_set(&job, "output", OUTPUT, tensor_new(&desc));
    job_attr(&job, "sizes=%s coordinates=%s", sizes + 1, PICK(placings));
    draw_function(d, &job, "sampling");
    if (draw_uses(d, OPD_FEATURE_ANTIALIAS, 2))
        job_attr(&job, "antialias=1 exclude_outside=%d", one_in(2));
    return job;
}

struct job draw_gather(const struct draw *d)
{
    opd_desc desc = draw_shape(d);
    struct job job = in_and_out(d, "gather", "input", desc, false);
    const int axis = (int)between(0, desc.rank - 1);
    struct tensor *indices = job_set(
        &job, "indices", one_in(2) ? CONSTANT : INPUT,
        tensor_new(OPD_DESC(one_in(2) ? OPD_S32 : OPD_S64, draw_layout(d), draw_size(d, 9))));
    for (int64_t i = 0; i < indices->count; i++)
        put(indices, i, (double)between(-desc.dims[axis], desc.dims[axis] - 1));
    desc.dims[axis] = indices->count;
    job_set(&job, "output", OUTPUT, tensor_new(&desc));
    job_attr(&job, "axis=%d", axis);
    return job;
}
