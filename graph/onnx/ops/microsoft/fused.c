/* The operators that ONNX Runtime's optimizers make of a layer and what follows it. Each is taken
 * apart again, so that our own fusions apply. */
#include "../quantized/quantize.h"

#include <string.h>

static struct value *plus_optional(struct graph *g, struct value *x, struct value *addend)
{
    return addend ? binary(g, "add", x, addend) : x;
}

/* ---- Activations ---- */

static struct value *gelu(struct site *s)
{
    return activated(s->g, s->ours, plus_optional(s->g, s->in[0], s->in[1]));
}

static struct value *quick_gelu(struct site *s)
{
    const double alpha = float_attr(s, "alpha", 1.702);
    if (alpha == 1)
        return activated(s->g, "swish", s->in[0]);
    return binary(s->g, "mul", s->in[0],
                  activated(s->g, "sigmoid", with_scalar(s->g, "mul", s->in[0], alpha)));
}

#define ACTIVATIONS "activation=Relu|LeakyRelu|Clip|Sigmoid|HardSigmoid|HardSwish|Tanh|Elu"

/* An activation by its name in ONNX. `given` has its parameters, if it takes any. */
static struct value *named_activation(const struct site *s, struct value *x, struct floats given)
{
    const char *name = text_attr(s, "activation", "");
    if (!*name)
        return x;
    const bool has_two = strcmp(name, "Clip") == 0 || strcmp(name, "HardSigmoid") == 0;
    const int count = has_two ? 2 : strcmp(name, "LeakyRelu") == 0 || strcmp(name, "Elu") == 0;
    double parameters[2] = {0};
    if (given.count < count)
        refuse("its activation %s needs %d parameters", name, count);
    for (int i = 0; i < count; i++)
        parameters[i] = given.at[i];
    return activated_by(s->g, strcmp(name, "Clip") ? standard_importer(name)->ours : "clip", x,
                        count, parameters);
}

/* ---- Layers ---- */

static struct value *fused_conv(struct site *s)
{
    struct value *x = AS_STANDARD(s, "Conv", s->in[0], s->in[1], s->in[2]);
    return named_activation(s, plus_optional(s->g, x, s->in[3]),
                            floats_attr(s, "activation_params"));
}

static struct value *fused_gemm(struct site *s)
{
    const float parameters[] = {(float)float_attr(s, "activation_alpha", 0),
                                (float)float_attr(s, "activation_beta", 0)};
    const int count = has_attr(s, "activation_alpha") ? 1 + has_attr(s, "activation_beta") : 0;
    return named_activation(s, AS_STANDARD(s, "Gemm", s->in[0], s->in[1], s->in[2]),
                            (struct floats){true, count, parameters});
}

