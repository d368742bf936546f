/* The standard operators as kernels see them: slot numbers, optional features and parameters.
 * The core has validated all of it, and every size and offset fits an int64_t. */
#ifndef OPDOCK_OPS_H
#define OPDOCK_OPS_H

#include <opdock/opdock.h>

/* ---- activation: input -> output, which may be the same memory ----
 * ---- activation_grad: input, output_grad -> input_grad, which may be either's memory ---- */

/* The input slots of activation_grad, lrn_grad and the pools' gradients. */
enum { OPD_GRAD_INPUT, OPD_GRAD_OUTPUT_GRAD, OPD_GRAD_STATE };

typedef enum opd_activation {
    OPD_IDENTITY,
    OPD_RELU,
    OPD_LEAKY_RELU, /* Slope alpha below 0. */
    OPD_RELU6,
    OPD_CLIP, /* min(max(x, alpha), beta) */
    OPD_SIGMOID,
    OPD_TANH,
    OPD_ELU, /* alpha * (exp(x) - 1) below 0. */
    OPD_GELU,
    OPD_GELU_TANH,
    OPD_SWISH,
    OPD_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    OPD_HARD_SWISH
} opd_activation;

/* Each activation but the identity is a feature, here and wherever one can be fused. */
#define OPD_FEATURE_ACTIVATION(kind) (UINT64_C(1) << (32 + (kind)))
/* All that this header lists: those of later versions are not in a compiled plugin's mask. */
#define OPD_FEATURE_ACTIVATIONS \
    (OPD_FEATURE_ACTIVATION(OPD_HARD_SWISH + 1) - OPD_FEATURE_ACTIVATION(OPD_RELU))

typedef struct opd_activation_params {
    size_t size;
    opd_activation kind;
    double alpha, beta;
} opd_activation_params;

/* ---- conv2d, conv3d, depthwise_conv2d ----
 *
 * output = activation(conv(input, filter) + bias + residual_weight * residual)
 * The residual may be the output's own memory. */

enum { OPD_CONV_INPUT, OPD_CONV_FILTER, OPD_CONV_BIAS, OPD_CONV_RESIDUAL };

/* A kernel that lacks one of these is not offered the problem. */
#define OPD_FEATURE_GROUPS (UINT64_C(1) << 0)     /* Implied for depthwise_conv2d kernels. */
#define OPD_FEATURE_MULTIPLIER (UINT64_C(1) << 1) /* Implied for all other kernels. */
#define OPD_FEATURE_STRIDES (UINT64_C(1) << 2)
#define OPD_FEATURE_DILATIONS (UINT64_C(1) << 3)
#define OPD_FEATURE_PADDING (UINT64_C(1) << 4)
#define OPD_FEATURE_ASYMMETRIC_PADDING (UINT64_C(1) << 5)
#define OPD_FEATURE_ANY_GEOMETRY ((UINT64_C(1) << 6) - 1)

/* For a kernel that lacks one of these, or an activation, the plan adds a separate step. */
#define OPD_FEATURE_BIAS (UINT64_C(1) << 6)      /* One value per channel. */
#define OPD_FEATURE_FULL_BIAS (UINT64_C(1) << 7) /* The output's shape and layout. */
#define OPD_FEATURE_RESIDUAL (UINT64_C(1) << 8)
#define OPD_FEATURE_RELU_BEFORE (UINT64_C(1) << 9)
#define OPD_FEATURE_ANY_FUSION                                                                   \
    (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_RELU_BEFORE | \
     OPD_FEATURE_ACTIVATIONS)

/* An OPD_VARIANT_INT8 kernel, here and for matmul, finds the scales and zero points in the
 * descriptors, and gets no separate steps: it must declare all that it is to fuse. */
#define OPD_FEATURE_REAL_BIAS (UINT64_C(1) << 14) /* It is f32, and adds after the scales. */
/* The first input's scale, zero point or both are scalars in two more slots, which count in
 * input_count only as far as they are filled. */
#define OPD_FEATURE_DYNAMIC (UINT64_C(1) << 15)
enum { OPD_DYNAMIC_SCALE = OPD_CONV_RESIDUAL + 1, OPD_DYNAMIC_ZERO_POINT };

/* Spatial axes. A 2-D problem has a depth of 1, so one routine can serve both ranks. */
enum { OPD_D, OPD_H, OPD_W, OPD_AXES };

