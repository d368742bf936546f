/* dense_simd's products in 16-bit integers, and those on weights in f16. */
#include "../common.h"

/* The generic build pairs its terms on any processor. */
#define TEST_INT16(name) TEST_BUILDS("dense_simd", int16, name)

static struct job product(struct tensor *a, struct tensor *b)
{
    struct tensor *output = tensor_new(FLOATS(a->desc.dims[0], b->desc.dims[1]));
    return (struct job){"matmul",
                        "precision=bf16",
                        {{"a", a, INPUT}, {"b", b, CONSTANT}, {"output", output, OUTPUT}}};
}

/* The share of the results that are more than f32's rounding from the plain kernel's. */
static double share_in_integers(struct build b, const struct job *job, const char *kernel,
                                const char *slot)
{
    const struct job plain = job_clone(job);
    job_run(b.context, &plain, kernel_of(b, "direct"));
    job_run(b.context, job, kernel_of(b, kernel));
    const struct tensor *got = job_get(job, slot);
    int64_t different = 0;
    for (int64_t i = 0; i < got->count; i++)
        different += fabs(get(got, i) - get(job_get(&plain, slot), i)) > 4e-6 * fabs(get(got, i));
    return (double)different / (double)got->count;
}

static void rectify(struct tensor *t, int64_t sparseness)
{
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, one_in(sparseness) ? fabs(get(t, i)) : 0);
}

/* A vector of units has 32 terms, and a tile up to 8 rows and 48 columns. The error grows with the
 * root of the depth, where that of bf16 would be about 2e-3 throughout. */
TEST_INT16(matrix_products_of_every_shape_are_closer_than_bf16)
{
    random_seed(1);
    for (int64_t depth = 1; depth < 5000; depth += depth < 70 ? 1 : 2 * depth, tensors_release()) {
        struct job job = product(tensor_random(FLOATS(1 + depth % 19, depth)),
                                 tensor_random(FLOATS(depth, between(1, 100))));
        job_set(&job, "b", depth % 3 ? CONSTANT : INPUT, job_get(&job, "b"));
        assert_matches_reference(build.context, &job, kernel_of(build, "int16_panels"),
                                 1e-4 + 2e-5 * sqrt((double)depth));
    }
}

TEST_INT16(convolutions_and_data_gradients_are_closer_than_bf16)
{
    random_seed(2);
    for (int i = 0; i < 45; i++, tensors_release()) {
        struct conv conv = conv_random(i % 4 ? 2 : 3);
        conv.groups = 1;
        conv.group_in = between(2, i % 2 ? 9 : 70);
        conv.group_out = between(2, i % 2 ? 70 : 9);
        struct job job =
            (i % 3 == 1 ? conv_transposed_job : conv_job)(&conv, OPD_F32, layout_random());
        if (i % 3 == 2) {
            job = job_gradient(&job);
            job_set(&job, "filter_grad", OUTPUT, NULL);
            job_set(&job, "bias_grad", OUTPUT, NULL);
        } else {
            conv_vary(&job, &conv);
        }
        job_attr(&job, "precision=bf16");
        assert_matches_reference(build.context, &job, kernel_of(build, "int16_direct"), 2e-3);
    }
}

TEST_INT16(layers_of_real_networks_run_in_integers_after_a_relu)
{
    static const struct {
        const char *kernel;
        int64_t in, out, side, taps, sparseness;
    } layers[] = {{"int16_direct", 256, 64, 14, 1, 2},
                  {"int16_direct", 2048, 40, 7, 1, 25},
                  {"int16_direct", 3, 64, 16, 7, 1},
                  {"int16_direct", 512, 33, 4, 3, 20},
                  {"int16_winograd_2x2", 128, 50, 9, 3, 2}};
    random_seed(3);
    for (int i = 0; i < COUNT(layers); i++, tensors_release()) {
        const struct conv conv =
            conv_square(1, layers[i].in, layers[i].out, layers[i].side, layers[i].taps);
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
        job_attr(&job, "precision=bf16");
        rectify(job_get(&job, "input"), layers[i].sparseness);
        cr_assert_gt(share_in_integers(build, &job, layers[i].kernel, "output"), 0.8, "layer %d",
                     i);
        assert_matches_reference(build.context, &job, kernel_of(build, layers[i].kernel), 5e-4);
    }
}

/* A row that equals a column has the largest sum that the norms allow. One with a single value has
 * the largest operand, which pairs add to the largest weight. */
