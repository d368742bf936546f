/* stft, against its definition. */
#include "common.h"

#include <complex.h>

/* A loud tone over faint noise. The quiet bins are what a mel spectrum's logarithm magnifies, so
 * each is held to its own size, but for 1e-10 of the frame's. */
static void assert_is_defined(struct build build, int64_t length, int64_t step, int64_t frames)
{
    const int64_t batch = between(1, 2), parts = between(1, 2),
                  samples = length + (frames - 1) * step;
    const bool is_inverse = one_in(3), has_one_side = one_in(2);
    const int64_t bins = has_one_side ? length / 2 + 1 : length;
    struct tensor *x = tensor_random(FLOATS(batch, samples, parts)),
                  *window = one_in(2) ? tensor_random(FLOATS(length)) : NULL,
                  *y = tensor_new(FLOATS(batch, frames, bins, 2));
    for (int64_t i = 0; i < x->count; i++)
        put(x, i, sin(0.3 * (double)i) + 1e-4 * get(x, i));
    struct job job = one_to_one("stft", "", x, y);
    job_set(&job, "window", CONSTANT, window);
    job_attr(&job, "length=%d step=%d one_side=%d inverse=%d", (int)length, (int)step, has_one_side,
             is_inverse);
    job_run(build.context, &job, build.backend);
    const double scale = is_inverse ? 1 / (double)length : 1;
    for (int64_t i = 0; i<y->count / 2; i += y->count> 200 ? between(1, y->count / 100) : 1) {
        const int64_t first = i / bins / frames * samples + i / bins % frames * step;
        double complex sum = 0;
        for (int64_t n = 0; n < length; n++) {
            const int64_t at = (first + n) * parts;
            const double angle = 2 * M_PI * (double)(n * (i % bins) % length) / (double)length;
            sum += (get(x, at) + (parts == 2 ? I * get(x, at + 1) : 0)) *
                   (window ? get(window, n) : 1) * cexp((is_inverse ? I : -I) * angle) * scale;
        }
        if (!(cabs(get(y, 2 * i) + I * get(y, 2 * i + 1) - sum) <=
              2e-7 * cabs(sum) + 1e-10 * (double)length * scale))
            cr_assert_fail("bin %ld is %g, not %g\n%s", (long)i, get(y, 2 * i), creal(sum),
                           job_text(&job));
    }
}

static void every_short_length(struct build build)
{
    for (int64_t length = 1; length <= 70; length++, tensors_release())
        assert_is_defined(build, length, between(1, 2 * length), between(1, 20));
}

Test(fourier, short_frames_are_as_defined)
{
    on_build("", "reference", every_short_length);
    for_each_build("tensor_simd", every_short_length);
}

/* Kokoro's, Whisper's, NeMo's and a vocoder's, and then a prime. */
TEST_BUILDS("tensor_simd", fourier, real_front_ends_are_as_defined)
{
    static const int64_t sizes[][3] = {
        {20, 5, 3001}, {400, 160, 101}, {512, 160, 37}, {2048, 512, 5}, {1009, 1, 2}};
    for (int i = 0; i < COUNT(sizes); i++, tensors_release())
        assert_is_defined(build, sizes[i][0], sizes[i][1], sizes[i][2]);
}

TEST_BUILDS("tensor_simd", fourier, frames_do_not_reach_each_other)
{
    struct tensor *x = tensor_random(FLOATS(1, 40L * 16, 1)), *y = tensor_new(FLOATS(1, 40, 16, 2));
    for (int64_t i = 0; i < 16; i++)
        put(x, 5L * 16 + i, 0);
    put(x, 6L * 16 + 3, NAN);
    const struct job job = one_to_one("stft", "length=16", x, y);
    job_run(build.context, &job, build.backend);
    for (int64_t i = 0; i < y->count; i += 2)
        cr_assert(i / 32 == 5 ? get(y, i) == 0 : isnan(get(y, i) + get(y, i + 1)) == (i / 32 == 6));
}
