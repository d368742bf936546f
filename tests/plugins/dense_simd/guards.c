/* The guards of Winograd's kernels and the paired product: work that those algorithms get wrong,
 * data on either side of each threshold, and ordinary data, which must keep the fast way. */
#include "../../support/asserts.h"

#include <math.h>

static const char *named(struct build b, const char *kernel)
{
    static char name[128];
    snprintf(name, sizeof name, "%s:%s", b.backend, kernel);
    return name;
}

static struct tensor *matrix(int64_t rows, int64_t columns)
{
    return tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, rows, columns));
}

static void scale(struct tensor *t, int64_t i, double factor)
{
    put(t, i, get(t, i) * factor);
}

static void rectify(struct tensor *t)
{
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, fmax(get(t, i), 0));
}

/* ---- The paired product ---- */

static struct tensor *paired_product(struct build b, struct tensor *x, struct tensor *w)
{
    struct tensor *y = matrix(x->desc.dims[0], w->desc.dims[1]);
    const struct job job = {
        "matmul", "", {{"a", x, INPUT}, {"b", w, CONSTANT}, {"output", y, OUTPUT}}};
    assert_meets_contract(b.context, &job, named(b, "paired"));
    struct job few = job; /* So few rows take another way, with no guard. */
    struct tensor *rows = job_set(&few, "a", INPUT, matrix(3, x->desc.dims[1]));
    memcpy(rows->data, (float *)x->data + 6 * x->desc.dims[1], rows->bytes);
    job_set(&few, "output", OUTPUT, matrix(3, w->desc.dims[1]));
    assert_meets_contract(b.context, &few, named(b, "paired"));
    job_run(b.context, &job, named(b, "paired"));
    return y;
}

static void mel_bands(struct build b)
{
    enum { FRAMES = 30, BINS = 513, BANDS = 128 };
    struct tensor *power = matrix(FRAMES, BINS), *bands = matrix(BINS, BANDS);
    for (int64_t i = 0; i < power->count; i++)
        put(power, i, (1.01 + get(power, i)) * pow(10, -8.0 * (double)(i % BINS) / BINS));
    for (int64_t bin = 0; bin < BINS; bin++)
        for (int64_t band = 0; band < BANDS; band++)
            put(bands, bin * BANDS + band, fmax(0, 1 - fabs((double)(bin - 4 * band - 2) / 4.3)));
    const struct tensor *mel = paired_product(b, power, bands);
    for (int64_t i = 0; i < mel->count; i++) {
        double sum = 0;
        for (int64_t bin = 0; bin < BINS; bin++)
            sum += get(power, i / BANDS * BINS + bin) * get(bands, bin * BANDS + i % BANDS);
        cr_assert_leq(fabs(10 * log10(get(mel, i) / sum)), 0.01, "band %ld", (long)(i % BANDS));
    }
}

static void sparse_rows(struct build b)
{
    struct tensor *x = matrix(64, 256), *w = matrix(256, 64);
    for (int64_t i = 0; i < x->count; i++)
        put(x, i, one_in(100) ? uniform(0, 1) : 0);
    rectify(w);
    const struct tensor *y = paired_product(b, x, w);
    int64_t zeros = 0;
    for (int64_t i = 0; i < y->count; i++)
        zeros += get(y, i) == 0;
    cr_assert_gt(zeros, y->count / 8);
}

static void timestamps(struct build b)
{
    enum { ROWS = 32, SIZE = 128 };
    struct tensor *x = matrix(ROWS, SIZE), *w = matrix(SIZE, SIZE);
    for (int64_t i = 1; i < w->count; i++)
        scale(w, i, i < SIZE ? 0 : 0.25);
    for (int64_t row = 0; row < ROWS; row++)
        put(x, row * SIZE, 0);
    const struct tensor *without = paired_product(b, x, w);
    for (int64_t row = 0; row < ROWS; row++)
        put(x, row * SIZE, 1.7e9);
    const struct tensor *with = paired_product(b, x, w);
    for (int64_t i = 0; i < with->count; i++)
        cr_assert(i % SIZE == 0 || fabs(get(with, i) - get(without, i)) < 1e-5, "%ld", (long)i);
}

