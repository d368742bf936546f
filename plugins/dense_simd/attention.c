/* Attention as one fused operator. A task takes a block of one matrix's queries through both
 * products, so the scores never leave its cache. */
#include "../common/bf16.h"
#include "cost.h"
#include "kernels.h"
#include "matrices.h"
#include "scores.h"

#include <inttypes.h>
#include <stdio.h>

enum { Q, K, V, Q_SCALE, K_SCALE, OPERAND, MASK };
enum { FUNCTION, AXIS };
enum { ADD, MUL, DIV };
enum { MOST_BLOCK = 96 }; /* With 16 tiles to a panel, its fetch from L2 is paid off. */

/* ---- The operator ---- */

static int64_t size_from_end(const opd_desc *desc, int back)
{
    return back <= desc->rank ? desc->dims[desc->rank - back] : 1;
}

/* Whether `term` broadcasts to `shape`, but for their last `kept` axes. */
static bool fits(const opd_desc *term, const opd_desc *shape, int kept)
{
    bool all = term->rank <= shape->rank;
    for (int back = kept + 1; all && back <= term->rank; back++)
        all = size_from_end(term, back) == 1 ||
              size_from_end(term, back) == size_from_end(shape, back);
    return all;
}

static bool is_mask(const opd_value *const *attrs, int slot)
{
    return slot == MASK || (slot == OPERAND && attrs[FUNCTION]->ints[0] == ADD);
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *const *in = problem->inputs;
    const int64_t axis = problem->attrs[AXIS]->ints[0];
    opd_desc shape = *in[Q];
    if (shape.rank < 2 || in[K]->rank < 2 || in[V]->rank < 2 || !fits(in[K], &shape, 2) ||
        !fits(in[V], &shape, 2) || size_from_end(in[K], 2) != size_from_end(in[Q], 1) ||
        size_from_end(in[V], 2) != size_from_end(in[K], 1))
        return problem->host->fail(OPD_INVALID_ARGUMENT,
                                   "q, k and v must be matrices that multiply in that order, whose "
                                   "leading axes broadcast to those of q");
    if ((axis != -1 && axis != shape.rank - 1) || (in[MASK] && !in[OPERAND]))
        return problem->host->fail(OPD_INVALID_ARGUMENT,
                                   "axis must be the last, and a mask needs an operand");
    shape.dims[shape.rank - 1] = size_from_end(in[K], 1);
    for (int slot = Q_SCALE; slot <= MASK; slot++)
        if (in[slot] && !(fits(in[slot], &shape, 0) &&
                          (is_mask(problem->attrs, slot)
                               ? size_from_end(in[slot], 1) == size_from_end(&shape, 1)
                               : opd_element_count(in[slot]) == 1)))
            return problem->host->fail(OPD_INVALID_ARGUMENT,
                                       "a factor must be one number, and what is added must have a "
                                       "value for each key and broadcast to the scores");
    problem->flops = 2.0 * (double)opd_element_count(&shape) *
                     (double)(size_from_end(in[Q], 1) + size_from_end(in[V], 1));
    shape.dims[shape.rank - 1] = size_from_end(in[V], 1);
    opd_shape_like(problem->outputs[0], &shape);
    return OPD_OK;
}

static const char *const functions[] = {[ADD] = "add", [MUL] = "mul", [DIV] = "div", NULL};

