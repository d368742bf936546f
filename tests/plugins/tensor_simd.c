/* tensor_simd's kernels against reference, on random shapes and layouts. */
#include "common.h"

/* Up to two of its axes are long. */
static opd_desc random_shape(opd_dtype dtype, int64_t rank, int64_t longest, int64_t next_longest)
{
    opd_desc desc = {sizeof desc, dtype, .rank = (int)rank};
    const int64_t long_axes[] = {between(0, 4), between(0, 4)};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = between(1, i == long_axes[0]   ? longest
                                  : i == long_axes[1] ? next_longest
                                                      : 3);
    return desc;
}

static opd_desc usual_shape(opd_dtype dtype)
{
    return random_shape(dtype, between(one_in(8) ? 0 : 3, 5), 40, 40);
}

static struct tensor *in_any_layout(opd_desc desc)
{
    desc.layout = layout_random();
    return tensor_random(&desc);
}

static struct job maybe_in_place(const char *op, opd_desc desc)
{
    struct tensor *input = in_any_layout(desc);
    return one_to_one(op, "", input, one_in(3) ? input : in_any_layout(desc));
}

TEST_BUILDS("tensor_simd", tensor_simd, reorders_keep_every_value)
{
    static const opd_dtype dtypes[] = {OPD_F32, OPD_F32, OPD_F32, OPD_F64, OPD_F16, OPD_U8};
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc = i < 8 ? *OPD_DESC(OPD_F32, OPD_NCHW, 2, i % 2 ? 3 : 150, 41, 37)
                                    : usual_shape(PICK(dtypes));
        const struct job job = one_to_one("reorder", "", in_any_layout(desc), in_any_layout(desc));
        assert_matches_reference(build.context, &job, build.backend, 0);
        cr_assert_eq(difference(job_get(&job, "output"), job_get(&job, "input")), 0);
    }
}

TEST_BUILDS("tensor_simd", tensor_simd,
            activations_and_their_gradients_match_reference_and_keep_nan)
{
    for (int i = 0; i < 300; i++, tensors_release()) {
        const opd_desc desc =
            i ? usual_shape(one_in(5) ? OPD_F64 : OPD_F32) : *OPD_DESC(OPD_F32, OPD_NCHW, 3, 20011);
        struct job job = maybe_in_place("activation", desc);
        struct tensor *input = job_get(&job, "input");
        const double scale = one_in(2) ? 8 : pow(10, uniform(-3, 2));
        for (int64_t e = 1; e < input->count; e++)
            put(input, e, one_in(30) ? NAN : scale * get(input, e));
        job_attr(&job, "%s", activations[i % COUNT(activations)]);
        struct job gradient = job_gradient(&job);
        if (one_in(3))
            job_set(&gradient, "input_grad", OUTPUT, job_get(&gradient, "output_grad"));
        assert_matches_reference(build.context, &gradient, build.backend, tolerance_of(desc.dtype));
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(desc.dtype));
    }
}

TEST_BUILDS("tensor_simd", tensor_simd, sums_match_reference)
{
    for (int i = 0; i < 200; i++, tensors_release()) {
        const opd_desc desc =
            i ? usual_shape(one_in(5) ? OPD_F64 : OPD_F32) : *OPD_DESC(OPD_F32, OPD_NCHW, 3, 20011);
        struct job job = {
            "sum",
            "",
            {{"input0", in_any_layout(desc), INPUT}, {"input1", in_any_layout(desc), INPUT}}};
        if (i % 2) {
            job_set(&job, "input2", INPUT, in_any_layout(desc));
            job_attr(&job, "scales=2,-1,0.25");
        }
        job_set(&job, "output", OUTPUT, one_in(3) ? job_get(&job, "input1") : in_any_layout(desc));
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(desc.dtype));
    }
}

TEST_BUILDS("tensor_simd", tensor_simd, lrn_matches_reference)
{
    for (int i = 0; i < 100; i++, tensors_release()) {
        const opd_desc *alexnet = OPD_DESC(OPD_F32, OPD_NHWC, 1, 96, 55, 55);
        const struct job job =
            i ? lrn_random(OPD_F32, layout_random())
              : one_to_one("lrn", "size=5 alpha=2", tensor_random(alexnet), tensor_new(alexnet));
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(OPD_F32));
    }
}

static struct tensor *broadcast_from(opd_desc desc)
{
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = one_in(2) ? 1 : desc.dims[i];
    for (; desc.rank && one_in(4); desc.rank--)
        memmove(desc.dims, desc.dims + 1, sizeof desc.dims - sizeof *desc.dims);
    return in_any_layout(desc);
}