static void an_infinity(struct build b)
{
    struct tensor *x = matrix(32, 12), *w = matrix(12, 40);
    for (int64_t i = 0; i < w->count; i++)
        put(w, i, 1.5 + get(w, i));
    put(x, 7 * 12 + 3, -INFINITY);
    const struct tensor *y = paired_product(b, x, w);
    for (int64_t i = 0; i < y->count; i++)
        cr_assert(i / 40 == 7 ? get(y, i) == -INFINITY : isfinite(get(y, i)), "%ld", (long)i);
}

Test(guards, the_paired_product_is_right_on_spectra_sparse_rows_timestamps_and_infinities)
{
    random_seed(1);
    for_each_build("dense_simd", mel_bands);
    for_each_build("dense_simd", sparse_rows);
    for_each_build("dense_simd", timestamps);
    for_each_build("dense_simd", an_infinity);
}

/* ---- Winograd's forward pass ---- */

static const char *const tile_sizes[] = {"winograd_2x2", "winograd_4x4", "winograd_6x6"};

static struct job constant_layer(const struct conv *conv)
{
    struct job job = conv_job(conv, OPD_F32, OPD_NHWC);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    return job;
}

static void dilated_mask(struct build b)
{
    const struct conv conv = conv_square(1, 16, 16, 32, 3);
    struct job job = constant_layer(&conv);
    struct tensor *mask = job_get(&job, "input");
    job_set(&job, "filter", CONSTANT, tensor_full(&job_get(&job, "filter")->desc, 1));
    for (int64_t i = 0; i < mask->count; i++)
        put(mask, i, one_in(200));
    for (int i = 0; i < COUNT(tile_sizes); i++)
        assert_matches_reference(b.context, &job, named(b, tile_sizes[i]), 0);
}

/* A local root mean square. With 8 channels, weights of one sign still take the fast way. */
static void hole(struct build b)
{
    enum { SIDE = 24 };
    const struct conv conv = conv_square(1, 8, 16, SIDE, 3);
    const struct job job = constant_layer(&conv);
    struct tensor *x = job_get(&job, "input"), *w = job_get(&job, "filter");
    for (int64_t i = 0; i < x->count; i++)
        scale(x, i, llabs(i % SIDE - 9) <= 3 && llabs(i / SIDE % SIDE - 9) <= 3 ? 0 : get(x, i));
    for (int64_t i = 0; i < w->count; i++)
        put(w, i, 1.1 + get(w, i));
    for (int k = 0; k < COUNT(tile_sizes); k++) {
        job_run(b.context, &job, named(b, tile_sizes[k]));
        const struct tensor *y = job_get(&job, "output");
        for (int64_t i = 0; i < y->count; i++)
            cr_assert(llabs(i % SIDE - 9) <= 2 && llabs(i / SIDE % SIDE - 9) <= 2 ? get(y, i) == 0
                                                                                  : get(y, i) > 0);
    }
}

/* The pixels of the first channel that are far from those of `clean`. */
static int spoiled_pixels(const struct tensor *y, const struct tensor *clean)
{
    int count = 0;
    for (int64_t i = 0; i < y->count / y->desc.dims[1]; i++)
        count += !(fabs(get(y, i) - get(clean, i)) < 1e-3);
    return count;
}

static struct tensor *through_layers(struct build b, struct job job, const char *kernel, int layers)
{
    for (int i = 0; i < layers; i++) {
        job_set(&job, "output", OUTPUT, tensor_new(&job_get(&job, "output")->desc));
        job_run(b.context, &job, named(b, kernel));
        job_set(&job, "input", INPUT, job_get(&job, "output"));
    }
    return job_get(&job, "output");
}

static void no_data(struct build b)
{
    const struct conv conv = conv_square(1, 32, 32, 24, 3);
    const struct job job = constant_layer(&conv);
    struct tensor *w = job_get(&job, "filter");
    for (int64_t i = 0; i < w->count; i++)
        scale(w, i, 0.1);
    const struct tensor *clean = through_layers(b, job, "winograd_6x6", 4);
    for (int i = 0; i < 2; i++) {
        put(job_get(&job, "input"), 11 * 24 + 13, i ? NAN : -3.4e38);
        cr_assert_eq(spoiled_pixels(through_layers(b, job, "winograd_6x6", 4), clean), 81);
    }
}

