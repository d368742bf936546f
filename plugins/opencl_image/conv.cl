/* Every convolution. A work item makes OUTPUTS neighbouring texels of one row. Build options:
 *
 *   SIZE       the filter's side, if it is square and known
 *   STRIDE     if it is known and there is no dilation: each input of a row is then read once
 *   RAGGED     a group's input channels are no multiple of 4
 *   DEPTHWISE  each output channel reads one input channel, and MULTIPLIED: not its own
 *   LANEWISE   a texel's channels may lie in different groups
 *   LONG_SUMS  one running sum would lose too much, so each row of a block is summed apart
 *   SHARED     the most items in a work group, if those along its third side share one sum
 *
 * Pairs are (across, down). */

#ifdef SIZE
#define TAPS ((int2)(SIZE, SIZE))
#define UNROLL_TAPS _Pragma("unroll")
#else
#define TAPS taps
#define UNROLL_TAPS
#endif

#ifdef LANEWISE
#define ONLY_PLAIN true
#else
#define ONLY_PLAIN false
#endif

#ifdef LONG_SUMS
#define SUMS_APART true
#else
#define SUMS_APART false
#endif

#ifdef SHARED
#define SHARERS ((int)get_local_size(2))
#else
#define SHARERS 1
#endif

/* Where a work item reads one row of one block of channels. */
typedef struct {
    int block_x, left, width, y;
    float least;   /* 0 for relu_before. */
    int4 channels; /* The first that each lane reads. */
} row_t;

float channel_at(__read_only image2d_t input, int channel, int width, int column, int y)
{
    return lane_of(texel(input, channel / 4 * width + column, y), channel % 4);
}

float4 channels_at(__read_only image2d_t input, int4 channels, int width, int column, int y)
{
    return (float4)(channel_at(input, channels.x, width, column, y),
                    channel_at(input, channels.y, width, column, y),
                    channel_at(input, channels.z, width, column, y),
                    channel_at(input, channels.w, width, column, y));
}

/* The sampler gives zeros for row -1. */
float4 input_at(__read_only image2d_t input, row_t row, int offset)
{
    const int column = row.left + offset, y = column >= 0 && column < row.width ? row.y : -1;
#ifdef MULTIPLIED
    const float4 x = channels_at(input, row.channels, row.width, column, y);
#else
    const float4 x = texel(input, row.block_x + column, y);
#endif
#ifdef DEPTHWISE
    return at_least(x, row.least);
#else
    return x;
#endif
}

/* Adds one row of the filter, whose first tap is at `weights`, for `lanes` input channels. */
void add_row(float4 *sums, __read_only image2d_t input, row_t row, __read_only image2d_t filter,
             int2 weights, int lanes, int2 taps, int stride, int dilation)
{
#ifdef STRIDE
    float4 window[(OUTPUTS - 1) * STRIDE + SIZE];
#pragma unroll
    for (int i = 0; i < (OUTPUTS - 1) * STRIDE + SIZE; i++)
        window[i] = input_at(input, row, i);
#define INPUT(o, k) window[(o)*STRIDE + (k)]
#else
#define INPUT(o, k) input_at(input, row, (o)*stride + (k)*dilation)
#endif
    float4 parts[OUTPUTS];
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++)
        parts[o] = SUMS_APART ? 0.0f : sums[o];

    UNROLL_TAPS
    for (int k = 0; k < TAPS.x; k++) {
#ifdef DEPTHWISE
        const float4 w = texel(filter, weights.x + k, weights.y);
#pragma unroll
        for (int o = 0; o < OUTPUTS; o++)
            parts[o] += INPUT(o, k) * w;
#else
        float4 w[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            w[i] = i < lanes ? texel(filter, weights.x + i, weights.y + k) : 0.0f;
#pragma unroll
        for (int o = 0; o < OUTPUTS; o++) {
            const float4 x = INPUT(o, k);
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (i < lanes)
                    parts[o] += lane_of(x, i) * w[i];
        }
#endif
    }
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++)
        sums[o] = SUMS_APART ? sums[o] + parts[o] : parts[o];
}

/* One texel's sum, a channel at a time and with no term for the padding. Its window starts `offset`
 * columns into `row`, at row `top` of an image whose first is row.y and which has `height`. */
