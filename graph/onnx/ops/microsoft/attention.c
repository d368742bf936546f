/* com.microsoft's forms of attention, and its rotary embedding. Tensors by head are [batch, heads,
 * sequence, size]. */
#include "../quantized/quantize.h"

#include <inttypes.h>
#include <math.h>
#include <opdock/ops.h>

static int64_t heads_of(const struct site *s, const char *name)
{
    const int64_t heads = int_attr(s, name, 0);
    if (heads < 1 || heads > INT32_MAX)
        refuse("%s is %" PRId64 ", but must be positive", name, heads);
    return heads;
}

static struct value *by_head(struct graph *g, struct value *x, int64_t heads)
{
    need_rank(x, 3, 3);
    const struct size *dims = x->shape.dims;
    if (pinned(dims[2]) % heads)
        refuse("%" PRId64 " heads do not divide an input of %s", heads, shape_text(&x->shape).text);
    return permute(g, RESHAPE_TO(g, x, dims[0], dims[1], heads, over(dims[2], heads)),
                   (const int[]){0, 2, 1, 3});
}

static struct value *heads_joined(struct graph *g, struct value *x)
{
    const struct size *dims = x->shape.dims;
    return RESHAPE_TO(g, permute(g, x, (const int[]){0, 2, 1, 3}), dims[0], dims[2],
                      times(dims[1], dims[3]));
}

/* The query, the key and the value, and the last two's past, which may be NULL. */
enum { Q, K, V };
struct heads {
    struct value *now[3], *past[3];
};

/* The three lie side by side along the last axis, each with that many channels. */
static struct heads split_heads(struct graph *g, struct value *x, const int64_t widths[3],
                                const int64_t heads[3])
{
    struct heads h = {0};
    need_rank(x, 3, 3);
    if (!is_equal(x->shape.dims[2], widths[Q] + widths[K] + widths[V]))
        refuse("a query, key and value of %s do not suit the attributes",
               shape_text(&x->shape).text);
    for (int64_t i = Q, first = 0; i <= V; first += widths[i++])
        h.now[i] = by_head(g, slice(g, x, 2, first, 1, widths[i]), heads[i]);
    return h;
}

static struct value *present(struct graph *g, const struct heads *h, int i)
{
    if (!h->past[i])
        return h->now[i];
    need_rank(h->past[i], 4, 4);
    return concat(g, (struct value *[]){h->past[i], h->now[i]}, 2, 2);
}

/* `window` is how many earlier keys a causal query sees, or -1 for all. */
static struct value *attend(const struct site *s, const struct heads *h, struct value *mask,
                            struct value *bias, bool is_causal, int64_t window)
{
    struct graph *g = s->g;
    if (!h->past[K] != !h->past[V])
        refuse("it needs both the past keys and the past values, or neither");
    struct node *node = node_of(g, "attention", h->now[Q], h->now[K], h->now[V], mask);
    set_input(g, node, OPD_ATTENTION_BIAS, bias);
    if (h->past[K] && !is_surely(h->past[K]->shape.dims[2], 0)) {
        node->inputs[OPD_ATTENTION_PAST_KEY] = h->past[K];
        node->inputs[OPD_ATTENTION_PAST_VALUE] = h->past[V];
    }
    const double scale = float_attr(s, "scale", 0);
    set_float(g, node, "scale",
              scale ? scale : 1 / sqrt(fmax(1, (double)pinned(h->now[Q]->shape.dims[3]))));
    set_float(g, node, "softcap", fmax(float_attr(s, "softcap", 0), 0));
    if (is_causal) {
        set_int(g, node, "left_window", window);
        set_int(g, node, "right_window", 0);
    }
    return heads_joined(g, emit_by_head(g, node, true));
}

/* ---- Attention, QAttention and MultiHeadAttention ---- */

/* A list has each sequence's end, and then perhaps each one's start. Otherwise 0 shuts a key out.
 */
