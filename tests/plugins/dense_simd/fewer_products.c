/* dense_simd's paired inner product and polyphase Winograd, on the data that strains them. */
#include "../../support/asserts.h"

#include <math.h>

static void assert_close(struct build b, const struct job *job, const char *kernel)
{
    char name[128];
    snprintf(name, sizeof name, "%s:%s", b.backend, kernel);
    assert_matches_reference(b.context, job, name, 1e-4);
    tensors_release();
}

enum data { PLAIN, POSITIVE, UNEVEN_CHANNELS, HUGE_AND_TINY, SPARSE, KINDS_OF_DATA };

/* In an uneven channel the input is as much larger as the weights are smaller. */
static struct job layer_with(const struct conv *conv, enum data data)
{
    struct job job = conv_job(conv, OPD_F32, OPD_NHWC);
    struct tensor *x = job_get(&job, "input"),
                  *w = job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    const int64_t channels = conv->group_in, pixels = x->count / channels / conv->batch;
    const int64_t taps = w->count / channels / conv->group_out;
    for (int i = 0; i < 2; i++) {
        struct tensor *t = i ? w : x;
        for (int64_t j = 0; j < t->count; j++) {
            const int64_t channel = j / (i ? taps : pixels) % channels;
            const double exponent = data == UNEVEN_CHANNELS ? (double)(channel * 7 % 11 - 5)
                                    : data == HUGE_AND_TINY ? 25
                                                            : 0;
            const double value = data == POSITIVE ? 1 + get(t, j) / 8 : get(t, j);
            put(t, j,
                data == SPARSE && !i && !one_in(50) ? 0
                                                    : value * pow(10, i ? -exponent : exponent));
        }
    }
    return job;
}

static void paired_cases(struct build b)
{
    static const int64_t shapes[][3] = {
        {1, 1, 3}, {5, 17, 3}, {24, 40, 5}, {257, 33, 3}, {2048, 48, 3}};
    random_seed(1);
    for (int i = 0; i < KINDS_OF_DATA * COUNT(shapes); i++) {
        const int64_t *shape = shapes[i / KINDS_OF_DATA];
        const struct conv conv = conv_square(1, shape[0], shape[1], shape[2], 1);
        const struct job job = layer_with(&conv, i % KINDS_OF_DATA);
        assert_close(b, &job, "paired");
    }
}

Test(fewer_products, the_paired_product_holds_on_any_data)
{
    for_each_build("dense_simd", paired_cases);
}

/* The tallest tile has 8 rows, and the widest panel 32 columns. */
static void paired_shapes(struct build b)
{
    random_seed(5);
    for (int64_t i = 0; i < 17L * 5; i++) {
        struct conv conv = conv_square(1, between(1, 50), 1 + i * 7 % 50, 1, 1);
        conv.axis[1].in = 1 + i % 17;
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        if (i % 2) {
            job = job_gradient(&job);
            job_set(&job, "filter_grad", OUTPUT, NULL);
        } else {
            conv_vary(&job, &conv);
        }
        assert_close(b, &job, "paired");
    }
}

Test(fewer_products, the_paired_product_holds_for_every_tile_forward_and_backward)
{
    for_each_build("dense_simd", paired_shapes);
}

static void narrow_groups(struct build b)
{
    static const char *const kernels[] = {"winograd_2x2", "winograd_4x4", "winograd_6x6"};
    random_seed(6);
    for (int i = 0; i < 3 * 3 * 2; i++) {
        const int64_t group = 2 << i % 3;
        const struct conv conv =
            conv_square(16 * between(1, 8) / group, group, group, between(5, 28), 3);
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        if (i % 2) {
            job = job_gradient(&job);
            job_set(&job, "filter_grad", OUTPUT, NULL);
        }
        assert_close(b, &job, kernels[i / 6]);
    }
}

Test(fewer_products, winograd_holds_where_groups_share_a_vector)
{
    for_each_build("dense_simd", narrow_groups);
}

Test(fewer_products, small_rows_and_columns_keep_their_own_precision)
{
    enum { ROWS = 9, DEPTH = 300, COLUMNS = 9 };
    opd_context *context = open_context("");
    random_seed(2);
    struct tensor *a = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, ROWS, DEPTH));
    struct tensor *b = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, DEPTH, COLUMNS));
    const double sizes[] = {0, 1e-12, 1e-9, 1e-6, 1e-3, 1, 1e3, 1e6, 1e9};
    for (int64_t i = 0; i < a->count; i++) {
        put(a, i, get(a, i) * sizes[i / DEPTH]);
        put(b, i, get(b, i) * sizes[i % COLUMNS]);
    }
    struct tensor *c = tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, ROWS, COLUMNS));
    job_run(
        context,
        &(struct job){"matmul", "", {{"a", a, INPUT}, {"b", b, CONSTANT}, {"output", c, OUTPUT}}},
        "dense_simd:paired");
    for (int64_t i = 0; i < c->count; i++) {
        double sum = 0;
        for (int64_t k = 0; k < DEPTH; k++)
            sum += get(a, i / COLUMNS * DEPTH + k) * get(b, k * COLUMNS + i % COLUMNS);
        cr_assert_leq(fabs(get(c, i) - sum), 1e-4 * sizes[i / COLUMNS] * sizes[i % COLUMNS],
                      "element %ld", (long)i);
    }
    opd_context_destroy(context);
}

