/* binary, unary, compare and where. */
#include "reference.h"

#include <math.h>

/* The number of an input's element that goes with the output's number `index`. */
static int64_t broadcast_index(const opd_call *call, int slot, int64_t index)
{
    const opd_desc *desc = call->setup->inputs[slot], *output = call->setup->outputs[0];
    int64_t own = 0, span = 1;
    for (int axis = desc->rank - 1; axis >= 0; span *= desc->dims[axis--]) {
        const int64_t digit = take_digit(&index, output->dims[axis + output->rank - desc->rank]);
        own += desc->dims[axis] == 1 ? 0 : digit * span;
    }
    return own;
}

static double float_for(const opd_call *call, int slot, int64_t index)
{
    return read_element(call, slot, broadcast_index(call, slot, index));
}

static int64_t integer_for(const opd_call *call, int slot, int64_t index)
{
    return read_integer(call, slot, broadcast_index(call, slot, index));
}

double on_floats(opd_binary function, double a, double b)
{
    switch (function) {
    case OPD_ADD:
        return a + b;
    case OPD_SUB:
        return a - b;
    case OPD_MUL:
        return a * b;
    case OPD_DIV:
        return a / b;
    case OPD_POW:
        return pow(a, b);
    case OPD_MAX:
        return a > b || isnan(a) ? a : b;
    case OPD_MIN:
        return a < b || isnan(a) ? a : b;
    case OPD_MOD:
        return fmod(a, b) != 0 && signbit(a) != signbit(b) ? fmod(a, b) + b : fmod(a, b);
    case OPD_FMOD:
        return fmod(a, b);
    default:
        return a < 0 ? a * b : a;
    }
}

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        result *= exponent % 2 ? base : 1;
    return result;
}

/* The functions that look at a sign, when there is one. */
static uint64_t on_signed(opd_binary function, int64_t a, int64_t b)
{
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (function) {
    case OPD_DIV:
        return b == 0 || b == -1 ? x * y : (uint64_t)(a / b);
    case OPD_POW:
        return b >= 0 || a == 1 || a == -1 ? integer_power(x, y) : 0;
    case OPD_MOD:
    case OPD_FMOD: {
        const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
        return (uint64_t)rest + (function == OPD_MOD && rest && (a < 0) != (b < 0) ? y : 0);
    }
    default:
        return a < 0 ? x * y : x;
    }
}

static uint64_t on_unsigned(opd_binary function, uint64_t x, uint64_t y)
{
    if (function == OPD_PRELU || function == OPD_POW)
        return function == OPD_POW ? integer_power(x, y) : x;
    return !y ? 0 : function == OPD_DIV ? x / y : x % y;
}

uint64_t on_integers(opd_binary function, opd_dtype dtype, int64_t a, int64_t b)
{
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (function) {
    case OPD_ADD:
        return x + y;
    case OPD_SUB:
        return x - y;
    case OPD_MUL:
        return x * y;
    case OPD_MAX:
        return in_order(dtype, a) > in_order(dtype, b) ? x : y;
    case OPD_MIN:
        return in_order(dtype, a) < in_order(dtype, b) ? x : y;
    case OPD_AND:
        return x & y;
    case OPD_OR:
        return x | y;
    case OPD_XOR:
        return x ^ y;
    case OPD_SHIFT_LEFT:
        return y < 64 ? x << y : 0;
    case OPD_SHIFT_RIGHT: {
        const uint64_t fill = a < 0 && dtype != OPD_U64 ? UINT64_MAX : 0;
        return fill ^ (y < 64 ? (x ^ fill) >> y : 0);
    }
    default:
        return dtype == OPD_U64 ? on_unsigned(function, x, y) : on_signed(function, a, b);
    }
}

static void compute_float(const opd_call *call, int64_t index)
{
    const opd_binary_params *p = call->params;
    double x[] = {0, 0, -0.0};
    for (int slot = 0; slot <= OPD_BINARY_BIAS; slot++)
        if (call->inputs[slot])
            x[slot] = real_of(call->setup->inputs[slot], float_for(call, slot, index));
    const double real = activate(p->activation, on_floats(p->function, x[0], x[1]) + x[2]);
    write_element(call, index, stored_of(call->setup->outputs[0], real));
}

