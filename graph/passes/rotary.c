/* Rotary embedding as exporters spell it out, on the two halves of the last axis or on its even and
 * odd elements:
 *
 *     x * cos + join(-second(x), first(x)) * sin
 */
#include "passes.h"

/* Whether `part` is half of the last axis of `x`, from `start` on in those steps. */
static bool is_half_of(const struct value *part, const struct value *x, struct size start,
                       int64_t step)
{
    const struct node *node = part->producer;
    const int last = x->shape.rank - 1;
    if (!node || node->kind != REMAP || node->inputs[0] != x)
        return false;
    struct shape whole = part->shape;
    whole.dims[last] = times(whole.dims[last], 2);
    bool is = is_surely_shape(&whole, &x->shape);
    for (int i = 0; i <= last; i++)
        is &= node->remap->axis[i] == i && node->remap->step[i] == (i == last ? step : 1) &&
              is_surely(node->starts[i], i == last ? start : SIZE(0));
    return is;
}

/* Interleaved pieces each get a new last axis, along which they are joined. */
static bool is_turned(struct value *turned, const struct value *x, bool interleaved)
{
    const struct node *join = without_reshapes(turned)->producer;
    if (!join || join->kind != CONCAT || join->input_count != 2 ||
        join->axis != x->shape.rank - !interleaved ||
        join->axis != join->outputs[0]->shape.rank - 1 ||
        !is_surely_shape(&turned->shape, &x->shape))
        return false;
    const struct size width = x->shape.dims[x->shape.rank - 1], half = over(width, 2);
    const struct node *negation = without_reshapes(join->inputs[0])->producer;
    for (int i = 0; i < 2; i++)
        if (!is_surely(join->inputs[i]->shape.dims[join->axis], interleaved ? SIZE(1) : half))
            return false;
    return is_bare_binary(negation, "mul") && is_number_of(negation->inputs[1], -1) &&
           is_half_of(negation->inputs[0], x, interleaved ? SIZE(1) : half, 1 + interleaved) &&
           is_half_of(without_reshapes(join->inputs[1]), x, SIZE(0), 1 + interleaved);
}

/* Each bit of `reading` chooses the order of one node's operands, and the last the kind of pair. */
static bool replace(struct graph *g, struct node *node, int reading)
{
    const struct node *plain = node->inputs[reading & 1]->producer,
                      *crossed = node->inputs[~reading & 1]->producer;
    if (!is_bare_binary(plain, "mul") || !is_bare_binary(crossed, "mul"))
        return false;
    struct value *x = plain->inputs[reading >> 1 & 1], *cosines = plain->inputs[~reading >> 1 & 1],
                 *sines = crossed->inputs[~reading >> 2 & 1];
    const int last = x->shape.rank - 1;
    if (!is_surely_shape(&x->shape, &node->outputs[0]->shape) ||
        !is_turned(crossed->inputs[reading >> 2 & 1], x, reading >> 3) ||
        !is_surely_shape(&cosines->shape, &sines->shape) ||
        !is_surely(cosines->shape.dims[last], x->shape.dims[last]))
        return false;
    become(g, node, "rotary", x, "Slice+Neg+Concat+Mul");
    node->inputs[OPD_ROTARY_COS] = cosines;
    node->inputs[OPD_ROTARY_SIN] = sines;
    set_int(g, node, "interleaved", reading >> 3);
    return true;
}

void recognize_rotary(struct graph *g, struct node *node)
{
    const struct shape *shape = &node->outputs[0]->shape;
    if (!is_bare_binary(node, "add") || shape->dtype != OPD_F32 || !shape->rank)
        return;
    for (int reading = 0; reading < 16 && !replace(g, node, reading);)
        reading++;
}