static void polyphase_cases(struct build b)
{
    static const struct {
        const char *kernel;
        int64_t side, channels;
    } layers[] = {{"polyphase_3x3", 3, 9},  {"polyphase_5x5", 3, 130}, {"polyphase_5x5", 4, 5},
                  {"polyphase_4x4", 5, 16}, {"polyphase_4x4", 6, 3},   {"polyphase_3x3", 7, 8},
                  {"polyphase_5x5", 7, 3},  {"polyphase_5x5", 8, 2}};
    random_seed(3);
    for (int i = 0; i < KINDS_OF_DATA * COUNT(layers); i++) {
        const int n = i / KINDS_OF_DATA;
        struct conv conv = conv_square(1, layers[n].channels, 19, between(8, 14), layers[n].side);
        conv.axis[0].stride = conv.axis[1].stride = 2;
        const struct job job = layer_with(&conv, i % KINDS_OF_DATA);
        assert_close(b, &job, layers[n].kernel);
    }
}

Test(fewer_products, polyphase_winograd_holds_on_any_data)
{
    for_each_build("dense_simd", polyphase_cases);
}

/* Sizes run through every overhang of the last tile, and so through every way to skip a rim. */
static void cut_filter_cases(struct build b)
{
    static const struct {
        const char *kernel;
        int64_t height, width, stride, dilation;
        bool transposed;
    } layers[] = {{"winograd_6x6", 1, 3, 1, 3, false},  {"winograd_4x4", 5, 1, 1, 1, false},
                  {"winograd_5x5", 1, 11, 1, 5, false}, {"winograd_5x5", 7, 7, 1, 1, false},
                  {"winograd_5x5", 1, 7, 1, 2, true},   {"winograd_6x6", 3, 3, 1, 1, false},
                  {"polyphase_5x5", 1, 3, 2, 1, false}, {"polyphase_5x5", 1, 16, 8, 1, true},
                  {"polyphase_5x5", 4, 4, 2, 1, true},  {"polyphase_3x3", 3, 3, 2, 1, true}};
    enum { SIZES = 6 };
    random_seed(4);
    for (int i = 0; i < SIZES * COUNT(layers); i++) {
        const int n = i / SIZES;
        struct conv conv = conv_square(1, 17, 9, 3, 1);
        conv.batch = 2;
        for (int a = 0; a < 2; a++) {
            const int64_t taps = a ? layers[n].width : layers[n].height;
            const int64_t stride = layers[n].stride, reach = (taps - 1) * layers[n].dilation;
            if (taps > 1)
                conv.axis[a] = (struct axis){.in = (6 + i % SIZES) * stride + reach,
                                             .kernel = taps,
                                             .stride = stride,
                                             .dilation = layers[n].dilation,
                                             .before = between(0, reach / 2),
                                             .after = between(0, reach / 2)};
        }
        const struct job job =
            (layers[n].transposed ? conv_transposed_job : conv_job)(&conv, OPD_F32, OPD_NHWC);
        assert_close(b, &job, layers[n].kernel);
    }
}

Test(fewer_products, flat_long_and_transposed_filters_hold_at_every_overhang)
{
    for_each_build("dense_simd", cut_filter_cases);
}

/* With many channels and few tiles, each task transforms the weights that it is about to use. */
static void sliced_cases(struct build b)
{
    static const struct {
        const char *kernel;
        int64_t groups, height, width, stride;
        bool transposed;
    } layers[] = {{"winograd_4x4", 1, 3, 3, 1, false},
                  {"winograd_6x6", 2, 3, 3, 1, true},
                  {"winograd_5x5", 1, 1, 11, 1, false},
                  {"polyphase_3x3", 1, 3, 3, 2, false},
                  {"polyphase_3x3", 1, 3, 3, 2, true}};
    random_seed(7);
    for (int i = 0; i < COUNT(layers); i++) {
        struct conv conv =
            conv_square(layers[i].groups, between(200, 260), between(200, 260), 1, 1);
        for (int a = 0; a < 2; a++) {
            const int64_t taps = a ? layers[i].width : layers[i].height, stride = layers[i].stride;
            if (taps > 1)
                conv.axis[a] = (struct axis){5 + a, taps, stride, 1, taps / 2, taps / 2};
        }
        struct job job =
            (layers[i].transposed ? conv_transposed_job : conv_job)(&conv, OPD_F32, OPD_NHWC);
        job_attr(&job, "activation=swish");
        char name[128];
        opd_plan *plan = NULL;
        snprintf(name, sizeof name, "%s:%s", b.backend, layers[i].kernel);
        assert_ok(job_plan(b.context, &job, name, &plan));
        bool is_sliced = false;
        for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
            is_sliced |= strstr((*step)->detail, "in slices") != NULL;
        opd_plan_destroy(plan);
        cr_assert(is_sliced, "%s", job_text(&job));
        assert_close(b, &job, layers[i].kernel);
    }
}

Test(fewer_products, winograd_holds_on_weights_that_it_transforms_slice_by_slice)
{
    for_each_build("dense_simd", sliced_cases);
}