TEST_INT16(no_sum_or_pair_overflows)
{
    enum { SIZE = 32 };
    random_seed(4);
    for (int64_t depth = 32; depth <= 16384; depth *= 8, tensors_release()) {
        struct tensor *x = tensor_random(FLOATS(SIZE, depth)),
                      *w = tensor_random(FLOATS(depth, SIZE));
        for (int64_t k = 0; k < depth; k++)
            for (int64_t i = 0; i < SIZE; i++) {
                put(w, k * SIZE + i,
                    copysign(i % 4 == 1 && k == (i ^ 1) ? 9 : 0.7, get(w, k * SIZE + i)));
                put(x, i * depth + k, i % 2 ? 300.0 * (k == i) : get(w, k * SIZE + i));
            }
        const struct job job = product(x, w);
        assert_meets_contract(build.context, &job, kernel_of(build, "int16_panels"));
    }
}

/* Each row has one large value. Its other values are from far below a rounding step to far above,
 * and have the sign of the first column's weights, so that their errors add up. The large one meets
 * weights from 0 up. The residual is the output itself. */
TEST_INT16(rows_with_an_outlier_keep_the_contract_on_either_side_of_the_guard)
{
    enum { ROWS = 60, DEPTH = 300, COLUMNS = 40 };
    random_seed(5);
    for (int round = 0; round < 6; round++, tensors_release()) {
        struct tensor *x = tensor_random(FLOATS(ROWS, DEPTH)),
                      *w = tensor_random(FLOATS(DEPTH, COLUMNS));
        for (int64_t r = 0; r < ROWS; r++) {
            const double small = pow(10, -(double)r / 10);
            put(w, r * COLUMNS, round ? pow(10, -round) : 0);
            for (int64_t k = 0; k < DEPTH; k++)
                put(x, r * DEPTH + k, k == r ? 1 : copysign(small, get(w, k * COLUMNS)));
        }
        struct job job = product(x, w);
        if (round % 2)
            job_set(&job, "residual", INPUT,
                    job_set(&job, "output", OUTPUT, tensor_full(FLOATS(ROWS, COLUMNS), 1e-6)));
        assert_meets_contract(build.context, &job, kernel_of(build, "int16_panels"));
    }
}

/* A row's large values lie on a column's smallest weights, so its terms are as small as the guard
 * allows. Its other values are under half a rounding step, and have their weights' signs. */
TEST_INT16(many_values_below_a_rounding_step_are_not_all_lost)
{
    enum { ROWS = 40, DEPTH = 4096 };
    random_seed(8);
    struct tensor *x = tensor_random(FLOATS(ROWS, DEPTH)), *w = tensor_random(FLOATS(DEPTH, 1));
    for (int64_t r = 0; r < ROWS; r++) {
        const double share = 0.01 + 0.004 * (double)r, step = sqrt(share * DEPTH) / 46000;
        for (int64_t k = 0; k < DEPTH; k++)
            put(x, r * DEPTH + k, fabs(get(w, k)) < share ? 1 : copysign(0.48 * step, get(w, k)));
    }
    const struct job job = product(x, w);
    assert_meets_contract(build.context, &job, kernel_of(build, "int16_panels"));
}

TEST_INT16(values_that_are_not_finite_and_whole_weights_get_plain_sums)
{
    static const char *const kernels[] = {"int16_direct", "int16_winograd_2x2"};
    const struct conv conv = conv_square(1, 24, 70, 6, 3);
    random_seed(6);
    for (int i = 0; i < 6; i++, tensors_release()) {
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct tensor *x = job_get(&job, "input"),
                      *w = job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
        job_attr(&job, "precision=bf16");
        if (i / 2 < 2)
            put(i / 2 ? w : x, 9, i / 2 ? INFINITY : NAN);
        for (int side = 0; i / 2 == 2 && side < 2; side++)
            for (int64_t j = 0; j < (side ? w : x)->count; j++)
                put(side ? w : x, j, (double)between(-9, 9));
        assert_meets_contract(build.context, &job, kernel_of(build, kernels[i % 2]));
    }
}

static struct job filter_gradient(struct conv conv)
{
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
    struct job job = job_gradient(&forward);
    job_set(&job, "input_grad", OUTPUT, NULL);
    job_set(&job, "output", INPUT, NULL);
    job_attr(&job, "precision=bf16");
    return job;
}

