/* matmul in bf16, for the sake of AMX. It is a pointwise convolution on an image one pixel wide. */
#include "../kernels.h"
#include "product.h"

_Static_assert((int)OPD_MATMUL_B == OPD_CONV_FILTER && (int)OPD_MATMUL_BIAS == OPD_CONV_BIAS &&
                   (int)OPD_MATMUL_RESIDUAL == OPD_CONV_RESIDUAL,
               "the slots are a convolution's");

static struct shape column_of_pixels(int64_t pixels, int64_t channels, dnnl_data_type_t type)
{
    return (struct shape){
        .rank = 4, .type = type, .tag = dnnl_nhwc, .dims = {1, channels, pixels, 1}};
}

static struct shape as_filter(const opd_matmul_params *p, dnnl_data_type_t type,
                              dnnl_format_tag_t tag)
{
    return (struct shape){
        .rank = 4, .type = type, .tag = tag, .dims = {p->columns, p->depth, 1, 1}};
}

static struct request make_request(const opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    struct request r = {CONV,
                        {.algorithm = dnnl_convolution_direct},
                        .src = column_of_pixels(p->batch * p->rows, p->depth, dnnl_bf16),
                        .weights = as_filter(p, dnnl_bf16, dnnl_format_tag_any),
                        .dst = column_of_pixels(p->batch * p->rows, p->columns, dnnl_f32),
                        .strides = {1, 1}};
    if (setup->features & OPD_FEATURE_BIAS)
        r.bias = (struct shape){.rank = 1, .type = dnnl_f32, .tag = dnnl_x, .dims = {p->columns}};
    return r;
}

static opd_status query(opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    if (!p->depth || opd_element_count(setup->inputs[OPD_MATMUL_B]) != p->depth * p->columns)
        return setup->host->fail(OPD_DECLINED, "takes only one matrix as b, and no empty one");
    for (int slot = 0; slot < setup->input_count; slot++)
        set_form(setup->inputs[slot], CHANNELS_FIRST);
    set_form(setup->outputs[0], CHANNELS_FIRST);
    TRY(check_sizes(setup));
    const struct request r = make_request(setup);
    return judge_bf16(setup, describe(setup, &r),
                      (struct product_size){p->batch * p->rows, p->depth, p->columns});
}

static opd_status prepare(opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    const int64_t rows = p->batch * p->rows;
    const struct sums sums = {CONV,
                              {.batch = 1,
                               .in_channels = p->depth,
                               .out_channels = p->columns,
                               .groups = 1,
                               .in = {1, rows, 1},
                               .out = {1, rows, 1},
                               .kernel = {1, 1, 1},
                               .stride = {1, 1, 1},
                               .dilation = {1, 1, 1},
                               .activation = p->activation,
                               .residual_weight = p->residual_weight},
                              .source = {1, p->depth, rows, p->depth},
                              .result = {1, p->columns, rows, p->columns}};
    const struct request r = make_request(setup);
    return product_prepare(setup, &sums, &r, r.src, as_filter(p, dnnl_f32, dnnl_hwio));
}

const opd_kernel bf16_matmul_kernel = {PROGRAM_KERNEL,
                                       .name = "bf16_product",
                                       .features = FUSIONS,
                                       .accuracy = OPD_ACCURACY_BF16,
                                       .query = query,
                                       .prepare = prepare,
                                       .execute = product_execute};
