/* Casts and quantization, with any change of layout on the way. */
#include "../../common/quantization/convert.h"

#include "../../common/util.h"
#include "../kernels.h"

static opd_status query(opd_setup *setup)
{
    if (!setup->features)
        return setup->host->fail(OPD_DECLINED, "there is no cast or quantization");
    return convert_query(setup);
}

static opd_status prepare(opd_setup *setup)
{
    setup->data = (void *)convert_plan(setup, setup->inputs[0], setup->outputs[0]);
    return setup->data ? OPD_OK : OPD_OUT_OF_MEMORY;
}

static opd_status execute(const opd_call *call)
{
    convert_run(call, call->data, call->inputs[0], call->outputs[0]);
    return OPD_OK;
}

const opd_kernel convert_list[] = {
    VECTOR_KERNEL("reorder", "convert", .dtypes = CONVERTIBLE,
                  .features = OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION, .query = query,
                  .prepare = prepare, .execute = execute),
    {0}};
