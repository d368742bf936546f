#include "random_graph.h"

#include "onnx.h"

#include <math.h>

enum { N, C, H, W, MOST_VALUES = 60 };

/* A tensor of four axes, named "t" and its number. */
struct image {
    int number, dims[4];
    bool exact; /* Every backend gives it the same bits, so it may be quantized. */
};

static struct {
    char text[16384];
    struct image images[MOST_VALUES];
    int count, constants;
} graph;

#define say(...) APPEND(graph.text, __VA_ARGS__)

static int any(int least, int most)
{
    return (int)between(least, most);
}

/* Ends a node, whose result is like `shape`. */
static struct image gives(struct image shape, bool keeps_bits, const char *attrs)
{
    shape.number = graph.count;
    shape.exact &= keeps_bits;
    say(" -> t%d %s; ", shape.number, attrs);
    return graph.images[graph.count++] = shape;
}

/* It is named by its number and "k". */
static int constant(const char *description)
{
    say("const %dk %s; ", graph.constants, description);
    return graph.constants++;
}

static struct image apply(const char *op, struct image x, bool keeps_bits, const char *attrs)
{
    say("%s t%d", op, x.number);
    return gives(x, keeps_bits, attrs);
}

static struct image with_constant(const char *op, struct image x, const char *description)
{
    const int k = constant(description);
    say("%s t%d %dk", op, x.number, k);
    return gives(x, false, "");
}

static struct image combine(const char *op, struct image whole, struct image other)
{
    const bool swaps = one_in(2);
    say("%s t%d t%d", op, (swaps ? other : whole).number, (swaps ? whole : other).number);
    return gives(whole, false, "");
}

static int any_channels(void)
{
    return one_in(2) ? 8 * any(1, 8) : any(1, 20);
}

static struct image convolve(struct image x, int channels, int groups, int size, int stride)
{
    const int dilation = one_in(6) ? 2 : 1, reach = size / 2 * dilation, taps = size * size;
    const int group_in = x.dims[C] / groups;
    const int filter = constant(
        TEXT("f32 %d,%d,%d,%d *%f", channels, group_in, size, size, sqrt(3.0 / (group_in * taps))));
    const int bias = constant(TEXT("f32 %d", channels));
    say(one_in(3) ? "Conv t%d %dk" : "Conv t%d %dk %dk", x.number, filter, bias);
    x.dims[C] = channels;
    for (int a = H; a <= W; a++)
        x.dims[a] = (x.dims[a] - 1) / stride + 1;
    return gives(x, false,
                 TEXT("group=%d strides=%d,%d dilations=%d,%d pads=%d,%d,%d,%d", groups, stride,
                      stride, dilation, dilation, reach, reach, reach, reach));
}

static struct image convolution(struct image x)
{
    static const int sizes[] = {1, 1, 3, 3, 3, 5};
    const int groups = one_in(3) ? x.dims[C] : x.dims[C] % 4 == 0 && one_in(4) ? 4 : 1;
    const int channels = groups == 1 ? any_channels() : x.dims[C], size = PICK(sizes);
    return convolve(x, channels, groups, size, one_in(4) ? 2 : 1);
}

static struct image transposed_convolution(struct image x)
{
    const int channels = any_channels(), stride = x.dims[H] * x.dims[W] < 200 ? 2 : 1;
    const int filter =
        constant(TEXT("f32 %d,%d,2,2 *%f", x.dims[C], channels, sqrt(1.0 / x.dims[C])));
    say("ConvTranspose t%d %dk", x.number, filter);
    x.dims[C] = channels;
    for (int a = H; a <= W; a++)
        x.dims[a] = (x.dims[a] - 1) * stride + 2;
    return gives(x, false, TEXT("strides=%d,%d", stride, stride));
}