static struct value *padding_mask(const struct site *s, struct value *given,
                                  const struct shape *keys)
{
    struct graph *g = s->g;
    const struct size batch = keys->dims[0];
    if (!given)
        return NULL;
    need_rank(given, 1, 3);
    struct value *is_open = NULL;
    if (given->shape.rank > 1) {
        is_open =
            with_axis(g, compare(g, "less", constant_scalar(g, given->shape.dtype, 0), given), 1);
        is_open = given->shape.rank == 2 ? with_axis(g, is_open, 1) : is_open;
    } else {
        const bool has_starts = !is_equal(given->shape.dims[0], batch);
        if (has_starts && !is_equal(given->shape.dims[0], times(batch, 2)))
            refuse("its mask is %s, but needs one or two numbers for each sequence",
                   shape_text(&given->shape).text);
        struct value *places = steps_of(g, keys->dims[2], 1),
                     *bounds = align_at(g, cast(g, given, OPD_S64), 4, 0);
        is_open = compare(g, "less", places, slice(g, bounds, 0, 0, 1, batch));
        if (has_starts)
            is_open = where(
                g, is_open,
                compare(g, "less_or_equal", slice(g, bounds, 0, batch, 1, batch), places), is_open);
    }
    return where(g, is_open, constant_scalar(g, OPD_F32, 0),
                 constant_scalar(g, OPD_F32, float_attr(s, "mask_filter_value", -10000)));
}

/* Its past and its present have the keys and then the values along a first axis. */
static struct value *on_projection(struct site *s, struct value *projected, struct value *mask,
                                   struct value *past, struct value *bias)
{
    struct graph *g = s->g;
    const struct ints sizes = ints_attr(s, "qkv_hidden_sizes");
    need_rank(projected, 3, 3);
    const int64_t heads = heads_of(s, "num_heads"), third = pinned(projected->shape.dims[2]) / 3;
    if (sizes.count)
        need_count(sizes, "qkv_hidden_sizes", 3);
    for (int i = 0; i < sizes.count; i++)
        if (sizes.at[i] < 1 || sizes.at[i] > INT32_MAX)
            refuse("qkv_hidden_sizes has %" PRId64 ", but must be positive", sizes.at[i]);
    struct heads h =
        split_heads(g, projected, sizes.count ? sizes.at : (int64_t[]){third, third, third},
                    (int64_t[]){heads, heads, heads});
    struct value *both[2];
    if (past && (past->shape.rank != 5 || !is_equal(past->shape.dims[0], 2)))
        refuse("its past is %s, but must be [2, batch, heads, keys, size]",
               shape_text(&past->shape).text);
    for (int i = 0; i < 2; i++) {
        h.past[K + i] =
            past ? reshape(g, slice(g, past, 0, i, 1, 1), 4, past->shape.dims + 1) : NULL;
        both[i] = present(g, &h, K + i);
    }
    if (is_wanted(s, 1))
        s->out[1] =
            concat(g, (struct value *[]){with_axis(g, both[0], 0), with_axis(g, both[1], 0)}, 2, 0);
    return attend(s, &h, padding_mask(s, mask, &both[0]->shape), bias,
                  int_attr(s, "unidirectional", 0), -1);
}

static struct value *attention(struct site *s)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    struct value *x = any_product(s, s->in[INPUT], s->in[WEIGHTS]);
    return on_projection(s, s->in[BIAS] ? binary(s->g, "add", x, s->in[BIAS]) : x, s->in[MASK],
                         s->in[PAST], s->in[SCORE_BIAS]);
}

static struct value *quantized_attention(struct site *s)
{
    enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    struct value *const *in = s->in;
    struct value *x =
        scaled_product(s, (struct operand){in[INPUT], in[INPUT_SCALE], in[INPUT_ZERO]},
                       (struct operand){in[WEIGHTS], in[WEIGHT_SCALE], in[WEIGHT_ZERO]});
    return on_projection(s, binary(s->g, "add", x, in[BIAS]), in[MASK], in[PAST], NULL);
}

