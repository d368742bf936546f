#include "problems.h"

#include "../text.h"

#include <math.h>
#include <opdock/ops.h>

/* The period shares no factor with those of the passes, activations and layouts that take turns. */
bool problem_is_real(int number)
{
    return number >= 28 && number % 7 == 0;
}

bool draw_uses(const struct draw *d, uint64_t feature, int64_t chance)
{
    return d->features & feature && one_in(chance);
}

int64_t draw_size(const struct draw *d, int64_t most)
{
    const int64_t reach = 2 + d->number / 2;
    return between(1, most < reach ? most : reach);
}

int64_t draw_channels(const struct draw *d)
{
    static const int64_t vectors[] = {4, 8, 8, 16, 16, 24, 32, 32, 48, 64};
    static const int64_t layers[] = {24, 40, 64, 96, 128, 144, 256, 256, 320, 512, 512, 960, 2048};
    if (d->real)
        return PICK(layers);
    if (d->number < 16 || one_in(3))
        return draw_size(d, 20);
    return PICK(vectors) + (one_in(3) ? between(-1, 1) : 0);
}

int64_t draw_side(void)
{
    static const int64_t sides[] = {7, 7, 13, 14, 14, 20, 28, 28, 35, 56, 56, 80, 112, 112};
    return PICK(sides);
}

int64_t draw_batch(const struct draw *d)
{
    return one_in(2) ? 1 : d->real ? between(2, 16) : draw_size(d, 3);
}

opd_layout draw_layout(const struct draw *d)
{
    const opd_layout own = d->kernel->layout;
    return (own == OPD_NCHW || own == OPD_NHWC) && !one_in(5) ? own : layout_random();
}

/* A kernel in half precision or bf16 gets inputs that it can hold exactly. */
struct tensor *draw_tensor(const struct draw *d, opd_desc desc, double magnitude)
{
    if (!opd_is_float(desc.dtype))
        return tensor_random(&desc);
    struct tensor *tensor = tensor_new(&desc), values = in_memory_order(tensor);
    for (int64_t i = 0; i < values.count; i++) {
        int exponent = 0;
        double value = uniform(-magnitude, magnitude);
        if (is_short_float(desc.dtype) || d->kernel->accuracy >= OPD_ACCURACY_HALF) {
            value = round(256 * frexp(value, &exponent));
            value = ldexp(value, exponent - 8);
        }
        put_real(&values, i, value);
    }
    return tensor;
}

/* They take turns, so that each gets its share. */
int draw_activation(const struct draw *d, struct job *job, int64_t chance)
{
    int declared[COUNT(activations)], count = 0;
    for (int i = 0; i < COUNT(activations); i++)
        if (d->features & OPD_FEATURE_ACTIVATION(OPD_RELU + i))
            declared[count++] = i;
    if (!count || !one_in(chance))
        return -1;
    job_attr(job, "%s", activations[declared[d->number % count]]);
    return declared[d->number % count];
}

void draw_nan(const struct draw *d, struct job *job, const char *slot)
{
    struct tensor *tensor = job_get(job, slot);
    if (d->kernel->keeps_nan && (d->dtype == OPD_F32 || d->dtype == OPD_F64) && one_in(3))
        put(tensor, between(0, tensor->count - 1), NAN);
}

opd_dtype draw_dtype(uint32_t dtypes)
{
    opd_dtype declared[8 * sizeof dtypes] = {OPD_F32};
    int count = 0;
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (dtypes & OPD_DTYPE_BIT(dtype))
            declared[count++] = dtype;
    return declared[count && !one_in(3) ? between(0, count - 1) : 0];
}

struct job problem_draw(opd_context *context, const opd_op_info *op, const opd_kernel_info *kernel,
                        long seed, int number)
{
    static const struct {
        const char *ops;
        family *draw;
    } families[] = {
        {" conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose ", draw_convolution},
        {" conv2d_grad conv3d_grad depthwise_conv2d_grad ", draw_convolution},
        {" pool2d pool3d pool2d_grad pool3d_grad ", draw_pool},
        {" lrn lrn_grad ", draw_lrn},
        {" batch_norm batch_norm_grad group_norm group_norm_grad ", draw_norm},
        {" activation activation_grad sum unary ", draw_elementwise},
        {" softmax log_softmax normalize ", draw_elementwise},
        {" matmul ", draw_matmul},
        {" binary ", draw_binary},
        {" reorder ", draw_reorder},
        {" resize ", draw_resize},
        {" gather ", draw_gather},
        {" compare ", draw_compare},
        {" where ", draw_where},
        {" reduce cumsum top_k ", draw_lines},
        {" scatter ", draw_scatter},
        {" nonzero ", draw_nonzero},
        {" suppress ", draw_suppress},
        {" grid_sample ", draw_grid_sample},
        {" roi_align ", draw_roi_align},
        {" recurrent ", draw_recurrent},
        {" attention ", draw_attention},
        {" attention_grad ", draw_attention_grad},
        {" rotary ", draw_rotary},
        {" random ", draw_random},
        {" lookup ", draw_lookup},
        {" dynamic_quantize ", draw_dynamic_quantize}};
    random_seed(seed * 1000003 + number);
    opd_op_info renamed = *op;
    renamed.name = job_name_of(op);
    const opd_dtype dtype = draw_dtype(kernel->dtypes);
    const bool real = problem_is_real(number);
    const struct draw d = {context, &renamed, kernel, number, kernel->feature_bits, dtype, real};
    for (int i = 0; i < COUNT(families) && number >= example_count(op); i++)
        if (is_among(renamed.name, families[i].ops))
            return families[i].draw(&d);
    return example_count(op) ? draw_example(&d) : draw_unknown(&d);
}
