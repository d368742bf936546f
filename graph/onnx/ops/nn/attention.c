/* Attention and RotaryEmbedding. Scores are [batch, heads, queries, keys]. If the model reads them,
 * or is in f64, attention is spelled out as two products around a softmax. */
#include "../../importer.h"

#include <inttypes.h>
#include <math.h>
#include <opdock/ops.h>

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

/* The reverse, if the first input has three axes. */
static struct value *like_first_input(const struct site *s, struct value *x)
{
    const struct size *dims = x->shape.dims;
    return s->in[0]->shape.rank == 4 ? x
                                     : RESHAPE_TO(s->g, permute(s->g, x, (const int[]){0, 2, 1, 3}),
                                                  dims[0], dims[2], times(dims[1], dims[3]));
}

static struct value *with_past(const struct site *s, int past, struct value *x)
{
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

/* It stays bool if it is. Keys past its end are shut out, but before opset 24 one column stands for
 * all keys. */
static struct value *whole_mask(const struct site *s, const struct shape *scores)
{
    struct graph *g = s->g;
    struct value *mask = s->in[MASK];
    if (!mask)
        return NULL;
    need_rank(mask, 1, 4);
    const bool is_bool = mask->shape.dtype == OPD_BOOL;
    mask = is_bool ? mask : cast(g, mask, scores->dtype);
    struct shape rest = mask->shape;
    rest.dims[rest.rank - 1] = minus(scores->dims[3], rest.dims[rest.rank - 1]);
    if (!is_less(0, rest.dims[rest.rank - 1]) ||
        (s->opset < 24 && is_equal(mask->shape.dims[rest.rank - 1], 1)))
        return mask;
    return concat(g, (struct value *[]){mask, filled(g, &rest, is_bool ? 0 : -INFINITY)}, 2,
                  rest.rank - 1);
}

/* How many keys a query sees on one side of its own position, or -1 for all. */
static int64_t window_of(const struct site *s, bool is_right)
{
    const char *name = is_right ? "right_window_size" : "left_window_size";
    const int64_t size = int_attr(s, name, -1);
    if (size < -1)
        refuse("%s is %" PRId64 ", but must be -1 or more", name, size);
    return is_right && int_attr(s, "is_causal", 0) ? 0 : size > OPD_MAX_ELEMENTS ? -1 : size;
}

/* What is added to the scores, or NULL. The first query stands after the past, or so that the last
 * one stands at the last key that counts. */
static struct value *bias_of(const struct site *s, const struct shape *scores)
{
    struct graph *g = s->g;
    struct value *bias = whole_mask(s, scores), *keys = steps_of(g, scores->dims[3], 1);
    if (bias && bias->shape.dtype == OPD_BOOL)
        bias = allow_only(g, bias, NULL, scores->dtype);
    struct value *first =
        scalar_of(g, OPD_S64, s->in[PAST_KEY] ? s->in[PAST_KEY]->shape.dims[2] : SIZE(0));
    if (s->in[KEY_COUNTS]) {
        struct value *counts = align_at(g, s->in[KEY_COUNTS], 4, 0);
        bias = allow_only(g, compare(g, "less", keys, counts), bias, scores->dtype);
        first = with_size(g, "sub", counts, scores->dims[2]);
    }
    for (int is_right = 0; is_right < 2; is_right++) {
        const double size = (double)window_of(s, is_right);
        if (size < 0)
            continue;
        struct value *edge = binary(g, "add", with_axis(g, steps_of(g, scores->dims[2], 1), 1),
                                    with_scalar(g, "add", first, is_right ? size : -size));
        bias = allow_only(
            g, compare(g, "less_or_equal", is_right ? keys : edge, is_right ? edge : keys), bias,
            scores->dtype);
    }
    return bias;
}

/* A query that may see no key gives zeros. */
static struct value *unless_blind(const struct site *s, struct value *x, struct value *bias)
{
    struct graph *g = s->g;
    if (!bias || (!s->in[MASK] && !s->in[KEY_COUNTS] && window_of(s, false) < 0))
        return x;
    struct value *is_blind =
        compare_scalar(g, "equal", reduce(g, "max", bias, 1U << (bias->shape.rank - 1)), -INFINITY);
    return where(g, is_blind, constant_scalar(g, x->shape.dtype, 0), x);
}

static struct value *spelled_out(struct site *s, struct value *query, double scale, double cap)
{
    struct graph *g = s->g;
    struct value *stages[4];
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
    stages[3] = unless_blind(s, x, bias);
    s->out[SCORES] = stages[int_attr(s, "qk_matmul_output_mode", 0) & 3];
    return unless_blind(
        s, grouped_product(g, cast(g, x, s->in[VALUE]->shape.dtype), s->out[PRESENT_VALUE]), bias);
}

/* With counts of keys, each sequence has a position of its own, so the window joins the mask. A
 * past that the concatenation has left out is empty, and may have any batch size. */
static void set_context(const struct site *s, struct node *node)
{
    struct graph *g = s->g;
    struct shape scores = node->inputs[OPD_ATTENTION_QUERY]->shape;
    scores.dims[3] = s->out[PRESENT_KEY]->shape.dims[2];
    set_input(g, node, OPD_ATTENTION_BIAS, NULL);
    node->inputs[OPD_ATTENTION_MASK] =
        s->in[KEY_COUNTS] ? bias_of(s, &scores) : whole_mask(s, &scores);
    if (s->out[PRESENT_KEY] != node->inputs[OPD_ATTENTION_KEY])
        node->inputs[OPD_ATTENTION_PAST_KEY] = s->in[PAST_KEY];
    if (s->out[PRESENT_VALUE] != node->inputs[OPD_ATTENTION_VALUE])
        node->inputs[OPD_ATTENTION_PAST_VALUE] = s->in[PAST_VALUE];
    if (!s->in[KEY_COUNTS] && (window_of(s, false) >= 0 || window_of(s, true) >= 0)) {
        set_int(g, node, "left_window", window_of(s, false));
        set_int(g, node, "right_window", window_of(s, true));
    }
}

static struct value *attention(struct site *s)
{
    struct value *query = by_head(s, QUERY, "q_num_heads"), *key = by_head(s, KEY, "kv_num_heads"),
                 *value = by_head(s, VALUE, "kv_num_heads");
    s->out[PRESENT_KEY] = with_past(s, PAST_KEY, key);
    s->out[PRESENT_VALUE] = with_past(s, PAST_VALUE, value);
    const double depth = (double)pinned(query->shape.dims[3]);
    const double scale = float_attr(s, "scale", 1 / sqrt(fmax(depth, 1))),
                 cap = fmax(float_attr(s, "softcap", 0), 0);
    if (is_wanted(s, SCORES) || query->shape.dtype != OPD_F32 || value->shape.dtype != OPD_F32)
        return like_first_input(s, spelled_out(s, query, scale, cap));
    struct node *node = node_of(s->g, "attention", query, key, value);
    set_context(s, node);
    set_float(s->g, node, "scale", scale);
    set_float(s->g, node, "softcap", cap);
    return like_first_input(s, emit_by_head(s->g, node, true));
}

/* As [batch, 1, sequence, pairs]. */
static struct value *angles_of(const struct site *s, int input, struct size width)
{
    enum { POSITIONS = 3 };
    struct value *table = s->in[input], *positions = s->in[POSITIONS];
    need_rank(table, positions ? 2 : 3, positions ? 2 : 3);
    if (positions)
        need_rank(positions, 2, 2);
    if (!is_equal(times(table->shape.dims[table->shape.rank - 1], 2), width))
        refuse("its input '%s' is %s, but needs a value for each pair that turns",
               input_name(s, input), shape_text(&table->shape).text);
    return with_axis(s->g, positions ? gather(s->g, table, positions, 0) : table, 1);
}

static struct value *rotary(struct site *s)
{
    struct value *x = by_head(s, 0, "num_heads");
    const int64_t given = int_attr(s, "rotary_embedding_dim", 0);
    const struct size width = given ? SIZE(given) : x->shape.dims[3];
    struct node *node = node_of(s->g, "rotary", x, angles_of(s, 1, width), angles_of(s, 2, width));
    set_int(s->g, node, "width", given);
    set_int(s->g, node, "interleaved", int_attr(s, "interleaved", 0));
    return like_first_input(s, node_emit(s->g, node, &x->shape));
}

const struct importer attention_importers[] = {
    {"Attention", attention, 3, 7,
     .attrs = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap "
              "softmax_precision left_window_size right_window_size"},
    {"RotaryEmbedding", rotary, 3, 4, .attrs = "interleaved=0|1 num_heads rotary_embedding_dim"},
    {0}};