/* A key and a value with four axes are by head already, and have had their bias. */
static struct value *multi_head(struct site *s)
{
    enum { BIAS = V + 1, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    struct graph *g = s->g;
    struct heads h = {.past = {NULL, s->in[PAST_KEY], s->in[PAST_VALUE]}};
    struct size first = SIZE(0);
    for (int i = Q; i <= V; i++) {
        struct value *x = s->in[i];
        need_rank(x, 3, i == Q ? 3 : 4);
        const struct size width = x->shape.dims[2];
        if (s->in[BIAS] && x->shape.rank == 3) {
            need_rank(s->in[BIAS], 1, 1);
            if (is_less(s->in[BIAS]->shape.dims[0], plus(first, width)))
                refuse("its bias is %s, which is too short", shape_text(&s->in[BIAS]->shape).text);
            x = binary(g, "add", x, slice(g, s->in[BIAS], 0, first, 1, width));
        }
        first = plus(first, x->shape.rank == 3 ? width : times(x->shape.dims[1], x->shape.dims[3]));
        h.now[i] = x->shape.rank == 3 ? by_head(g, x, heads_of(s, "num_heads")) : x;
        s->out[i] = present(g, &h, i);
    }
    const bool is_causal = int_attr(s, "unidirectional", 0);
    if (is_causal && !is_equal(h.now[Q]->shape.dims[2], h.now[K]->shape.dims[2]))
        decline("it is unidirectional, but its query and its key differ in length");
    return attend(s, &h, padding_mask(s, s->in[MASK], &s->out[K]->shape), s->in[SCORE_BIAS],
                  is_causal, -1);
}

/* ---- RotaryEmbedding ---- */

/* The tables have a row of angles for each position. */
static struct value *turned(struct graph *g, struct value *x, struct value *positions,
                            struct value *const tables[2], bool is_interleaved)
{
    struct node *node = node_of(g, "rotary", x);
    need_rank(positions, 2, 2);
    for (int i = 0; i < 2; i++) {
        if (!tables[i])
            refuse("it needs the tables of cosines and sines");
        need_rank(tables[i], 2, 2);
        node->inputs[1 + i] = with_axis(g, gather(g, tables[i], positions, 0), 1);
    }
    set_int(g, node, "width", 2 * pinned(tables[0]->shape.dims[1]));
    set_int(g, node, "interleaved", is_interleaved);
    return node_emit(g, node, &x->shape);
}

/* One position alone is that of the first token. */
static struct value *rotary(struct site *s)
{
    enum { INPUT, POSITIONS, TABLES };
    struct graph *g = s->g;
    struct value *x = s->in[INPUT], *positions = cast(g, s->in[POSITIONS], OPD_S64);
    need_rank(x, 3, 4);
    need_rank(s->in[TABLES], 2, 2);
    const int64_t given = int_attr(s, "rotary_embedding_dim", 0),
                  pairs = pinned(s->in[TABLES]->shape.dims[1]);
    if (!pairs || given < 0 || given % 2 || given > 2 * pairs)
        refuse("its table is %s, which does not suit rotary_embedding_dim",
               shape_text(&s->in[TABLES]->shape).text);
    struct value *tables[2];
    for (int i = 0; i < 2; i++) {
        if (!is_equal_shape(&s->in[TABLES + i]->shape, &s->in[TABLES]->shape))
            refuse("its tables of cosines and sines differ in shape");
        tables[i] = slice(g, s->in[TABLES + i], 1, 0, 1, given ? given / 2 : pairs);
    }
    if (x->shape.rank == 3)
        x = by_head(g, x,
                    int_attr(s, "num_heads", 0)
                        ? heads_of(s, "num_heads")
                        : pinned(most(over(x->shape.dims[2], 2 * pairs), 1)));
    if (positions->shape.rank < 2)
        positions =
            binary(g, "add", RESHAPE_TO(g, positions, 1, 1), steps_of(g, x->shape.dims[2], 1));
    x = turned(g, x, positions, tables, int_attr(s, "interleaved", 0));
    return s->in[INPUT]->shape.rank == 3 ? heads_joined(g, x) : x;
}

/* ---- GroupQueryAttention. A sequence's past is the start of a cache, which may be longer. ---- */

enum { CACHES = V, LAST_PLACES = 5, TOTAL, TABLES, POSITIONS = TABLES + 2, SCORE_BIAS };

static struct heads grouped_heads(const struct site *s)
{
    const int64_t queries = heads_of(s, "num_heads"), shared = heads_of(s, "kv_num_heads");
    const int64_t heads[] = {queries, shared, shared};
    struct heads h = {0};
    need_rank(s->in[Q], 3, 3);
    const int64_t size = pinned(s->in[Q]->shape.dims[2]) / (queries + 2 * shared);
    if (!s->in[K] != !s->in[V] || !s->in[LAST_PLACES] || !s->in[TOTAL])
        refuse("it lacks its key, its value, seqlens_k or total_sequence_length");
    if (!s->in[K])
        h = split_heads(s->g, s->in[Q], (int64_t[]){queries * size, shared * size, shared * size},
                        heads);
    for (int i = Q; i <= V; i++) {
        h.now[i] = s->in[K] ? by_head(s->g, s->in[i], heads[i]) : h.now[i];
        h.past[i] = i == Q ? NULL : s->in[CACHES + i];
        if (h.past[i])
            need_rank(h.past[i], 4, 4);
    }
    if (!h.past[K] != !h.past[V] ||
        (h.past[K] && !is_equal_shape(&h.past[K]->shape, &h.past[V]->shape)))
        refuse("its past keys and its past values differ in shape");
    return h;
}

/* Some of the batch, whose sequences all have one length of past. */
struct some {
    struct size first, count, past;
    bool is_padded;
};

static struct value *part_of(struct graph *g, struct value *x, struct some some)
{
    if (!x || is_surely(x->shape.dims[0], 1))
        return x;
    if (is_less(x->shape.dims[0], plus(some.first, some.count)))
        refuse("an input is %s, which has too small a batch", shape_text(&x->shape).text);
    return slice(g, x, 0, some.first, 1, some.count);
}

/* Leaves the output and the two presents in `results`. Zeros fill those up to `room`. */
static void attend_some(const struct site *s, struct heads h, struct some some, struct size room,
                        struct value *results[3])
{
    struct graph *g = s->g;
    const struct size length = h.now[Q]->shape.dims[2], keys = plus(some.past, length);
    struct value *bias = s->in[SCORE_BIAS], *positions = s->in[POSITIONS];
    if (is_less(some.past, 0) || is_less(room, keys) ||
        is_less(h.past[K] ? h.past[K]->shape.dims[2] : SIZE(0), some.past))
        refuse("seqlens_k has %" PRId64
               ", which does not suit the lengths of the query, the cache and the total",
               keys.now - 1);
    if (positions)
        need_rank(positions, 2, 2);
    positions = positions ? part_of(g, positions, some)
                          : with_axis(g, with_size(g, "add", steps_of(g, length, 1), some.past), 0);
    for (int i = Q; i <= V; i++) {
        h.now[i] = part_of(g, h.now[i], some);
        h.past[i] = h.past[i] ? slice(g, part_of(g, h.past[i], some), 2, 0, 1, some.past) : NULL;
        if (i != V && int_attr(s, "do_rotary", 0))
            h.now[i] = turned(g, h.now[i], positions, s->in + TABLES,
                              int_attr(s, "rotary_interleaved", 0));
        struct shape rest = h.now[i]->shape;
        rest.dims[2] = minus(room, keys);
        results[i] = present(g, &h, i);
        if (i != Q && !is_equal(room, keys))
            results[i] = concat(g, (struct value *[]){results[i], filled(g, &rest, 0)}, 2, 2);
    }
    if (bias && (bias->shape.rank != 4 || is_less(bias->shape.dims[3], keys)))
        refuse("its attention_bias is %s, but needs four axes and every key",
               shape_text(&bias->shape).text);
    const int64_t window = int_attr(s, "local_window_size", -1);
    struct value *ends =
        some.is_padded ? with_scalar(g, "add", flattened(g, s->in[LAST_PLACES]), 1) : NULL;
    results[Q] = attend(s, &h, padding_mask(s, ends, &h.now[K]->shape),
                        bias ? slice(g, part_of(g, bias, some), 3, 0, 1, keys) : NULL, true,
                        window > 0 ? window - 1 : -1);
}

/* A first prompt has no past, whatever seqlens_k says: that counts its tokens without the padding.
 */
static struct value *group_query(struct site *s)
{
    struct graph *g = s->g;
    const struct heads h = grouped_heads(s);
    const struct size batch = h.now[Q]->shape.dims[0], length = h.now[Q]->shape.dims[2],
                      total = size_of(s, TOTAL, 0);
    const struct size room =
        h.past[K] && is_less(total, h.past[K]->shape.dims[2]) ? h.past[K]->shape.dims[2] : total;
    const struct size_list lasts = sizes_of(s, LAST_PLACES, NULL);
    if (!is_equal(batch, lasts.count) || !lasts.count)
        refuse("seqlens_k has %" PRId64 " values, but needs one for each sequence", lasts.count);
    const bool is_prompt = is_equal(total, length);
    bool are_alike = true, is_padded = false;
    for (int64_t i = 0; i < lasts.count && is_prompt && !is_padded; i++)
        is_padded = is_less(plus(lasts.at[i], 1), length);

