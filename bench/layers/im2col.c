/* The plain method, in NCHW: unfold a whole image, then one threaded sgemm for each group. Like
 * gemm_cpu, it spreads the copy over the threads and skips it for a 1x1 filter. */
#include "harness.h"

#ifdef CBLAS_IN_OWN_FOLDER
#include <openblas/cblas.h>
#else
#include <cblas.h>
#endif

static struct layer l;
static float *input, *output, *patches;

const char *contestant_prepare(struct layer *layer, const char *variant)
{
    (void)variant;
    l = *layer;
    input = new_floats(l.n * l.c_in * l.h * l.w);
    output = new_floats(l.n * l.c_out * l.out_h * l.out_w);
    if (l.kh * l.kw > 1 || l.stride > 1 || l.pad > 0)
        patches = new_floats(l.c_in * l.kh * l.kw * l.out_h * l.out_w);
    transpose_images(input, l.input, l.n, l.h * l.w, l.c_in);
    return "im2col";
}

static void unfold(const float *image)
{
#pragma omp parallel for
    for (int64_t row = 0; row < l.c_in * l.kh * l.kw; row++) {
        const float *plane = image + row / (l.kh * l.kw) * l.h * l.w;
        const int64_t top = row / l.kw % l.kh * l.dilation - l.pad,
                      left = row % l.kw * l.dilation - l.pad;
        float *to = patches + row * l.out_h * l.out_w;
        for (int64_t y = top; y < top + l.out_h * l.stride; y += l.stride)
            for (int64_t x = left; x < left + l.out_w * l.stride; x += l.stride)
                *to++ = y >= 0 && y < l.h && x >= 0 && x < l.w ? plane[y * l.w + x] : 0;
    }
}

void contestant_run(void *unused)
{
    (void)unused;
    const int64_t pixels = l.out_h * l.out_w, rows = l.c_out / l.groups;
    const int64_t depth = l.c_in / l.groups * l.kh * l.kw;
    for (int64_t n = 0; n < l.n; n++) {
        const float *image = input + n * l.c_in * l.h * l.w;
        float *result = output + n * l.c_out * pixels;
        if (patches)
            unfold(image);
#pragma omp parallel for
        for (int64_t c = 0; c < l.c_out; c++) {
            const float bias = l.bias[c];
            for (int64_t i = 0; i < pixels; i++)
                result[c * pixels + i] = bias;
        }
        for (int64_t g = 0; g < l.groups; g++)
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, (int)pixels,
                        (int)depth, 1, l.filter + g * rows * depth, (int)depth,
                        (patches ? patches : image) + g * depth * pixels, (int)pixels, 1,
                        result + g * rows * pixels, (int)pixels);
    }
}

void contestant_collect(const struct layer *layer)
{
    transpose_images(layer->output, output, l.n, l.c_out, l.out_h * l.out_w);
}
