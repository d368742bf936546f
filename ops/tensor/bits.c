/* bit_cast and unpack. */
#include "../common/checks.h"

static const opd_slot *const inputs[] = {OPD_SLOT("input", 0), NULL};

static opd_status infer_bit_cast(opd_problem *problem)
{
    opd_desc result = *problem->inputs[0];
    const opd_dtype from = result.dtype, to = problem->outputs[0]->dtype;
    result.dtype = to ? to : from;
    if (opd_traits(result.dtype)->bits != opd_traits(from)->bits)
        return invalid("input is %s and output is %s, but they need as many bits",
                       opd_dtype_name(from), opd_dtype_name(to));
    opd_shape_like(problem->outputs[0], &result);
    return OPD_OK;
}

enum { BITS, SIGNED };
static const opd_attr *const unpack_attrs[] = {
    OPD_ATTR("bits", OPD_ATTR_INT, .preset = "4", .min = 2, .max = 4, .help = "2 or 4"),
    OPD_ATTR("signed", OPD_ATTR_BOOL, .preset = "false", .help = "the output is s8, and not u8"),
    NULL};

static opd_status infer_unpack(opd_problem *problem)
{
    opd_unpack_params *p = problem->params;
    opd_desc result = *problem->inputs[0];
    *p = (opd_unpack_params){sizeof *p, (int)problem->attrs[BITS]->ints[0]};
    if (p->bits == 3)
        return invalid("bits is 3, but must be 2 or 4");
    if (result.dtype != OPD_U8 || !result.rank)
        return invalid("input is %s %s, but must be u8 with an axis", opd_shape_text(&result).text,
                       opd_dtype_name(result.dtype));
    result.dtype = problem->attrs[SIGNED]->ints[0] ? OPD_S8 : OPD_U8;
    result.dims[result.rank - 1] *= 8 / p->bits;
    opd_shape_like(problem->outputs[0], &result);
    return check_shape(&result);
}

const opd_schema bit_ops[] = {
    SCHEMA("bit_cast", "the same bits, as the output's type", .inputs = inputs,
           .outputs = plain_output, .infer = infer_bit_cast,
           .examples = (const char *const[]){"input=3x70:f32 output=3x70:s32",
                                             "input=9:s64 output=9:f64", NULL}),
    SCHEMA("unpack", "integers of 2 or 4 bits, each to a byte of its own", .inputs = inputs,
           .outputs = plain_output, .attrs = unpack_attrs, .params_size = sizeof(opd_unpack_params),
           .infer = infer_unpack,
           .examples =
               (const char *const[]){"input=5x70:u8", "input=90:u8 signed=1",
                                     "input=3x40:u8 bits=2", "input=33:u8 bits=2 signed=1", NULL}),
    {0}};
