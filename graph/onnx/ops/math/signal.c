/* Fourier transforms, windows and mel filters. */
#include "../../importer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* `x` is [batch, samples, parts]. */
static struct value *transform(struct graph *g, struct value *x, struct value *window,
                               struct size length, struct size step, bool one_side, bool is_inverse)
{
    if (is_less(length, 1) || is_less(step, 1) || is_less(x->shape.dims[1], length))
        refuse("frames of %" PRId64 " at a step of %" PRId64 " do not suit a signal of %" PRId64,
               length.now, step.now, x->shape.dims[1].now);
    struct node *node = node_of(g, "stft", x, window);
    set_sizes(g, node, "length", 1, &length);
    set_sizes(g, node, "step", 1, &step);
    set_int(g, node, "one_side", one_side);
    set_int(g, node, "inverse", is_inverse);
    return node_emit(g, node,
                     SHAPE(x->shape.dtype, x->shape.dims[0],
                           plus(over(minus(x->shape.dims[1], length), step), 1),
                           one_side ? plus(over(length, 2), 1) : length, 2));
}

/* Exporters also give a real signal with no axis for its parts. */
static struct value *stft(struct site *s)
{
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    need_rank(s->in[SIGNAL], 2, 3);
    if (!s->in[WINDOW] && !s->in[LENGTH])
        refuse("it needs a window or a frame_length");
    const struct size length =
        s->in[LENGTH] ? size_of(s, LENGTH, 0) : element_count(&s->in[WINDOW]->shape);
    return transform(s->g, align_at(s->g, s->in[SIGNAL], 3, 0), s->in[WINDOW], length,
                     size_of(s, STEP, 0), int_attr(s, "onesided", 1), false);
}

/* Cuts the second axis to that length, or fills it with zeros. */
static struct value *with_length(struct graph *g, struct value *x, struct size length)
{
    struct shape rest = x->shape;
    rest.dims[1] = minus(length, rest.dims[1]);
    return is_less(0, rest.dims[1]) ? concat(g, (struct value *[]){x, filled(g, &rest, 0)}, 2, 1)
                                    : slice(g, x, 1, 0, 1, length);
}

/* The whole spectrum of a real signal: the later bins are the earlier ones' conjugates. */
static struct value *mirrored(struct graph *g, struct value *x, struct size length)
{
    const struct size bins = plus(over(length, 2), 1), rest = minus(length, bins);
    x = with_length(g, x, bins);
    struct value *later = slice(g, x, 1, rest, -1, rest);
    if (is_equal(x->shape.dims[2], 2))
        later =
            binary(g, "mul", later, cast(g, value_of_sizes(g, 2, SIZES(1, -1)), x->shape.dtype));
    return concat(g, (struct value *[]){x, later}, 2, 1);
}

static struct value *dft(struct site *s)
{
    struct graph *g = s->g;
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    const int rank = s->in[0]->shape.rank, last = rank - 2;
    const int axis =
        axis_in(s->opset < 20 ? int_attr(s, "axis", 1) : pinned(size_of(s, 2, -2)), rank);
    if (axis > last)
        refuse("its axis is the one of the real and imaginary parts");
    int order[OPD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[axis] = last;
    order[last] = axis;
    struct value *x = permute(g, s->in[0], order);
    struct shape result = x->shape;
    const bool is_inverse = int_attr(s, "inverse", 0), one_side = int_attr(s, "onesided", 0),
               is_real = is_inverse && one_side;
    const struct size length = s->in[1]  ? size_of(s, 1, 0)
                               : is_real ? times(minus(result.dims[last], 1), 2)
                                         : result.dims[last];
    if (is_less(length, 1))
        refuse("its length is %" PRId64 ", but must be positive", length.now);
    x = RESHAPE_TO(g, x, span(&result, 0, last), result.dims[last], result.dims[last + 1]);
    x = transform(g, is_real ? mirrored(g, x, length) : with_length(g, x, length), NULL, length,
                  SIZE(1), one_side && !is_inverse, is_inverse);
    result.dims[last] = x->shape.dims[2];
    result.dims[last + 1] = SIZE(is_real ? 1 : 2);
    return permute(g, reshape_like(g, slice(g, x, 3, 0, 1, result.dims[last + 1]), &result), order);
}

/* ---- Tables, which are worked out in f64 ---- */

static struct value *as_asked(const struct site *s, struct value *table)
{
    const int64_t type = int_attr(s, "output_datatype", opd_traits(OPD_F32)->onnx);
    if (!dtype_of(type))
        decline("the type %s is not supported", type_name(type).text);
    return cast(s->g, table, dtype_of(type));
}

static struct value *cosine_window(struct site *s)
{
    const bool is_blackman = strcmp(s->ours, "blackman") == 0;
    const double hamming = s->opset < 29 ? 25.0 / 46 : 0.54;
    const double usual = is_blackman ? 0.42 : strcmp(s->ours, "hann") == 0 ? 0.5 : hamming;
    const double level = float_attr(s, "alpha", usual),
                 first = float_attr(s, "beta", is_blackman ? 0.5 : 1 - usual),
                 second = is_blackman ? 0.08 : 0;

