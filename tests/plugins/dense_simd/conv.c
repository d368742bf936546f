/* dense_simd's convolutions against `reference`, on every build of its vector code. */
#include "../../support/asserts.h"

static const char *const winograds[] = {"winograd_2x2", "winograd_4x4", "winograd_6x6"};

static void check(struct build build, const char *kernel, const struct job *job)
{
    char name[64];
    snprintf(name, sizeof name, "%s:%s", build.backend, kernel);
    if (!job_is_taken(build.context, job, name)) {
        assert_contains(opd_last_error(), "not exact enough for a saturating activation");
        return;
    }
    assert_matches_reference(build.context, job, name,
                             strcmp(kernel, "direct") == 0 ? gradient_tolerance(job) : 1e-4);
}

static void check_forward(struct build build, const char *kernel, const struct conv *conv)
{
    struct job job = conv_job(conv, OPD_F32, layout_random());
    conv_vary(&job, conv);
    check(build, kernel, &job);
    tensors_release();
}

static void check_pass(struct build build, const char *kernel, const struct conv *conv,
                       const char *left_out)
{
    const struct job forward = conv_job(conv, OPD_F32, layout_random());
    struct job job = job_gradient(&forward);
    job_set(&job, left_out, OUTPUT, NULL);
    check(build, kernel, &job);
    tensors_release();
}

/* F(6x6) and F(4x4, 5x5) have no filter pass, and no Winograd kernel has one for groups. */
static void check_all_passes(struct build build, const char *kernel, const struct conv *conv)
{
    check_forward(build, kernel, conv);
    check_pass(build, kernel, conv, "filter_grad");
    const int side = kernel[strlen(kernel) - 1] - '0' + (int)conv->axis[0].kernel - 1;
    if (strcmp(kernel, "direct") == 0 || (conv->groups == 1 && side <= 6))
        check_pass(build, kernel, conv, "input_grad");
}

static void random_shapes(struct build build)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const struct conv conv = conv_random(i % 4 ? 2 : 3);
        check_forward(build, "direct", &conv);
        struct job job = conv_transposed_job(&conv, OPD_F32, layout_random());
        conv_vary(&job, &conv);
        check(build, "direct", &job);
        job = conv_random_gradient(&conv, OPD_F32, i % 3 == 0);
        check(build, "direct", &job);
    }
}

Test(dense_simd, random_convolutions_and_gradients_match_reference)
{
    for_each_build("dense_simd", random_shapes);
}

/* The widest tile is 64 columns, and the highest 6 rows. */
static void every_tile(struct build build)
{
    for (int64_t columns = 1; columns <= 130; columns += columns < 67 ? 1 : 21)
        for (int64_t rows = 1; rows <= 13; rows++) {
            struct conv conv = conv_square(1, between(1, 18), columns, 1, 1);
            conv.axis[1].in = rows;
            check_all_passes(build, "direct", &conv);
        }
}

Test(dense_simd, every_height_and_width_of_the_register_tile_matches_reference)
{
    for_each_build("dense_simd", every_tile);
}

static void thin_layers(struct build build)
{
    static const int64_t widths[] = {2, 4, 8, 10, 16};
    for (int i = 0; i < 60; i++) {
        const int64_t width = PICK(widths);
        struct conv convs[] = {conv_square(one_in(2) ? 8 : between(2, 17), width, width, 1, 1),
                               conv_square(between(1, 2),
                                           one_in(2) ? 16 * between(1, 4) : between(4, 70),
                                           between(1, 5), 1, 1),
                               conv_square(1, between(1, 4), between(8, 70), 1, 1)};
        for (struct conv *conv = convs; conv < convs + COUNT(convs); conv++) {
            conv->axis[0] = axis_random(7, conv == convs + 2 ? 7 : 3);
            conv->axis[1] = axis_random(15, conv == convs + 2 ? 7 : 3);
            check_all_passes(build, "direct", conv);
        }
    }
}

Test(dense_simd, narrow_groups_few_outputs_and_stems_match_reference)
{
    for_each_build("dense_simd", thin_layers);
}

/* Every width up to the last that folds, in tiles of up to 8 rows, on runs of any length. */
static void folded_layers(struct build build)
{
    for (int64_t columns = 1; columns <= 41; columns++)
        for (int64_t fold = 2; fold <= 4; fold *= 2) {
            struct conv conv = conv_square(between(1, 2), fold * between(1, 7), columns, 1, 1);
            conv.axis[0] = axis_random(3, 3);
            conv.axis[1] = axis_random(20, 3);
            check_forward(build, "direct", &conv);
            struct job job = conv_transposed_job(&conv, OPD_F32, OPD_NHWC);
            check(build, "direct", &job);
            tensors_release();
        }
    const struct conv deep = conv_square(1, 96, 24, 12, 3), text = conv_square(1, 24, 12, 40, 2);
    check_forward(build, "direct", &deep);
    check_forward(build, "direct", &text);
}

