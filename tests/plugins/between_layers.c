/* The operators that networks need between convolutions: `reference` on known values, and
 * tensor_simd against it. */
#include "../support/asserts.h"

#include <math.h>

#define FLOATS(...) OPD_DESC(OPD_F32, OPD_ROW_MAJOR, __VA_ARGS__)

static void assert_gives(const char *op, const char *attrs, struct tensor *first,
                         struct tensor *second, const opd_desc *shape, const double *expected)
{
    opd_context *context = open_context("");
    const bool binary = strcmp(op, "binary") == 0;
    struct job job = {
        op, "", {{binary ? "a" : "input", first, INPUT}, {"output", tensor_new(shape), OUTPUT}}};
    job_set(&job, binary ? "b" : "indices", INPUT, second);
    job_attr(&job, "%s", attrs);
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), expected, 1e-6);
    opd_context_destroy(context);
}

Test(between_layers, reference_gives_known_values)
{
    struct tensor *x = tensor_of(FLOATS(2, 2), VALUES(-1.5, 0, 1, 4));
    struct tensor *row = tensor_of(FLOATS(2), VALUES(2, 0.5));
    assert_gives("binary", "function=pow", x, row, FLOATS(2, 2), VALUES(2.25, 0, 1, 2));
    assert_gives("binary", "function=sub activation=relu", row, x, FLOATS(2, 2),
                 VALUES(3.5, 0.5, 1, 0));
    assert_gives("unary", "function=erf", x, NULL, FLOATS(2, 2),
                 VALUES(-0.9661051, 0, 0.8427008, 1));
    assert_gives("unary", "function=trunc", x, NULL, FLOATS(2, 2), VALUES(-1, 0, 1, 4));
    assert_gives("softmax", "axis=1", x, NULL, FLOATS(2, 2),
                 VALUES(0.1824255, 0.8175745, 0.0474259, 0.9525741));
    assert_gives("normalize", "epsilon=0", x, NULL, FLOATS(2, 2), VALUES(-1, 1, -1, 1));
    assert_gives("resize", "sizes=4 sampling=linear", row, NULL, FLOATS(4),
                 VALUES(2, 1.625, 0.875, 0.5));
    const opd_desc *integers = OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 3);
    struct tensor *a = tensor_of(integers, VALUES(INT32_MIN, -7, 5));
    assert_gives("binary", "function=div", a, tensor_of(integers, VALUES(-1, 2, 0)), integers,
                 VALUES(INT32_MIN, -3, 0));
    assert_gives("gather", "axis=0", row, tensor_of(integers, VALUES(1, -2, 1)), FLOATS(3),
                 VALUES(0.5, 2, 0.5));
}

static opd_desc any_shape(void)
{
    opd_desc desc = {sizeof desc, OPD_F32, .rank = (int)between(1, 5)};
    const int64_t long_axes[] = {between(0, 4), between(0, 4)};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = between(1, i == long_axes[0] ? 70 : i == long_axes[1] ? 20 : 3);
    return desc;
}

static struct tensor *laid_out(opd_desc desc)
{
    desc.layout = layout_random();
    return tensor_random(&desc);
}

static struct tensor *broadcast_from(opd_desc desc)
{
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = one_in(2) ? 1 : desc.dims[i];
    for (; desc.rank && one_in(4); desc.rank--)
        memmove(desc.dims, desc.dims + 1, sizeof desc.dims - sizeof *desc.dims);
    return laid_out(desc);
}

static struct job one_to_one(const char *op, opd_desc desc)
{
    struct tensor *input = laid_out(desc);
    return (struct job){
        op, "", {{"input", input, INPUT}, {"output", one_in(3) ? input : laid_out(desc), OUTPUT}}};
}

