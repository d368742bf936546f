/* Shape arithmetic. The small tensors that models compute their shapes in are followed element by
 * element, so that a size that comes out of them is still the formula that went in. */
#include "../ir.h"

#include <string.h>

/* The element of `x` that broadcasts to number `index` of the result. */
static struct size broadcast_element(const struct value *x, const opd_desc *result, int64_t index)
{
    int64_t at = 0, stride = 1;
    for (int back = 1; back <= x->shape.rank; back++) {
        const int64_t size = pinned(x->shape.dims[x->shape.rank - back]);
        at += size > 1 ? index % size * stride : 0;
        stride *= size;
        index /= result->dims[result->rank - back];
    }
    return element_at(x, at);
}

static struct size remapped_element(const struct node *node, const opd_desc *result, int64_t index)
{
    const opd_desc source = pinned_desc(&node->inputs[0]->shape);
    int64_t at = 0;
    for (int i = result->rank - 1; i >= 0; index /= result->dims[i--])
        at +=
            index % result->dims[i] * node->remap->step[i] * source.strides[node->remap->axis[i]] +
            pinned(node->starts[i]) * source.strides[i];
    return element_at(node->inputs[0], at);
}

static struct size joined_element(const struct node *node, const opd_desc *result, int64_t index)
{
    const int64_t inner = result->strides[node->axis], row = inner * result->dims[node->axis];
    int64_t within = index % row;
    for (struct value *const *piece = node->inputs;; piece++) {
        const int64_t length = inner * pinned((*piece)->shape.dims[node->axis]);
        if (within < length)
            return element_at(*piece, index / row * length + within);
        within -= length;
    }
}

bool size_fits(struct size size, opd_dtype dtype)
{
    const int64_t bits = dtype == OPD_BOOL ? 1 : opd_traits(dtype)->bits;
    if (bits == 64)
        return true;
    const int64_t count = INT64_C(1) << bits,
                  low = opd_traits(dtype)->kind == OPD_KIND_SIGNED ? -count / 2 : 0;
    return is_less(size, low + count) && !is_less(size, low);
}

static bool arithmetic(const struct node *node, const struct size *in, struct size *result)
{
    static const char *const functions[] = {[PLUS] = "add", [MINUS] = "sub", [TIMES] = "mul",
                                            [OVER] = "div", [LEAST] = "min", [MOST] = "max"};
    const opd_dtype dtype = node->outputs[0]->shape.dtype;
    for (size_t i = 0; i < COUNT(functions); i++) {
        if (!has_text(node, "function", functions[i]) || (i == OVER && !is_less(0, in[1])))
            continue;
        *result = size_apply((enum size_operation)i, in[0], in[1]);
        if (!size_fits(*result, dtype))
            return false;
        *result = node->inputs[2] ? plus(*result, in[2]) : *result;
        return !node_attr(node, "activation") && size_fits(*result, dtype);
    }
    return false;
}

static struct size comparison(const struct node *node, const struct size *in)
{
    if (has_text(node, "function", "less"))
        return size_constant(is_less(in[0], in[1]));
    if (has_text(node, "function", "less_or_equal"))
        return size_constant(!is_less(in[1], in[0]));
    return size_constant(is_equal(in[0], in[1]) == has_text(node, "function", "equal"));
}

static bool elementwise(const struct node *node, const opd_desc *shape, int64_t index,
                        struct size *result)
{
    struct size in[3] = {{0}};
    for (int i = 0; i < 3; i++)
        if (node->inputs[i])
            in[i] = broadcast_element(node->inputs[i], shape, index);
    if (strcmp(node->op, "binary") == 0)
        return arithmetic(node, in, result);
    *result = strcmp(node->op, "compare") == 0 ? comparison(node, in)
              : strcmp(node->op, "where") == 0 ? in[is_equal(in[2], 0)]
                                               : in[0];
    return size_fits(*result, shape->dtype);
}

static bool picked_element(const struct node *node, int64_t index, struct size *result)
{
    const struct value *x = node->inputs[0];
    const struct size place = element_at(node->inputs[1], index);
    const int64_t size = count_of(x);
    if (!is_fixed(place) || pinned(place) < -size || pinned(place) >= size)
        return false;
    *result = element_at(x, (pinned(place) + size) % size);
    return true;
}

static bool element_of(const struct node *node, const opd_desc *shape, int64_t index,
                       struct size *result)
{
    const struct value *x = node->inputs[0];
    if (node->kind != COMPUTE) {
        *result = node->kind == REMAP    ? remapped_element(node, shape, index)
                  : node->kind == CONCAT ? joined_element(node, shape, index)
                                         : element_at(x, index);
        return true;
    }
    if (strcmp(node->op, "gather") == 0)
        return x->shape.rank == 1 && picked_element(node, index, result);
    if (strcmp(node->op, "reduce") == 0) {
        *result = size_constant(1);
        for (int64_t i = 0; i < count_of(x); i++)
            *result = times(*result, element_at(x, i));
        return has_text(node, "function", "product") && opd_element_count(shape) == 1 &&
               shape->dtype == OPD_S64;
    }
    return elementwise(node, shape, index, result);
}

/* Views take any type. Of the operators, sizes have only these, and only on plain integers. */
static bool can_follow(const struct node *node)
{
    static const char *const ops[] = {"binary", "compare", "where", "reorder", "gather", "reduce"};
    bool can = node->kind != COMPUTE;
    for (size_t i = 0; i < COUNT(ops) && !can && !node->foreign; i++)
        can = strcmp(node->op, ops[i]) == 0;
    for (int i = -1; can && i < node->input_count; i++) {
        const struct value *x = i < 0 ? node->outputs[0] : node->inputs[i];
        can = !x ||
              (count_of(x) <= MOST_ELEMENTS && (!x->blob || is_at_hand(x->blob)) &&
               (node->kind != COMPUTE || (!opd_is_float(x->shape.dtype) &&
                                          x->shape.dtype != OPD_U64 && !x->quantization.count)));
    }
    return can;
}

/* Each element of a comparison is a guard. That suits a shape, but a mask would take an import
 * for each size. */
static bool is_open_mask(const struct node *node)
{
    bool is_open = false;
    for (int i = 0; i < node->input_count; i++)
        is_open |= node->inputs[i] && !is_constant(node->inputs[i]);
    return is_open && node->kind == COMPUTE && count_of(node->outputs[0]) > OPD_MAX_RANK &&
           (strcmp(node->op, "compare") == 0 || strcmp(node->op, "where") == 0);
}

bool fold_elements(struct graph *g, const struct node *node)
{
    if (!can_follow(node) || is_open_mask(node))
        return false;
    const opd_desc shape = pinned_desc(&node->outputs[0]->shape);
    struct size elements[MOST_ELEMENTS];
    for (int64_t i = 0; i < opd_element_count(&shape); i++)
        if (!element_of(node, &shape, i, &elements[i]))
            return false;
    set_elements(g, node->outputs[0], elements);
    return true;
}