static void compute_integer(const opd_call *call, int64_t index)
{
    const opd_binary_params *p = call->params;
    int64_t x[] = {0, 0, 0};
    for (int slot = 0; slot <= OPD_BINARY_BIAS; slot++)
        if (call->inputs[slot])
            x[slot] = integer_for(call, slot, index);
    write_integer(call, 0, index,
                  on_integers(p->function, call->setup->key->dtype, x[0], x[1]) + (uint64_t)x[2]);
}

static void write_binary(const opd_call *call, int64_t index)
{
    const bool reals = opd_is_float(call->setup->outputs[0]->dtype) ||
                       call->setup->key->variant == OPD_VARIANT_INT8;
    (reals ? compute_float : compute_integer)(call, index);
}

static double sign(double x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double softplus(double x)
{
    return x > 100 ? x : log1p(exp(x));
}

/* clang-format off */
static double (*const unary_functions[])(double) = {
    [OPD_EXP] = exp, [OPD_ERF] = erf, [OPD_SQRT] = sqrt, [OPD_FLOOR] = floor, [OPD_CEIL] = ceil,
    [OPD_TRUNC] = trunc, [OPD_ROUND] = nearbyint, [OPD_ABS] = fabs, [OPD_SIGN] = sign,
    [OPD_LOG] = log, [OPD_SOFTPLUS] = softplus, [OPD_SIN] = sin, [OPD_COS] = cos, [OPD_TAN] = tan,
    [OPD_ATAN] = atan, [OPD_ASIN] = asin, [OPD_ACOS] = acos, [OPD_SINH] = sinh, [OPD_COSH] = cosh,
    [OPD_ASINH] = asinh, [OPD_ACOSH] = acosh, [OPD_ATANH] = atanh, [OPD_LOG1P] = log1p, [OPD_EXPM1] = expm1};
/* clang-format on */
enum { LAST_UNARY = sizeof unary_functions / sizeof *unary_functions - 1 };

static void write_unary(const opd_call *call, int64_t i)
{
    const opd_unary_params *p = call->params;
    write_element(call, i, unary_functions[p->function](read_element(call, 0, i)));
}

static void write_comparison(const opd_call *call, int64_t i)
{
    const opd_compare_params *p = call->params;
    const opd_dtype dtype = call->setup->key->dtype;
    const bool floats = opd_is_float(dtype);
    const bool equal = floats ? float_for(call, 0, i) == float_for(call, 1, i)
                              : integer_for(call, 0, i) == integer_for(call, 1, i);
    const bool less = floats ? float_for(call, 0, i) < float_for(call, 1, i)
                             : in_order(dtype, integer_for(call, 0, i)) <
                                   in_order(dtype, integer_for(call, 1, i));
    const bool answers[] = {equal, !equal, less, less || equal};
    write_element(call, i, answers[p->function]);
}

static void write_where(const opd_call *call, int64_t i)
{
    const int slot = integer_for(call, OPD_WHERE_CONDITION, i) ? OPD_WHERE_YES : OPD_WHERE_NO;
    copy_element(call, slot, i, broadcast_index(call, slot, i));
}

#define BINARY (OPD_FEATURE_FUNCTIONS_TO(OPD_FMOD) | OPD_FEATURE_ACTIVATIONS)

const struct entry arithmetic_list[] = {
    {"binary", ALL_DTYPES, BINARY | OPD_FEATURE_FUNCTIONS_TO(OPD_SHIFT_RIGHT) | OPD_FEATURE_BIAS,
     .element = write_binary},
    {"binary", BYTES, BINARY, .element = write_binary, .is_int8 = true},
    {"unary", FLOATS, OPD_FEATURE_FUNCTIONS_TO(LAST_UNARY), .element = write_unary},
    {"compare", ALL_DTYPES, OPD_FEATURE_FUNCTIONS_TO(OPD_LESS_OR_EQUAL),
     .element = write_comparison},
    {"where", ALL_DTYPES, .element = write_where},
    {0}};