/* Along each axis, tap k of output o reads input o * stride + k * dilation - pad_before. */
typedef struct opd_conv_params {
    size_t size;
    int64_t batch, in_channels, out_channels, groups;
    int64_t in[OPD_AXES], out[OPD_AXES], kernel[OPD_AXES];
    int64_t stride[OPD_AXES], dilation[OPD_AXES];
    int64_t pad_before[OPD_AXES], pad_after[OPD_AXES];
    const opd_activation_params *activation; /* Never NULL. */
    double residual_weight;
    bool relu_before; /* The convolution sees max(input, 0). */
    bool accumulate;  /* For a gradient: add to what the output holds. */
} opd_conv_params;

/* ---- conv2d_transpose, conv3d_transpose ----
 *
 * The slots, features and parameters are a convolution's, and the filter is [in, out / groups,
 * window]. Tap k of input i adds to output i * stride + k * dilation - pad_before. */

/* The convolution whose data gradient a transposed one is, or the other way round. Its pad_after
 * is negative if the output padding reaches a whole stride past the last tap. */
static inline opd_conv_params opd_conv_reversed(const opd_conv_params *params)
{
    opd_conv_params reversed = *params;
    reversed.in_channels = params->out_channels;
    reversed.out_channels = params->in_channels;
    for (int a = 0; a < OPD_AXES; a++) {
        reversed.in[a] = params->out[a];
        reversed.out[a] = params->in[a];
    }
    return reversed;
}

/* ---- deform_conv2d: input, filter, [bias], [residual], offsets, [mask] -> output ----
 *
 * conv2d, in which each tap of each output reads the input at a place that is moved by an offset,
 * between its four nearest pixels, and times a mask. Pixels outside the input are no terms, and a
 * place that is not finite is outside. `offsets` is [batch, sets * taps * 2, the output's height
 * and width], each a move down and then across. The mask has half its channels. The sets divide the
 * input's channels among them. The parameters and features are a convolution's. */

enum { OPD_DEFORM_OFFSETS = OPD_CONV_RESIDUAL + 1, OPD_DEFORM_MASK };

/* ---- conv2d_grad, conv3d_grad, depthwise_conv2d_grad ----
 *
 * The parameters are the forward convolution's. A kernel gets one output at a time, and only the
 * inputs that it has to read. The plan has already applied a fused activation to output_grad.
 * Transposed convolutions' gradients and double gradients run on these kernels and the forward
 * ones, and have none of their own. */

enum { OPD_CONV_OUTPUT_GRAD = OPD_CONV_FILTER + 1 };
typedef enum opd_pass { OPD_INPUT_GRAD, OPD_FILTER_GRAD, OPD_BIAS_GRAD } opd_pass; /* Outputs. */

/* A kernel declares the passes that it has, and the geometry that it understands. */
#define OPD_FEATURE_PASS(pass) (UINT64_C(1) << (10 + (pass)))
#define OPD_FEATURE_ANY_PASS (UINT64_C(7) << 10)
/* Without this, or OPD_FEATURE_RELU_BEFORE, the plan adds a separate step. */
#define OPD_FEATURE_ACCUMULATE (UINT64_C(1) << 13)

/* ---- matmul ----
 *
 * output = activation(a b + bias + residual_weight * residual)
 * a is [..., rows, depth] and b [..., depth, columns]. Their leading axes broadcast, as NumPy's do.
 * The bias has one value for each column, and the residual may be the output's own memory. A kernel
 * declares OPD_FEATURE_BIAS, OPD_FEATURE_RESIDUAL and the activations as for a convolution.
 * A product of s32 or s64 has none of those three, and wraps. */

enum { OPD_MATMUL_A, OPD_MATMUL_B, OPD_MATMUL_BIAS, OPD_MATMUL_RESIDUAL };

typedef struct opd_matmul_params {
    size_t size;
    int64_t batch; /* The output's matrices. */
    int64_t rows, depth, columns;
    const opd_activation_params *activation; /* Never NULL. */
    double residual_weight;
} opd_matmul_params;

/* ---- block_matmul: a, b, [bias], [residual], scales, [zero_points] -> output ----
 *
 * As matmul in f32, where b is one matrix of u8 or s8. Down each of its columns, every `block`
 * weights share a scale and a zero point, and the last block may be short:
 *
 *     the real b[k][c] = (b[k][c] - zero_points[k / block][c]) * scales[k / block][c]
 *
 * Only the low `bits` of each byte count, so that a kernel can pack them. The zero points have b's
 * type and bits, or are f32. Without them, they are the middle of the range: 0, or 2^(bits - 1). */

