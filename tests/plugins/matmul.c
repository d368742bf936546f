#include "common.h"

Test(matmul, known_products_broadcast_and_fuse)
{
    opd_context *context = open_context("");
    struct job job = {"matmul",
                      "activation=relu residual_weight=2",
                      {{"a", tensor_of(FLOATS(2, 1, 3), VALUES(1, 2, 3, -1, 0, 1)), INPUT},
                       {"b", tensor_of(FLOATS(3, 2), VALUES(1, 10, 2, 20, 3, -30)), CONSTANT},
                       {"bias", tensor_of(FLOATS(2), VALUES(100, 39)), CONSTANT},
                       {"residual", tensor_of(FLOATS(2, 1, 2), VALUES(1, 2, 3, 0)), INPUT}}};
    for (int i = 0; i < 2; i++) {
        const struct tensor *output = job_set(&job, "output", OUTPUT, tensor_new(FLOATS(2, 1, 2)));
        job_run(context, &job, i ? "dense_simd" : "reference");
        assert_values(output, VALUES(116, 3, 108, 0), 0);
    }
    job_set(&job, "b", INPUT, tensor_new(FLOATS(4, 2)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT,
                 "a 2x1x3 has 3 columns, but b 4x2 has 4 rows");
    job_set(&job, "b", INPUT, tensor_new(FLOATS(3, 3, 2)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "do not broadcast");
    opd_context_destroy(context);
}

static struct tensor *operand(opd_desc desc, bool may_broadcast)
{
    desc.layout = one_in(3) ? OPD_STRIDED : OPD_ROW_MAJOR;
    for (int i = 0; may_broadcast && i < desc.rank - 2; i++)
        desc.dims[i] = one_in(2) ? 1 : desc.dims[i];
    for (; may_broadcast && desc.rank > 2 && one_in(2); desc.rank--)
        memmove(desc.dims, desc.dims + 1, sizeof desc.dims - sizeof *desc.dims);
    return tensor_random(&desc);
}

TEST_BUILDS("dense_simd", matmul, random_products_match_reference)
{
    for (int i = 0; i < 300; i++, tensors_release()) {
        const int64_t m = between(1, 2), n = between(1, 3), size = i % 30 ? 14 : 90;
        const int64_t rows = one_in(4) ? 1 : between(1, size), columns = between(1, 5 * size);
        const int64_t depth = i % 30 == 1 ? 1100 : between(1, size);
        struct job job = {.op = "matmul"};
        const bool a_is_whole = one_in(2);
        job_set(&job, "a", INPUT, operand(*FLOATS(m, n, rows, depth), !a_is_whole));
        job_set(&job, "b", one_in(2) ? CONSTANT : INPUT,
                operand(*FLOATS(m, n, depth, columns), a_is_whole));
        struct tensor *output =
            job_set(&job, "output", OUTPUT, operand(*FLOATS(m, n, rows, columns), false));
        if (one_in(2))
            job_set(&job, "bias", CONSTANT, operand(*FLOATS(columns), false));
        if (one_in(3))
            job_set(&job, "residual", INPUT,
                    one_in(2) ? output : operand(*FLOATS(m, n, rows, columns), false));
        if (one_in(2) && depth < 20)
            job_attr(&job, "%s", PICK(activations));
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

/* Integers fill all their bits, so their sums wrap. */
static struct tensor *wide_operand(opd_desc desc, bool may_broadcast)
{
    struct tensor *tensor = operand(desc, may_broadcast);
    for (size_t i = 0; desc.dtype != OPD_F64 && i < tensor->bytes; i++)
        tensor->memory[i] = (char)between(0, 255);
    return tensor;
}

TEST_BUILDS("dense_simd", matmul, products_of_doubles_and_integers_match_reference)
{
    static const opd_dtype dtypes[] = {OPD_F64, OPD_S64, OPD_S32};
    static const int64_t largest[][3] = {{14, 14, 70}, {3, 600, 20}, {400, 3, 9}, {7, 5, 300}};
    for (int i = 0; i < 48; i++, tensors_release()) {
        const opd_dtype dtype = dtypes[i % 3];
        const int64_t *most = largest[i < 12 ? i % 4 : 0], least = i < 12 ? 9 : 0;
        int64_t sizes[3];
        for (int s = 0; s < 3; s++)
            sizes[s] = between(1 + (most[s] - 1) * least / 10, most[s]);
        const int64_t batch = between(1, 3);
        struct job job = {.op = "matmul"};
        job_set(&job, "a", INPUT,
                wide_operand(*OPD_DESC(dtype, 0, batch, sizes[0], sizes[1]), i % 2));
        job_set(&job, "b", one_in(2) ? CONSTANT : INPUT,
                wide_operand(*OPD_DESC(dtype, 0, batch, sizes[1], sizes[2]), i % 2 == 0));
        struct tensor *output =
            job_set(&job, "output", OUTPUT,
                    tensor_new(OPD_DESC(dtype, OPD_ROW_MAJOR, batch, sizes[0], sizes[2])));
        if (dtype == OPD_F64) {
            assert_matches_reference(build.context, &job, build.backend, tolerance_of(dtype));
            continue;
        }
        job_run(build.context, &job, "reference");
        struct tensor *actual = job_set(&job, "output", OUTPUT, tensor_new(&output->desc));
        job_run(build.context, &job, build.backend);
        cr_assert_arr_eq(actual->data, output->data, output->bytes);
    }
}

/* A few rows and columns give one task, so the other threads take parts of the sums. */
TEST_BUILDS("dense_simd", matmul, long_sums_are_shared_among_threads_in_a_fixed_order)
{
    static const char *const kernels[] = {"panels", "paired", "bf16_panels"};
    for (int i = 0; i < 9; i++, tensors_release()) {
        const int64_t rows = between(1, 4), depth = between(13000, 16000), columns = 8;
        struct job job = {"matmul",
                          "activation=leaky_relu",
                          {{"a", tensor_random(FLOATS(rows, depth)), INPUT},
                           {"b", tensor_random(FLOATS(depth, columns)), CONSTANT},
                           {"bias", tensor_random(FLOATS(columns)), CONSTANT},
                           {"residual", tensor_random(FLOATS(rows, columns)), INPUT},
                           {"output", tensor_new(FLOATS(rows, columns)), OUTPUT}}};
        if (i % 3 == 2)
            job_attr(&job, "precision=bf16");
        opd_plan *plan = NULL;
        assert_ok(job_plan(build.context, &job, kernel_of(build, kernels[i % 3]), &plan));
        cr_assert_geq(opd_plan_describe(plan)->tasks, 2);
        opd_plan_destroy(plan);
        assert_matches_reference(build.context, &job, kernel_of(build, kernels[i % 3]),
                                 i % 3 == 2 ? 2e-2 : 2e-5);
    }
}
