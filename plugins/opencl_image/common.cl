/* What comes before every other source. The lanes past a tensor's last channel may hold anything,
 * so no kernel lets them reach a real one. Arithmetic is in float, whatever an image stores. */

__constant sampler_t zero_border =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

float4 texel(__read_only image2d_t image, int x, int y)
{
    return read_imagef(image, zero_border, (int2)(x, y));
}

/* A device may round toward zero as it writes a half image, and that bias adds up over the layers.
 * So it is given a value that a half holds exactly. */
void store(__write_only image2d_t image, int2 at, float4 value)
{
    if (get_image_channel_data_type(image) == CLK_HALF_FLOAT) {
        ushort4 bits;
        vstore_half4_rte(value, 0, (__private half *)&bits);
        value = vload_half4(0, (__private const half *)&bits);
    }
    write_imagef(image, at, value);
}

float lane_of(float4 value, int lane)
{
    return lane == 0 ? value.x : lane == 1 ? value.y : lane == 2 ? value.z : value.w;
}

/* Comparisons, since fmax and fmin would drop a NaN. */
float4 at_least(float4 x, float low)
{
    return select(x, (float4)low, x < low);
}

float4 clip(float4 x, float low, float high)
{
    x = at_least(x, low);
    return select(x, (float4)high, x > high);
}

float4 sigmoid(float4 x)
{
    return 1.0f / (1.0f + exp(-x));
}

/* The cases are opd_activation's values. */
float4 activate(float4 x, int kind, float2 parameters)
{
    const float alpha = parameters.x, beta = parameters.y;
    switch (kind) {
    case 1: /* relu */
        return at_least(x, 0.0f);
    case 2: /* leaky_relu */
        return select(x, alpha * x, x < 0.0f);
    case 3: /* relu6 */
        return clip(x, 0.0f, 6.0f);
    case 4:
        return clip(x, alpha, beta);
    case 5:
        return sigmoid(x);
    case 6:
        return tanh(x);
    case 7: /* elu */
        return select(x, alpha * expm1(x), x < 0.0f);
    case 8: /* gelu */
        return 0.5f * x * erfc(-M_SQRT1_2_F * x);
    case 9: /* gelu_tanh */
        return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
    case 10: /* swish */
        return x * sigmoid(x);
    case 11: /* hard_sigmoid */
        return clip(alpha * x + beta, 0.0f, 1.0f);
    case 12: /* hard_swish. Past 2^125, the product with 6 could overflow. */
        return select(x * clip(x + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f), x, x > 0x1p125f);
    default:
        return x;
    }
}

/* The work item's place. Launches are rounded up to whole groups, so it may lie outside `items`. */
int3 item(void)
{
    return (int3)(get_global_id(0), get_global_id(1), get_global_id(2));
}

int place_in_group(void)
{
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) +
           get_local_id(0);
}