static void causal_tail(struct build b)
{
    enum { STEPS = 40, VALID = 23 };
    struct conv conv = conv_square(1, 128, 16, 1, 1);
    conv.axis[1] = (struct axis){STEPS, 7, 1, 1, .before = 6};
    const struct job job = constant_layer(&conv);
    struct tensor *x = job_get(&job, "input");
    const struct tensor *clean = through_layers(b, job, "winograd_5x5", 1);
    for (int kind = 0; kind < 2; kind++) {
        for (int64_t i = 0; i < x->count; i++)
            put(x, i, i % STEPS < VALID ? get(x, i) : kind ? NAN : 1e30);
        cr_assert_eq(spoiled_pixels(through_layers(b, job, "winograd_5x5", 1), clean),
                     STEPS - VALID);
    }
}

Test(guards, winograd_is_right_on_masks_holes_no_data_and_causal_tails)
{
    random_seed(2);
    for_each_build("dense_simd", dilated_mask);
    for_each_build("dense_simd", hole);
    for_each_build("dense_simd", no_data);
    for_each_build("dense_simd", causal_tail);
}

/* ---- Around the thresholds ---- */

static const struct layer {
    const char *kernel;
    int64_t groups, in, out, height, width, stride, dilation;
    bool transposed;
} layers[] = {{"winograd_6x6", 1, 64, 32, 3, 3, 1, 1, false},
              {"winograd_4x4", 2, 16, 24, 3, 3, 1, 2, true},
              {"winograd_2x2", 1, 128, 48, 3, 3, 1, 1, false},
              {"winograd_5x5", 1, 48, 64, 1, 7, 1, 3, false},
              {"winograd_4x4", 1, 33, 17, 5, 1, 1, 1, false},
              {"polyphase_5x5", 1, 3, 24, 7, 7, 2, 1, false},
              {"polyphase_3x3", 1, 40, 96, 3, 3, 2, 1, true},
              {"polyphase_5x5", 1, 24, 32, 1, 16, 8, 1, true},
              {"winograd_stem", 1, 3, 64, 7, 7, 2, 1, false},
              {"winograd_stem", 1, 4, 20, 5, 3, 1, 1, false},
              {"paired", 1, 96, 40, 1, 1, 1, 1, false}};

/* With random weights, on the output of a ReLU. */
static struct job job_for(const struct layer *l)
{
    struct conv conv = conv_square(l->groups, l->in, l->out, l->width > 1 ? 2 : 7, 1);
    for (int a = 0; a < 2; a++) {
        const int64_t taps = a ? l->width : l->height, pad = taps / 2 * l->dilation;
        const int64_t outputs = l->height > 1 ? between(8, 13) : between(30, 40);
        if (taps > 1)
            conv.axis[a] =
                (struct axis){outputs * l->stride, taps, l->stride, l->dilation, pad, pad};
    }
    struct job job = (l->transposed ? conv_transposed_job : conv_job)(&conv, OPD_F32, OPD_NHWC);
    if (l->in == 3 && one_in(2))
        job_set(&job, "input", INPUT,
                tensor_random((const opd_desc[]){conv_input(&conv, OPD_F32, OPD_NCHW)}));
    job_set(&job, "filter", one_in(2) ? CONSTANT : INPUT, job_get(&job, "filter"));
    rectify(job_get(&job, "input"));
    return job;
}

/* A few pixels stand out by `factor`, and a few others have only one value in `sparseness`. */
static void disturb(struct tensor *x, double factor, int64_t sparseness)
{
    const int64_t pixels = x->count / x->desc.dims[1];
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        const bool stands_out = one_in(40), is_sparse = pixel / 3 % 4 < 2;
        for (int64_t i = pixel; i < x->count; i += pixels)
            scale(x, i, stands_out ? factor : is_sparse && !one_in(sparseness) ? 0 : 1);
    }
}

