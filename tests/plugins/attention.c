/* attention, rotary and RMS normalization. `opdock check` has their random problems. */
#include "common.h"

#include <float.h>

static void assert_gives(struct build b, struct job job, const opd_desc *shape,
                         const double *expected, double tolerance)
{
    for (int i = 0; i < 2; i++) {
        const struct tensor *output = job_set(&job, "output", OUTPUT, tensor_new(shape));
        job_run(b.context, &job, i ? b.backend : "reference");
        assert_values(output, expected, tolerance);
    }
}

static struct tensor *column(int64_t rows, const double *values)
{
    return tensor_of(FLOATS(1, 1, rows, 1), values);
}

/* Two heads of two queries share one past key and two new ones. The first head's scores are all 0,
 * and the second's exponentials are 1, 2 and 5. */
TEST_BUILDS("dense_simd", attention, has_its_known_values)
{
    const opd_desc *shape = FLOATS(1, 2, 2, 1);
    struct job job = {"attention",
                      "",
                      {{"query", tensor_of(shape, VALUES(0, 0, 1, 1)), INPUT},
                       {"past_key", column(1, VALUES(0)), INPUT},
                       {"key", column(2, VALUES(log(2), log(5))), INPUT},
                       {"past_value", column(1, VALUES(3)), INPUT},
                       {"value", column(2, VALUES(6, 9)), INPUT}}};
    assert_gives(build, job, shape, VALUES(6, 6, 7.5, 7.5), 1e-5);
    job_attr(&job, "causal=1");
    assert_gives(build, job, shape, VALUES(4.5, 6, 5, 7.5), 1e-5);
    job_attr(&job, "left_window=1 output_format=BQHD");
    assert_gives(build, job, shape, VALUES(4.5, 5, 7.5, 57.0 / 7), 1e-5);
    job_set(&job, "mask", INPUT, tensor_of(OPD_DESC(OPD_BOOL, OPD_ROW_MAJOR, 3), VALUES(0, 0, 1)));
    assert_gives(build, job, shape, VALUES(0, 0, 9, 9), 1e-5);
    job_attr(&job, "fill=0");
    put(job_get(&job, "key"), 0, NAN);
    assert_gives(build, job, shape, VALUES(4.5, 4.5, 7.5, 8.5), 1e-5);
}

/* One query of one channel, and two keys. */
static void assert_attends(struct build b, const char *attrs, const double *keys,
                           const double *values, double mask, double expected)
{
    struct job job = {"attention",
                      "",
                      {{"key", column(2, keys), INPUT},
                       {"value", column(2, values), INPUT},
                       {"mask", tensor_of(FLOATS(2), VALUES(0, mask)), INPUT}}};
    job_attr(&job, "%s", attrs);
    for (int64_t queries = 1; queries < 20; queries += 16) {
        const opd_desc *shape = FLOATS(1, 1, queries, 1);
        job_set(&job, "query", INPUT, tensor_full(shape, 0x1p20));
        const struct tensor *output = job_set(&job, "output", OUTPUT, tensor_new(shape));
        job_run(b.context, &job, b.backend);
        cr_assert_leq(relative_error(output, tensor_full(shape, expected)), 1e-5, "%g", expected);
    }
}

TEST_BUILDS("dense_simd", attention, copes_with_masks_and_extreme_scales_and_values)
{
    static const double masks[] = {-INFINITY, -FLT_MAX, -1e9};
    for (int i = 0; i < COUNT(masks); i++)
        assert_attends(build, "", VALUES(0, 1), VALUES(0x1p-100, 1e30), masks[i], 0x1p-100);
    assert_attends(build, "", VALUES(0, -80 * 0x1p-20), VALUES(0, 1e30), 0, exp(-80) * 1e30);
    assert_attends(build, "", VALUES(1, 1), VALUES(3e38, 2e38), 0, 2.5e38);
    assert_attends(build, "scale=1e-30", VALUES(0, 1e36), VALUES(0, 1), 0, 1);
    assert_attends(build, "scale=1e36", VALUES(0, 1e-30), VALUES(0, 1), 0, 1);
}

static struct job self_attention(int64_t heads, int64_t queries, int64_t keys, int64_t depth)
{
    return (struct job){"attention",
                        "",
                        {{"query", tensor_random(FLOATS(1, heads, queries, depth)), INPUT},
                         {"key", tensor_random(FLOATS(1, 1, keys, depth)), INPUT},
                         {"value", tensor_random(FLOATS(1, 1, keys, depth)), INPUT},
                         {"output", tensor_new(FLOATS(1, heads, queries, depth)), OUTPUT}}};
}

/* The prompt is long enough that whole blocks of keys are shut out, and its first rows are padding,
 * which sees nothing. A late key or value is NaN, or a key outweighs the mask. */
