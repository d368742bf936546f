/* Attention as exporters spell it out. It is matched from its last product backward, and nothing
 * else may read what lies between the two products:
 *
 *     scores = query key^T, times or over any factors
 *     scores = cap * tanh(scores)                        if it is capped
 *     scores = scores + term, or where(mask, scores, fill)      up to two of these
 *     weights = softmax(scores), and perhaps where(isnan(weights), 0, weights)
 *     output = weights value
 *
 * attention_inputs.c then takes in what leads up to the operands. */
#include "passes.h"

#include <math.h>
#include <string.h>

enum { MOST_STEPS = 16, MOST_TERMS = 2 };

/* An operand that broadcasts to the scores, which have this shape where it meets them. */
struct term {
    struct value *value;
    const struct shape *scores;
};

/* A match in progress. To try one reading, it is copied whole. */
struct match {
    int step_count, term_count;
    const struct node *steps[MOST_STEPS];
    const struct node *product; /* The first. */
    bool is_scaled;             /* From here back, nothing may be added. */
    double scale, cap;
    struct term terms[MOST_TERMS];
    /* At most one factor that is no plain number, and the function that applies it. */
    struct term factor;
    const char *function;
    /* A `where` that keeps the scores if `mask` is `keeps`. `later_terms` are added after it. */
    struct term mask;
    bool keeps;
    double fill;
    int later_terms;
    /* The last shape of four axes that the scores have, if any. */
    const struct shape *frame;
    bool zeroes_nans;
};

/* ---- Matching ---- */

static bool add_step(struct match *m, const struct node *node)
{
    if (!node || m->step_count == MOST_STEPS)
        return false;
    m->steps[m->step_count++] = node;
    return true;
}

static bool add_term(struct match *m, struct value *value, const struct shape *scores)
{
    if (!value)
        return true;
    if (m->is_scaled || m->term_count + (m->mask.value != NULL) == MOST_TERMS)
        return false;
    m->terms[m->term_count++] = (struct term){value, scores};
    return true;
}

static bool add_factor(struct match *m, struct value *value, const struct node *node)
{
    const bool divides = node_is(node, "binary", "div");
    const double number = is_number(value) ? constant_float(value, 0) : NAN;
    m->is_scaled |= number != 1;
    if (is_number(value)) {
        m->scale = divides ? m->scale / number : m->scale * number;
        return isnormal((float)m->scale);
    }
    if (m->factor.value || !is_surely(value->shape.dims[value->shape.rank - 1], 1))
        return false;
    m->factor = (struct term){value, &node->outputs[0]->shape};
    m->function = divides ? "div" : "mul";
    return true;
}

/* The factors so far are those after the tanh, which is that of the operator's scores over cap. */
static bool add_activation(struct match *m, const struct node *node)
{
    if (!node_attr(node, "activation"))
        return true;
    if (!has_text(node, "activation", "tanh") || m->cap > 0 || m->factor.value || m->scale < 0)
        return false;
    m->cap = m->scale;
    return m->is_scaled = true;
}

static bool trace(struct match *m, const struct value *scores, const struct node *reader);

static bool trace_binary(struct match *m, const struct node *node)
{
    const struct shape *shape = &node->outputs[0]->shape;
    const bool adds = node_is(node, "binary", "add"),
               commutes = adds || node_is(node, "binary", "mul");
    if (!(commutes || node_is(node, "binary", "div")) ||
        !add_term(m, node->inputs[OPD_BINARY_BIAS], shape))
        return false;
    const struct match before = *m;
    for (int i = 0; i <= commutes; i++, *m = before)
        if ((adds ? add_term(m, node->inputs[1 - i], shape)
                  : add_factor(m, node->inputs[1 - i], node)) &&
            trace(m, node->inputs[i], node))
            return true;
    return false;
}

static bool trace_where(struct match *m, const struct node *node)
{
    const bool keeps = is_number(node->inputs[OPD_WHERE_NO]);
    const struct value *fill = node->inputs[keeps ? OPD_WHERE_NO : OPD_WHERE_YES];
    if (!is_number(fill) || m->is_scaled || m->mask.value || m->term_count == MOST_TERMS)
        return false;
    m->mask = (struct term){node->inputs[OPD_WHERE_CONDITION], &node->outputs[0]->shape};
    m->keeps = keeps;
    m->fill = constant_float(fill, 0);
    m->later_terms = m->term_count;
    return !isnan(m->fill) && trace(m, node->inputs[keeps ? OPD_WHERE_YES : OPD_WHERE_NO], node);
}

static bool is_float_product(const struct node *node)
{
    return node_is(node, "matmul", NULL) && node->inputs[0]->shape.dtype == OPD_F32 &&
           node->outputs[0]->shape.dtype == OPD_F32;
}

/* Whether broadcasting `from` to `to` may leave it as it is. An open size may turn out to be 1. */
static bool may_stay(const struct shape *from, const struct shape *to)
{
    bool may = from->rank == to->rank;
    for (int i = 0; may && i < from->rank; i++)
        may = is_surely(from->dims[i], to->dims[i]) || !is_fixed(to->dims[i]);
    return may;
}

