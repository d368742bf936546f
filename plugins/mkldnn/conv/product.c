#include "product.h"

#include "../../common/epilogue/epilogue.h"
#include "../../common/simd/bf16.h"
#include "../kernels.h"
#include "../sweeps.h"

#include <math.h>

enum { RAW_SUMS }; /* The movable address, in any pass but the filter's. */

struct product {
    struct program program;
    struct sums sums;
    int64_t factors;      /* The floats that may meet padding: the weights, or the gradients. */
    struct address spare; /* For the raw sums, if the output holds the residual. */
    struct pieces pieces; /* Of the filter pass. */
};

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    (void)desc;
    return program_pack(call, source, packed);
}

/* Where the primitive finds an f32 input: at `from`, or rounded to bf16 in scratch. */
static struct address operand(struct program *program, struct shape given, struct shape wanted,
                              struct address from)
{
    if (wanted.type != dnnl_bf16)
        return from;
    size_t bytes = sizeof(uint16_t);
    for (int i = 0; i < wanted.rank; i++)
        bytes *= (size_t)wanted.dims[i];
    const struct address rounded = program_reserve(program, bytes);
    given.type = dnnl_f32;
    program_add_copy(program, given, from, wanted, rounded);
    return rounded;
}

static struct stage *add_forward(struct program *program, const struct request *r,
                                 struct shape given)
{
    const struct address input = operand(program, given, r->src, AT(INPUT, OPD_CONV_INPUT));
    return program_add(
        program, describe(program->setup, r),
        ARGUMENTS({DNNL_ARG_SRC, .address = input},
                  {DNNL_ARG_WEIGHTS, .address = AT(INPUT, OPD_CONV_FILTER)},
                  {DNNL_ARG_BIAS, .address = AT(r->bias.rank ? INPUT : NOWHERE, OPD_CONV_BIAS)},
                  {DNNL_ARG_DST, .address = AT(MOVABLE, RAW_SUMS)}));
}

static struct stage *add_data_pass(struct program *program, const struct request *r)
{
    const struct address grads = operand(program, r->dst, r->dst, AT(INPUT, OPD_CONV_OUTPUT_GRAD));
    return program_add(program, describe(program->setup, r),
                       ARGUMENTS({DNNL_ARG_DIFF_DST, .address = grads},
                                 {DNNL_ARG_WEIGHTS, .address = AT(INPUT, OPD_CONV_FILTER)},
                                 {DNNL_ARG_DIFF_SRC, .address = AT(MOVABLE, RAW_SUMS)}));
}

static struct stage *add_filter_pass(struct program *program, const struct request *r,
                                     struct shape given, struct shape plain)
{
    const struct address input = operand(program, given, r->src, AT(MOVABLE, PIECE_INPUT));
    const struct address grads = operand(program, r->dst, r->dst, AT(MOVABLE, PIECE_GRADS));
    dnnl_primitive_desc_t desc = describe(program->setup, r);
    const bool direct = !desc || layout_equals(layout_of(desc, DNNL_ARG_DIFF_WEIGHTS), &plain);
    const struct address output = AT(OUTPUT, OPD_FILTER_GRAD);
    const struct address own =
        direct ? output
               : program_reserve(program,
                                 dnnl_memory_desc_get_size(layout_of(desc, DNNL_ARG_DIFF_WEIGHTS)));
    struct stage *stage = program_add(program, desc,
                                      ARGUMENTS({DNNL_ARG_SRC, .address = input},
                                                {DNNL_ARG_DIFF_DST, .address = grads},
                                                {DNNL_ARG_DIFF_WEIGHTS, .address = own}));
    if (!direct && program->status == OPD_OK)
        program_add_copy(program,
                         (struct shape){.known = layout_of(stage->desc, DNNL_ARG_DIFF_WEIGHTS)},
                         own, plain, output);
    return stage;
}

static void add_weights(struct product *product, const struct stage *main, struct shape plain)
{
    struct program *program = &product->program;
    layout weights = layout_of(main->desc, DNNL_ARG_WEIGHTS);
    product->sums.weights = placement_of(weights);
    product->factors = (int64_t)(dnnl_memory_desc_get_size(weights) / sizeof(float));
    if (!layout_equals(weights, &plain))
        request_packing(program, main, 1, program_add_packing(program, plain, weights), pack);
}