enum { OPD_BLOCK_SCALES = OPD_MATMUL_RESIDUAL + 1, OPD_BLOCK_ZERO_POINTS };

/* Each block of a row of `a` is rounded first. With m for its largest magnitude, and in f32, x
 * becomes round(x * (127 / m)) * (m / 127). It is 0 if m is below 2^-100, and NaN if m is not
 * finite. */
#define OPD_FEATURE_ROUNDED_INPUT (UINT64_C(1) << 0)

typedef struct opd_block_matmul_params {
    size_t size;
    int64_t rows, depth, columns; /* The rows are those of all of a's matrices. */
    int64_t block, blocks;
    int bits;
    const opd_activation_params *activation; /* Never NULL. */
    double residual_weight;
} opd_block_matmul_params;

/* ---- pool2d, pool3d, lrn: input -> output, [state] ----
 * ---- their gradients: input, output_grad, [state] -> input_grad ----
 *
 * The state is bytes that a forward kernel leaves for its gradient. Since another backend may get
 * them, they start with a tag that tells their writer's own kernel that it can use them. Otherwise
 * it recomputes. For a kernel without OPD_FEATURE_STATE, the plan writes zeros. */

enum { OPD_STATE_TAG_BYTES = 64 };
#define OPD_FEATURE_STATE (UINT64_C(1) << 16)

/* With OPD_FEATURE_STRIDES, _DILATIONS, _PADDING and _ASYMMETRIC_PADDING. */
#define OPD_FEATURE_MAX (UINT64_C(1) << 17)
#define OPD_FEATURE_AVERAGE (UINT64_C(1) << 18)   /* Its gradient gets no input. */
#define OPD_FEATURE_COUNT_PAD (UINT64_C(1) << 19) /* An average's divisor counts the padding. */
#define OPD_FEATURE_OVERHANG (UINT64_C(1) << 20)  /* The last window reaches past pad_after. */
#define OPD_FEATURE_ANY_POOL                                                  \
    (OPD_FEATURE_STRIDES | OPD_FEATURE_DILATIONS | OPD_FEATURE_PADDING |      \
     OPD_FEATURE_ASYMMETRIC_PADDING | OPD_FEATURE_MAX | OPD_FEATURE_AVERAGE | \
     OPD_FEATURE_COUNT_PAD | OPD_FEATURE_OVERHANG)

/* An average in u8 or s8 whose output has another scale or zero point than its input. */
#define OPD_FEATURE_REQUANTIZE (UINT64_C(1) << 21)

/* The window moves as a convolution's does. */
typedef struct opd_pool_params {
    size_t size;
    int64_t batch, channels;
    int64_t in[OPD_AXES], out[OPD_AXES], kernel[OPD_AXES];
    int64_t stride[OPD_AXES], dilation[OPD_AXES];
    int64_t pad_before[OPD_AXES], pad_after[OPD_AXES];
} opd_pool_params;

/* x / (k + alpha / window * s)^beta, where s is the sum of squares over the channels from
 * c - (window - 1) / 2 to c + window / 2. */
typedef struct opd_lrn_params {
    size_t size;
    int64_t window;
    double alpha, beta, k;
} opd_lrn_params;

/* ---- batch_norm: input, scale, shift, [fixed_mean], [fixed_variance] -> output, mean, variance
 * ---- group_norm: input, scale, shift -> output, mean, variance ----
 * ---- their _grad: input, scale, shift, mean, variance, output_grad
 *                   -> input_grad, scale_grad, shift_grad ----
 *
 * output = activation((input - mean) / sqrt(variance + epsilon) * scale + shift)
 * The mean and the biased variance are this input's, and the gradient goes through them. batch_norm
 * has them for each channel, and group_norm for each image's groups of neighbouring channels. The
 * scale and the shift are by channel. A kernel declares the activations. */

/* batch_norm's statistics are given, and its outputs copy them. The gradient takes them to be
 * constants. */
#define OPD_FEATURE_FIXED_STATISTICS (UINT64_C(1) << 0)

enum {
    OPD_NORM_INPUT,
    OPD_NORM_SCALE,
    OPD_NORM_SHIFT,
    OPD_NORM_MEAN,
    OPD_NORM_VARIANCE,
    OPD_NORM_OUTPUT_GRAD
};
enum { OPD_NORMALIZED, OPD_BATCH_MEAN, OPD_BATCH_VARIANCE }; /* A gradient has its input's slot. */