TEST_INT16(filter_gradients_of_every_shape_are_closer_than_bf16)
{
    random_seed(11);
    for (int i = 0; i < 30; i++, tensors_release()) {
        struct conv conv = conv_random(i % 4 ? 2 : 3);
        conv.groups = 1;
        conv.group_in = between(1, i % 2 ? 9 : 70);
        conv.group_out = between(2, i % 2 ? 70 : 9);
        const struct job job = filter_gradient(conv);
        assert_matches_reference(build.context, &job, kernel_of(build, "int16_direct"), 1e-3);
    }
}

TEST_INT16(filter_gradients_of_real_layers_run_in_integers_after_a_relu)
{
    random_seed(9);
    for (int i = 0; i < 2; i++, tensors_release()) {
        const struct job job =
            filter_gradient(i ? conv_square(1, 20, 24, 28, 3) : conv_square(1, 64, 100, 33, 1));
        rectify(job_get(&job, "input"), 2);
        cr_assert_gt(share_in_integers(build, &job, "int16_direct", "filter_grad"), 0.9);
        assert_matches_reference(build.context, &job, kernel_of(build, "int16_direct"), 1e-3);
    }
}

/* Some channels have one large value, where the other operand is 0, and are otherwise from far
 * above a rounding step to far below. Others are dead, tiny or not finite. In later rounds the
 * guard refuses so much that it rests. */
TEST_INT16(filter_gradients_keep_the_contract_on_either_side_of_the_guard)
{
    enum { CHANNELS = 24, SIDE = 70, PIXELS = SIDE * SIDE, APART = 490 };
    random_seed(10);
    for (int round = 0; round < 4; round++, tensors_release()) {
        const struct job job = filter_gradient(conv_square(1, CHANNELS, CHANNELS, SIDE, 1));
        struct tensor *x = job_get(&job, round % 2 ? "output_grad" : "input"),
                      *y = job_get(&job, round % 2 ? "input" : "output_grad");
        for (int64_t i = 0; i < x->count; i++) {
            const int64_t channel = i / PIXELS;
            const double small = channel < 20 ? pow(10, -(double)channel / 3) : 0;
            put(y, i, i % APART ? fabs(get(y, i)) : 0);
            if (round >= 2 || channel % 4 == 0)
                put(x, i, i % APART ? small : channel < 20);
        }
        put(x, 21 * PIXELS + 1, 1e-30);
        put(x, 22 * PIXELS + 1, INFINITY);
        assert_meets_contract(build.context, &job, kernel_of(build, "int16_direct"));
    }
}

TEST_BUILDS("dense_simd", f16_weights, they_stay_half_and_give_the_sums_of_f32)
{
    random_seed(7);
    for (int64_t i = 0; i < 24; i++, tensors_release()) {
        const int64_t depth = i < 23 ? between(1, 70) : 1031, columns = between(1, 130);
        opd_desc b = *OPD_DESC(OPD_F16, OPD_ROW_MAJOR, depth, columns);
        if (i % 2) {
            b.layout = OPD_STRIDED;
            b.strides[0] = 1;
            b.strides[1] = depth;
        }
        struct tensor *halves = tensor_random(&b), *floats = tensor_new(FLOATS(depth, columns));
        for (int64_t j = 0; j < halves->count; j++) {
            put_real(halves, j, j ? uniform(-1, 1) : 0x1p-20);
            put(floats, j, get_real(halves, j));
        }
        const struct job job = product(tensor_random(FLOATS(1 + i % 14, depth)), halves),
                         wide = product(job_get(&job, "a"), floats);
        job_run(build.context, &job, kernel_of(build, "f16_panels"));
        job_run(build.context, &wide, "reference");
        for (int64_t j = 0; j < job_get(&job, "output")->count; j++)
            cr_assert_leq(fabs(get(job_get(&job, "output"), j) - get(job_get(&wide, "output"), j)),
                          2e-6 * sqrt((double)depth), "%s", job_text(&job));
    }
}

Test(f16_weights, a_decoders_layer_keeps_them)
{
    opd_context *context = open_context("");
    struct tensor *weights = tensor_random(OPD_DESC(OPD_F16, OPD_ROW_MAJOR, 576, 1536));
    struct job job = product(tensor_random(FLOATS(1, 576)), weights);
    job_drop(&job, "precision");
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, "dense_simd:f16_panels", &plan));
    cr_assert_lt(heap_use.bytes, 2.5 * (double)weights->bytes); /* Its copy, and the packing. */
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}