    const int64_t size = pinned(size_of(s, 0, 0));
    void *data = NULL;
    struct value *table = constant_table(s->g, OPD_DESC(OPD_F64, OPD_ROW_MAJOR, size), &data);
    for (int64_t i = 0; i < size; i++) {
        const double angle =
            2 * M_PI * (double)i / (double)(int_attr(s, "periodic", 1) ? size : size - 1);
        ((double *)data)[i] = level - first * cos(angle) + second * cos(2 * angle);
    }
    return as_asked(s, table);
}

static double mel_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

/* Each filter is a triangle whose corners are whole bins, evenly spaced in mels. */
static struct value *mel_filters(struct site *s)
{
    const int64_t filters = pinned(size_of(s, 0, 0)), length = pinned(size_of(s, 1, 0)),
                  bins = length / 2 + 1;
    const double rate = number_of(s, 2, 0), low = mel_of(number_of(s, 3, 0)),
                 high = mel_of(number_of(s, 4, 0));
    if (length < 1 || !(rate > 0 && low >= 0 && high >= low &&
                        number_of(s, 4, 0) * ((double)length + 1) / rate < (double)bins))
        refuse("its edges must be in order, and between 0 and half the sample rate");
    void *data = NULL;
    struct value *table =
        constant_table(s->g, OPD_DESC(OPD_F64, OPD_ROW_MAJOR, bins, filters), &data);
    double *weights = memset(data, 0, (size_t)(bins * filters) * sizeof *weights);
    for (int64_t f = 0; f < filters; f++) {
        double corners[3];
        for (int i = 0; i < 3; i++) {
            const double mel = low + (double)(f + i) * (high - low) / (double)(filters + 2);
            corners[i] = floor(((double)length + 1) * 700 * (pow(10, mel / 2595) - 1) / rate);
        }
        for (int64_t bin = (int64_t)corners[0]; bin < bins && (double)bin <= corners[2]; bin++) {
            const double end = corners[(double)bin < corners[1] ? 0 : 2];
            weights[bin * filters + f] =
                (double)bin == corners[1] ? 1 : ((double)bin - end) / (corners[1] - end);
        }
    }
    return as_asked(s, table);
}

#define WINDOW(name, kind, more)                                                            \
    {                                                                                       \
        name, cosine_window, 1, 1, "output_datatype periodic" more, kind, .fixed_inputs = 1 \
    }

const struct importer signal_importers[] = {
    {"STFT", stft, 2, 4, "onesided", .fixed_inputs = 1 << 1 | 1 << 3},
    {"DFT", dft, 1, 3, "axis inverse onesided", .fixed_inputs = FROM_INPUT(1)},
    WINDOW("HannWindow", "hann", ""),

    WINDOW("HammingWindow", "hamming", " alpha beta"),
    WINDOW("BlackmanWindow", "blackman", ""),

    {"MelWeightMatrix", mel_filters, 5, 5, "output_datatype", .fixed_inputs = FROM_INPUT(0)},
    {0}};
