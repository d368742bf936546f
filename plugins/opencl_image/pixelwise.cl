/* The operators that keep channels apart. A work item makes one texel. */

__kernel void activation(__write_only image2d_t output, __read_only image2d_t input, int3 items,
                         int kind, float2 parameters)
{
    const int3 at = item();
    if (all(at < items))
        store(output, at.xy, activate(texel(input, at.x, at.y), kind, parameters));
}

__kernel void sum(__write_only image2d_t output, __read_only image2d_t a, __read_only image2d_t b,
                  __read_only image2d_t c, __read_only image2d_t d, int3 items, int count,
                  float4 scales)
{
    const int3 at = item();
    if (any(at >= items))
        return;
    float4 total = scales.x * texel(a, at.x, at.y);
    if (count > 1)
        total += scales.y * texel(b, at.x, at.y);
    if (count > 2)
        total += scales.z * texel(c, at.x, at.y);
    if (count > 3)
        total += scales.w * texel(d, at.x, at.y);
    store(output, at.xy, total);
}

/* How many of a window's taps lie in [low, high). */
int count_taps(int start, int taps, int dilation, int low, int high)
{
    int count = 0;
    for (int k = 0; k < taps; k++)
        count += start + k * dilation >= low && start + k * dilation < high;
    return count;
}

/* Pairs are (across, down). An average's divisor counts the taps from `counted`.lo to .hi. */
__kernel void pool(__write_only image2d_t output, __read_only image2d_t input, int3 items, int2 in,
                   int2 out, int2 taps, int2 stride, int2 dilation, int2 padding, int averages,
                   int4 counted)
{
    const int3 at = item();
    if (any(at >= items))
        return;
    const int2 start = (int2)(at.x, at.y % out.y) * stride - padding;
    float4 total = 0.0f, maximum = -INFINITY;
    for (int j = 0, h = start.y; j < taps.y; j++, h += dilation.y) {
        float4 row = 0.0f; /* Sums of sums lose less over a large window. */
        for (int i = 0, w = start.x; i < taps.x && h >= 0 && h < in.y; i++, w += dilation.x)
            if (w >= 0 && w < in.x) {
                const float4 x = texel(input, at.z * in.x + w, at.y / out.y * in.y + h);
                row += x;
                maximum = select(maximum, x, (x > maximum) | isnan(x));
            }
        total += row;
    }
    const int count = count_taps(start.x, taps.x, dilation.x, counted.x, counted.z) *
                      count_taps(start.y, taps.y, dilation.y, counted.y, counted.w);
    store(output, (int2)(at.z * out.x + at.x, at.y),
          averages ? total / (float)max(count, 1) : maximum);
}