/* The residual is the output itself, so a result that is computed both ways would get it twice. */
static void partly_doubted(struct build b)
{
    for (int i = 0; i < 4 * COUNT(layers); i++, tensors_release()) {
        const struct layer *layer = &layers[i / 4];
        struct job job = job_for(layer);
        disturb(job_get(&job, "input"), pow(10, uniform(i % 4, i % 4 + 1.5)), 1 << between(0, 6));
        if (i % 2) {
            struct tensor *output = tensor_random(&job_get(&job, "output")->desc);
            job_set(&job, "residual", INPUT, job_set(&job, "output", OUTPUT, output));
            job_attr(&job, "activation=leaky_relu alpha=0.2");
        }
        assert_meets_contract(b.context, &job, named(b, layer->kernel));
    }
}

Test(guards, layers_meet_the_contract_where_only_some_outputs_are_doubted)
{
    random_seed(3);
    for_each_build("dense_simd", partly_doubted);
}

/* A residual block that has been folded into its filter: one weight holds each column's norm, and
 * meets a channel of rare, large values. */
static void near_identity(struct build b)
{
    enum { CHANNELS = 64, SIDE = 20 };
    const struct conv conv = conv_square(1, CHANNELS, CHANNELS, SIDE, 3);
    for (int round = 0; round < 4; round++, tensors_release()) {
        const struct job job = constant_layer(&conv);
        struct tensor *x = job_get(&job, "input"), *w = job_get(&job, "filter");
        rectify(x);
        for (int64_t i = 0; i < w->count; i++)
            put(w, i, i % (9L * CHANNELS + 9) == 0 ? uniform(0.8, 1.2) : copysign(2e-3, get(w, i)));
        for (int64_t i = 0; i < (int64_t)SIDE * SIDE; i++)
            put(x, i, one_in(25) ? uniform(20, 40) * (1 << round) : 0);
        assert_meets_contract(b.context, &job, named(b, "winograd_6x6"));
    }
}

/* No term underflows, but the transformed weights would. */
static void tiny_weights(opd_context *context, double size)
{
    const struct conv conv = conv_square(1, 32, 16, 12, 3);
    const struct job job = constant_layer(&conv);
    struct tensor *x = job_get(&job, "input"), *w = job_get(&job, "filter");
    for (int64_t i = 0; i < x->count; i++)
        scale(x, i, 1e10);
    for (int64_t i = 0; i < w->count; i++)
        scale(w, i, size);
    assert_matches_reference(context, &job, "dense_simd:winograd_6x6", 1e-4);
}

Test(guards, winograd_is_right_on_peaked_weights_and_tiny_ones)
{
    random_seed(6);
    for_each_build("dense_simd", near_identity);
    opd_context *context = open_context("flush_denormals = true");
    tiny_weights(context, 1e-33);
    opd_context_destroy(context);
}

/* ---- The filter pass ---- */

static struct job filter_gradient(int64_t dilation)
{
    struct conv conv = conv_square(1, 24, 40, 20, 3);
    conv.batch = 3;
    conv.axis[1].dilation = dilation;
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
    struct job job = job_gradient(&forward);
    job_set(&job, "input_grad", OUTPUT, NULL);
    job_set(&job, "output", INPUT, NULL);
    rectify(job_get(&job, "input"));
    return job;
}

static void thin_out(struct tensor *t, int64_t channel, int64_t sparseness)
{
    const int64_t pixels = t->desc.dims[2] * t->desc.dims[3];
    for (int64_t i = 0; i < t->count; i++)
        scale(t, i, i / pixels % t->desc.dims[1] != channel || one_in(sparseness));
}

/* Each thin channel meets the other side's in a few pixels, or in none. */
static void thin_channels(struct build b)
{
    for (int i = 0; i < 4; i++, tensors_release()) {
        const struct job job = filter_gradient(1 + i / 2);
        for (int64_t channel = 0; channel < 4; channel++) {
            thin_out(job_get(&job, "input"), 5 * channel, 20 << 2 * channel);
            thin_out(job_get(&job, "output_grad"), 11 * channel, 10 << 2 * channel);
        }
        assert_meets_contract(b.context, &job, named(b, tile_sizes[i % 2]));
    }
}