/* Turning the batch moves the first axis to be the last but one. */
static struct value *turned_operand(const struct site *s, int input, const char *turns_batch,
                                    const char *turns)
{
    struct value *x = s->in[input];
    const int rank = x->shape.rank;
    int order[OPD_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i + 1 : i == rank - 2 ? 0 : i;
    x = rank > 2 && int_attr(s, turns_batch, 0) ? permute(s->g, x, order) : x;
    return rank > 1 && int_attr(s, turns, 0) ? transposed(s->g, x) : x;
}

static struct value *fused_matmul(struct site *s)
{
    struct value *x = any_product(s, turned_operand(s, 0, "transBatchA", "transA"),
                                  turned_operand(s, 1, "transBatchB", "transB"));
    return float_attr(s, "alpha", 1) == 1 ? x
                                          : with_scalar(s->g, "mul", x, float_attr(s, "alpha", 1));
}

/* ---- Layers in int8 ---- */

struct value *scaled_product(const struct site *s, struct operand a, struct operand b)
{
    struct graph *g = s->g;
    struct value *sums =
        AS_STANDARD(s, "MatMulInteger", a.integers, b.integers, a.zero_point, b.zero_point);
    return binary(g, "mul", cast(g, sums, OPD_F32), binary(g, "mul", a.scale, b.scale));
}

static struct operand quantized_by_range(const struct site *s, struct value *x)
{
    struct site inner = site_for(s, "DynamicQuantizeLinear", &x, 1);
    struct value *bytes = lower_site(&inner);
    return (struct operand){bytes, inner.out[1], inner.out[2]};
}

static struct value *integer_to_float(struct site *s)
{
    struct value *const *in = s->in;
    return plus_optional(s->g,
                         scaled_product(s, (struct operand){in[0], in[2], in[4]},
                                        (struct operand){in[1], in[3], in[5]}),
                         in[6]);
}

static struct value *dynamic_product(struct site *s)
{
    struct value *const *in = s->in;
    return plus_optional(
        s->g,
        scaled_product(s, quantized_by_range(s, in[0]), (struct operand){in[1], in[2], in[3]}),
        in[4]);
}

/* Weights of [directions, inputs, gates], with a scale for each direction or each of its gates, as
 * LSTM takes them. */
static struct value *recurrent_weights(const struct site *s, int input, int scale_input)
{
    struct graph *g = s->g;
    struct value *parts[2];
    need_rank(s->in[input], 3, 3);
    check_zero_point(s, scale_input + 1, s->in[input]);
    for (int i = 0; i < 2; i++) {
        if (!s->in[scale_input + i])
            refuse("its input number %d is missing", scale_input + i);
        need_rank(s->in[scale_input + i], 1, 2);
        parts[i] = align_at(g, cast(g, s->in[scale_input + i], OPD_F32), 3, 0);
    }
    return binary(g, "mul",
                  binary(g, "sub", cast(g, transposed(g, s->in[input]), OPD_F32), parts[1]),
                  parts[0]);
}

/* It runs in f32, since each step would otherwise have to round its state. */
static struct value *dynamic_lstm(struct site *s)
{
    enum { INPUT_WEIGHTS = 1, WEIGHTS, LSTM_INPUTS = 8 };
    struct site lstm = site_for(s, "LSTM", s->in, LSTM_INPUTS);
    lstm.in[INPUT_WEIGHTS] = recurrent_weights(s, INPUT_WEIGHTS, LSTM_INPUTS);
    lstm.in[WEIGHTS] = recurrent_weights(s, WEIGHTS, LSTM_INPUTS + 2);
    lstm.out = s->out;
    return lower_site(&lstm);
}

/* ---- Layer normalizations ---- */

static struct value *normalized(const struct site *s, struct value *x, struct value *scale,
                                struct value *shift, bool is_rms)
{
    struct node *node = node_of(s->g, "normalize", x);
    set_int(s->g, node, "axis", axis_in(-1, x->shape.rank));
    set_float(s->g, node, "epsilon", float_attr(s, "epsilon", 1e-12));
    if (is_rms)
        set_text(s->g, node, "rms", "true");
    return scale_and_shift(s->g, node_emit(s->g, node, &x->shape), scale, shift);
}

/* The bias goes first, so that it joins the product that the input comes from. */
static struct value *skip_norm(struct site *s)
{
    enum { SUM = 3 };
    const bool is_rms = s->ours != NULL;
    s->out[SUM] =
        binary(s->g, "add", plus_optional(s->g, s->in[0], s->in[is_rms ? 3 : 4]), s->in[1]);
    return normalized(s, s->out[SUM], s->in[2], is_rms ? NULL : s->in[3], is_rms);
}

/* The inputs of both forms. The quantized one has scales for those from WORDS on, and then zero
 * points. */
enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { SCALES = MASK + 1 - WORDS, ZERO_POINTS = SCALES + 5 };

static struct value *embedding_input(const struct site *s, int input, struct value *rows)
{
    if (!s->in[input] || (s->ours && !s->in[input + SCALES]))
        refuse("its input number %d is missing", s->in[input] ? input + SCALES : input);
    need_rank(s->in[input], rows ? 2 : 1, rows ? 2 : 1);
    struct value *x = rows ? gather(s->g, s->in[input], rows, 0) : s->in[input];
    return s->ours ? dequantized(s->g, with_inputs(s, x, input + SCALES, input + ZERO_POINTS, -1))
                   : x;
}

static struct value *embedding_norm(struct site *s)
{
    enum { MASK_INDEX = 1, SUM };
    struct graph *g = s->g;
    need_rank(s->in[IDS], 2, 2);
    const struct size *dims = s->in[IDS]->shape.dims;
    struct value *positions =
        !s->ours && s->in[POSITION_IDS] ? s->in[POSITION_IDS] : steps_of(g, dims[1], 1);
    struct value *x = binary(g, "add", embedding_input(s, WORDS, s->in[IDS]),
                             embedding_input(s, POSITIONS, positions));
    s->out[SUM] = s->in[SEGMENT_IDS]
                      ? binary(g, "add", x, embedding_input(s, SEGMENTS, s->in[SEGMENT_IDS]))
                      : x;
    if (s->in[MASK])
        need_rank(s->in[MASK], 2, 2);
    s->out[MASK_INDEX] =
        s->in[MASK]
            ? RESHAPE_TO(
                  g,
                  reduce(g, "sum", cast(g, compare_scalar(g, "equal", s->in[MASK], 1), OPD_S32), 2),
                  dims[0])
            : filled(g, SHAPE(OPD_S32, dims[0]), 0);
    return normalized(s, s->out[SUM], embedding_input(s, GAMMA, NULL),
                      embedding_input(s, BETA, NULL), false);
}

#define STATISTICS (1 << 1 | 1 << 2)

const struct importer fused_importers[] = {
    {"Gelu", gelu, 1, 1, .ours = "gelu"},
    {"BiasGelu", gelu, 2, 2, .ours = "gelu"},
    {"FastGelu", gelu, 1, 2, .ours = "gelu_tanh"},
    {"QuickGelu", quick_gelu, 1, 1, .attrs = "alpha"},
    {"FusedConv", fused_conv, 2, 4, .attrs = WINDOW_ATTRS " group activation_params " ACTIVATIONS},
    {"FusedGemm", fused_gemm, 2, 3,
     .attrs = "alpha beta transA transB activation_alpha activation_beta " ACTIVATIONS},
    {"FusedMatMul", fused_matmul, 2, 2, .attrs = "alpha transA transB transBatchA transBatchB"},
    {"MatMulIntegerToFloat", integer_to_float, 4, .most_inputs = 7},
    {"DynamicQuantizeMatMul", dynamic_product, 3, .most_inputs = 5},
    {"DynamicQuantizeLSTM", dynamic_lstm, 3, 12,
     .attrs = "activation_alpha activation_beta activations clip hidden_size input_forget "
              "direction=forward|reverse|bidirectional"},
    {"SkipLayerNormalization", skip_norm, 3, 5, "epsilon", .lacked_outputs = STATISTICS},
    {"SkipSimplifiedLayerNormalization", skip_norm, 3, 4, "epsilon", "rms",
     .lacked_outputs = STATISTICS},
    {"EmbedLayerNormalization", embedding_norm, 1, 9, .attrs = "epsilon mask_index_type"},
    {"QEmbedLayerNormalization", embedding_norm, 1, 18, "epsilon", "quantized",
     .fixed_inputs = FROM_INPUT(WORDS + SCALES)},
    {0}};