typedef struct opd_batch_norm_params {
    size_t size;
    int64_t channels, pixels; /* The pixels of a set: at least 1. */
    double epsilon;
    const opd_activation_params *activation; /* Never NULL. */
    /* The statistics are [sets][groups]. For group_norm a set is an image. For batch_norm all the
     * images are one set, and each channel is a group. */
    int64_t sets, groups;
} opd_batch_norm_params, opd_group_norm_params;

/* ---- sum: input0, input1... -> output, which may be any input's own memory ---- */

typedef struct opd_sum_params {
    size_t size;
    const double *scales; /* One for each input. */
} opd_sum_params;

/* ---- binary: a, b, [bias] -> output, which may be any input's own memory ----
 *
 * output = activation(function(a, b) + bias)
 * The inputs broadcast, as NumPy's do. Integers wrap, and their division rounds toward 0 and gives
 * 0 for a divisor of 0. A kernel declares its functions, OPD_FEATURE_BIAS and the activations.
 * If `a` has a scale the variant is OPD_VARIANT_INT8: each tensor is u8 or s8 with one scale and
 * zero point, the arithmetic is on the real values, and there is no bias. */

enum { OPD_BINARY_A, OPD_BINARY_B, OPD_BINARY_BIAS };

typedef enum opd_binary {
    OPD_ADD,
    OPD_SUB,
    OPD_MUL,
    OPD_DIV,
    OPD_POW,
    OPD_MAX, /* These two keep a NaN in either input. */
    OPD_MIN,
    OPD_PRELU, /* a, or a * b below 0. */
    OPD_MOD,   /* The remainder, with the sign of b. Of integers, it is 0 for a divisor of 0. */
    OPD_FMOD,  /* The same, with the sign of a. */
    OPD_AND,   /* The rest are for integers alone. */
    OPD_OR,
    OPD_XOR,
    OPD_SHIFT_LEFT, /* A count below 0, or past the type's bits, shifts them all out. */
    OPD_SHIFT_RIGHT /* It keeps the sign. */
} opd_binary;

#define OPD_FEATURE_FUNCTION(function) (UINT64_C(1) << (8 + (function)))
/* The functions up to `last`. A list may grow, so a kernel says how far it knows it. */
#define OPD_FEATURE_FUNCTIONS_TO(last) (OPD_FEATURE_FUNCTION((last) + 1) - OPD_FEATURE_FUNCTION(0))

typedef struct opd_binary_params {
    size_t size;
    opd_binary function;
    const opd_activation_params *activation; /* Never NULL. */
} opd_binary_params;

/* ---- unary: input -> output, which may be the same memory ---- */

typedef enum opd_unary {
    OPD_EXP,
    OPD_ERF,
    OPD_SQRT,
    OPD_FLOOR,
    OPD_CEIL,
    OPD_TRUNC,
    OPD_ROUND, /* Ties go to even. */
    OPD_ABS,
    OPD_SIGN,
    OPD_LOG,
    OPD_SOFTPLUS, /* log(1 + exp(x)) */
    OPD_SIN,
    OPD_COS,
    OPD_TAN,
    OPD_ATAN,
    OPD_ASIN,
    OPD_ACOS,
    OPD_SINH,
    OPD_COSH,
    OPD_ASINH,
    OPD_ACOSH,
    OPD_ATANH,
    OPD_LOG1P,
    OPD_EXPM1
} opd_unary;

typedef struct opd_unary_params {
    size_t size;
    opd_unary function;
} opd_unary_params;

/* ---- compare: a, b -> output, which is bool ----
 * ---- where: yes, no, condition -> output ----
 *
 * The inputs broadcast. `where` has no parameters, and its condition is bool. */

typedef enum opd_comparison { OPD_EQUAL, OPD_UNEQUAL, OPD_LESS, OPD_LESS_OR_EQUAL } opd_comparison;

typedef struct opd_compare_params {
    size_t size;
    opd_comparison function;
} opd_compare_params;

enum { OPD_WHERE_YES, OPD_WHERE_NO, OPD_WHERE_CONDITION };