TEST_BUILDS("tensor_simd", tensor_simd, arithmetic_matches_reference)
{
    static const char *const binaries[] = {"add", "sub", "mul", "div",
                                           "pow", "max", "min", "prelu"};
    static const char *const unaries[] = {"exp", "erf", "sqrt", "floor", "ceil", "trunc"};
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc =
            i < 4 ? *FLOATS(3, 37, 23, 19) : random_shape(OPD_F32, between(1, 5), 70, 20);
        struct tensor *whole = in_any_layout(desc),
                      *other = one_in(3) ? in_any_layout(desc) : broadcast_from(desc);
        const bool first = one_in(2);
        if (i % 3 == 0)
            put(other, between(0, other->count - 1), NAN);
        struct job job = {"binary",
                          "",
                          {{"a", first ? whole : other, INPUT},
                           {"b", first ? other : whole, INPUT},
                           {"output", one_in(3) ? whole : in_any_layout(desc), OUTPUT}}};
        job_set(&job, "bias", CONSTANT, one_in(3) ? broadcast_from(desc) : NULL);
        job_attr(&job, "function=%s %s", binaries[i % COUNT(binaries)],
                 one_in(3) ? PICK(activations) : "");
        assert_matches_reference(build.context, &job, build.backend, 2e-5);

        job = maybe_in_place("unary", desc);
        struct tensor *input = job_get(&job, "input");
        const double scale = pow(10, uniform(-6, i % COUNT(unaries) ? 9 : 1.9));
        for (int64_t e = 0; e < input->count; e++)
            put(input, e,
                one_in(40) ? PICK(((double[]){NAN, INFINITY, -INFINITY})) : scale * get(input, e));
        job_attr(&job, "function=%s", unaries[i % COUNT(unaries)]);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

TEST_BUILDS("tensor_simd", tensor_simd, softmax_and_normalize_match_reference_far_from_zero_too)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc =
            i < 8 ? *FLOATS(2, 21, 3, 1000) : random_shape(OPD_F32, between(1, 5), 70, 20);
        struct job job = maybe_in_place(i % 5 == 4 ? "log_softmax"
                                        : i % 2    ? "softmax"
                                                   : "normalize",
                                        desc);
        struct tensor *input = job_get(&job, "input");
        for (int64_t e = 0; i % 4 < 2 && e < input->count; e++)
            put(input, e, 1000 + 5 * get(input, e));
        job_attr(&job, "axis=%d", (int)between(-desc.rank, desc.rank - 1));
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

TEST_BUILDS("tensor_simd", tensor_simd, pools_match_reference_and_keep_nan)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const struct job job = pool_random(i % 4 ? 2 : 3, OPD_F32, layout_random());
        struct tensor *input = job_get(&job, "input");
        if (i % 3 == 0)
            put(input, between(0, input->count - 1), NAN);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
    for (int i = 0; i < 12; i++, tensors_release()) {
        const opd_desc *image =
            OPD_DESC(OPD_F32, i % 2 ? OPD_NHWC : OPD_NCHW, 1 + i / 6, 75, 90, 100);
        const int64_t side = i / 2 % 3 == 2 ? 30 : 1;
        struct job job = one_to_one(
            "pool2d", "", i / 2 % 3 ? tensor_random(image) : tensor_full(image, 0.1),
            tensor_new(OPD_DESC(OPD_F32, image->layout, image->dims[0], 75, side, side)));
        job_attr(&job, side > 1 ? "kernel=3,13 strides=3" : "mode=avg global=true");
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

TEST_BUILDS("tensor_simd", tensor_simd, filters_and_long_resized_rows_match_reference)
{
    static const char *const filters[] = {"sampling=cubic", "sampling=cubic antialias=1",
                                          "sampling=linear antialias=1"};
    for (int i = 0; i < 30; i++, tensors_release()) {
        const opd_desc from = *FLOATS(between(1, 3), between(1, 2), between(2, 6), i ? 9 : 300),
                       to = *FLOATS(between(1, 3), from.dims[1], between(1, 12), between(1, 8));
        struct job job = one_to_one("resize", "", in_any_layout(from), in_any_layout(to));
        put(job_get(&job, "input"), 0, i % 4 == 3 ? NAN : 1);
        job_attr(&job, "sizes=%d,%d,%d,%d exclude_outside=%d %s", (int)to.dims[0], (int)to.dims[1],
                 (int)to.dims[2], (int)to.dims[3], one_in(2), filters[(i + 1) % COUNT(filters)]);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
    const struct job signal =
        one_to_one("resize", "sizes=1,2,66001 sampling=linear", tensor_random(FLOATS(1, 2, 1000)),
                   tensor_new(FLOATS(1, 2, 66001)));
    assert_matches_reference(build.context, &signal, build.backend, 2e-5);
}
