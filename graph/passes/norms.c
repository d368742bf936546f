/* Layer and RMS normalization as exporters spell them out, and LogSoftmax as ONNX's own function
 * does:
 *
 *     d = x - mean(x),  d / sqrt(mean(d^2) + epsilon)
 *     d = x,            the same, or d * (1 / sqrt(mean(d^2) + epsilon))
 *     d = x - max(x),   d - log(sum(exp(d)))
 */
#include "passes.h"

static const struct node *binary_for(const struct value *value, const char *function)
{
    return value && is_bare_binary(value->producer, function) ? value->producer : NULL;
}

/* x, if `mean` is its mean over the last axis, which `reduce` makes a pool over [1, rows, 1, that].
 * Otherwise NULL. */
static struct value *averaged(struct value *mean, const struct shape *shape)
{
    struct shape kept = *shape;
    kept.dims[kept.rank - 1] = SIZE(1);
    const struct node *pool = without_reshapes(mean)->producer;
    if (!is_surely_shape(&mean->shape, &kept) || !node_is(pool, "pool2d", NULL) ||
        !node_attr(pool, "global") || !has_text(pool, "mode", "avg") ||
        !is_surely(span(&pool->inputs[0]->shape, 2, 4), shape->dims[shape->rank - 1]))
        return NULL;
    return without_reshapes(pool->inputs[0]);
}

/* The importer has made a product of any Pow by 2. */
static bool is_square_of(const struct value *square, const struct value *x)
{
    const struct node *product = binary_for(square, "mul");
    return product && product->inputs[0] == x && product->inputs[1] == x;
}

/* The constant epsilon, if `root` is sqrt(mean(d^2) + epsilon). Otherwise NULL. */
static const struct value *epsilon_in(const struct value *root, const struct value *d)
{
    const struct node *sum = root && node_is(root->producer, "unary", "sqrt")
                                 ? binary_for(root->producer->inputs[0], "add")
                                 : NULL;
    for (int i = 0; sum && i < 2; i++)
        if (is_number(sum->inputs[1 - i]) && constant_float(sum->inputs[1 - i], 0) >= 0 &&
            is_square_of(averaged(sum->inputs[i], &d->shape), d))
            return sum->inputs[1 - i];
    return NULL;
}

/* x, if `value` is 1 / x. Otherwise NULL. */
static const struct value *inverted(const struct value *value)
{
    const struct node *node = binary_for(value, "div");
    return node && is_number_of(node->inputs[0], 1) ? node->inputs[1] : NULL;
}

void recognize_norm(struct graph *g, struct node *node)
{
    const struct shape *shape = &node->outputs[0]->shape;
    const bool divides = is_bare_binary(node, "div");
    if (!(divides || is_bare_binary(node, "mul")) || shape->dtype != OPD_F32 || !shape->rank)
        return;
    const int first = !divides && inverted(node->inputs[0]);
    struct value *d = node->inputs[first];
    const struct value *epsilon =
        epsilon_in(divides ? node->inputs[1] : inverted(node->inputs[!first]), d);
    if (!epsilon || !is_surely_shape(&d->shape, shape))
        return;
    const struct node *centring = binary_for(d, "sub");
    struct value *x = centring ? centring->inputs[0] : NULL;
    if (x && is_surely_shape(&x->shape, shape) &&
        averaged(centring->inputs[1], shape) == without_reshapes(x)) {
        become(g, node, "normalize", x, "ReduceMean+Sub+Sqrt");
    } else {
        become(g, node, "normalize", d, "Pow+ReduceMean+Sqrt");
        set_text(g, node, "rms", "true");
    }
    set_float(g, node, "epsilon", constant_float(epsilon, 0));
}

static struct value *argument_of(const struct value *value, const char *op, const char *function)
{
    return value && node_is(value->producer, op, function) ? value->producer->inputs[0] : NULL;
}

/* The one axis that a `reduce` covers, or -1 if it covers several. */
static int64_t reduced_axis(const struct value *result)
{
    const int64_t axis = node_attr(result->producer, "axis")->ints[0];
    return axis == node_attr(result->producer, "last_axis")->ints[0] ? axis : -1;
}

void recognize_log_softmax(struct graph *g, struct node *node)
{
    const struct node *shifting =
        binary_for(node->outputs[0], "sub") ? binary_for(node->inputs[0], "sub") : NULL;
    if (!shifting)
        return;
    struct value *x = shifting->inputs[0], *largest = shifting->inputs[1],
                 *sum = argument_of(node->inputs[1], "unary", "log");
    if (argument_of(largest, "reduce", "max") != x ||
        argument_of(argument_of(sum, "reduce", "sum"), "unary", "exp") != node->inputs[0] ||
        reduced_axis(sum) < 0 || reduced_axis(sum) != reduced_axis(largest))
        return;
    become(g, node, "log_softmax", x, "ReduceMax+Sub+Exp+ReduceSum+Log");
    set_int(g, node, "axis", reduced_axis(sum));
}