/* The node that makes the scores that `reader` takes. NULL if it surely broadcasts them. */
static const struct node *source_for(struct match *m, const struct value *x,
                                     const struct node *reader)
{
    const bool fits = reader->kind == RESHAPE ? keeps_matrices(reader)
                                              : may_stay(&x->shape, &reader->outputs[0]->shape);
    if (!m->frame && x->shape.rank == 4)
        m->frame = &x->shape;
    return fits && add_step(m, sole_source(x)) ? x->producer : NULL;
}

static bool trace(struct match *m, const struct value *scores, const struct node *reader)
{
    const struct node *node = source_for(m, scores, reader);
    if (!node || node->foreign || !add_activation(m, node))
        return false;
    if (node->kind == RESHAPE || node_is(node, "activation", NULL))
        return trace(m, node->inputs[0], node);
    if (node_is(node, "where", NULL))
        return trace_where(m, node);
    if (!is_float_product(node))
        return trace_binary(m, node);
    m->product = node;
    return add_term(m, node->inputs[OPD_MATMUL_BIAS], &scores->shape) &&
           add_term(m, node->inputs[OPD_MATMUL_RESIDUAL], &scores->shape);
}

/* x, if `node` is where(isnan(x), 0, x) and nothing else reads x. Otherwise NULL. */
static const struct value *with_nans(const struct node *node)
{
    if (!node || !node_is(node, "where", NULL) || !is_number_of(node->inputs[OPD_WHERE_YES], 0))
        return NULL;
    const struct value *x = node->inputs[OPD_WHERE_NO];
    const struct node *test = sole_source(node->inputs[OPD_WHERE_CONDITION]);
    return node_is(test, "compare", "unequal") && test->inputs[0] == x && test->inputs[1] == x &&
                   x->readers == 3 && is_surely_shape(&x->shape, &node->outputs[0]->shape)
               ? x
               : NULL;
}

static bool trace_weights(struct match *m, const struct value *weights)
{
    const struct node *node = sole_source(weights);
    while (node && node->kind == RESHAPE && keeps_matrices(node) && add_step(m, node))
        node = sole_source(node->inputs[0]);
    m->zeroes_nans = with_nans(node) && add_step(m, node);
    node = m->zeroes_nans ? with_nans(node)->producer : node;
    if (!node_is(node, "softmax", NULL) || !add_step(m, node))
        return false;
    const struct attr *axis = node_attr(node, "axis");
    return (!axis || axis->ints[0] == node->outputs[0]->shape.rank - 1) &&
           trace(m, node->inputs[0], node);
}

/* This asks questions, so it waits until all else has matched. */
static bool broadcasts_scores(const struct match *m)
{
    for (int i = 1; i < m->step_count; i++)
        if (m->steps[i - 1]->kind != RESHAPE &&
            !is_equal_shape(&m->steps[i - 1]->outputs[0]->shape, &m->steps[i]->outputs[0]->shape))
            return true;
    return false;
}

/* ---- Four axes ---- */

struct frame {
    struct size batch, heads;
};

static struct frame frame_of(const struct shape *scores)
{
    const int head_axis = scores->rank - 3;
    return scores->rank > 2 ? (struct frame){span(scores, 0, head_axis), scores->dims[head_axis]}
                            : (struct frame){SIZE(1), SIZE(1)};
}

static bool has_ones(const struct shape *shape, int begin, int end)
{
    return is_surely(span(shape, begin, end), 1);
}

/* `x` has matrices, whose leading axes broadcast to those of `scores`. This makes those axes the
 * frame's two. With `may_broadcast`, either stays 1 if it can. */
static struct value *framed(struct graph *g, struct value *x, const struct shape *scores,
                            struct frame frame, bool may_broadcast)
{
    const int leading = scores->rank - 2;
    x = align_at(g, x, scores->rank, scores->rank - x->shape.rank);
    int split = leading;
    while (split >= 0 && !is_surely(span(scores, split, leading), frame.heads))
        split--;
    const bool lacks_batch = may_broadcast && has_ones(&x->shape, 0, split < 0 ? leading : split),
               lacks_heads = may_broadcast && has_ones(&x->shape, split < 0 ? 0 : split, leading);
    struct shape whole = x->shape;
    for (int i = 0; i < leading; i++)
        if (!(i < split ? lacks_batch : lacks_heads))
            whole.dims[i] = scores->dims[i];
    return RESHAPE_TO(g, expand(g, x, &whole), lacks_batch ? SIZE(1) : frame.batch,
                      lacks_heads ? SIZE(1) : frame.heads, whole.dims[leading],
                      whole.dims[leading + 1]);
}

static struct value *framed_term(struct graph *g, struct term term, struct frame frame)
{
    return term.value ? framed(g, term.value, term.scores, frame, true) : NULL;
}

/* ---- Replacing ---- */

/* The operator adds its bias to the fill too, so a term that was added before that becomes 0
 * there. */