TEST_BUILDS("dense_simd", attention, skips_only_what_cannot_change_the_output)
{
    enum { LENGTH = 200, DEPTH = 4, PADDING = 3, LATE = (LENGTH - 2) * DEPTH };
    static const double shut[] = {-INFINITY, -FLT_MAX, -1e4};
    static const char *const zero_rows[] = {"none", "blind", "nan"};
    for (int i = 0; i < 16; i++, tensors_release()) {
        struct job job = self_attention(1, LENGTH, LENGTH, DEPTH);
        const int kind = i % 4, flaw = i / 4;
        job_attr(&job, "zero_rows=%s causal=%d", zero_rows[i % 3], kind == COUNT(shut));
        struct tensor *mask = tensor_new(FLOATS(LENGTH, LENGTH));
        for (int64_t at = 0; kind < COUNT(shut) && at < mask->count; at++) {
            const int64_t key = at % LENGTH;
            put(mask, at, key > at / LENGTH || (key < PADDING && kind < 2) ? shut[kind] : 0);
        }
        job_set(&job, "mask", INPUT, kind < COUNT(shut) ? mask : NULL);
        if (flaw)
            put(job_get(&job, flaw == 1 ? "value" : "key"), LATE, flaw < 3 ? NAN : 1e9);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

/* A whole block of rows, whose channels end in part of a vector. */
TEST_BUILDS("dense_simd", attention, in_bf16_is_near_the_truth)
{
    struct job job = self_attention(3, 128, 21, 36);
    job_attr(&job, "precision=bf16");
    assert_matches_reference(build.context, &job, kernel_of(build, "bf16_blocks"), 2e-2);
}

/* Three threads split the keys of one key head. */
TEST_BUILDS("dense_simd", attention, takes_any_number_of_keys)
{
    const struct job step = self_attention(2, 1, 70000, 2), block = self_attention(1, 9, 5000, 3);
    struct tensor *values = job_get(&step, "value");
    for (int64_t i = 0; i < values->count; i++)
        put(values, i, 2 + get(values, i));
    assert_matches_reference(build.context, &step, build.backend, 2e-5);
    assert_matches_reference(build.context, &block, build.backend, 2e-5);
}

TEST_BUILDS("tensor_simd", attention, rotary_and_rms_have_their_known_values)
{
    const opd_desc *shape = FLOATS(1, 5);
    struct tensor *input = tensor_of(shape, VALUES(1, 2, 3, 4, 5));
    struct job job = {"rotary",
                      "width=4",
                      {{"input", input, INPUT},
                       {"cos", tensor_of(FLOATS(2), VALUES(0, 0.5)), INPUT},
                       {"sin", tensor_of(FLOATS(2), VALUES(1, 2)), INPUT}}};
    assert_gives(build, job, shape, VALUES(-3, -7, 1, 6, 5), 0);
    job_attr(&job, "interleaved=1");
    assert_gives(build, job, shape, VALUES(-2, 1, -6.5, 8, 5), 0);
    assert_gives(build, (struct job){"normalize", "rms=1 epsilon=5", {{"input", input, INPUT}}},
                 shape, VALUES(0.25, 0.5, 0.75, 1, 1.25), 1e-6);
}

/* Ordinary heads are paired, which shows in their last bits. One whose norms are large, or that has
 * a key which is not finite, gets the plain kernel's. */
TEST_BUILDS("dense_simd", attention, pairs_its_scores_only_where_the_norms_allow)
{
    for (int i = 0; i < 6; i++, tensors_release()) {
        struct job job = self_attention(1, 128, 192, i % 2 ? 64 : 40);
        job_attr(&job, "causal=%d", i == 1);
        if (i >= 2)
            put(job_get(&job, "key"), 77, i < 4 ? 1e5 : INFINITY);
        assert_matches_reference(build.context, &job, kernel_of(build, "paired_blocks"), 2e-5);
        const struct job plain = job_clone(&job);
        job_run(build.context, &job, kernel_of(build, "paired_blocks"));
        job_run(build.context, &plain, kernel_of(build, "blocks"));
        cr_assert_eq(relative_error(job_get(&job, "output"), job_get(&plain, "output")) == 0,
                     i >= 2, "case %d", i);
    }
}

TEST_BUILDS("dense_simd", attention, gradients_are_right_around_each_block)
{
    static const int64_t sizes[][4] = {{197, 197, 64, 64}, {1, 9, 3, 5},      {64, 65, 17, 130},
                                       {65, 63, 80, 15},   {130, 16, 32, 32}, {7, 129, 5, 64}};
    for (int i = 0; i < 3 * COUNT(sizes); i++, tensors_release()) {
        const int64_t *s = sizes[i / 3];
        struct job job = attention_gradient(s[0], s[1], s[2], s[3]);
        job_attr(&job, "causal=%d", i % 3 == 1 && s[0] > 1);
        if (i % 3 == 2)
            job_set(&job, "mask", INPUT,
                    tensor_random(OPD_DESC(OPD_BOOL, OPD_ROW_MAJOR, s[0], i % 2 ? 1 : s[1])));
        assert_matches_reference(build.context, &job, kernel_of(build, "heads"), 2e-5);
        job_attr(&job, "precision=bf16");
        assert_matches_reference(build.context, &job, kernel_of(build, "bf16_heads"), 2e-2);
    }
}
