/* Attention as one fused operator. A task takes a block of one matrix's queries through both
 * products, so the scores never leave its cache. */
#include "../../common/simd/bf16.h"
#include "../kernels.h"
#include "../product/cost.h"
#include "../product/matrices.h"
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
    /* In each matrix: its rows, its blocks, and a block's most rows. */
    int64_t rows, blocks, block;
    ptrdiff_t pitch, query_pitch; /* Of the scores, and of scaled queries; 0 if there are none. */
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
    /* The f32 and bf16 kernels differ only in their products. Very short ones do not repay
     * rounding. */
    const struct matrices k = matrices_of(setup, K);
    if (k.layer.bf16 && k.depth > MOST_BF16_UNITS)
        return setup->host->fail(OPD_DECLINED, "takes sums of up to %d terms", 2 * MOST_BF16_UNITS);
    bf16_weigh_vectors(setup);
    setup->cost = (k.layer.bf16 != NULL) != (min64(keys, k.layer.group_in) >= 16);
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
    if (setup->inputs[Q_SCALE] || setup->inputs[K_SCALE])
        a->query_pitch = odd_lines(a->keys.layer.group_in);
    const int64_t tiles =
        clamp64(floats_in(b->block) / a->pitch / b->tile_rows, 2, MOST_BLOCK / b->tile_rows);
    a->blocks = ceil_div(a->rows, tiles * b->tile_rows);
    a->blocks = min64(a->rows, round_up(a->blocks, threads / gcd(matrices, threads)));
    a->block = ceil_div(a->rows, a->blocks);
    setup->worker_scratch_bytes =
        (size_t)(a->block * (a->pitch + a->query_pitch +
                             max64(matrix_row_room(&a->keys), matrix_row_room(&a->values)))) *
        sizeof(float);
    snprintf(setup->detail, sizeof setup->detail, "%s, %" PRId64 " tasks of %" PRId64 " rows",
             layer_code(&a->keys.layer), matrices * a->blocks, a->block);
    TRY(matrices_prepare(&a->keys, setup, K, pack_keys));
    return matrices_prepare(&a->values, setup, V, pack_values);
}

static float factor_in(const opd_call *call, int slot)
{
    return call->inputs[slot] ? *(const float *)call->inputs[slot] : 1;
}

/* Puts the operand and the mask into `s`. Those that are added get an offset for each row. */
static void take_terms(const opd_call *call, int64_t first, struct scores *s,
                       ptrdiff_t at[][MOST_BLOCK])
{
    const opd_setup *setup = call->setup;
    for (int slot = OPERAND; slot <= MASK; slot++) {
        const float *term = call->inputs[slot];
        if (term && is_mask(setup->attrs, slot)) {
            list_rows(setup->inputs[slot], setup->outputs[0], first, s->rows, at[s->mask_count]);
            s->mask_at[s->mask_count] = at[s->mask_count];
            s->masks[s->mask_count++] = term;
        } else if (term) {
            s->scale = setup->attrs[FUNCTION]->ints[0] == DIV ? 1 / *term : *term;
        }
    }
}

/* A block of one matrix's queries. */
struct task {
    const opd_call *call;
    const struct score_kernels *kernels;
    int64_t matrix, first; /* `first` counts through the rows of all the matrices. */
    struct scores scores;
    ptrdiff_t score_at[MOST_BLOCK];
    float *queries, *room;
};

/* The keys are packed without their scale. One below 1 goes to the queries and one above to the
 * scores, so that nothing on the way is larger than it is in the chain. */
static void multiply_keys(struct task *t)
{
    const opd_call *call = t->call;
    const struct attention *a = call->data;
    const float k_scale = factor_in(call, K_SCALE), *q = call->inputs[Q];
    const bool shrinks = fabsf(k_scale) <= 1;
    ptrdiff_t q_at[MOST_BLOCK];
    list_rows(call->setup->inputs[Q], call->setup->outputs[0], t->first, t->scores.rows, q_at);
    for (int64_t i = 0; a->query_pitch && i < t->scores.rows; i++) {
        t->kernels->scale(t->queries + i * a->query_pitch, q + q_at[i], a->keys.layer.group_in,
                          factor_in(call, Q_SCALE), shrinks ? k_scale : 1);
        q_at[i] = i * a->query_pitch;
    }
    t->scores.early_scale = shrinks ? 1 : k_scale;
    matrix_multiply(&a->keys, matrix_for(&a->keys, call, K, t->matrix),
                    (struct range){0, a->keys.panels.count},
                    (struct product){t->scores.rows, .in = a->query_pitch ? t->queries : q,
                                     .out = t->scores.values, .in_at = q_at, .out_at = t->score_at},
                    t->room);
}

static void multiply_values(const struct task *t, float *out)
{
    const struct attention *a = t->call->data;
    ptrdiff_t out_at[MOST_BLOCK];
    for (int64_t i = 0; i < t->scores.rows; i++)
        out_at[i] = i * a->values.layer.group_out;
    matrix_multiply(&a->values, matrix_for(&a->values, t->call, V, t->matrix),
                    (struct range){0, a->values.panels.count},
                    (struct product){t->scores.rows, .in = t->scores.values, .out = out,
                                     .in_at = t->score_at, .out_at = out_at},
                    t->room);
}

/* Dividing the outputs by softmax's sums is less work than dividing the scores. But the undivided
 * sums of huge values can overflow, so a block with an output that is not finite goes the other
 * way. */
static void run_task(const void *arg, int64_t matrix, void *scratch)
{
    const opd_call *call = arg;
    const struct attention *a = call->data;
    const struct range rows = split_evenly(a->rows, a->blocks, take_digit(&matrix, a->blocks));
    const int64_t count = range_size(rows), keys = a->keys.layer.group_out,
                  width = a->values.layer.group_out;
    struct task t = {call,
                     ISA_PICK(score_kernels, call->setup->backend->isa),
                     matrix,
                     matrix * a->rows + rows.begin,
                     {scratch, count, keys, a->pitch, .scale = 1},
                     .queries = (float *)scratch + a->block * a->pitch};
    float *out = (float *)call->outputs[0] + t.first * width, shares[MOST_BLOCK + 3];
    ptrdiff_t mask_at[MOST_MASKS][MOST_BLOCK];
    t.room = t.queries + a->block * a->query_pitch;
    for (int64_t i = 0; i < count; i++)
        t.score_at[i] = i * a->pitch;
    take_terms(call, t.first, &t.scores, mask_at);
    multiply_keys(&t);
    t.kernels->exponentiate(&t.scores, shares);
    multiply_values(&t, out);
    if (!t.kernels->share_out(out, count, width, width, shares)) {
        t.kernels->share_out(t.scores.values, count, keys, a->pitch, shares);
        multiply_values(&t, out);
    }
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

const opd_kernel chain_kernel = {ATTENTION, .name = "blocks"};
const opd_kernel bf16_chain_kernel = {ATTENTION, .name = "bf16_blocks",
                                      .accuracy = OPD_ACCURACY_BF16};
