/* The operators that ONNX Runtime's quantizer writes in the domain com.microsoft. Each is one of
 * ONNX's own, named by `ours`, between dequantizing and quantizing. The passes make that int8. */
#include "quantize.h"

/* QLinearSoftmax's axis is by default the last, whichever opset it names. */
static struct value *as_standard(const struct site *s, struct value **inputs, int count)
{
    struct site inner = site_for(s, s->ours, inputs, count);
    inner.opset = has_attr(s, "axis") ? int_attr(s, "opset", NEWEST_OPSET) : NEWEST_OPSET;
    return lower_site(&inner);
}

/* Input `index`, dequantized by the scale and zero point in the two inputs after it. */
static struct value *operand(const struct site *s, int index, int64_t axis)
{
    if (!s->in[index] || !s->in[index + 1])
        refuse("its input number %d is missing", index + (s->in[index] != NULL));
    return dequantize_by(s, s->in[index], index + 1, axis);
}

static struct value *result_by(const struct site *s, struct value *reals, int scale_input,
                               const struct value *like)
{
    if (!s->in[scale_input])
        refuse("its input number %d is missing", scale_input);
    return quantize_by(s, reals, scale_input, 1, like->shape.dtype);
}

/* Moves the last axis to be the second, or back. */
static struct value *move_channels(struct graph *g, struct value *x, bool back)
{
    const int last = x->shape.rank - 1;
    int order[OPD_MAX_RANK] = {0};
    for (int i = 1; i <= last; i++)
        order[i] = back ? i % last + 1 : i == 1 ? last : i - 1;
    return permute(g, x, order);
}

static struct value *of_one(struct site *s)
{
    const bool channels_last = int_attr(s, "channels_last", 0);
    struct value *x = operand(s, 0, 1);
    x = as_standard(s, (struct value *[]){channels_last ? move_channels(s->g, x, false) : x}, 1);
    return result_by(s, channels_last ? move_channels(s->g, x, true) : x, 3, s->in[0]);
}

static struct value *of_two(struct site *s)
{
    struct value *a = operand(s, 0, 1), *b = operand(s, 3, 1);
    return result_by(s, as_standard(s, (struct value *[]){a, b}, 2), 6, s->in[0]);
}

static struct value *of_three(struct site *s)
{
    struct value *yes = operand(s, 1, 1), *no = operand(s, 4, 1);
    return result_by(s, as_standard(s, (struct value *[]){s->in[0], yes, no}, 3), 7, s->in[1]);
}

static struct value *of_many(struct site *s)
{
    const int count = s->input_count / 3;
    struct value **pieces = NEW(s->g->scope, struct value *, count);
    for (int i = 0; i < count; i++)
        pieces[i] = operand(s, 2 + 3 * i, 1);
    return result_by(s, as_standard(s, pieces, count), 0, s->in[2]);
}

/* alpha (a b + c), where c is s32 with the scale of the sums. With no scale the result is f32. */
static struct value *gemm(struct site *s)
{
    struct graph *g = s->g;
    const bool turns_a = int_attr(s, "transA", 0), turns_b = int_attr(s, "transB", 0);
    struct value *a = operand(s, 0, turns_a), *b = operand(s, 3, !turns_b);
    need_rank(a, 2, 2);
    need_rank(b, 2, 2);
    struct value *y = product(g, turns_a ? transposed(g, a) : a, turns_b ? transposed(g, b) : b);
    if (s->in[6]) {
        need_type(s->in[6], OPD_S32);
        struct value *scale = binary(g, "mul", flattened(g, s->in[1]), flattened(g, s->in[4]));
        y = binary(g, "add", y, binary(g, "mul", cast(g, s->in[6], OPD_F32), scale));
    }
    if (float_attr(s, "alpha", 1) != 1)
        y = with_scalar(g, "mul", y, float_attr(s, "alpha", 1));
    return s->in[7] ? result_by(s, y, 7, s->in[0]) : y;
}

/* QLinearConcat has the result's pair, and then a tensor and its pair for each piece. */
#define PAIR_OF_EACH_THREE (PAIR(0) * 0x49249249U) /* The factor has every third bit. */

#define ONE(name, least, attrs)                                                      \
    {                                                                                \
        "QLinear" name, of_one, least, 5, attrs, name, .fixed_inputs = FROM_INPUT(1) \
    }

const struct importer microsoft_importers[] = {
    ONE("Sigmoid", 2, ""),
    ONE("LeakyRelu", 2, "alpha"),
    ONE("Softmax", 2, "axis opset"),
    ONE("GlobalAveragePool", 5, "channels_last"),
    ONE("AveragePool", 2, WINDOW_ATTRS " ceil_mode count_include_pad channels_last"),
    {"QLinearAdd", of_two, 2, 8, "", "Add", .fixed_inputs = PAIR(1) | PAIR(4) | PAIR(6)},
    {"QLinearMul", of_two, 2, 8, "", "Mul", .fixed_inputs = PAIR(1) | PAIR(4) | PAIR(6)},
    {"QLinearWhere", of_three, 9, 9, "", "Where", .fixed_inputs = PAIR(2) | PAIR(5) | PAIR(7)},
    {"QLinearConcat", of_many, 3, ANY_NUMBER, "axis", "Concat", .fixed_inputs = PAIR_OF_EACH_THREE},
    {"QGemm", gemm, 6, 9, "alpha transA transB", .fixed_inputs = PAIR(1) | PAIR(4) | PAIR(7)},
    {0}};
