/* A new operator and its kernel: snake(x) = x + sin(alpha x)^2 / alpha.
 *
 *     opdock run snake --backend ./snake.so -i input=x.npy -a alpha=2
 *
 * In an ONNX file, it is a node of type Snake in any domain of your own. To take just one
 * domain's, name it in the schema's onnx_domain. */
#include <math.h>
#include <opdock/plugin.h>

enum { ALPHA };

/* It is optional. Without it, the output has the input's shape, and nothing else is checked. */
static opd_status infer(opd_problem *problem)
{
    const double alpha = problem->attrs[ALPHA]->number;
    if (alpha <= 0)
        return problem->host->fail(OPD_INVALID_ARGUMENT, "alpha is %g, but must be positive",
                                   alpha);
    opd_shape_like(problem->outputs[0], problem->inputs[0]);
    return OPD_OK;
}

/* `opdock check` judges every other kernel by this one, so it is as plain and exact as can be. */
static opd_status execute_exactly(const opd_call *call)
{
    const double alpha = call->setup->attrs[ALPHA]->number;
    const float *input = call->inputs[0];
    float *output = call->outputs[0];
    for (int64_t i = 0; i < opd_element_count(call->setup->inputs[0]); i++)
        output[i] = (float)(input[i] + pow(sin(alpha * input[i]), 2) / alpha);
    return OPD_OK;
}

static const opd_schema schema = {
    .size = sizeof schema,
    .name = "snake",
    .help = "x + sin(alpha x)^2 / alpha",
    .inputs = OPD_LIST(opd_slot, OPD_SLOT("input", OPD_SLOT_IN_PLACE)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", 0)),
    .attrs = OPD_LIST(opd_attr,
                      OPD_ATTR("alpha", OPD_ATTR_FLOAT, .preset = "1", .help = "the frequency")),
    .infer = infer,
    /* `opdock check` runs these, and then the same with other sizes and layouts. */
    .examples = OPD_LIST(char, "input=2x3x50", "input=7:-20..20 alpha=2.5"),
    .reference = OPD_LITERAL(opd_kernel, .size = sizeof(opd_kernel), .execute = execute_exactly)};

static opd_status execute(const opd_call *call)
{
    const float alpha = (float)call->setup->attrs[ALPHA]->number;
    const float *input = call->inputs[0];
    float *output = call->outputs[0];
    for (int64_t i = 0, count = opd_element_count(call->setup->inputs[0]); i < count; i++) {
        const float sine = sinf(alpha * input[i]);
        output[i] = input[i] + sine * sine / alpha;
    }
    return OPD_OK;
}

static const opd_kernel kernel = {
    .size = sizeof kernel, .op = "snake", .name = "plain", .execute = execute};

OPD_PLUGIN(.version = "1.0", .ops = OPD_LIST(opd_schema, &schema),
           .kernels = OPD_LIST(opd_kernel, &kernel));