/* ---- softmax, log_softmax, normalize, cumsum: input -> output, which may be the same memory ----
 *
 * Each works on lines: the elements that differ only on the axes from first_axis to last_axis.
 * softmax is exp(x) over the line's sum of those, log_softmax is its logarithm, normalize is
 * (x - mean) / sqrt(variance + epsilon), and cumsum is the sum up to and including x.
 * softmax has an OPD_VARIANT_INT8, as binary does. */

/* normalize leaves the mean in, and is x / sqrt(the mean of x^2 + epsilon). */
#define OPD_FEATURE_RMS (UINT64_C(1) << 0)

#define OPD_FEATURE_PRODUCT (UINT64_C(1) << 1) /* cumsum multiplies instead. */

typedef struct opd_line_params {
    size_t size;
    int first_axis, last_axis;
    int64_t outer, length, inner; /* The elements on the axes before, on those, and after. */
    double epsilon;
} opd_line_params;

/* ---- reduce: input -> output ----
 *
 * Each line, which is never empty, becomes one element, and its axes stay with a size of 1.
 * Integers wrap. The largest and the smallest keep a NaN. */

typedef enum opd_reduction {
    OPD_SUM,
    OPD_SUM_OF_SQUARES,
    OPD_PRODUCT,
    OPD_LARGEST,
    OPD_SMALLEST
} opd_reduction;

typedef struct opd_reduce_params {
    size_t size;
    opd_reduction function;
    const opd_line_params *lines;
} opd_reduce_params;

/* ---- top_k: input -> values, indices ----
 *
 * The k largest or smallest of each line along one axis, best first, and their places as s64. Of
 * equal ones the earlier comes first, and a NaN is larger than any number. */

enum { OPD_TOP_VALUES, OPD_TOP_INDICES };

typedef struct opd_top_params {
    size_t size;
    int64_t k;
    bool smallest;
    const opd_line_params *lines;
} opd_top_params;

/* ---- resize: input -> output ----
 *
 * Along each axis, output o lies at this position in the input, clamped to its ends:
 *
 *     (o + offset) * numerator / denominator + shift
 *
 * OPD_CUBIC, and OPD_LINEAR with OPD_FEATURE_ANTIALIAS, are filters, and do not clamp the position.
 * Each whole place i has the weight f(|i - position| / stretch), where f is Keys's cubic or the
 * triangle max(1 - d, 0), and the weights are scaled to sum to 1. A place past an end stands for
 * the element at that end, and a place of weight 0 is not read. */

typedef enum opd_sampling {
    OPD_LINEAR, /* Between the two neighbours. The next four take one of them. */
    OPD_NEAREST_TIES_DOWN,
    OPD_NEAREST_TIES_UP,
    OPD_BELOW,
    OPD_ABOVE,
    OPD_CUBIC
} opd_sampling;

#define OPD_FEATURE_ANY_SAMPLING OPD_FEATURE_FUNCTIONS_TO(OPD_ABOVE) /* Without the cubic. */
#define OPD_FEATURE_ANTIALIAS (UINT64_C(1) << 0) /* Some axis has a stretch above 1. */

typedef struct opd_resize_params {
    size_t size;
    opd_sampling sampling; /* It is a feature, as a function is. */
    double offset[OPD_MAX_RANK], numerator[OPD_MAX_RANK], denominator[OPD_MAX_RANK];
    double shift[OPD_MAX_RANK];
    /* For a filter: */
    double stretch[OPD_MAX_RANK];
    double cubic_slope;    /* At a distance of 1. */
    bool excludes_outside; /* A place past an end has the weight 0. */
} opd_resize_params;

/* ---- gather: input, indices -> output ----
 *
 * output[outer][i][inner] = input[outer][indices[i]][inner]
 * The indices are s32 or s64, and count from the end if they are negative. The kernel checks their
 * range, and fails with OPD_INVALID_ARGUMENT. */

enum { OPD_GATHER_INPUT, OPD_GATHER_INDICES };

typedef struct opd_gather_params {
    size_t size;
    int64_t outer, length, inner; /* Of the input. */
    int64_t indices;
} opd_gather_params;

/* ---- scatter: input, indices, updates -> output, which may be the input's own memory ----
 *
 * A copy of the input, and then for each i in turn:
 * output[outer][indices[i]][inner] = function(that element, updates[outer][i][inner])
 * The indices are as gather's. A kernel declares the function, unless the update just replaces. */

enum { OPD_SCATTER_UPDATES = OPD_GATHER_INDICES + 1 };

