/* What the importers of quantized operators share. An operand has its scale and zero point in two
 * inputs, either of which may be omitted. */
#pragma once

#include "../../importer.h"

enum { NO_INPUT = -1 };
/* For `fixed_inputs`: the scale in that input, and the zero point after it. */
#define PAIR(input) (3U << (input))

/* `x`, quantized by those two inputs. A list goes along `axis`. Refuses a scale that is not
 * positive and finite. */
struct value *with_inputs(const struct site *s, struct value *x, int scale_input, int zero_input,
                          int64_t axis);
/* As DequantizeLinear, which takes any scale. The zero point is the input after the scale. */
struct value *dequantize_by(const struct site *s, struct value *x, int scale_input, int64_t axis);
/* As QuantizeLinear. Without a zero point the result has the type `otherwise`. */
struct value *quantize_by(const struct site *s, struct value *x, int scale_input, int64_t axis,
                          opd_dtype otherwise);
/* Emits a node whose output those two inputs quantize, and returns its plain integers. */
struct value *emit_quantized(const struct site *s, struct node *node, struct shape result,
                             int scale_input);
/* Sets a layer's first input, whose zero point need not be constant. */
void set_integer_input(const struct site *s, struct node *node, int zero_input);

/* Whether it is omitted, or a constant whose values are all scales that a descriptor can have. */
bool are_plain_scales(const struct value *scales);
/* Refuses a zero point, by name, unless it has the type of `x`. */
void check_zero_point(const struct site *s, int input, const struct value *x);

/* ---- blocks.c ---- */

/* Whether a QuantizeLinear or DequantizeLinear is for these two. */
bool has_blocks(const struct site *s);
struct value *quantize_blocks(const struct site *s, opd_dtype dtype);
struct value *dequantize_blocks(const struct site *s);

/* ---- ../microsoft/fused.c ---- */

struct operand {
    struct value *integers, *scale, *zero_point; /* The last may be NULL. */
};

/* The real product, in the form that the passes make one int8 layer of. */
struct value *scaled_product(const struct site *s, struct operand a, struct operand b);
