/* tensor_simd's functions and casts, across the whole range of their inputs. */
#include "common.h"

static struct job job_to(const char *op, struct tensor *input, opd_dtype dtype)
{
    return one_to_one(op, "", input, tensor_new(OPD_DESC(dtype, OPD_ROW_MAJOR, input->count)));
}

/* Element by element, since one tolerance for all would hide the small results. */
TEST_BUILDS("tensor_simd", any_type, functions_hold_to_the_c_library_at_every_magnitude)
{
    static const struct {
        const char *name;
        double (*truth)(double);
        double floor; /* Near the zeros of a periodic function, the error is absolute. */
    } functions[] = {{"log", log, 0},     {"sin", sin, 1e-4},      {"cos", cos, 1e-4},
                     {"atan", atan, 0},   {"round", nearbyint, 0}, {"abs", fabs, 0},
                     {"asin", asin, 0},   {"acos", acos, 0},       {"sinh", sinh, 0},
                     {"cosh", cosh, 0},   {"asinh", asinh, 0},     {"acosh", acosh, 0},
                     {"atanh", atanh, 0}, {"log1p", log1p, 0},     {"expm1", expm1, 0}};
    static const double specials[] = {0,   INFINITY, -INFINITY, NAN,   1,      0.5,
                                      1.5, -2.5,     1e-42,     65536, 8388609};
    struct tensor *x = tensor_new(FLOATS(6001));
    for (int64_t i = 0; i < x->count; i++)
        put(x, i,
            i < COUNT(specials)
                ? specials[i]
                : ldexp(uniform(-1, 1), (int)(i < 5000 ? between(-8, 15) : between(-125, 127))));
    for (int f = 0; f < COUNT(functions); f++) {
        struct job job = job_to("unary", x, OPD_F32);
        job_attr(&job, "function=%s", functions[f].name);
        job_run(build.context, &job, build.backend);
        for (int64_t i = 0; i < x->count; i++) {
            const double got = get(job_get(&job, "output"), i),
                         wanted = (float)functions[f].truth(get(x, i));
            cr_assert(isfinite(wanted)
                          ? fabs(got - wanted) <= 1e-6 * fmax(fabs(wanted), functions[f].floor)
                      : isnan(wanted) ? isnan(got)
                                      : got == wanted,
                      "%s(%.9g) is %.9g, not %.9g", functions[f].name, get(x, i), got, wanted);
        }
    }
}

Test(any_type, an_empty_input_is_not_read_in_any_layout)
{
    opd_context *context = open_context("");
    struct tensor *count = tensor_new(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 1));
    const struct job job = {"nonzero",
                            "",
                            {{"input", tensor_new(OPD_DESC(OPD_BOOL, OPD_NHWC, 2, 3, 0, 4)), INPUT},
                             {"found", tensor_new(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 0)), OUTPUT},
                             {"count", count, OUTPUT}}};
    cr_assert_str_eq(assert_selects(context, &job, "tensor_simd"), "nonzero:tensor_simd");
    job_run(context, &job, NULL);
    cr_assert_eq(get(count, 0), 0);
    opd_context_destroy(context);
}

/* The floats are each half, the tie above it, and the two beside that tie. */
TEST_BUILDS("tensor_simd", any_type, casts_of_every_half_and_its_ties_are_exact)
{
    static const opd_dtype targets[] = {OPD_F16, OPD_S32, OPD_S64, OPD_BOOL};
    struct tensor *halves = tensor_new(OPD_DESC(OPD_F16, OPD_ROW_MAJOR, 1 << 16));
    for (int64_t i = 0; i < halves->count; i++)
        put(halves, i, (double)i);
    const struct job widening = job_to("reorder", halves, OPD_F32);
    assert_matches_reference(build.context, &widening, build.backend, 0);
    struct tensor *floats = tensor_new(FLOATS(4 * halves->count));
    for (int64_t i = 0; i < floats->count; i++) {
        const float exact = (float)get(job_get(&widening, "output"), i / 4);
        const float tie =
            exact + copysignf(fmaxf(ldexpf(1, exact && isfinite(exact) ? ilogbf(exact) - 11 : -25),
                                    0x1p-25F),
                              exact);
        put(floats, i,
            i % 4 == 0   ? exact
            : i % 4 == 1 ? tie
                         : nextafterf(tie, i % 4 == 2 ? 0 : 2 * tie));
    }
    put(floats, 0, 3e9);
    put(floats, 1, -1e19);
    for (int i = 0; i < COUNT(targets); i++) {
        const struct job job = job_to("reorder", floats, targets[i]);
        assert_matches_reference(build.context, &job, build.backend, 0);
    }
}

/* Value i is (i * 7919) % half, so each comes twice, `half` apart. An insertion sort of these would
 * take minutes. */
Test(any_type, top_k_sorts_a_long_line_of_any_type)
{
    static const opd_dtype dtypes[] = {OPD_S64, OPD_S32, OPD_F64};
    const int64_t half = 25000;
    opd_context *context = open_context("");
    for (int i = 0; i <= COUNT(dtypes); i++, tensors_release()) {
        const opd_desc *line = OPD_DESC(dtypes[i % COUNT(dtypes)], OPD_ROW_MAJOR, 2 * half);
        struct tensor *x = tensor_new(line), *values = tensor_new(line),
                      *places = tensor_new(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2 * half));
        for (int64_t e = 0; e < x->count; e++)
            put(x, e, (double)(e * 7919 % half - 100));
        struct job job = {
            "top_k",
            "",
            {{"input", x, INPUT}, {"values", values, OUTPUT}, {"indices", places, OUTPUT}}};
        job_attr(&job, "k=%d smallest=%d", (int)x->count, i % 2);
        job_run(context, &job, i < COUNT(dtypes) ? "tensor_simd" : "reference");
        int64_t wrong = 0;
        for (int64_t e = 0; e < x->count; e++) {
            const int64_t value = (i % 2 ? e / 2 : half - 1 - e / 2) - 100,
                          place = (int64_t)get(places, e);
            wrong += get(values, e) != (double)value || get(x, place) != (double)value ||
                     place / half != e % 2;
        }
        cr_assert_eq(wrong, 0);
    }
    opd_context_destroy(context);
}