typedef struct opd_scatter_params {
    size_t size;
    bool replaces;
    opd_binary function; /* OPD_ADD, OPD_MUL, OPD_MAX or OPD_MIN. */
    const opd_gather_params *shape;
} opd_scatter_params;

/* ---- nonzero: input -> found, count ----
 * ---- suppress: boxes, scores -> found, count ----
 *
 * How much they find depends on the values. So `found` has room for the most that there can be,
 * with zeros after the first `count` entries. Both are s64.
 *
 * nonzero takes bool, has no parameters, and finds each true element's number in row-major order.
 *
 * suppress is non-maximum suppression. For each image and class in turn, it goes through the boxes
 * from the best score down, the earlier of equals first, and keeps those that overlap no kept one
 * by more than iou_threshold. `boxes` is [images, boxes, 4], with two opposite corners in each, and
 * `scores` is [images, classes, boxes]. An entry is an image, a class and a box. */

enum { OPD_FOUND, OPD_FOUND_COUNT };
enum { OPD_SUPPRESS_BOXES, OPD_SUPPRESS_SCORES };

typedef struct opd_suppress_params {
    size_t size;
    int64_t images, classes, boxes;
    int64_t limit;          /* On those kept for one image and class. It is at most `boxes`. */
    double iou_threshold;   /* Intersection over union, compared as floats. */
    double score_threshold; /* A box counts only if its score is above this. */
} opd_suppress_params;

/* ---- grid_sample: input, grid -> output ----
 *
 * The input is an image of 1 to 3 spatial axes, and the grid is [batch, the output's spatial axes,
 * coordinates]. The coordinates run from -1 to 1 across the input, the last axis's first. One that
 * is not finite gives NaN. The interpolation is a feature, as a function is. */

enum { OPD_SAMPLED_INPUT, OPD_SAMPLED_AT, OPD_SAMPLED_IMAGES };

typedef enum opd_interpolation {
    OPD_GRID_LINEAR,
    OPD_GRID_NEAREST,
    OPD_GRID_CUBIC
} opd_interpolation;
typedef enum opd_outside { OPD_ZEROS, OPD_BORDER, OPD_REFLECTION } opd_outside;

typedef struct opd_grid_params {
    size_t size;
    opd_interpolation interpolation; /* The nearest of two is the even one. Cubic has a = -0.75. */
    opd_outside outside;
    bool aligns_corners; /* -1 and 1 are the centres of the outer pixels, and not their edges. */
} opd_grid_params;

/* ---- roi_align: input, boxes, images -> output ----
 *
 * ONNX's RoiAlign. `boxes` is [count, 4], as left, top, right and bottom, and `images` has the s64
 * number of each one's image. The output is [count, channels, height, width]. The kernel fails with
 * OPD_INVALID_ARGUMENT for an image that is not there, or a box that is not finite or takes over
 * OPD_MOST_SAMPLES along a bin's side. It declares OPD_FEATURE_AVERAGE and OPD_FEATURE_MAX. */

enum { OPD_MOST_SAMPLES = 1024 };

typedef struct opd_roi_params {
    size_t size;
    double scale;    /* From the boxes' units to pixels. */
    int64_t samples; /* Along a bin's side. 0: its length in pixels, rounded up. */
    bool half_pixel; /* Boxes move back by half a pixel. Otherwise their sides are at least 1. */
} opd_roi_params;

/* ---- recurrent: gates, weights, [hidden], [cell], [bias], [lengths]
 *                 -> output, last_hidden, [last_cell] ----
 *
 * The part of a recurrent layer that has to go step by step. `gates` is [steps, batch, G * units],
 * and has the input's products and the biases. Each step adds p = h weights^T, where the weights
 * are [G * units, units], and h and c are [batch, units] and start from `hidden` and `cell`, or
 * from 0.
 *
 *     cell              the G gates   with s for the sigmoid
 *     OPD_RNN_TANH      a             h = tanh(a)
 *     OPD_RNN_RELU      a             h = relu(a)
 *     OPD_LSTM          i o f a       c = s(f) c + s(i) tanh(a), and h = s(o) tanh(c)
 *     OPD_GRU           z r a         h = s(z) h + (1 - s(z)) tanh(a), and a's p is of s(r) h
 *     OPD_GRU_AFTER     z r a         the same, but a gets s(r) (p + bias) in place of p
 *
 * `lengths` is s32, and the kernel fails with OPD_INVALID_ARGUMENT unless each is from 0 to
 * `steps`. Past its length, a sequence's output is 0. The cell is a feature, as a function is. */