/* Every tile is the same, so all the additions round the same way. */
static void equal_tiles(struct build b)
{
    struct conv conv = conv_square(1, 8, 8, 44, 3);
    conv.axis[0].before = conv.axis[0].after = conv.axis[1].before = conv.axis[1].after = 0;
    conv.axis[0].in = conv.axis[1].in = 46;
    for (int round = 0; round < 6; round++, tensors_release()) {
        const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct job job = job_gradient(&forward);
        job_set(&job, "input_grad", OUTPUT, NULL);
        job_set(&job, "output", INPUT, NULL);
        for (int side = 0; side < 2; side++) {
            struct tensor *t = job_get(&job, side ? "input" : "output_grad");
            const int64_t width = t->desc.dims[3], hot = between(0, 15);
            const double height = uniform(100, 400);
            for (int64_t i = 0; i < t->count; i++) {
                const int64_t place = i / width % width % 4 * 4 + i % width % 4;
                const int64_t channel = i / width / width;
                put(t, i, (1 + 0.137 * (double)channel) * (place == hot ? height : 0.1));
            }
        }
        assert_meets_contract(b.context, &job, named(b, "winograd_4x4"));
    }
}

Test(guards, the_filter_pass_is_right_on_nearly_dead_channels_and_equal_tiles)
{
    random_seed(4);
    for_each_build("dense_simd", thin_channels);
    for_each_build("dense_simd", equal_tiles);
}

/* ---- Ordinary data ---- */

/* Another algorithm rounds differently. Where a guard falls back, the bits are the direct kernel's.
 */
static void assert_mostly_fast(struct build b, const struct job *job, const char *kernel,
                               const char *slot)
{
    const struct job plain = job_clone(job);
    job_run(b.context, &plain, named(b, "direct"));
    job_run(b.context, job, named(b, kernel));
    const struct tensor *got = job_get(job, slot);
    int64_t same = 0;
    for (int64_t i = 0; i < got->count; i++)
        same += get(got, i) == get(job_get(&plain, slot), i);
    cr_assert_lt(2 * same, got->count, "%s fell back on %s", kernel, job_text(job));
}

static void ordinary_data(struct build b)
{
    for (int i = 0; i < COUNT(layers); i++, tensors_release()) {
        const struct job job = job_for(&layers[i]);
        assert_mostly_fast(b, &job, layers[i].kernel, "output");
    }
    const struct job job = filter_gradient(1);
    thin_out(job_get(&job, "input"), 3, 100);
    thin_out(job_get(&job, "output_grad"), 7, 100);
    assert_mostly_fast(b, &job, "winograd_4x4", "filter_grad");
}

Test(guards, ordinary_data_keeps_the_fast_algorithms)
{
    random_seed(5);
    for_each_build("dense_simd", ordinary_data);
}

/* Output channel 0 has almost all of its weight on input channels that are 0. Its other products
 * are far too small for Winograd, but a bias dwarfs the error. */
static void dead_channels(struct build b)
{
    enum { CHANNELS = 128, SIDE = 12, DEAD = 16, COLUMN = CHANNELS * 9 };
    const struct conv conv = conv_square(1, CHANNELS, CHANNELS - 3, SIDE, 3);
    struct job job = constant_layer(&conv);
    struct tensor *x = job_get(&job, "input"), *w = job_get(&job, "filter");
    job_set(&job, "bias", CONSTANT, tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, CHANNELS - 3), 3));
    for (int64_t i = 0; i < (int64_t)DEAD * SIDE * SIDE; i++)
        put(x, i, 0);
    for (int64_t i = 9L * DEAD; i < COLUMN; i++)
        scale(w, i, 1e-6);
    assert_meets_contract(b.context, &job, named(b, "winograd_4x4"));
    assert_mostly_fast(b, &job, "winograd_4x4", "output");

    /* Channel 1 keeps one corner tap, so along two edges it has no product but zeros. */
    for (int64_t i = 0; i < COLUMN; i++)
        scale(w, COLUMN + i, i % 9 == 0);
    assert_meets_contract(b.context, &job, named(b, "winograd_4x4"));
}

Test(guards, a_bias_vouches_for_a_dead_channel_but_not_for_products_that_are_all_0)
{
    random_seed(6);
    for_each_build("dense_simd", dead_channels);
}