static struct image activation(struct image x)
{
    static const char *const names[] = {"Relu", "LeakyRelu", "Sigmoid",
                                        "Tanh", "HardSwish", "Gelu"};
    const int kind = any(0, COUNT(names) + 1);
    if (kind < COUNT(names))
        return apply(names[kind], x, kind == 0, "");
    return combine("Mul", x, apply(kind % 2 ? "Sigmoid" : "HardSigmoid", x, false, ""));
}

static struct image normalization(struct image x)
{
    const int shift = constant(TEXT("f32 %d", x.dims[C])),
              scale = constant(TEXT("f32 %d +", x.dims[C]));
    if (one_in(5))
        return apply("LRN", x, false, "size=3 alpha=.5");
    if (one_in(5))
        say("InstanceNormalization t%d %dk %dk", x.number, scale, shift);
    else
        say("BatchNormalization t%d %dk %dk %dk %dk", x.number, scale, shift, shift, scale);
    return gives(x, false, "epsilon=.1");
}

static struct image arithmetic(struct image x)
{
    static const char *const ops[] = {"Add", "Sub", "Mul", "Div", "Max", "PRelu"};
    const char *op = PICK(ops);
    return with_constant(op, x,
                         one_in(2)   ? TEXT("f32 %d,1,1 +", x.dims[C])
                         : one_in(2) ? TEXT("f32 %d +", x.dims[W])
                                     : "f32 - +");
}

/* An earlier tensor whose sizes are those of x but on `axis`, which may be x itself. */
static struct image partner_of(struct image x, int axis)
{
    for (int i = any(0, x.number);; i++) {
        struct image other = graph.images[i];
        other.dims[axis] = axis == N ? other.dims[N] : x.dims[axis];
        if (memcmp(other.dims, x.dims, sizeof x.dims) == 0)
            return graph.images[i];
    }
}

static struct image residual(struct image x)
{
    const struct image branch = convolve(x, x.dims[C], one_in(3) ? x.dims[C] : 1, 3, 1);
    return combine(one_in(5) ? "Sub" : "Add", branch, partner_of(x, N));
}

static struct image squeeze_and_excite(struct image x)
{
    struct image gate = x;
    gate.dims[H] = gate.dims[W] = 1;
    gate = convolve(apply("GlobalAveragePool", gate, false, ""), x.dims[C], 1, 1, 1);
    return combine("Mul", x, apply("Sigmoid", gate, false, ""));
}

static struct image pooling(struct image x)
{
    const int stride = any(1, 2);
    const bool takes_maximum = !one_in(3);
    for (int a = H; a <= W; a++)
        x.dims[a] = (x.dims[a] - 1) / stride + 1;
    return apply(takes_maximum ? "MaxPool" : "AveragePool", x, takes_maximum,
                 TEXT("kernel_shape=3,3 pads=1,1,1,1 strides=%d,%d", stride, stride));
}

static struct image padding(struct image x)
{
    const int top = any(0, 4), right = any(0, 2);
    const int pads = constant(TEXT("s64 8 0,0,%d,0,0,0,0,%d", top, right));
    say("Pad t%d %dk", x.number, pads);
    x.dims[H] += top;
    x.dims[W] += right;
    return gives(x, true, one_in(4) ? "mode=edge" : "");
}

static struct image concatenation(struct image x)
{
    const int axis = one_in(4) ? any(H, W) : C;
    const struct image other = partner_of(x, axis);
    if (x.dims[axis] + other.dims[axis] > 100)
        return x;
    say("Concat t%d t%d", x.number, other.number);
    x.dims[axis] += other.dims[axis];
    return gives(x, other.exact, TEXT("axis=%d", axis));
}

static struct image slicing(struct image x)
{
    const int axis = any(C, W), start = any(0, x.dims[axis] / 2), step = any(1, 2);
    const int first = constant(TEXT("s64 1 %d", start));
    constant("s64 1 1000");
    constant(TEXT("s64 1 %d", axis));
    constant(TEXT("s64 1 %d", step));
    say("Slice t%d %dk %dk %dk %dk", x.number, first, first + 1, first + 2, first + 3);
    x.dims[axis] = (x.dims[axis] - start - 1) / step + 1;
    return gives(x, true, "");
}

