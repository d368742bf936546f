/* pool2d, pool3d and their gradients. */
#include "../common/checks.h"
#include "../common/window.h"
#include "saved_state.h"

static const char *const modes[] = {"max", "avg", NULL};

enum { MODE, KERNEL, WINDOW, GLOBAL = WINDOW + 4, CEIL_MODE, COUNT_INCLUDE_PAD };
static const opd_attr *const attrs[] = {
    [MODE] = OPD_ATTR("mode", OPD_ATTR_CHOICE, .preset = "max", .choices = modes,
                      .help = "the maximum or the average"),
    [KERNEL] = OPD_ATTR("kernel", OPD_ATTR_INTS, .min = 1, .max = INT32_MAX,
                        .help = "the window's size: one for each axis, or one for all"),
    [WINDOW] = WINDOW_ATTRS(.help = "as kernel, which is their default"),
    [GLOBAL] = OPD_ATTR("global", OPD_ATTR_BOOL, .preset = "false",
                        .help = "one window over the whole image"),
    [CEIL_MODE] = OPD_ATTR("ceil_mode", OPD_ATTR_BOOL, .preset = "false",
                           .help = "keeps a last window that overhangs"),
    [COUNT_INCLUDE_PAD] = OPD_ATTR("count_include_pad", OPD_ATTR_BOOL, .preset = "false",
                                   .help = "an average's divisor counts the padding"),
    NULL};

static opd_status read_axis(const opd_problem *problem, int axes, int axis,
                            struct window_axis *window)
{
    const opd_value *const *values = problem->attrs;
    const int64_t in = problem->inputs[0]->dims[2 + axis];
    *window = (struct window_axis){.in = in, .kernel = in, .stride = 1, .dilation = 1, .out = 1};
    if (values[GLOBAL]->ints[0])
        return OPD_OK;
    if (!values[KERNEL]->count)
        return invalid("it needs a kernel, or global=true");
    TRY(window_value(values[KERNEL], "kernel", axes, axis, &window->kernel));
    window->stride = window->kernel;
    window->rounds_up = values[CEIL_MODE]->ints[0];
    return window_resolve(values + WINDOW, axes, axis, window);
}

static opd_status read_geometry(opd_problem *problem, int axes, opd_desc *output)
{
    opd_pool_params *p = problem->params;
    *p = (opd_pool_params){sizeof *p, .batch = output->dims[0], .channels = output->dims[1]};
    problem->flops = (double)(p->batch * p->channels);
    for (int a = 0; a < OPD_AXES; a++) {
        const int axis = a - (OPD_AXES - axes);
        struct window_axis w = unit_axis;
        if (axis >= 0) {
            TRY(read_axis(problem, axes, axis, &w));
            output->dims[2 + axis] = w.out;
        }
        WINDOW_STORE(p, a, w);
        problem->features |= window_features(p->stride[a], p->dilation[a], w.before, w.after);
        if ((w.out - 1) * w.stride + (w.kernel - 1) * w.dilation >= w.before + w.in + w.after)
            problem->features |= OPD_FEATURE_OVERHANG;
        problem->flops *= (double)w.out * (double)w.kernel;
    }
    return OPD_OK;
}

static opd_status check_input(opd_problem *problem, bool is_gradient)
{
    const opd_desc *input = problem->inputs[0], *output = problem->outputs[0];
    TRY(check_unquantized(problem));
    if (is_gradient)
        return check_float(input, "input");
    if (!opd_is_float(input->dtype) && !opd_is_int8(input->dtype))
        return invalid("input is %s, but must be a float, u8 or s8", opd_dtype_name(input->dtype));
    const bool differs = output->quant_count && !opd_same_quantization(input, output);
    if (input->quant_count > 1 || output->quant_count > 1 ||
        (differs && !problem->attrs[MODE]->ints[0]))
        return invalid("input and output must share one scale and zero point, or for an average "
                       "have one each");
    problem->features |= differs ? OPD_FEATURE_REQUANTIZE : 0;
    return OPD_OK;
}

static opd_status infer(opd_problem *problem)
{
    const int axes = *(const int *)problem->schema->user;
    const bool is_gradient = problem->input_count > 1, averages = problem->attrs[MODE]->ints[0];
    const opd_desc *input = problem->inputs[0];
    opd_desc output = *input;
    TRY(check_rank(input, "input", axes, 1));
    TRY(check_input(problem, is_gradient));
    TRY(read_geometry(problem, axes, &output));
    TRY(check_shape(&output));
    problem->features |= averages ? OPD_FEATURE_AVERAGE : OPD_FEATURE_MAX;
    if (averages && problem->features & OPD_FEATURE_PADDING &&
        problem->attrs[COUNT_INCLUDE_PAD]->ints[0])
        problem->features |= OPD_FEATURE_COUNT_PAD;

    if (is_gradient)
        TRY(check_like(problem->inputs[OPD_GRAD_OUTPUT_GRAD], "output_grad", &output,
                       "the output"));
    opd_shape_like(problem->outputs[0], is_gradient ? input : &output);
    /* The state needs room for each maximum's place in its window. */
    const opd_pool_params *p = problem->params;
    const double taps =
        (double)p->kernel[OPD_D] * (double)p->kernel[OPD_H] * (double)p->kernel[OPD_W];
    return infer_state(problem, &output, averages ? 0 : taps <= UINT8_MAX ? 1 : 4);
}

/* An average's gradient reads only the input's shape. */
static opd_status lower_grad(opd_planner *planner, opd_step *whole)
{
    if (whole->features & OPD_FEATURE_AVERAGE)
        whole->unread_inputs = 1 << OPD_GRAD_INPUT;
    return planner->add_kernel(planner, whole);
}

static const char *feature_name(int bit)
{
    static const char *const names[] = {"state",    "max",           "avg", "count_include_pad",
                                        "overhang", "requantization"};
    const size_t own = (size_t)(bit - __builtin_ctzll(OPD_FEATURE_STATE));
    return own < sizeof names / sizeof *names ? names[own] : window_feature_name(bit);
}

#define POOL(axes)                                                                      \
    .user = &(const int){axes}, .attrs = attrs, .params_size = sizeof(opd_pool_params), \
    .infer = infer, .feature_name = feature_name

const opd_schema pool_ops[] = {
    SCHEMA("pool2d", "the maximum or average of each window", POOL(2), SAVES_STATE),
    SCHEMA("pool2d_grad", "pool2d's gradient", POOL(2), READS_STATE, .gradient_of = "pool2d",
           .lower = lower_grad),
    SCHEMA("pool3d", "as pool2d, in 3-D", POOL(3), SAVES_STATE),
    SCHEMA("pool3d_grad", "pool3d's gradient", POOL(3), READS_STATE, .gradient_of = "pool3d",
           .lower = lower_grad),
    {0}};
