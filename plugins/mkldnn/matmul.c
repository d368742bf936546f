/* matmul in bf16, for the sake of AMX. It is a pointwise convolution on an image one pixel wide. */
#include "kernels.h"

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

static opd_status make_request(const opd_setup *setup, struct request *r)
{
    const opd_matmul_params *p = setup->params;
    *r = (struct request){CONV,
                          {.algorithm = dnnl_convolution_direct},
                          .src = column_of_pixels(p->batch * p->rows, p->depth, dnnl_bf16),
                          .weights = as_filter(p, dnnl_bf16, dnnl_format_tag_any),
                          .dst = column_of_pixels(p->batch * p->rows, p->columns, dnnl_f32),
                          .strides = {1, 1},
                          .adds_dst = setup->features & OPD_FEATURE_RESIDUAL,
                          .dst_weight = (float)p->residual_weight};
    if (setup->features & OPD_FEATURE_BIAS)
        r->bias = (struct shape){.rank = 1, .type = dnnl_f32, .tag = dnnl_x, .dims = {p->columns}};
    return p->activation->kind == OPD_IDENTITY
               ? OPD_OK
               : translate_activation(setup, p->activation, r->then);
}

static opd_status query(opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    if (!p->depth || opd_element_count(setup->inputs[OPD_MATMUL_B]) != p->depth * p->columns)
        return setup->host->fail(OPD_DECLINED, "takes only one matrix as b, and no empty one");
    for (int slot = 0; slot < setup->input_count; slot++)
        set_form(setup->inputs[slot], CHANNELS_FIRST);
    set_form(setup->outputs[0], CHANNELS_FIRST);
    struct request r;
    TRY(check_sizes(setup));
    TRY(make_request(setup, &r));
    return judge_bf16(setup, describe(setup, &r),
                      (struct product_size){p->batch * p->rows, p->depth, p->columns});
}

static opd_status prepare(opd_setup *setup)
{
    struct request r;
    TRY(make_request(setup, &r));
    return prepare_product(setup, &r, r.src, as_filter(setup->params, dnnl_f32, dnnl_hwio));
}

const opd_kernel bf16_matmul_kernel = {PROGRAM_KERNEL,
                                       .name = "bf16_product",
                                       .features = FUSIONS,
                                       .accuracy = OPD_ACCURACY_BF16,
                                       .query = query,
                                       .prepare = prepare,
                                       .execute = program_execute};
