/* Between an image and a buffer of floats or halves. Each side of the image counts two things:
 *
 *     x = x_outer * inner.x + x_inner        y = y_outer * inner.y + y_inner
 *
 * `strides` are the buffer's for x_outer, x_inner, y_outer and y_inner. `lanes` is whether the
 * blocks of four are x_outer (1) or y_outer (0), the count of channels, and their stride. */

int offset_of(int2 at, int2 inner, int4 strides)
{
    return at.x / inner.x * strides.x + at.x % inner.x * strides.y + at.y / inner.y * strides.z +
           at.y % inner.y * strides.w;
}

int real_lanes(int2 at, int2 inner, int3 lanes)
{
    return min(4, lanes.y - 4 * (lanes.x ? at.x / inner.x : at.y / inner.y));
}

__kernel void to_image(__write_only image2d_t image, __global const float *buffer, int3 items,
                       int2 inner, int4 strides, int3 lanes, int halves)
{
    const int3 at = item();
    if (any(at >= items))
        return;
    float x[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int i = 0, from = offset_of(at.xy, inner, strides); i < real_lanes(at.xy, inner, lanes);
         i++, from += lanes.z)
        x[i] = halves ? vload_half(from, (__global const half *)buffer) : buffer[from];
    store(image, at.xy, (float4)(x[0], x[1], x[2], x[3]));
}

__kernel void from_image(__global float *buffer, __read_only image2d_t image, int3 items,
                         int2 inner, int4 strides, int3 lanes, int halves)
{
    const int3 at = item();
    if (any(at >= items))
        return;
    const float4 x = texel(image, at.x, at.y);
    for (int i = 0, to = offset_of(at.xy, inner, strides); i < real_lanes(at.xy, inner, lanes);
         i++, to += lanes.z)
        if (halves)
            vstore_half_rte(lane_of(x, i), to, (__global half *)buffer);
        else
            buffer[to] = lane_of(x, i);
}