enum {
    OPD_RECURRENT_GATES,
    OPD_RECURRENT_WEIGHTS,
    OPD_RECURRENT_HIDDEN,
    OPD_RECURRENT_CELL,
    OPD_RECURRENT_BIAS,
    OPD_RECURRENT_LENGTHS
};
enum { OPD_RECURRENT_OUTPUT, OPD_RECURRENT_LAST_HIDDEN, OPD_RECURRENT_LAST_CELL };

typedef enum opd_cell { OPD_RNN_TANH, OPD_RNN_RELU, OPD_LSTM, OPD_GRU, OPD_GRU_AFTER } opd_cell;

/* Before its function, each gate is clamped to within `clip` of 0. An LSTM's c is not. */
#define OPD_FEATURE_CLIP (UINT64_C(1) << 0)

typedef struct opd_recurrent_params {
    size_t size;
    opd_cell cell;
    int64_t steps, batch, units, gates;
    bool reverses; /* Each sequence is taken from its own end. */
    double clip;   /* Infinite without OPD_FEATURE_CLIP. */
} opd_recurrent_params;

/* ---- attention: query, key, value, [mask], [past_key], [past_value], [bias] -> output ----
 *
 *     scores = scale * query key^T, and then softcap * tanh(scores / softcap) unless that is 0
 *     output = softmax(scores + bias + mask) value
 *
 * The query is [batch, heads, queries, depth], the key [batch, key_heads, keys, depth], and the
 * value [batch, key_heads, keys, value_depth]. Neighbouring heads share a key head. The past ones
 * have `past` in place of `keys`, and come first. The bias and the mask broadcast to [batch, heads,
 * queries, past + keys], and a mask of bool adds -infinity where it is false.
 *
 * Query i has the position past + i. Its window is the keys from position - before to position +
 * after, and no other key or value is a term of its output. A masked one is a term. With no keys at
 * all, the output is 0. */

enum {
    OPD_ATTENTION_QUERY,
    OPD_ATTENTION_KEY,
    OPD_ATTENTION_VALUE,
    OPD_ATTENTION_MASK,
    OPD_ATTENTION_PAST_KEY,
    OPD_ATTENTION_PAST_VALUE,
    OPD_ATTENTION_BIAS
};

/* With OPD_FEATURE_GROUPS for fewer key heads than heads, and OPD_FEATURE_BIAS. */
#define OPD_FEATURE_MASK (UINT64_C(1) << 1)
#define OPD_FEATURE_PAST (UINT64_C(1) << 2)
#define OPD_FEATURE_CAUSAL (UINT64_C(1) << 3) /* `after` is 0. */
#define OPD_FEATURE_WINDOW (UINT64_C(1) << 4) /* Any other bound on `before` or `after`. */
#define OPD_FEATURE_SOFTCAP (UINT64_C(1) << 5)
/* Where the mask, which is bool, is false, the score is `fill` whatever the query and key. */
#define OPD_FEATURE_FILL (UINT64_C(1) << 7)
#define OPD_FEATURE_ANY_ATTENTION ((UINT64_C(1) << 8) - 1)

/* A softmax is NaN if its scores are all -infinity, or if one is NaN or infinity. */
typedef enum opd_zero_rows {
    OPD_ZERO_NO_ROWS,    /* Then the output is NaN too. */
    OPD_ZERO_BLIND_ROWS, /* But it is 0 if bias + mask is -infinity all through the window. */
    OPD_ZERO_NAN_ROWS    /* Each NaN of the softmax becomes a weight of 0. */
} opd_zero_rows;

typedef struct opd_attention_params {
    size_t size;
    int64_t batch, heads, key_heads, queries, past, keys, depth, value_depth;
    int64_t before, after; /* OPD_MAX_ELEMENTS where there is no bound. */
    double scale, softcap;
    double fill; /* -infinity without OPD_FEATURE_FILL. */
    opd_zero_rows zero_rows;
    int head_axis, query_axis; /* The output's: 1 and 2, or 2 and 1. Its last has value_depth. */
} opd_attention_params;

/* ---- attention_grad: query, key, value, [mask], output_grad
 *                      -> query_grad, key_grad, value_grad ----
 *
 * It has attention's first slots and its parameters. Its features are the groups, the mask and
 * causality, but a key that causality hides may still be a term, with a weight of 0. A query whose
 * scores are all -infinity adds nothing. */

