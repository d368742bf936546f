/* block_matmul, against its definition. Each result is held to the size of its own terms. */
#include "common.h"

struct form {
    int64_t rows, depth, columns, block;
    int bits;
    bool is_signed, rounds;
    enum { NO_ZEROS, WHOLE_ZEROS, REAL_ZEROS } zeros;
};

static struct tensor *integers(const struct form *f, int64_t rows)
{
    struct tensor *t =
        tensor_new(OPD_DESC(f->is_signed ? OPD_S8 : OPD_U8, OPD_ROW_MAJOR, rows, f->columns));
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, (double)(between(0, (1 << f->bits) - 1) - (f->is_signed << (f->bits - 1))));
    return t;
}

/* Like a language model's activations, a few are a hundred times the rest. Some blocks are 0. */
static struct job job_for(const struct form *f)
{
    const int64_t blocks = (f->depth + f->block - 1) / f->block;
    struct tensor *a = tensor_random(FLOATS(f->rows, f->depth));
    for (int64_t i = 0; i < a->count; i++)
        put(a, i, i % f->depth / f->block % 5 == 3 ? 0 : get(a, i) * (one_in(200) ? 100 : 1));
    struct job job = {"block_matmul",
                      "",
                      {{"a", a, INPUT},
                       {"b", integers(f, f->depth), one_in(5) ? INPUT : CONSTANT},
                       {"scales", tensor_random(FLOATS(blocks, f->columns)), CONSTANT},
                       {"output", tensor_new(FLOATS(f->rows, f->columns)), OUTPUT}}};
    if (f->zeros)
        job_set(&job, "zero_points", CONSTANT,
                f->zeros == WHOLE_ZEROS ? integers(f, blocks)
                                        : tensor_random(FLOATS(blocks, f->columns)));
    job_attr(&job, "block=%d bits=%d round_input=%d", (int)f->block, f->bits, f->rounds);
    return job;
}

static struct tensor *rounded(const struct form *f, const struct tensor *a)
{
    struct tensor *result = tensor_clone(a);
    for (int64_t first = 0, end = 0; f->rounds && first < a->count; first = end) {
        end = first + (int64_t)fmin((double)f->block, (double)(f->depth - first % f->depth));
        float largest = 0;
        for (int64_t i = first; i < end; i++)
            largest = fmaxf(largest, fabsf((float)get(a, i)));
        for (int64_t i = first; i < end && largest > 0; i++)
            put(result, i, rintf((float)get(a, i) * (127 / largest)) * (largest / 127));
    }
    return result;
}

static void assert_is_defined(struct build build, const struct form *f)
{
    const struct job job = job_for(f);
    job_run(build.context, &job, build.backend);
    const struct tensor *a = rounded(f, job_get(&job, "a")), *b = job_get(&job, "b"),
                        *scales = job_get(&job, "scales"), *zeros = job_get(&job, "zero_points"),
                        *output = job_get(&job, "output");
    for (int64_t i = 0; i<output->count; i += output->count> 400 ? between(1, 40) : 1) {
        const int64_t row = i / f->columns, column = i % f->columns;
        double sum = 0, size = 0;
        for (int64_t k = 0; k < f->depth; k++) {
            const int64_t at = k / f->block * f->columns + column;
            const double zero = zeros ? get(zeros, at) : !f->is_signed << (f->bits - 1);
            const double factor = get(a, row * f->depth + k) * get(scales, at),
                         weight = get(b, k * f->columns + column);
            sum += factor * (weight - zero);
            /* A real zero point is rounded against the unsigned weight that is stored. */
            size += fabs(factor) * (f->zeros == REAL_ZEROS ? 1 << f->bits : fabs(weight - zero));
        }
        if (!(fabs(get(output, i) - sum) <= 2e-6 * size))
            cr_assert_fail("[%ld] is %g, not %g\n%s", (long)i, get(output, i), sum, job_text(&job));
    }
}

static void random_forms(struct build build)
{
    for (int i = 0; i < 120; i++, tensors_release())
        assert_is_defined(build, &(struct form){one_in(3) ? 1 : between(1, 20), between(1, 300),
                                                between(1, 70), 8 * between(1, i % 4 ? 8 : 32),
                                                2 << i % 3, one_in(2), one_in(2), between(0, 2)});
}

Test(blocks, random_products_are_as_defined)
{
    on_build("", "reference", random_forms);
    for_each_build("dense_simd", random_forms);
}

/* SmolLM2's, for a token and for a prompt. */
TEST_BUILDS("dense_simd", blocks, a_decoders_layers_are_as_defined)
{
    for (int i = 0; i < 4; i++, tensors_release())
        assert_is_defined(build, &(struct form){i % 2 ? 1 : 13, i % 2 ? 576 : 1536,
                                                i % 2 ? 1536 : 192, 32, 4, .rounds = i / 2});
}

TEST_BUILDS("dense_simd", blocks, what_is_not_finite_spoils_its_own_row_alone)
{
    for (int i = 0; i < 8; i++, tensors_release()) {
        const struct form f = {i % 2 ? 3 : 12, 96, 40, 32, 4, .rounds = i / 2 % 2};
        const struct job job = job_for(&f);
        put(job_get(&job, "a"), f.depth + 40, i / 4 ? NAN : INFINITY);
        job_run(build.context, &job, build.backend);
        const struct tensor *output = job_get(&job, "output");
        for (int64_t e = 0; e < output->count; e++)
            cr_assert_eq(!isfinite(get(output, e)), e / f.columns == 1, "%s", job_text(&job));
    }
}

TEST_BUILDS("dense_simd", blocks, fusions_match_reference)
{
    for (int i = 0; i < 30; i++, tensors_release()) {
        const struct form f = {between(1, 14), 64, between(1, 70), 32, 4, .rounds = i % 2};
        struct job job = job_for(&f);
        job_set(&job, "bias", CONSTANT, tensor_random(FLOATS(f.columns)));
        job_set(&job, "residual", INPUT, i % 3 ? tensor_random(FLOATS(f.rows, f.columns)) : NULL);
        job_attr(&job, "activation=%s", PICK(((const char *[]){"none", "relu", "gelu", "swish"})));
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}
