/* A fused operator: input * sigmoid(gate), in one pass. Networks use it wherever they have that
 * chain. */
#include <math.h>
#include <opdock/plugin.h>

/* With no `infer`, both inputs must have one shape. A chain that broadcasts is left as it is. */
static const opd_schema schema = {
    .size = sizeof schema,
    .name = "sigmoid_gate",
    .inputs =
        OPD_LIST(opd_slot, OPD_SLOT("input", OPD_SLOT_IMAGE), OPD_SLOT("gate", OPD_SLOT_IMAGE)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", OPD_SLOT_IMAGE)),
    .chain = OPD_LIST(opd_link, OPD_LINK("activation", "gate", "opening", "activation=sigmoid"),
                      OPD_LINK("binary", "input opening", "output", "function=mul"))};

static opd_status execute(const opd_call *call)
{
    const float *input = call->inputs[0], *gate = call->inputs[1];
    float *output = call->outputs[0];
    for (int64_t i = 0, count = opd_element_count(call->setup->outputs[0]); i < count; i++)
        output[i] = input[i] / (1 + expf(-gate[i]));
    return OPD_OK;
}

static const opd_kernel kernel = {
    .size = sizeof kernel, .op = "sigmoid_gate", .name = "one_pass", .execute = execute};

OPD_PLUGIN(.version = "1.0", .ops = OPD_LIST(opd_schema, &schema),
           .kernels = OPD_LIST(opd_kernel, &kernel));