static void set_terms(struct graph *g, struct node *node, const struct match *m, struct frame frame)
{
    struct value *bias = framed_term(g, m->terms[m->mask.value ? 0 : 1], frame);
    struct value *mask = framed_term(g, m->mask.value ? m->mask : m->terms[0], frame);
    if (m->mask.value) {
        mask = m->keeps ? mask : compare_scalar(g, "equal", mask, 0);
        if (m->term_count > m->later_terms)
            bias = where(g, mask, bias, constant_scalar(g, OPD_F32, 0));
        set_float(g, node, "fill", m->fill);
    }
    set_input(g, node, OPD_ATTENTION_BIAS, bias);
    set_input(g, node, OPD_ATTENTION_MASK, mask);
}

/* The result is [batch, heads, queries, depth]. Unless its first two axes are to be merged, it is a
 * view with a query's heads side by side, as the next layer will want them. */
static struct value *emit_attention(struct graph *g, const struct match *m, struct term value)
{
    const struct shape *scores = &m->product->outputs[0]->shape;
    const struct frame frame = frame_of(m->frame ? m->frame : scores);
    struct value *query = framed(g, m->product->inputs[0], scores, frame, false);
    if (m->factor.value)
        query = binary(g, m->function, query, framed_term(g, m->factor, frame));
    struct node *node =
        node_of(g, "attention", query,
                transposed(g, framed(g, m->product->inputs[1], scores, frame, false)),
                framed(g, value.value, value.scores, frame, false));
    set_terms(g, node, m, frame);
    set_float(g, node, "scale", m->scale);
    set_float(g, node, "softcap", m->cap);
    set_text(g, node, "zero_rows", m->zeroes_nans ? "nan" : "none");
    for (int i = 0; i < m->step_count; i++) {
        prepend_sources(g, node, m->steps[i]->sources);
        node->keeps_f32 |= precision_of(g, m->steps[i]) == OPD_F32;
        node->remark = node->remark ? node->remark : m->steps[i]->remark;
    }
    return emit_by_head(g, node, value.scores->rank > 3 || is_surely(frame.batch, 1));
}

/* The backend whose kernel for `op` comes first, in the caller's list or else in the ini file. */
static const char *first_backend(const struct graph *g, const opd_op_info *op)
{
    const char *first = NULL;
    for (const opd_kernel_info *const *at = op->kernels; *at; at++) {
        const char *listed = g->backends ? strstr(g->backends, (*at)->backend) : "";
        if (listed && (*at)->dtypes & OPD_DTYPE_BIT(OPD_F32) &&
            (*at)->accuracy != OPD_ACCURACY_BF16 &&
            (!first || (g->backends && listed < strstr(g->backends, first))))
            first = (*at)->backend;
    }
    return first ? first : "";
}

static bool has_kernel(const opd_op_info *op, const char *backend)
{
    for (const opd_kernel_info *const *at = op->kernels; *at; at++)
        if (strcmp((*at)->backend, backend) == 0)
            return true;
    return false;
}

/* The products stay with the backend that the user has chosen for them, unless one that has only
 * attention comes before that. Very deep ones are better off as products anyway. */
static bool is_wanted(const struct graph *g, const struct match *m, const struct value *value)
{
    enum { DEEPEST = 8192 };
    const opd_op_info *matmul = op_of(g->scope->context, m->product),
                      *attention = op_of(g->scope->context, &(struct node){.op = "attention"});
    const char *chosen = first_backend(g, matmul), *own = first_backend(g, attention);
    const struct shape *query = &m->product->inputs[0]->shape;
    return has_kernel(attention, chosen) &&
           (strcmp(own, chosen) == 0 || !has_kernel(matmul, own)) &&
           !is_less(DEEPEST,
                    most(query->dims[query->rank - 1], value->shape.dims[value->shape.rank - 1]));
}

/* Convolutional networks have the product the other way round: value^T weights^T. */
void recognize_attention(struct graph *g, struct node *node)
{
    if (!is_float_product(node) || !is_linear(node) || node->inputs[OPD_MATMUL_BIAS])
        return;
    const struct node *turn = sole_source(node->inputs[1]);
    const bool is_turned =
        is_transposition(turn) && node_is(sole_source(turn->inputs[0]), "softmax", NULL);
    const struct value *weights = is_turned ? turn->inputs[0] : node->inputs[0];
    struct shape result = node->outputs[0]->shape, leading = result;
    struct match m = {.scale = 1};
    for (int i = result.rank - 2; i < result.rank && weights->shape.rank == result.rank; i++)
        leading.dims[i] = weights->shape.dims[i];
    if (!is_surely_shape(&leading, &weights->shape) || !trace_weights(&m, weights))
        return;
    struct value *value = is_turned ? transposed(g, node->inputs[0]) : node->inputs[1];
    if (!is_wanted(g, &m, value) || broadcasts_scores(&m))
        return;
    result.dims[result.rank - 2] = weights->shape.dims[result.rank - 2];
    result.dims[result.rank - 1] = value->shape.dims[value->shape.rank - 1];
    struct value *output = emit_attention(g, &m, (struct term){value, &result});
    node->inputs[0] = is_turned ? transposed(g, output) : output;
    node->kind = RESHAPE;
    node->input_count = 1;
    node->attrs = NULL;
    node->op = NULL;
}