const opd_schema attention_schema = {
    .size = sizeof(opd_schema),
    .name = "attention_chain",
    .help = "softmax(function((q * q_scale) (k * k_scale), operand) + mask) v",
    .inputs = OPD_LIST(opd_slot, OPD_SLOT("q", 0), OPD_SLOT("k", OPD_SLOT_WEIGHTS),
                       OPD_SLOT("v", OPD_SLOT_WEIGHTS), OPD_SLOT("q_scale", OPD_SLOT_OPTIONAL),
                       OPD_SLOT("k_scale", OPD_SLOT_OPTIONAL),
                       OPD_SLOT("operand", OPD_SLOT_OPTIONAL), OPD_SLOT("mask", OPD_SLOT_OPTIONAL)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", 0)),
    .attrs = OPD_LIST(opd_attr,
                      OPD_ATTR("function", OPD_ATTR_CHOICE, .preset = "add", .choices = functions,
                               .help = "of the scores and the operand"),
                      OPD_ATTR("axis", OPD_ATTR_INT, .preset = "-1",
                               .help = "softmax's, which must be the last")),
    .infer = infer,
    .onnx_domain = "opdock",
    .chain = OPD_LIST(opd_link, OPD_LINK("binary", "q q_scale", "queries", "function=mul"),
                      OPD_LINK("binary", "k k_scale", "keys", "function=mul"),
                      OPD_LINK("matmul", "queries keys", "products", ""),
                      OPD_LINK("binary", "products operand mask", "scores", "function=@function"),
                      OPD_LINK("softmax", "scores", "weights", "axis=@axis"),
                      OPD_LINK("matmul", "weights v", "output", ""))};

/* ---- Its kernel ---- */

struct attention {
    struct matrices keys, values;
    int64_t rows, blocks, block; /* Of one matrix. */
    ptrdiff_t pitch;
};

static opd_status query(opd_setup *setup)
{
    const int64_t keys = size_from_end(setup->inputs[K], 1);
    if (!keys || !size_from_end(setup->inputs[Q], 1) || keys > LONGEST_SCORES)
        return setup->host->fail(OPD_DECLINED, "takes 1 to 65,536 keys that are not empty");
    for (int slot = Q; slot <= MASK; slot++) {
        opd_desc *desc = setup->inputs[slot];
        if (desc && slot != K && slot != V && desc->rank && desc->strides[desc->rank - 1] != 1)
            desc->layout = OPD_ROW_MAJOR;
    }
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    /* The two kernels differ only in their products, and a very short one does not repay rounding.
     */
    const struct matrices k = matrices_of(setup, K);
    if (k.layer.pairs && k.depth > MOST_PAIRS)
        return setup->host->fail(OPD_DECLINED, "takes sums of up to %d terms", 2 * MOST_PAIRS);
    bf16_weigh_vectors(setup);
    setup->cost = (k.layer.pairs != NULL) != (min64(keys, k.layer.group_in) >= 16);
    return OPD_OK;
}

static opd_status pack_keys(const opd_call *call, const opd_desc *desc, const void *source,
                            void *packed)
{
    matrices_pack(&((const struct attention *)call->data)->keys, call, desc, source, packed);
    return OPD_OK;
}

static opd_status pack_values(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed)
{
    matrices_pack(&((const struct attention *)call->data)->values, call, desc, source, packed);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    struct attention *a = setup->data = setup->host->plan_allocate(setup, sizeof *a);
    if (!a)
        return OPD_OUT_OF_MEMORY;
    a->keys = matrices_of(setup, K);
    a->values = matrices_of(setup, V);
    const struct blocking *b = &a->keys.layer.blocking;
    const int64_t matrices = count_matrices(setup->outputs[0]), threads = setup->backend->threads;
    a->rows = size_from_end(setup->inputs[Q], 2);
    a->pitch = odd_lines(a->keys.layer.group_out);
    const int64_t tiles =
        clamp64(floats_in(b->block) / a->pitch / b->tile_rows, 2, MOST_BLOCK / b->tile_rows);
    a->blocks = ceil_div(a->rows, tiles * b->tile_rows);
    a->blocks = min64(a->rows, round_up(a->blocks, threads / gcd(matrices, threads)));
    a->block = ceil_div(a->rows, a->blocks);
    setup->worker_scratch_bytes =
        (size_t)(a->block *
                 (a->pitch + max64(matrix_row_room(&a->keys), matrix_row_room(&a->values)))) *
        sizeof(float);
    snprintf(setup->detail, sizeof setup->detail, "%s, %" PRId64 " tasks of %" PRId64 " rows",
             layer_code(&a->keys.layer), matrices * a->blocks, a->block);
    TRY(matrices_prepare(&a->keys, setup, K, pack_keys));
    return matrices_prepare(&a->values, setup, V, pack_values);
}

/* The factors come together, and what is added is listed by row. */
static void take_terms(const opd_call *call, int64_t first, struct scores *s,
                       ptrdiff_t at[][MOST_BLOCK])
{
    const opd_setup *setup = call->setup;
    for (int slot = Q_SCALE; slot <= MASK; slot++) {
        const float *term = call->inputs[slot];
        if (term && is_mask(setup->attrs, slot)) {
            list_rows(setup->inputs[slot], setup->outputs[0], first, s->rows, at[s->mask_count]);
            s->mask_at[s->mask_count] = at[s->mask_count];
            s->masks[s->mask_count++] = term;
        } else if (term) {
            const bool divides = slot == OPERAND && setup->attrs[FUNCTION]->ints[0] == DIV;
            s->scale = divides ? s->scale / *term : s->scale * *term;
        }
    }
}

static void run_task(const void *arg, int64_t matrix, void *scratch)
{
    const opd_call *call = arg;
    const struct attention *a = call->data;
    const struct score_kernels *kernels = ISA_PICK(score_kernels, call->setup->backend->isa);
    const struct range rows = split_evenly(a->rows, a->blocks, take_digit(&matrix, a->blocks));
    const int64_t first = matrix * a->rows + rows.begin, count = range_size(rows);
    const int64_t width = a->values.layer.group_out;
    float *out = (float *)call->outputs[0] + first * width, shares[MOST_BLOCK + 3];
    ptrdiff_t q_at[MOST_BLOCK], score_at[MOST_BLOCK], out_at[MOST_BLOCK],
        mask_at[MOST_MASKS][MOST_BLOCK];
    float *room = (float *)scratch + a->block * a->pitch;
    struct scores scores = {scratch, count, a->keys.layer.group_out, a->pitch, .scale = 1};
    take_terms(call, first, &scores, mask_at);
    list_rows(call->setup->inputs[Q], call->setup->outputs[0], first, count, q_at);
    for (int64_t i = 0; i < count; i++) {
        score_at[i] = i * a->pitch;
        out_at[i] = i * width;
    }
    matrix_multiply(&a->keys, matrix_for(&a->keys, call, K, matrix),
                    (struct range){0, a->keys.panels.count},
                    (struct product){count, .in = call->inputs[Q], .out = scratch, .in_at = q_at,
                                     .out_at = score_at},
                    room);
    kernels->exponentiate(&scores, shares);
    matrix_multiply(
        &a->values, matrix_for(&a->values, call, V, matrix),
        (struct range){0, a->values.panels.count},
        (struct product){count, .in = scratch, .out = out, .in_at = score_at, .out_at = out_at},
        room);
    kernels->share_out(out, count, width, shares);
}

static opd_status execute(const opd_call *call)
{
    const struct attention *a = call->data;
    call->host->parallel_for(call, count_matrices(call->setup->outputs[0]) * a->blocks, run_task,
                             call);
    return OPD_OK;
}

#define ATTENTION                                                                                  \
    .size = sizeof(opd_kernel), .op = "attention_chain", .layout = OPD_STRIDED, .keeps_nan = true, \
    .query = query, .prepare = prepare, .execute = execute

const opd_kernel attention_kernel = {ATTENTION, .name = "blocks"};
const opd_kernel bf16_attention_kernel = {ATTENTION, .name = "bf16_blocks",
                                          .accuracy = OPD_ACCURACY_BF16};