static void arithmetic(struct build build)
{
    static const char *const binaries[] = {"add", "sub", "mul", "div",
                                           "pow", "max", "min", "prelu"};
    static const char *const unaries[] = {"exp", "erf", "sqrt", "floor", "ceil", "trunc"};
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc = i < 4 ? *FLOATS(3, 37, 23, 19) : any_shape();
        struct tensor *whole = laid_out(desc),
                      *other = one_in(3) ? laid_out(desc) : broadcast_from(desc);
        const bool first = one_in(2);
        if (i % 3 == 0)
            put(other, between(0, other->count - 1), NAN);
        struct job job = {"binary",
                          "",
                          {{"a", first ? whole : other, INPUT},
                           {"b", first ? other : whole, INPUT},
                           {"output", one_in(3) ? whole : laid_out(desc), OUTPUT}}};
        job_set(&job, "bias", CONSTANT, one_in(3) ? broadcast_from(desc) : NULL);
        job_attr(&job, "function=%s %s", binaries[i % COUNT(binaries)],
                 one_in(3) ? PICK(activations) : "");
        assert_matches_reference(build.context, &job, build.backend, 2e-5);

        job = one_to_one("unary", desc);
        struct tensor *input = job_get(&job, "input");
        const double scale = pow(10, uniform(-6, i % COUNT(unaries) ? 9 : 1.9));
        for (int64_t e = 0; e < input->count; e++)
            put(input, e,
                one_in(40) ? PICK(((double[]){NAN, INFINITY, -INFINITY})) : scale * get(input, e));
        job_attr(&job, "function=%s", unaries[i % COUNT(unaries)]);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

Test(between_layers, arithmetic_matches_reference)
{
    for_each_build("tensor_simd", arithmetic);
}

static void lines(struct build build)
{
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc = i < 8 ? *FLOATS(2, 21, 3, 1000) : any_shape();
        struct job job = one_to_one(i % 5 == 4 ? "log_softmax"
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

Test(between_layers, softmax_and_normalize_match_reference_far_from_zero_too)
{
    for_each_build("tensor_simd", lines);
}

static void pools(struct build build)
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
        struct job job = {
            "pool2d",
            "",
            {{"input", i / 2 % 3 ? tensor_random(image) : tensor_full(image, 0.1), INPUT},
             {"output",
              tensor_new(OPD_DESC(OPD_F32, image->layout, image->dims[0], 75, side, side)),
              OUTPUT}}};
        job_attr(&job, side > 1 ? "kernel=3,13 strides=3" : "mode=avg global=true");
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

Test(between_layers, pools_match_reference_and_keep_nan)
{
    for_each_build("tensor_simd", pools);
}

static void resizes(struct build build)
{
    static const char *const filters[] = {"sampling=cubic", "sampling=cubic antialias=1",
                                          "sampling=linear antialias=1"};
    for (int i = 0; i < 30; i++, tensors_release()) {
        const opd_desc from = *FLOATS(between(1, 3), between(1, 2), between(2, 6), i ? 9 : 300),
                       to = *FLOATS(between(1, 3), from.dims[1], between(1, 12), between(1, 8));
        struct job job = {
            "resize", "", {{"input", laid_out(from), INPUT}, {"output", laid_out(to), OUTPUT}}};
        put(job_get(&job, "input"), 0, i % 4 == 3 ? NAN : 1);
        job_attr(&job, "sizes=%d,%d,%d,%d exclude_outside=%d %s", (int)to.dims[0], (int)to.dims[1],
                 (int)to.dims[2], (int)to.dims[3], one_in(2), filters[(i + 1) % COUNT(filters)]);
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
    const struct job signal = {"resize",
                               "sizes=1,2,66001 sampling=linear",
                               {{"input", tensor_random(FLOATS(1, 2, 1000)), INPUT},
                                {"output", tensor_new(FLOATS(1, 2, 66001)), OUTPUT}}};
    assert_matches_reference(build.context, &signal, build.backend, 2e-5);
}

Test(between_layers, filters_and_long_resized_rows_match_reference)
{
    for_each_build("tensor_simd", resizes);
}
