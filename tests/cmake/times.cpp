// An operator and its kernel, written in C++ with each of plugin.h's macros.
#include <opdock/plugin.h>

static const opd_schema schema = {
    .size = sizeof(opd_schema),
    .name = "times",
    .inputs = OPD_LIST(opd_slot, OPD_SLOT("input", 0)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", 0)),
    .attrs = OPD_LIST(opd_attr, OPD_ATTR("factor", OPD_ATTR_FLOAT, .preset = "3"))};

static opd_status execute(const opd_call *call)
{
    const auto factor = static_cast<float>(call->setup->attrs[0]->number);
    const auto *input = static_cast<const float *>(call->inputs[0]);
    auto *output = static_cast<float *>(call->outputs[0]);
    for (int64_t i = 0; i < opd_element_count(call->setup->inputs[0]); i++)
        output[i] = factor * input[i];
    return OPD_OK;
}

static const opd_kernel kernel = {
    .size = sizeof(opd_kernel), .op = "times", .name = "plain", .execute = execute};

OPD_PLUGIN(.version = "1.0", .ops = OPD_LIST(opd_schema, &schema),
           .kernels = OPD_LIST(opd_kernel, &kernel));
