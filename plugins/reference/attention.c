/* attention and rotary. */
#include "reference.h"

#include <math.h>

/* The element of an input at a place among `rank` axes, to which it broadcasts. */
static double read_at(const opd_call *call, int slot, int rank, const int64_t *place)
{
    const opd_desc *desc = call->setup->inputs[slot];
    int64_t offset = 0;
    for (int i = 0; i < desc->rank; i++)
        offset += desc->dims[i] > 1 ? place[rank - desc->rank + i] * desc->strides[i] : 0;
    return element_load(desc->dtype, call->inputs[slot], offset);
}

/* ---- attention ---- */

struct query {
    const opd_call *call;
    int64_t batch, head, number;
    int64_t first, end; /* The keys in its window. */
};

/* `slot` is that of the new keys or values. */
static double read_cached(const struct query *q, int slot, int64_t key, int64_t channel)
{
    const opd_attention_params *p = q->call->params;
    const bool is_past = key < p->past;
    return read_at(q->call, is_past ? slot + OPD_ATTENTION_PAST_KEY - OPD_ATTENTION_KEY : slot, 4,
                   (int64_t[]){q->batch, q->head / (p->heads / p->key_heads),
                               is_past ? key : key - p->past, channel});
}

static double read_term(const struct query *q, int slot, int64_t key)
{
    return q->call->setup->inputs[slot]
               ? read_at(q->call, slot, 4, (int64_t[]){q->batch, q->head, q->number, key})
               : 0;
}

/* What the bias and the mask add to a score. */
static double terms_of(const struct query *q, int64_t key)
{
    const opd_desc *mask = q->call->setup->inputs[OPD_ATTENTION_MASK];
    double term = read_term(q, OPD_ATTENTION_MASK, key);
    if (mask && mask->dtype == OPD_BOOL)
        term = term != 0 ? 0 : ((const opd_attention_params *)q->call->params)->fill;
    return term + read_term(q, OPD_ATTENTION_BIAS, key);
}

static double score_of(const struct query *q, int64_t key)
{
    const opd_attention_params *p = q->call->params;
    if (q->call->setup->features & OPD_FEATURE_FILL && read_term(q, OPD_ATTENTION_MASK, key) == 0)
        return terms_of(q, key);
    double score = 0;
    for (int64_t c = 0; c < p->depth; c++)
        score +=
            read_at(q->call, OPD_ATTENTION_QUERY, 4, (int64_t[]){q->batch, q->head, q->number, c}) *
            read_cached(q, OPD_ATTENTION_KEY, key, c);
    score *= p->scale;
    return (p->softcap > 0 ? p->softcap * tanh(score / p->softcap) : score) + terms_of(q, key);
}

static void attend(const struct query *q, int64_t row)
{
    const opd_attention_params *p = q->call->params;
    double *scores = q->call->scratch, largest = -INFINITY, total = 0;
    bool is_blind = true;
    for (int64_t key = q->first; key < q->end; key++) {
        scores[key] = score_of(q, key);
        largest = fmax(largest, scores[key]);
        is_blind &= terms_of(q, key) == -INFINITY;
    }
    for (int64_t key = q->first; key < q->end; key++)
        total += scores[key] = exp(scores[key] - largest);
    const bool is_zero = !(p->past + p->keys) || (is_blind && p->zero_rows == OPD_ZERO_BLIND_ROWS);
    for (int64_t c = 0; c < p->value_depth; c++) {
        double sum = total > 0 || p->zero_rows == OPD_ZERO_NAN_ROWS ? 0 : NAN;
        for (int64_t key = q->first; key < q->end; key++)
            sum +=
                (total > 0 ? scores[key] / total : 0) * read_cached(q, OPD_ATTENTION_VALUE, key, c);
        write_element(q->call, row * p->value_depth + c, is_zero ? 0 : sum);
    }
}

static opd_status prepare_attention(opd_setup *setup)
{
    const opd_attention_params *p = setup->params;
    setup->scratch_bytes = (size_t)(p->past + p->keys) * sizeof(double);
    return OPD_OK;
}

static opd_status run_attention(const opd_call *call)
{
    const opd_attention_params *p = call->params;
    for (int64_t row = 0; row < p->batch * p->heads * p->queries; row++) {
        int64_t place[3] = {row};
        for (int axis = 2; axis > 0; axis--)
            place[axis] = take_digit(place, call->setup->outputs[0]->dims[axis]);
        const int64_t position = p->past + place[p->query_axis], end = position + p->after + 1;
        attend(&(struct query){call, place[0], place[p->head_axis], place[p->query_axis],
                               position > p->before ? position - p->before : 0,
                               end < p->past + p->keys ? end : p->past + p->keys},
               row);
    }
    return OPD_OK;
}

/* ---- rotary ---- */

/* The cosine or sine for element `index` of the input, which is in pair number `pair`. */
static double read_angle(const opd_call *call, int slot, int64_t index, int64_t pair)
{
    const opd_desc *input = call->setup->inputs[OPD_ROTARY_INPUT];
    int64_t place[OPD_MAX_RANK] = {0};
    for (int axis = input->rank - 1; axis >= 0; axis--)
        place[axis] = take_digit(&index, input->dims[axis]);
    if (((const opd_rotary_params *)call->params)->by_pair)
        place[input->rank - 1] = pair;
    return read_at(call, slot, input->rank, place);
}

static opd_status run_rotary(const opd_call *call)
{
    const opd_rotary_params *p = call->params;
    for (int64_t start = 0; start < p->rows * p->length; start += p->length) {
        for (int64_t n = 0; n < p->width / 2; n++) {
            const int64_t i = start + (p->interleaved ? 2 * n : n);
            const int64_t j = i + (p->interleaved ? 1 : p->width / 2);
            const double x = read_element(call, 0, i), y = read_element(call, 0, j);
            write_element(call, i,
                          x * read_angle(call, OPD_ROTARY_COS, i, n) -
                              y * read_angle(call, OPD_ROTARY_SIN, i, n));
            write_element(call, j,
                          y * read_angle(call, OPD_ROTARY_COS, j, n) +
                              x * read_angle(call, OPD_ROTARY_SIN, j, n));
        }
        for (int64_t i = start + p->width; i < start + p->length; i++)
            copy_element(call, 0, i, i);
    }
    return OPD_OK;
}

const struct entry attention_list[] = {{"attention", FLOATS, OPD_FEATURE_ANY_ATTENTION,
                                        .execute = run_attention, .prepare = prepare_attention},
                                       {"rotary", FLOATS, .execute = run_rotary},
                                       {0}};