static struct image transposition(struct image x)
{
    static const int orders[][3] = {{H, W, C}, {W, C, H}, {C, W, H}};
    const int *order = PICK(orders);
    struct image result = x;
    for (int a = C; a <= W; a++)
        result.dims[a] = x.dims[order[a - 1]];
    return apply("Transpose", result, true, TEXT("perm=0,%d,%d,%d", order[0], order[1], order[2]));
}

static struct image channel_shuffle(struct image x)
{
    const int apart =
        constant(TEXT("s64 4 0,%d,-1,%d", x.dims[C] % 2 ? 1 : 2, x.dims[H] * x.dims[W]));
    const int whole = constant(TEXT("s64 4 0,-1,%d,%d", x.dims[H], x.dims[W]));
    say("Reshape t%d %dk -> a%d; Transpose a%d -> b%d perm=0,2,1,3; Reshape b%d %dk", x.number,
        apart, apart, apart, apart, apart, whole);
    return gives(x, true, "");
}

static struct image resizing(struct image x)
{
    const bool linear = one_in(2);
    x.dims[H] = any(1, 24);
    x.dims[W] = any(1, 24);
    const int sizes =
        constant(TEXT("s64 4 %d,%d,%d,%d", x.dims[N], x.dims[C], x.dims[H], x.dims[W]));
    say("Resize t%d _ _ %dk", x.number, sizes);
    return gives(x, !linear, linear ? "mode=linear" : "");
}

static struct image along_rows(struct image x)
{
    if (one_in(2))
        return apply("Softmax", x, false, TEXT("axis=%d", any(C, W)));
    const int depth = x.dims[W];
    x.dims[W] = any_channels();
    return with_constant("MatMul", x, TEXT("f32 %d,%d *%f", depth, x.dims[W], sqrt(3.0 / depth)));
}

/* Of the latest tensor that is exact. */
static struct image quantization(struct image x)
{
    while (!x.exact)
        x = graph.images[x.number - 1];
    const int scale = constant("f32 - 0.0625");
    const int zero =
        constant(one_in(2) ? TEXT("u8 - %d", any(0, 200)) : TEXT("s8 - %d", any(-99, 99)));
    say("QuantizeLinear t%d %dk %dk -> q%d; DequantizeLinear q%d %dk %dk", x.number, scale, zero,
        zero, zero, scale, zero);
    return gives(x, true, "");
}

const char *random_graph(void)
{
    static struct image (*const layers[])(struct image) = {
        convolution,        convolution, convolution,   convolution,
        activation,         activation,  activation,    normalization,
        normalization,      arithmetic,  residual,      residual,
        squeeze_and_excite, pooling,     padding,       concatenation,
        concatenation,      slicing,     transposition, channel_shuffle,
        resizing,           along_rows,  quantization,  transposed_convolution};
    const bool last_map = one_in(8); /* Of a classifier. */
    struct image x = {.dims = {1, 256, 7, 7}, .exact = true};
    for (int a = N; !last_map && a <= W; a++)
        x.dims[a] = a == N ? any(1, 2) : a == C ? any_channels() : any(1, 20);
    graph.images[0] = x;
    graph.count = 1;
    graph.constants = 0;
    sprintf(graph.text, "in t0 f32 %d,%d,%d,%d; ", x.dims[N], x.dims[C], x.dims[H], x.dims[W]);
    for (int left = any(2, 12); left > 0; left--) {
        const struct image input = one_in(6) ? graph.images[any(0, graph.count - 1)] : x;
        x = PICK(layers)(input);
    }
    say("out t%d", x.number);
    if (x.number > 1 && one_in(2))
        say(" t%d", any(1, x.number - 1));
    return graph.text;
}
