/* attention, its gradient, and rotary. */
#include "reference.h"

#include <math.h>
#include <string.h>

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
    return slot < q->call->setup->input_count && q->call->setup->inputs[slot]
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

static bool is_blind(const struct query *q)
{
    bool is = true;
    for (int64_t key = q->first; key < q->end; key++)
        is &= terms_of(q, key) == -INFINITY;
    return is;
}

/* Writes the softmax's numerators, and returns its denominator. */
static double weigh_keys(const struct query *q, double *scores)
{
    double largest = -INFINITY, total = 0;
    for (int64_t key = q->first; key < q->end; key++)
        largest = fmax(largest, scores[key] = score_of(q, key));
    for (int64_t key = q->first; key < q->end; key++)
        total += scores[key] = exp(scores[key] - largest);
    return total;
}

static void attend(const struct query *q, int64_t row)
{
    const opd_attention_params *p = q->call->params;
    double *scores = q->call->scratch;
    const double total = weigh_keys(q, scores);
    const bool is_zero =
        !(p->past + p->keys) || (p->zero_rows == OPD_ZERO_BLIND_ROWS && is_blind(q));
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

/* ---- attention_grad ---- */

/* The scratch: two values for each key, and the sums of one key head's gradients. */
struct head_sums {
    double *weights, *slopes, *keys, *values;
};

static opd_status prepare_grad(opd_setup *setup)
{
    const opd_attention_params *p = setup->params;
    setup->scratch_bytes = (size_t)(p->keys * (2 + p->depth + p->value_depth)) * sizeof(double);
    return OPD_OK;
}

static double read_own(const struct query *q, int slot, int64_t channel)
{
    return read_at(q->call, slot, 4, (int64_t[]){q->batch, q->head, q->number, channel});
}

/* Writes the query's gradient, and adds its share of the others. */
static void differentiate(const struct query *q, struct head_sums s)
{
    const opd_attention_params *p = q->call->params;
    const int64_t end = is_blind(q) ? 0 : q->end;
    const double total = weigh_keys(q, s.weights);
    double mean_slope = 0;
    for (int64_t key = 0; key < end; key++) {
        s.weights[key] /= total;
        s.slopes[key] = 0;
        for (int64_t c = 0; c < p->value_depth; c++) {
            const double gradient = read_own(q, OPD_ATTENTION_OUTPUT_GRAD, c);
            s.slopes[key] += gradient * read_cached(q, OPD_ATTENTION_VALUE, key, c);
            s.values[key * p->value_depth + c] += gradient * s.weights[key];
        }
        mean_slope += s.weights[key] * s.slopes[key];
    }
    const int64_t row = (q->batch * p->heads + q->head) * p->queries + q->number;
    for (int64_t c = 0; c < p->depth; c++) {
        double sum = 0;
        for (int64_t key = 0; key < end; key++) {
            const double of_product = p->scale * s.weights[key] * (s.slopes[key] - mean_slope);
            sum += of_product * read_cached(q, OPD_ATTENTION_KEY, key, c);
            s.keys[key * p->depth + c] += of_product * read_own(q, OPD_ATTENTION_QUERY, c);
        }
        write_element(q->call, row * p->depth + c, sum);
    }
}

static opd_status run_grad(const opd_call *call)
{
    const opd_attention_params *p = call->params;
    const int64_t of_keys = p->keys * p->depth, of_values = p->keys * p->value_depth;
    const int64_t group = p->key_heads ? p->heads / p->key_heads : 0;
    double *room = call->scratch;
    const struct head_sums s = {room, room + p->keys, room + 2 * p->keys,
                                room + 2 * p->keys + of_keys};
    for (int64_t matrix = 0; matrix < p->batch * p->key_heads; matrix++) {
        if (p->keys)
            memset(room, 0, call->setup->scratch_bytes);
        for (int64_t i = 0; i < group * p->queries; i++) {
            const int64_t number = i % p->queries, end = number + p->after + 1;
            differentiate(&(struct query){call, matrix / p->key_heads,
                                          matrix % p->key_heads * group + i / p->queries, number, 0,
                                          end < p->keys ? end : p->keys},
                          s);
        }
        for (int64_t i = 0; i < of_keys; i++)
            write_output(call, OPD_ATTENTION_KEY, matrix * of_keys + i, s.keys[i]);
        for (int64_t i = 0; i < of_values; i++)
            write_output(call, OPD_ATTENTION_VALUE, matrix * of_values + i, s.values[i]);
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
                                       {"attention_grad", FLOATS,
                                        OPD_FEATURE_GROUPS | OPD_FEATURE_MASK | OPD_FEATURE_CAUSAL,
                                        .execute = run_grad, .prepare = prepare_grad},
                                       {"rotary", FLOATS, .execute = run_rotary},
                                       {0}};
