#include "../common/activation.h"
#include "../common/checks.h"
#include "../common/fusion.h"

#include <inttypes.h>

struct storage {
    opd_block_matmul_params params;
    opd_activation_params activation;
};

static const opd_slot *const inputs[] = {
    [OPD_MATMUL_A] = OPD_SLOT("a", 0),
    [OPD_MATMUL_B] = OPD_SLOT("b", OPD_SLOT_OWN_DTYPE | OPD_SLOT_WEIGHTS),
    [OPD_MATMUL_BIAS] = OPD_SLOT("bias", OPD_SLOT_OPTIONAL | OPD_SLOT_WEIGHTS),
    [OPD_MATMUL_RESIDUAL] = OPD_SLOT("residual", OPD_SLOT_OPTIONAL | OPD_SLOT_IN_PLACE),
    [OPD_BLOCK_SCALES] = OPD_SLOT("scales", OPD_SLOT_WEIGHTS),
    [OPD_BLOCK_ZERO_POINTS] =
        OPD_SLOT("zero_points", OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE | OPD_SLOT_WEIGHTS),
    NULL};

enum { BLOCK, BITS, ROUND_INPUT, ACTIVATION, RESIDUAL_WEIGHT = ACTIVATION + 3 };
static const opd_attr *const attrs[] = {
    OPD_ATTR("block", OPD_ATTR_INT, .preset = "32", .min = 1, .max = OPD_MAX_ELEMENTS,
             .help = "the weights down a column that share a scale"),
    OPD_ATTR("bits", OPD_ATTR_INT, .preset = "4", .min = 2, .max = 8,
             .help = "of each byte of b, the low ones that count"),
    OPD_ATTR("round_input", OPD_ATTR_BOOL, .preset = "false",
             .help = "rounds each block of a to 8 bits, which is faster"),
    ACTIVATION_ATTRS,
    &residual_weight_attr,
    NULL};

static opd_status check_factors(const opd_desc *a, const opd_desc *b)
{
    if (a->dtype != OPD_F32 || !a->rank)
        return invalid("a is %s %s, but must be f32 with an axis", opd_shape_text(a).text,
                       opd_dtype_name(a->dtype));
    if (!opd_is_int8(b->dtype) || b->rank != 2 || b->dims[0] != a->dims[a->rank - 1])
        return invalid("b is %s %s, but must be a matrix of u8 or s8 with %" PRId64 " rows",
                       opd_shape_text(b).text, opd_dtype_name(b->dtype), a->dims[a->rank - 1]);
    return OPD_OK;
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *const *in = problem->inputs, *a = in[OPD_MATMUL_A], *b = in[OPD_MATMUL_B];
    struct storage *storage = problem->params;
    const int64_t block = problem->attrs[BLOCK]->ints[0];
    TRY(activation_read(problem->attrs + ACTIVATION, &storage->activation));
    TRY(check_factors(a, b));
    TRY(check_unquantized(problem));
    const opd_block_matmul_params p = storage->params =
        (opd_block_matmul_params){sizeof p,
                                  opd_span(a, 0, a->rank - 1),
                                  b->dims[0],
                                  b->dims[1],
                                  block,
                                  (b->dims[0] + block - 1) / block,
                                  (int)problem->attrs[BITS]->ints[0],
                                  &storage->activation,
                                  problem->attrs[RESIDUAL_WEIGHT]->floats[0]};
    opd_desc output = *a, by_block = *OPD_DESC(OPD_F32, OPD_ROW_MAJOR, p.blocks, p.columns);
    output.dims[a->rank - 1] = p.columns;
    TRY(check_shape(&output));
    TRY(check_is(in[OPD_BLOCK_SCALES], "scales", &by_block));
    if (in[OPD_BLOCK_ZERO_POINTS] && in[OPD_BLOCK_ZERO_POINTS]->dtype != OPD_F32)
        by_block.dtype = b->dtype;
    TRY(check_is(in[OPD_BLOCK_ZERO_POINTS], "zero_points", &by_block));
    TRY(check_is(in[OPD_MATMUL_BIAS], "bias", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, p.columns)));
    TRY(check_like(in[OPD_MATMUL_RESIDUAL], "residual", &output, "the output"));
    opd_shape_like(problem->outputs[0], &output);
    problem->flops = 2.0 * (double)opd_element_count(&output) * (double)p.depth;
    problem->features = activation_feature(storage->activation.kind) |
                        (in[OPD_MATMUL_BIAS] ? OPD_FEATURE_BIAS : 0) |
                        (in[OPD_MATMUL_RESIDUAL] ? OPD_FEATURE_RESIDUAL : 0) |
                        (problem->attrs[ROUND_INPUT]->ints[0] ? OPD_FEATURE_ROUNDED_INPUT : 0);
    return OPD_OK;
}

static const char *feature_name(int bit)
{
    const uint64_t feature = UINT64_C(1) << bit;
    return feature == OPD_FEATURE_BIAS            ? "bias"
           : feature == OPD_FEATURE_RESIDUAL      ? "residual"
           : feature == OPD_FEATURE_ROUNDED_INPUT ? "round_input"
                                                  : activation_feature_name(bit);
}

static const char *const examples[] = {
    "a=1x128 b=128x70:u8 scales=4x70 round_input=1",
    "a=2x9x96 b=96x40:u8 scales=3x40 zero_points=3x40:u8 bias=40 activation=relu",
    "a=13x60 b=60x33:s8 scales=1x33 block=64 bits=8 residual=13x33 round_input=1", NULL};

const opd_schema block_matmul_ops[] = {
    SCHEMA("block_matmul", "matmul, with weights of a few bits that have a scale for each block",
           .inputs = inputs, .outputs = plain_output, .attrs = attrs,
           .params_size = sizeof(struct storage), .infer = infer, .feature_name = feature_name,
           .examples = examples),
    {0}};
