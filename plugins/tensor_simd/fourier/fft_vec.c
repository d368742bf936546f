/* Stockham's algorithm. Each pass splits transforms of length n into `radix` of n / radix, and
 * leaves them side by side, as if they were more signals. So the innermost loop always runs over
 * neighbours, which the compiler vectorizes, and no reordering follows. */
#include "fft.h"

#include "../../common/util.h"

/* Lets the compiler vectorize the next loop without testing whether its arrays overlap. */
#ifdef __clang__
#define INDEPENDENT_TURNS _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INDEPENDENT_TURNS _Pragma("GCC ivdep")
#endif

struct number {
    double re, im;
};

SPECIALIZED struct number plus(struct number a, struct number b)
{
    return (struct number){a.re + b.re, a.im + b.im};
}

SPECIALIZED struct number minus(struct number a, struct number b)
{
    return (struct number){a.re - b.re, a.im - b.im};
}

SPECIALIZED struct number times(struct number a, struct number b)
{
    return (struct number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

SPECIALIZED struct number times_minus_i(struct number a)
{
    return (struct number){a.im, -a.re};
}

SPECIALIZED struct number number_at(struct parts x, int64_t i)
{
    return (struct number){x.real[i], x.imaginary[i]};
}

/* Terms j and radix - j have the same cosine and opposite sines, which halves the products. */
SPECIALIZED void odd_butterfly(struct number *y, const struct number *x, const struct number *roots,
                               int radix)
{
    y[0] = x[0];
#pragma GCC unroll 3
    for (int k = 1; k <= radix / 2; k++) {
        struct number even = x[0], odd = {0};
#pragma GCC unroll 3
        for (int j = 1; j <= radix / 2; j++) {
            const struct number root = roots[j * k % radix];
            const struct number sum = plus(x[j], x[radix - j]),
                                difference = minus(x[j], x[radix - j]);
            even = plus(even, (struct number){sum.re * root.re, sum.im * root.re});
            odd = plus(odd, (struct number){-difference.im * root.im, difference.re * root.im});
        }
        y[0] = plus(y[0], plus(x[k], x[radix - k]));
        y[k] = plus(even, odd);
        y[radix - k] = minus(even, odd);
    }
}

SPECIALIZED void butterfly(struct number *y, const struct number *x, const struct number *roots,
                           int radix)
{
    if (radix == 2) {
        y[0] = plus(x[0], x[1]);
        y[1] = minus(x[0], x[1]);
    } else if (radix == 4) {
        y[0] = plus(plus(x[0], x[2]), plus(x[1], x[3]));
        y[1] = plus(minus(x[0], x[2]), times_minus_i(minus(x[1], x[3])));
        y[2] = minus(plus(x[0], x[2]), plus(x[1], x[3]));
        y[3] = minus(minus(x[0], x[2]), times_minus_i(minus(x[1], x[3])));
    } else {
        odd_butterfly(y, x, roots, radix);
    }
}

/* `width` transforms lie side by side, each of `radix` times `rest`. */
SPECIALIZED void pass(const struct fft *fft, struct parts from, struct parts to, int64_t width,
                      int64_t rest, int radix)
{
    const int64_t turn = fft->length / (radix * rest);
    struct number roots[LARGEST_RADIX], twiddles[LARGEST_RADIX];
    for (int k = 0; k < radix; k++)
        roots[k] = number_at(fft->roots, k * rest * turn);
    for (int64_t n = 0; n < rest; n++) {
        for (int k = 0; k < radix; k++)
            twiddles[k] = number_at(fft->roots, k * n * turn);
        INDEPENDENT_TURNS
        for (int64_t i = 0; i < width; i++) {
            struct number x[LARGEST_RADIX], y[LARGEST_RADIX];
#pragma GCC unroll 5
            for (int k = 0; k < radix; k++)
                x[k] = number_at(from, (n + k * rest) * width + i);
            butterfly(y, x, roots, radix);
#pragma GCC unroll 5
            for (int k = 0; k < radix; k++) {
                const struct number result = k ? times(y[k], twiddles[k]) : y[k];
                to.real[(n * radix + k) * width + i] = result.re;
                to.imaginary[(n * radix + k) * width + i] = result.im;
            }
        }
    }
}

static void transform(const struct fft *fft, int64_t signals, struct parts *data,
                      struct parts *spare)
{
    for (int64_t rest = fft->length, width = signals; rest > 1;) {
        int radix = rest % 4 ? 2 : 4;
        while (rest % radix)
            radix++;
        rest /= radix;
        UNROLL
        for (int known = 2; known <= 5; known++)
            if (radix == known)
                pass(fft, *data, *spare, width, rest, known);
        if (radix > 5)
            pass(fft, *data, *spare, width, rest, radix);
        width *= radix;
        const struct parts result = *spare;
        *spare = *data;
        *data = result;
    }
}

static void multiply(struct parts data, int64_t signals, struct parts factors, int64_t count)
{
    for (int64_t n = 0; n < count; n++) {
        const struct number factor = number_at(factors, n);
        INDEPENDENT_TURNS
        for (int64_t i = n * signals; i < (n + 1) * signals; i++) {
            const struct number result = times(number_at(data, i), factor);
            data.real[i] = result.re;
            data.imaginary[i] = result.im;
        }
    }
}

/* The even samples' transform is the part that mirrors as a conjugate, and the odd ones' the rest.
 */
static void untangle(struct parts from, struct parts to, int64_t signals, int64_t length,
                     struct parts roots, int64_t bins)
{
    for (int64_t k = 0; k < bins; k++) {
        const int64_t own = k < length ? k : k - length, mirror = own ? length - own : 0;
        const struct number root = number_at(roots, k);
        INDEPENDENT_TURNS
        for (int64_t i = 0; i < signals; i++) {
            const struct number a = number_at(from, own * signals + i),
                                b = {from.real[mirror * signals + i],
                                     -from.imaginary[mirror * signals + i]};
            const struct number twice = plus(plus(a, b), times(times_minus_i(minus(a, b)), root));
            to.real[k * signals + i] = 0.5 * twice.re;
            to.imaginary[k * signals + i] = 0.5 * twice.im;
        }
    }
}

const struct fft_kernels ISA_SYMBOL(fft_kernels) = {transform, multiply, untangle};
