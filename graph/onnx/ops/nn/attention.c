/* Attention, as two products around a softmax. Scores are [batch, heads, queries, keys]. */
#include "../../importer.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };

/* As [batch, heads, sequence, size]. With three axes, the heads are side by side in the last. */
static struct value *by_head(const struct site *s, int input, const char *heads_attr)
{
    struct value *x = s->in[input];
    const struct size *dims = x->shape.dims;
    const int64_t heads = int_attr(s, heads_attr, 0);
    need_rank(x, 3, 4);
    if (x->shape.rank == 4)
        return x;
    if (heads < 1 || pinned(dims[2]) % heads)
        refuse("%s is %" PRId64 ", which does not divide an input of %s", heads_attr, heads,
               shape_text(&x->shape).text);
    return permute(s->g, RESHAPE_TO(s->g, x, dims[0], dims[1], heads, over(dims[2], heads)),
                   (const int[]){0, 2, 1, 3});
}

static struct value *with_past(const struct site *s, int input, int past)
{
    struct value *x = by_head(s, input, "kv_num_heads");
    if (!s->in[past])
        return x;
    need_rank(s->in[past], 4, 4);
    return concat(s->g, (struct value *[]){s->in[past], x}, 2, 2);
}

/* Neighbouring heads of `a` share one of `b`. */
static struct value *grouped_product(struct graph *g, struct value *a, struct value *b)
{
    const struct size *dims = a->shape.dims;
    const int64_t shared = pinned(b->shape.dims[1]);
    if (!shared || pinned(dims[1]) % shared || !is_equal(dims[0], b->shape.dims[0]))
        refuse("the batch and heads of %s do not suit those of %s", shape_text(&a->shape).text,
               shape_text(&b->shape).text);
    struct value *x =
        product(g, RESHAPE_TO(g, a, dims[0], shared, over(dims[1], shared), dims[2], dims[3]),
                with_axis(g, b, 2));
    return RESHAPE_TO(g, x, dims[0], dims[1], dims[2], b->shape.dims[3]);
}

/* `bias` may be NULL. */
static struct value *allow_only(struct graph *g, struct value *allowed, struct value *bias,
                                opd_dtype dtype)
{
    return where(g, allowed, bias ? bias : constant_scalar(g, dtype, 0),
                 constant_scalar(g, dtype, -INFINITY));
}

/* Keys past the end of the mask are shut out. Before opset 24, one column stands for all keys. */
static struct value *bias_of_mask(const struct site *s, const struct shape *scores)
{
    struct graph *g = s->g;
    struct value *mask = s->in[MASK];
    need_rank(mask, 1, 4);
    mask = mask->shape.dtype == OPD_BOOL ? allow_only(g, mask, NULL, scores->dtype)
                                         : cast(g, mask, scores->dtype);
    struct shape rest = mask->shape;
    rest.dims[rest.rank - 1] = minus(scores->dims[3], rest.dims[rest.rank - 1]);
    if (!is_less(0, rest.dims[rest.rank - 1]) ||
        (s->opset < 24 && is_equal(mask->shape.dims[rest.rank - 1], 1)))
        return mask;
    return concat(g, (struct value *[]){mask, filled(g, &rest, -INFINITY)}, 2, rest.rank - 1);
}

/* What is added to the scores, or NULL. The first query stands after the past, or so that the last
 * one stands at the last key that counts. */
static struct value *bias_of(const struct site *s, const struct shape *scores)
{
    struct graph *g = s->g;
    struct value *bias = s->in[MASK] ? bias_of_mask(s, scores) : NULL,
                 *keys = steps_of(g, scores->dims[3], 1);
    struct value *first =
        scalar_of(g, OPD_S64, s->in[PAST_KEY] ? s->in[PAST_KEY]->shape.dims[2] : SIZE(0));
    if (s->in[KEY_COUNTS]) {
        struct value *counts = align_at(g, s->in[KEY_COUNTS], 4, 0);
        bias = allow_only(g, compare(g, "less", keys, counts), bias, scores->dtype);
        first = with_size(g, "sub", counts, scores->dims[2]);
    }
    if (!int_attr(s, "is_causal", 0))
        return bias;
    struct value *queries =
        binary(g, "add", with_axis(g, steps_of(g, scores->dims[2], 1), 1), first);
    return allow_only(g, compare(g, "less_or_equal", keys, queries), bias, scores->dtype);
}

/* A query that may see no key gives zeros. */
static struct value *unless_blind(const struct site *s, struct value *x, struct value *bias)
{
    struct graph *g = s->g;
    if (!bias || (!s->in[MASK] && !s->in[KEY_COUNTS]))
        return x;
    struct value *is_blind =
        compare_scalar(g, "equal", reduce(g, "max", bias, 1U << (bias->shape.rank - 1)), -INFINITY);
    return where(g, is_blind, constant_scalar(g, x->shape.dtype, 0), x);
}

static struct value *attention(struct site *s)
{
    struct graph *g = s->g;
    struct value *query = by_head(s, QUERY, "q_num_heads"), *stages[4];
    s->out[PRESENT_KEY] = with_past(s, KEY, PAST_KEY);
    s->out[PRESENT_VALUE] = with_past(s, VALUE, PAST_VALUE);
    const double scale = float_attr(s, "scale", 1 / sqrt((double)pinned(query->shape.dims[3]))),
                 cap = float_attr(s, "softcap", 0);
    struct value *x = stages[0] =
        grouped_product(g, with_scalar(g, "mul", query, scale), transposed(g, s->out[PRESENT_KEY]));
    x = stages[1] =
        cap > 0 ? with_scalar(g, "mul", activated(g, "tanh", with_scalar(g, "div", x, cap)), cap)
                : x;
    struct value *bias = bias_of(s, &x->shape);
    x = stages[2] = bias ? binary(g, "add", x, bias) : x;
    if (!is_equal_shape(&x->shape, &stages[0]->shape))
        refuse("the mask or the counts of keys do not suit scores of %s",
               shape_text(&stages[0]->shape).text);
    x = node_emit(g, node_of(g, "softmax", x), &x->shape);
    stages[3] = is_wanted(s, SCORES) ? unless_blind(s, x, bias) : x;
    s->out[SCORES] = stages[int_attr(s, "qk_matmul_output_mode", 0) & 3];
    x = unless_blind(
        s, grouped_product(g, cast(g, x, s->in[VALUE]->shape.dtype), s->out[PRESENT_VALUE]), bias);
    const struct size *dims = x->shape.dims;
    return s->in[QUERY]->shape.rank == 4 ? x
                                         : RESHAPE_TO(g, permute(g, x, (const int[]){0, 2, 1, 3}),
                                                      dims[0], dims[2], times(dims[1], dims[3]));
}

const struct importer attention_importers[] = {
    {"Attention", attention, 3, 7,
     .attrs = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap "
              "softmax_precision"},
    {0}};