float4 plain_sum(__read_only image2d_t input, row_t row, int offset, int top, int height,
                 __read_only image2d_t filter, int block, int channels, int2 taps, int2 dilation)
{
    float4 sum = 0.0f;
    const int first_y = row.y;
    for (int tap = 0; tap < taps.x * taps.y; tap++) {
        const int across = offset + tap % taps.x * dilation.x, h = top + tap / taps.x * dilation.y;
        const int column = row.left + across;
        if (column < 0 || column >= row.width || h < 0 || h >= height)
            continue;
        row.y = first_y + h;
#ifdef DEPTHWISE
        sum += input_at(input, row, across) * texel(filter, tap, block);
#else
        float4 part = 0.0f;
        for (int i = 0; i < channels; i++)
            part += channels_at(input, row.channels + i, row.width, column, row.y) *
                    texel(filter, i, block * taps.x * taps.y + tap);
        sum += part;
#endif
    }
    return sum;
}

#ifdef SHARED
/* The sum that this item shares for output `o`. The parts are added in order. */
float4 total(__local const float4 *parts, int o)
{
    const int sums = get_local_size(0) * get_local_size(1), end = sums * SHARERS;
    float4 sum = 0.0f;
    for (int i = place_in_group() % sums; i < end; i += sums)
        sum += parts[o * SHARED + i];
    return sum;
}
#endif

/* `group` is its input and output channels. `adds` is the bias (1: per channel, 2: per element),
 * and whether there is a residual. `weights` are the residual's, and the input's least value. */
__kernel void convolve(__write_only image2d_t output, __read_only image2d_t input,
                       __read_only image2d_t filter, __read_only image2d_t bias,
                       __read_only image2d_t residual, int3 items, int2 in, int2 out, int2 taps,
                       int2 stride, int2 dilation, int2 padding, int2 group, int2 adds,
                       float2 weights, int activation, float2 parameters)
{
    const int3 at = item();
    const int block = at.z / SHARERS, share = at.z % SHARERS;
    const int x = at.x * OUTPUTS, top = at.y % out.y * stride.y - padding.y;
    const bool is_inside = all((int3)(at.xy, block) < items); /* The others too meet the barrier. */
    const int4 first = (4 * block + (int4)(0, 1, 2, 3)) / group.y * group.x;
    row_t row = {block * in.x, x * stride.x - padding.x, in.x, 0, weights.y, first};
    float4 sums[OUTPUTS];
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++)
        sums[o] = 0.0f;

    for (int k = 0; is_inside && !ONLY_PLAIN && k < TAPS.y; k++) {
        const int h = top + k * dilation.y, weights_y = (block * TAPS.y + k) * TAPS.x;
        if (h < 0 || h >= in.y)
            continue;
        row.y = at.y / out.y * in.y + h;
#ifdef DEPTHWISE
        add_row(sums, input, row, filter, (int2)(k * TAPS.x, block), 1, taps, stride.x, dilation.x);
#else
        row.block_x = (first.x / 4 + share) * in.x;
        int i = 4 * share;
        for (; i + 4 <= group.x; i += 4 * SHARERS, row.block_x += SHARERS * in.x)
            add_row(sums, input, row, filter, (int2)(i, weights_y), 4, taps, stride.x, dilation.x);
#ifdef RAGGED
        if (i < group.x)
            add_row(sums, input, row, filter, (int2)(i, weights_y), group.x - i, taps, stride.x,
                    dilation.x);
#endif
#endif
    }

#ifdef SHARED
    __local float4 parts[OUTPUTS * SHARED];
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++)
        parts[o * SHARED + place_in_group()] = sums[o];
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    if (!is_inside)
        return;

    row.y = at.y / out.y * in.y;
    for (int o = share; o < OUTPUTS && x + o < out.x; o += SHARERS) {
        const int2 to = (int2)(block * out.x + x + o, at.y);
#ifdef SHARED
        float4 sum = total(parts, o);
#else
        float4 sum = sums[0];
        /* A constant index keeps the sums in registers, with one copy of the activations. */
#pragma unroll
        for (int i = 1; i < OUTPUTS; i++)
            sum = i == o ? sums[i] : sum;
#endif
        /* add_row multiplies the side padding as zeros, which an infinite weight turns to NaN. */
        const int left = row.left + o * stride.x, right = left + (TAPS.x - 1) * dilation.x;
        if (ONLY_PLAIN || ((left < 0 || right >= in.x) && any(isnan(sum))))
            sum = plain_sum(input, row, o * stride.x, top, in.y, filter, block, group.x, TAPS,
                            dilation);
        if (adds.x)
            sum += adds.x == 1 ? texel(bias, block, 0) : texel(bias, to.x, to.y);
        if (adds.y)
            sum += weights.x * texel(residual, to.x, to.y);
        store(output, to, activate(sum, activation, parameters));
    }
}