    for (int64_t i = 1; i < lasts.count && are_alike && !is_prompt; i++)
        are_alike = is_equal(lasts.at[i], lasts.at[0]);
    const int parts = are_alike ? 1 : (int)lasts.count;
    struct value **pieces = NEW(g->scope, struct value *, 3L * parts);
    for (int i = 0; i < parts; i++) {
        struct size past = is_prompt ? SIZE(0) : minus(plus(lasts.at[i], 1), length);
        /* The cache's own size is what lets its copy be left out. */
        past =
            h.past[K] && is_equal(past, h.past[K]->shape.dims[2]) ? h.past[K]->shape.dims[2] : past;
        struct value *results[3];
        attend_some(s, h, (struct some){SIZE(i), are_alike ? batch : SIZE(1), past, is_padded},
                    room, results);
        for (int j = Q; j <= V; j++)
            pieces[j * parts + i] = results[j];
    }
    for (ptrdiff_t j = Q; j <= V; j++)
        s->out[j] = concat(g, pieces + j * parts, parts, 0);
    return s->out[Q];
}

#define SHARED "num_heads scale mask_filter_value unidirectional"
#define PLAIN " do_rotary=0 past_present_share_buffer=0"

const struct importer fused_attention_importers[] = {
    {"Attention", attention, 2, 7, SHARED PLAIN " qkv_hidden_sizes rotary_embedding_dim",
     .lacked_inputs = FROM_INPUT(6)},
    {"QAttention", quantized_attention, 5, 9, .attrs = SHARED PLAIN},
    {"MultiHeadAttention", multi_head, 3, 10, SHARED, .lacked_inputs = FROM_INPUT(8),
     .lacked_outputs = 1 << 3},
    {"GroupQueryAttention", group_query, 1, 17,
     "num_heads kv_num_heads scale softcap local_window_size do_rotary rotary_interleaved causal=1 "
     "smooth_softmax=0|-1 qk_output=0 k_quant_type=NONE v_quant_type=NONE kv_cache_bit_width "
     "sliding_window_cache=0 qk_norm_epsilon q_norm_epsilon k_norm_epsilon",
     .fixed_inputs = PAIR(LAST_PLACES), .lacked_inputs = FROM_INPUT(SCORE_BIAS + 1),
     .lacked_outputs = 1 << 3},
    {"RotaryEmbedding", rotary, 4, 4,
     .attrs = "interleaved=0|1 num_heads rotary_embedding_dim is_packed_batching=0 scale"},
    {0}};