opd_status product_prepare(opd_setup *setup, const struct sums *sums, const struct request *r,
                           struct shape input, struct shape filter)
{
    struct product *product = program_begin(setup, sizeof *product);
    if (!product)
        return OPD_OUT_OF_MEMORY;
    struct program *program = &product->program;
    product->sums = *sums;
    if (r->primitive == CONV_FILTER) {
        product->pieces = pieces_plan(program);
        product->factors = image_elements(&sums->grads);
        return program_finish(program, add_filter_pass(program, r, input, filter));
    }
    if (setup->features & OPD_FEATURE_RESIDUAL)
        product->spare =
            program_reserve(program, (size_t)image_elements(&sums->result) * sizeof(float));
    const struct stage *main =
        r->primitive == CONV_DATA ? add_data_pass(program, r) : add_forward(program, r, input);
    if (program->status == OPD_OK)
        add_weights(product, main, filter);
    return program_finish(program, main);
}

/* In f32 only a factor that is not finite can spoil padding, and then the sums show it too, so the
 * smaller of the two is searched first. bf16 kernels pad either side of a product to whole pairs
 * and tiles, so there any NaN is in doubt. */
static bool doubts_nan(const opd_call *call, const float *raw)
{
    const struct product *product = call->data;
    const enum primitive primitive = product->sums.primitive;
    if (rounds_to_bf16(call->setup) || product->pieces.overhangs)
        return true;
    if (!(call->setup->features & OPD_FEATURE_PADDING) && primitive != DECONV &&
        primitive != CONV_DATA)
        return false;
    const int64_t results = image_elements(&product->sums.result);
    const int slot = primitive == CONV_FILTER ? OPD_CONV_OUTPUT_GRAD : OPD_CONV_FILTER;
    return (results > product->factors || has_extremes(call, raw, results)) &&
           has_extremes(call, call->inputs[slot], product->factors);
}

struct finishing {
    float *raw, *output;
    const float *residual;
    bool redoes_nan, has_epilogue;
};

static void finish_span(const opd_call *call, const void *arg, struct range span)
{
    const struct finishing *f = arg;
    const struct sums *sums = &((const struct product *)call->data)->sums;
    if (f->redoes_nan && span_has_extremes(f->raw, span))
        for (int64_t i = span.begin; i < span.end; i++)
            if (isnan(f->raw[i]))
                f->raw[i] = plain_sum(call, sums, i);
    if (f->has_epilogue)
        ISA_PICK(epilogue_f32, call->setup->backend->isa)
            ->run(&(struct epilogue_block){
                1, range_size(span), f->output + span.begin, f->raw + span.begin,
                .residual = f->residual ? f->residual + span.begin : NULL,
                .residual_weight = sums->params.residual_weight,
                .activation = sums->params.activation});
}

opd_status product_execute(const opd_call *call)
{
    const struct product *product = call->data;
    const struct sums *sums = &product->sums;
    const uint64_t features = call->setup->features;
    const bool is_filter = sums->primitive == CONV_FILTER;
    struct finishing f = {
        .output = call->outputs[is_filter ? OPD_FILTER_GRAD : 0],
        .residual = features & OPD_FEATURE_RESIDUAL ? call->inputs[OPD_CONV_RESIDUAL] : NULL,
        .has_epilogue = features & (OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)};
    f.raw =
        f.residual == f.output ? (float *)((char *)call->scratch + product->spare.index) : f.output;
    TRY(is_filter ? pieces_run(call, &product->pieces)
                  : program_run(call, 0, (void *[]){[RAW_SUMS] = f.raw}));
    f.redoes_nan = doubts_nan(call, f.raw);
    if (f.redoes_nan || f.has_epilogue)
        sweep(call, image_elements(&sums->result), finish_span, &f);
    clear_empty_lanes(call, &sums->result, f.output);
    return OPD_OK;
}
