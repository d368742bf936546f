/* What the kernels' queries have in common. */
#include "../common/simd/bf16.h"
#include "kernels.h"

#include <string.h>

bool is_fast(const_dnnl_primitive_desc_t desc)
{
    return desc && !strstr(implementation_of(desc), "ref");
}

opd_status judge(opd_setup *setup, dnnl_primitive_desc_t desc)
{
    if (!desc)
        return setup->host->fail(OPD_DECLINED, "oneDNN has no implementation for it");
    if (!is_fast(desc))
        setup->reluctance = "oneDNN has only its reference code for it";
    dnnl_primitive_desc_destroy(desc);
    return OPD_OK;
}

/* AMX multiplies tiles of 16 by 32 by 16, and its sums go through memory. So a product needs whole
 * tiles and some depth to gain. */
opd_status judge_bf16(opd_setup *setup, dnnl_primitive_desc_t desc, struct product_size size)
{
    if (!desc || !CPU_HAS(setup->backend, OPD_CPU_AMX) || !strstr(implementation_of(desc), "amx"))
        bf16_weigh_vectors(setup);
    else if (size.rows < 32 || size.depth < 64 || size.columns < 64)
        setup->reluctance = "AMX gains only from 32 rows, 64 terms and 64 columns";
    return judge(setup, desc);
}

opd_status check_sizes(const opd_setup *setup)
{
    for (int i = 0; i < setup->input_count + setup->output_count; i++) {
        const opd_desc *desc =
            i < setup->input_count ? setup->inputs[i] : setup->outputs[i - setup->input_count];
        if (desc && (size_t)opd_element_count(desc) * opd_element_bytes(desc->dtype) > INT32_MAX)
            return setup->host->fail(OPD_DECLINED,
                                     "oneDNN's 32-bit offsets may overflow in a tensor of 2 GB");
    }
    return OPD_OK;
}

opd_status check_window(const opd_setup *setup, const struct request *r)
{
    enum { LARGEST = 1024 };
    for (int i = 0; i < OPD_AXES; i++)
        if (max64(max64(r->strides[i], r->gaps[i]), max64(r->before[i], r->after[i])) > LARGEST)
            return setup->host->fail(
                OPD_DECLINED,
                "oneDNN's 32-bit offsets may overflow with a stride, dilation or padding over %d",
                LARGEST);
    return check_sizes(setup);
}

bool has_empty_window(const struct request *r)
{
    for (int a = 0; a < r->src.rank - 2; a++)
        for (int64_t out = 0; out < r->dst.dims[2 + a]; out++)
            if (!range_size(range_inside(out * r->strides[a] - r->before[a], r->gaps[a] + 1,
                                         r->kernel[a], r->src.dims[2 + a])))
                return true;
    return false;
}

opd_status check_terms(const opd_setup *setup, int64_t terms)
{
    if (terms > LONGEST_SUM && !rounds_to_bf16(setup))
        return setup->host->fail(
            OPD_DECLINED, "oneDNN's running sum could lose accuracy in over %d terms", LONGEST_SUM);
    return OPD_OK;
}

opd_desc native_like(const opd_desc *desc)
{
    opd_desc native = *desc;
    if (!is_native(desc))
        set_form(&native,
                 desc->layout == OPD_ANY || desc->strides[1] == 1 ? CHANNELS_LAST : CHANNELS_FIRST);
    return native;
}

void set_forms_like(opd_setup *setup, int count, const opd_desc *model)
{
    for (int i = 0; i < count; i++)
        set_form_like(setup->inputs[i], model);
    set_form_like(setup->outputs[0], model);
}

static dnnl_primitive_desc_t
describe_like(opd_setup *setup, int count, const opd_desc *model,
              dnnl_primitive_desc_t (*describe_main)(const opd_setup *setup))
{
    set_forms_like(setup, count, model);
    return describe_main(setup);
}

opd_status choose_form(opd_setup *setup, int count,
                       dnnl_primitive_desc_t (*describe_main)(const opd_setup *setup))
{
    opd_desc given = native_like(setup->inputs[setup->inputs[0] ? 0 : 1]), other = given;
    dnnl_primitive_desc_t desc = describe_like(setup, count, &given, describe_main);
    for (enum form form = 0; !is_fast(desc) && form <= FORMS; form++) {
        if (form < FORMS && !set_form(&other, form))
            continue;
        dnnl_primitive_desc_destroy(desc);
        desc = describe_like(setup, count, form < FORMS ? &other : &given, describe_main);
    }
    return judge(setup, desc);
}
