/* lookup and dynamic_quantize, the operators that only int8 has. */
#include "../common/checks.h"
#include "../common/int8.h"

static const opd_slot *const lookup_inputs[] = {
    [OPD_LOOKUP_INPUT] = OPD_SLOT("input", OPD_SLOT_IN_PLACE),
    [OPD_LOOKUP_TABLE] = OPD_SLOT("table", OPD_SLOT_WEIGHTS | OPD_SLOT_OWN_DTYPE),
    NULL};

static const opd_slot *const quantize_inputs[] = {OPD_SLOT("input", 0), NULL};
static const opd_slot *const quantize_outputs[] = {[OPD_QUANTIZED] = OPD_SLOT("output", 0),
                                                   [OPD_QUANTIZED_SCALE] = OPD_SLOT("scale", 0),
                                                   [OPD_QUANTIZED_ZERO_POINT] =
                                                       OPD_SLOT("zero_point", 0),
                                                   NULL};

static opd_status infer_lookup(opd_problem *problem)
{
    const opd_desc *table = problem->inputs[OPD_LOOKUP_TABLE];
    opd_desc result = *problem->inputs[OPD_LOOKUP_INPUT];
    TRY(check_bytes(&result, "input", PER_TENSOR));
    TRY(check_bytes(table, "table", PER_TENSOR));
    TRY(check_is(table, "table", OPD_DESC(table->dtype, OPD_ROW_MAJOR, UINT8_MAX + 1)));
    result.dtype = table->dtype;
    opd_shape_like(problem->outputs[0], &result);
    problem->flops = (double)opd_element_count(&result);
    return OPD_OK;
}

static opd_status infer_quantize(opd_problem *problem)
{
    opd_desc result = *problem->inputs[0];
    if (result.dtype != OPD_F32)
        return invalid("input is %s, but must be f32", opd_dtype_name(result.dtype));
    TRY(check_unquantized(problem));
    result.dtype = OPD_U8;
    opd_shape_like(problem->outputs[OPD_QUANTIZED], &result);
    opd_shape_like(problem->outputs[OPD_QUANTIZED_SCALE], &(opd_desc){.dtype = OPD_F32});
    opd_shape_like(problem->outputs[OPD_QUANTIZED_ZERO_POINT], &(opd_desc){.dtype = OPD_U8});
    problem->flops = (double)opd_element_count(&result);
    return OPD_OK;
}

const opd_schema byte_ops[] = {
    SCHEMA("lookup", "each byte's entry in a table of 256", .inputs = lookup_inputs,
           .outputs = plain_output, .infer = infer_lookup),
    SCHEMA("dynamic_quantize", "to u8, with the scale that the values' own range gives",
           .inputs = quantize_inputs, .outputs = quantize_outputs, .infer = infer_quantize),
    {0}};