enum { OPD_ATTENTION_OUTPUT_GRAD = OPD_ATTENTION_MASK + 1 }; /* A gradient has its input's slot. */

/* ---- rotary: input, cos, sin -> output, which may be the input's own memory ----
 *
 * The first `width` elements along the last axis make pairs, and the rest are copied. Pair n has
 * the elements i = n and j = n + width / 2, or if they are interleaved i = 2 n and j = 2 n + 1:
 *
 *     output[i] = input[i] cos[i] - input[j] sin[i]
 *     output[j] = input[j] cos[j] + input[i] sin[j]
 *
 * cos and sin have one shape, whose other axes broadcast to the input's. Its last has `width`
 * elements, or with `by_pair` half as many, and then both i and j take number n. */

enum { OPD_ROTARY_INPUT, OPD_ROTARY_COS, OPD_ROTARY_SIN };

typedef struct opd_rotary_params {
    size_t size;
    int64_t rows, length; /* The elements on the input's other axes, and on its last. */
    int64_t width;
    bool interleaved, by_pair;
} opd_rotary_params;

/* ---- stft: input, [window] -> output ----
 *
 * The Fourier transform of each frame of a signal. The input is [batch, samples, parts], with 1
 * part for real numbers or 2 for complex ones, and the output is [batch, frames, bins, 2]:
 *
 *     output[f][k] = the sum over n of window[n] input[f * step + n] exp(-2 pi i n k / length)
 *
 * The inverse has the other sign in the exponent, and divides by the length. */

enum { OPD_STFT_INPUT, OPD_STFT_WINDOW };

typedef struct opd_stft_params {
    size_t size;
    int64_t batch, parts, length, step, frames;
    int64_t bins; /* The length, or with one side length / 2 + 1. */
    bool is_inverse;
} opd_stft_params;

/* ---- random: key -> output, which is f32 ----
 *
 * The key is two s64, and the same key and stream give the same numbers. With m for SplitMix64's
 * mixing function, element i has the bits m(m(m(m(key[0]) + key[1]) + stream) + (i + 1) * gamma).
 * Their first 24, as a fraction, are the uniform u. With the next 24 as v, the normal is
 * sqrt(-2 log(1 - u)) cos(2 pi v). The distribution is a feature, as a function is. */

typedef enum opd_distribution { OPD_UNIFORM, OPD_NORMAL } opd_distribution;

typedef struct opd_random_params {
    size_t size;
    opd_distribution distribution;
    int64_t stream;
} opd_random_params;

/* ---- lookup: input, table -> output, which may be the input's own memory ----
 *
 * output = table[the input's byte, read as u8]
 * Each tensor is u8 or s8, and the table has 256 entries. It has no parameters. */

enum { OPD_LOOKUP_INPUT, OPD_LOOKUP_TABLE };

/* ---- dynamic_quantize: input -> output, scale, zero_point ----
 *
 * ONNX's DynamicQuantizeLinear, from f32 to u8, with no parameters. The range takes in 0, and if
 * that is all of it the scale is 1. The last two outputs are scalars. */

enum { OPD_QUANTIZED, OPD_QUANTIZED_SCALE, OPD_QUANTIZED_ZERO_POINT };

/* ---- bit_cast: input -> output ----
 *
 * The same bits as another type of that size, which the caller gives the output. It has no
 * parameters.
 *
 * ---- unpack: input -> output ----
 *
 * The input is u8, and each byte holds several integers, the first in its lowest bits. They become
 * neighbours along the last axis, as u8, or with their sign as s8. */

typedef struct opd_unpack_params {
    size_t size;
    int bits; /* 2 or 4. */
} opd_unpack_params;

/* ---- reorder: input -> output ----
 *
 * It has no parameters: the two descriptors say what changes. Its kernels see both as they are,
 * whatever their key's layout and place, and decline the pairs that they do not know.
 * transpose runs on these kernels. */

#define OPD_FEATURE_CAST (UINT64_C(1) << 0)         /* The data types differ. */
#define OPD_FEATURE_QUANTIZATION (UINT64_C(1) << 1) /* The scales or zero points differ. */
#define OPD_FEATURE_DEVICE (UINT64_C(1) << 2)       /* A side is not in host memory. */
#define OPD_FEATURE_PRIVATE (UINT64_C(1) << 3)      /* A side has a private layout. */

#endif