Test(dense_simd, layers_that_fold_terms_into_a_vector_match_reference)
{
    for_each_build("dense_simd", folded_layers);
}

static void every_mosaic(struct build build)
{
    for (int k = 0; k < COUNT(winograds); k++)
        for (int64_t height = 1; height <= 13; height++)
            for (int64_t width = 1; width <= 13; width += between(1, 2)) {
                const int64_t kernel = k < 2 && one_in(4) ? 5 : 3;
                struct conv conv = conv_square(one_in(5) ? 3 : 1, between(2, 19),
                                               between(1, one_in(4) ? 70 : 19), height, kernel);
                conv.batch = between(1, 2);
                conv.axis[1].in = width;
                for (struct axis *a = conv.axis; a < conv.axis + 2; a++) {
                    a->dilation = one_in(5) ? between(2, 3) : 1;
                    a->before = a->after = kernel / 2 * a->dilation;
                    if (one_in(3) && a->in > (kernel - 1) * a->dilation) {
                        a->before = between(0, kernel + 1);
                        a->after = between(0, kernel + 1);
                    }
                }
                check_all_passes(build, winograds[k], &conv);
            }
}

Test(dense_simd, winograd_matches_reference_below_at_and_above_each_tile_size)
{
    for_each_build("dense_simd", every_mosaic);
}

static void many_blocks(struct build build)
{
    struct conv convs[] = {conv_square(1, 9, 24, 67, 3), conv_square(1, 530, 20, 5, 3),
                           conv_square(1, 20, 300, 7, 3), conv_square(4, 24, 40, 12, 3),
                           conv_square(1, 24, 17, 9, 3)};
    convs[4].batch = 9;
    for (int i = 0; i < COUNT(convs); i++)
        for (int k = 0; k <= COUNT(winograds); k++)
            check_all_passes(build, k ? winograds[k - 1] : "direct", &convs[i]);
}

Test(dense_simd, layers_of_many_tasks_match_reference)
{
    for_each_build("dense_simd", many_blocks);
}

/* Channels that are read in place and copied, and pixels for one chunk and for several parts. */
static void pointwise_filters(struct build build)
{
    static const int64_t channels[] = {8, 16, 23, 24, 48, 70, 128, 259},
                         pixels[] = {1, 128, 129, 700};
    for (int i = 0; i < COUNT(channels) * COUNT(channels); i++, tensors_release()) {
        struct conv conv =
            conv_square(1, channels[i / COUNT(channels)], channels[i % COUNT(channels)], 1, 1);
        conv.axis[1].in = pixels[between(0, conv.group_in * conv.group_out < 10000 ? 3 : 2)];
        const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct job job = job_gradient(&forward);
        job_set(&job, "input_grad", OUTPUT, NULL);
        check(build, "direct", &job);
    }
}

Test(dense_simd, pointwise_filter_gradients_match_reference)
{
    for_each_build("dense_simd", pointwise_filters);
}

static void make_positive(struct tensor *tensor, bool constant)
{
    for (int64_t i = 0; i < tensor->count; i++)
        put(tensor, i, constant ? 0.1 : uniform(0, 1));
}

/* Rounding errors do not cancel where every term has one sign, least of all if they are equal. */
static void one_sign(struct build build)
{
    for (int i = 0; i < 2 * (1 + COUNT(winograds)); i++, tensors_release()) {
        const char *kernel = i / 2 ? winograds[i / 2 - 1] : "direct";
        const struct conv deep = conv_square(1, 2048, 8, 7, 3);
        const struct conv wide = conv_square(1, 2, 3, 300, 3);
        struct job job = conv_job(&deep, OPD_F32, OPD_NHWC);
        make_positive(job_get(&job, "input"), i % 2);
        make_positive(job_get(&job, "filter"), i % 2);
        check(build, kernel, &job);
        if (strcmp(kernel, "winograd_6x6") == 0)
            continue;
        const struct job forward = conv_job(&wide, OPD_F32, OPD_NHWC);
        job = job_gradient(&forward);
        job_set(&job, "input_grad", OUTPUT, NULL);
        make_positive(job_get(&job, "input"), i % 2);
        make_positive(job_get(&job, "output_grad"), i % 2);
        check(build, kernel, &job);
    }
}

Test(dense_simd, long_sums_of_one_sign_stay_within_tolerance)
{
    for_each_build("dense_simd", one_sign);
}
