/* The products on AMX and on Arm's matrix instructions. Each test runs on both in plain C, and then
 * as NAME_natively on those that the processor has. scripts/check-amx runs the latter on Bochs. */
#include "../../../conformance/contract/contract.h"
#include "../common.h"

#include <opdock/plugin.h>
#include <signal.h>

/* What the details of a plan call the instructions under test. */
static const char *int8_name, *bf16_name;
static bool is_amx;

static void on_emulated(const char *units, const char *backend, void (*test)(struct build))
{
    is_amx = strcmp(units, "amx") == 0;
    int8_name = is_amx ? "emulated amx" : "emulated i8mm";
    bf16_name = is_amx ? "emulated amx" : "emulated bf16";
    setenv("OPDOCK_TEST_MATRICES", units, 1);
    on_build("", backend, test);
}

static void on_this_processor(void (*test)(struct build))
{
    opd_context *context = open_context("[plugins]\nenable = cpu_report, reference");
    const unsigned long features = strtoul(backend_info(context, "cpu_report")->detail, NULL, 16);
    opd_context_destroy(context);
    is_amx = features & OPD_CPU_AMX;
    if (!is_amx && (~features & (OPD_CPU_NEON_I8MM | OPD_CPU_NEON_BF16)))
        cr_skip_test("this processor has no matrix instructions");
    int8_name = is_amx ? "amx" : "neon_i8mm";
    bf16_name = is_amx ? "amx" : "neon_bf16";
    on_build("", "dense_simd", test);
}

#define TEST_UNITS(backend, name)           \
    static void name(struct build build);   \
    Test(matrix_units, name)                \
    {                                       \
        on_emulated("amx", backend, name);  \
        on_emulated("mmla", backend, name); \
    }                                       \
    Test(matrix_units, name##_natively)     \
    {                                       \
        on_this_processor(name);            \
    }                                       \
    static void name(struct build build)

/* Whether the kernel would run the job on the instructions of that name. */
static bool runs_on(struct build b, const char *kernel, const struct job *job, const char *name)
{
    return strncmp(detail_of(b, kernel, job), name, strlen(name)) == 0;
}

static struct job product(int64_t rows, int64_t depth, int64_t columns)
{
    return (struct job){"matmul",
                        "",
                        {{"a", tensor_random(FLOATS(rows, depth)), INPUT},
                         {"b", tensor_random(FLOATS(depth, columns)), CONSTANT},
                         {"output", tensor_new(FLOATS(rows, columns)), OUTPUT}}};
}

/* ---- int8 ---- */

/* scripts/check-amx says why. */
static bool keeps_to_positive_weights(void)
{
    return getenv("OPDOCK_TEST_POSITIVE_WEIGHTS");
}

/* Positive as s8, which a u8 becomes by losing 128. */
static void make_positive(struct tensor *weights)
{
    const int least = weights->desc.dtype == OPD_U8 ? 128 : 0;
    for (int64_t i = 0; i < weights->count; i++)
        put(weights, i, least + ((int)get(weights, i) & INT8_MAX));
    for (int32_t *at = (int32_t *)weights->desc.zero_points, i = 0; i < weights->desc.quant_count;
         i++)
        at[i] = least + (at[i] & INT8_MAX);
}

static void check_int8(struct build b, const char *kernel, struct job job, bool is_on_units)
{
    if (keeps_to_positive_weights())
        make_positive(job.operands[1].tensor);
    /* Zero points can push all the sums to where a smooth activation's results underflow. */
    if (job_get(&job, "output")->desc.dtype == OPD_F32 && job_value(&job, "activation")) {
        job_drop(&job, "beta");
        job_attr(&job, "activation=leaky_relu alpha=0.2");
    }
    cr_assert_eq(runs_on(b, kernel, &job, int8_name), is_on_units, "%s", job_text(&job));
    assert_matches_reference(b.context, &job, kernel_of(b, kernel), int8_tolerance(&job));
    tensors_release();
}

TEST_UNITS("int8_emulated_512", int8_products_are_right_around_each_tile)
{
    static const int64_t rows[] = {8, 11, 12, 13, 15, 16, 17, 31, 32, 33, 47, 48, 49, 64, 65};
    static const int64_t depths[] = {48, 55, 56, 57, 63, 64, 65, 127, 128, 129, 192, 257, 384};
    static const int64_t columns[] = {1, 3, 8, 12, 15, 16, 17, 31, 32, 33, 48, 49, 63, 64, 65, 96};
    random_seed(1);
    for (int i = 0; i < 90; i++) {
        const struct job shapes =
            product(rows[i % COUNT(rows)], depths[i % COUNT(depths)], columns[i % COUNT(columns)]);
        check_int8(build, "int8_panels", int8_layer(shapes, 1), true);
    }
}

TEST_UNITS("int8_emulated_512", small_int8_products_stay_on_vectors)
{
    random_seed(2);
    for (int64_t rows = 1; rows < 8; rows++)
        check_int8(build, "int8_panels", int8_layer(product(rows, 100, 100), 1), !is_amx);
    check_int8(build, "int8_panels", int8_layer(product(100, 27, 32), 1), false);
}

TEST_UNITS("int8_emulated_512", int8_convolutions_are_right_in_any_geometry)
{
    random_seed(3);
    for (int done = 0; done < 60;) {
        struct conv conv = conv_random(done % 4 ? 2 : 3);
        int64_t taps = 1, rows = conv.batch;
        for (int a = 0; a < conv.axes; a++) {
            taps *= conv.axis[a].kernel;
            rows *= axis_out(&conv.axis[a]);
        }
        conv.groups = between(1, 3);
        conv.group_in = 48 / taps + between(1, done % 3 ? 9 : 70);
        conv.group_out = between(2, 40);
        if (rows < 8 || rows * taps * conv.group_in > 20000)
            continue;
        check_int8(build, "int8_direct", int8_random(&conv), true);
        done++;
    }
    const struct conv layers[] = {conv_square(1, 64, 64, 7, 3), conv_square(1, 144, 24, 28, 1)};
    for (int i = 0; i < COUNT(layers); i++)
        check_int8(build, "int8_direct", int8_random(&layers[i]), true);
}

TEST_UNITS("int8_emulated_512", the_longest_int8_sums_are_exact)
{
    enum { ROWS = 17, DEPTH = 65793, COLUMNS = 2 };
    for (int weight = keeps_to_positive_weights() ? INT8_MAX : INT8_MIN; weight <= INT8_MAX;
         weight += UINT8_MAX, tensors_release()) {
        const struct job job = {
            "matmul",
            "",
            {{"a", tensor_full(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, ROWS, DEPTH), 255), INPUT},
             {"b", tensor_full(OPD_DESC(OPD_S8, OPD_ROW_MAJOR, DEPTH, COLUMNS), weight), CONSTANT},
             {"output", tensor_new(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, ROWS, COLUMNS)), OUTPUT}}};
        cr_assert(runs_on(build, "int8_panels", &job, int8_name));
        job_run(build.context, &job, kernel_of(build, "int8_panels"));
        for (int i = 0; i < ROWS * COLUMNS; i++)
            cr_assert_eq(get(job_get(&job, "output"), i), 255.0 * weight * DEPTH);
    }
}

/* ---- Floats ---- */

/* Keeps 8 bits of each operand. On those, products in bf16 must be as exact as those in f32. */
static struct job in_bf16(struct job job)
{
    job_attr(&job, "precision=bf16");
    EACH_OPERAND (o, &job)
        for (int64_t i = 0; o->role != OUTPUT && i < o->tensor->count; i++) {
            int exponent = 0;
            const double digits = frexp(get(o->tensor, i), &exponent);
            put(o->tensor, i, ldexp(trunc(256 * digits), exponent - 8));
        }
    return job;
}

/* Checks the kernel bf16_KIND, and on AMX first split_KIND. */
static void check_floats(struct build b, const char *kind, struct job job)
{
    const double tolerance = job_get(&job, "filter_grad") ? 1e-4 : 2e-5;
    char kernel[32];
    for (int is_split = is_amx && !job_get(&job, "filter_grad"); is_split >= 0; is_split--) {
        snprintf(kernel, sizeof kernel, "%s_%s", is_split ? "split" : "bf16", kind);
        const struct job own = is_split ? job_clone(&job) : in_bf16(job);
        cr_assert(runs_on(b, kernel, &own, bf16_name), "%s", job_text(&own));
        assert_matches_reference(b.context, &own, kernel_of(b, kernel), tolerance);
    }
}

static void store_in_bf16(struct job *job, const char *slot)
{
    const struct tensor *floats = job_get(job, slot);
    const opd_desc desc = retyped(floats->desc, OPD_BF16);
    struct tensor *shorts = job_set(job, slot, INPUT, tensor_new(&desc));
    for (int64_t i = 0; i < shorts->count; i++)
        put(shorts, i, get(floats, i));
}

TEST_UNITS("dense_simd_wide", float_products_are_right_around_each_tile)
{
    static const int64_t rows[] = {1, 2, 4, 5, 6, 7, 8, 15, 16, 17, 31, 32, 33, 48, 49, 65, 97};
    static const int64_t depths[] = {1, 3, 4, 5, 16, 17, 31, 32, 33, 64, 65, 160, 1030};
    static const int64_t columns[] = {2, 4, 8, 12, 15, 16, 17, 31, 32, 33, 48, 49, 64, 65};
    random_seed(4);
    for (int i = 0; i < 52; i++, tensors_release()) {
        const int64_t width = columns[i % COUNT(columns)];
        struct job job = product(rows[i % COUNT(rows)], depths[i % COUNT(depths)], width);
        if (one_in(2))
            job_set(&job, "bias", CONSTANT, tensor_random(FLOATS(width)));
        if (one_in(3))
            job_set(&job, "residual", INPUT, tensor_random(&job_get(&job, "output")->desc));
        if (one_in(3))
            store_in_bf16(&job, "a");
        check_floats(build, "panels", job);
    }
}

static struct conv small_layer(int number)
{
    for (;;) {
        struct conv conv = conv_random(number % 4 ? 2 : 3);
        conv.groups = 1;
        conv.group_in = number % 5 ? between(2, number % 3 ? 9 : 70) : 32;
        conv.group_out = between(2, number % 3 == 1 ? 50 : 9);
        int64_t products = conv.batch * conv.group_in * conv.group_out;
        for (int a = 0; a < conv.axes; a++)
            products *= conv.axis[a].kernel * axis_out(&conv.axis[a]);
        if (products < 200000)
            return conv;
    }
}

TEST_UNITS("dense_simd_wide", float_convolutions_and_gradients_are_right)
{
    const struct conv layers[] = {conv_square(1, 64, 40, 7, 3), conv_square(1, 24, 48, 28, 1)};
    random_seed(5);
    for (int i = 0; i < 24; i++, tensors_release()) {
        const struct conv conv = i < COUNT(layers) ? layers[i] : small_layer(i);
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        struct job gradient = job_gradient(&job);
        job_set(&gradient, "bias_grad", OUTPUT, NULL);
        if (i % 2) {
            store_in_bf16(&gradient, "input");
            store_in_bf16(&gradient, "output_grad");
        }
        check_floats(build, "direct", job_clone(&gradient));
        job_set(&gradient, "filter_grad", OUTPUT, NULL);
        check_floats(build, "direct", gradient);
        conv_vary(&job, &conv);
        if (i % 3 == 0)
            store_in_bf16(&job, "input");
        check_floats(build, "direct", job);
    }
}

/* Tiles read whole lines of bf16 where they lie, and the filter pass lays its pixels along a line.
 */
TEST_UNITS("dense_simd_wide", layers_of_whole_lines_are_right_in_any_geometry)
{
    int along_a_line = 0;
    random_seed(10);
    for (int i = 0; is_amx && i < 40; i++, tensors_release()) {
        struct conv conv =
            i < 4 ? conv_square(1, 32, 32, 15 + 3 * i, i % 2 ? 1 : 3) : small_layer(5 * i);
        conv.group_out = i % 3 ? conv.group_out : 32;
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct job gradient = job_gradient(&job);
        job_set(&gradient, "bias_grad", OUTPUT, NULL);
        store_in_bf16(&gradient, "input");
        store_in_bf16(&gradient, "output_grad");
        struct job filter = in_bf16(job_clone(&gradient));
        job_set(&filter, "input_grad", OUTPUT, NULL);
        along_a_line += strstr(detail_of(build, "bf16_direct", &filter), "along a line") != NULL;
        check_floats(build, "direct", gradient);
        conv_vary(&job, &conv);
        store_in_bf16(&job, "input");
        check_floats(build, "direct", job_clone(&job));
        if (job_get(&job, "residual"))
            store_in_bf16(&job, "residual");
        const opd_desc shorts = retyped(job_get(&job, "output")->desc, OPD_BF16);
        job_set(&job, "output", OUTPUT, tensor_new(&shorts));
        job = in_bf16(job);
        assert_matches_reference(build.context, &job, kernel_of(build, "bf16_direct"), 0x1p-7);
    }
    cr_assert(!is_amx || along_a_line >= 10, "only %d", along_a_line);
}

/* Its weights are rounded to bf16 as well, which sets the tolerance. */
TEST_UNITS("dense_simd_wide", attention_is_right_around_each_tile)
{
    static const int64_t queries[] = {9, 16, 17, 32, 33, 130}, depths[] = {5, 32, 33, 64, 80};
    static const int64_t keys[] = {1, 31, 32, 33, 96, 97, 200};
    random_seed(6);
    for (int i = 0; i < 14; i++, tensors_release()) {
        const int64_t rows = queries[i % COUNT(queries)], count = keys[i % COUNT(keys)];
        const int64_t depth = depths[i % COUNT(depths)], width = depths[(i + 2) % COUNT(depths)];
        const struct job job =
            in_bf16((struct job){"attention",
                                 "",
                                 {{"query", tensor_random(FLOATS(1, 1, rows, depth)), INPUT},
                                  {"key", tensor_random(FLOATS(1, 1, count, depth)), INPUT},
                                  {"value", tensor_random(FLOATS(1, 1, count, width)), INPUT},
                                  {"output", tensor_new(FLOATS(1, 1, rows, width)), OUTPUT}}});
        assert_matches_reference(build.context, &job, kernel_of(build, "bf16_blocks"), 2e-2);
        struct job gradient = in_bf16(attention_gradient(rows, count + 1, depth, width));
        job_attr(&gradient, "causal=%d", i % 3 == 0);
        assert_matches_reference(build.context, &gradient, kernel_of(build, "bf16_heads"), 2e-2);
    }
}

static void judge_on_hard_data(struct build b, const char *kernel, struct job job, int times)
{
    const opd_kernel_info *const *info = job_info(b.context, &job)->kernels;
    while (strcmp((*info)->backend, b.backend) != 0 || strcmp((*info)->name, kernel) != 0)
        info++;
    if ((*info)->accuracy == OPD_ACCURACY_BF16)
        job_attr(&job, "precision=bf16");
    int judged = 0;
    for (int i = 0; i < times; i++) {
        const char *fault = judge_hard_data(b.context, &job, kernel_of(b, kernel), *info, &judged);
        cr_assert_null(fault, "%s: %s\n%s", kernel, fault, job_text(&job));
    }
    cr_assert_eq(judged, times);
}

TEST_UNITS("dense_simd_wide", floats_meet_the_contract_on_hard_data)
{
    random_seed(7);
    for (int i = 0; i < 12; i++, tensors_release()) {
        const struct conv conv = conv_square(1, between(2, 40), between(2, 20), between(2, 6), 3);
        const struct job layer = conv_job(&conv, OPD_F32, OPD_NHWC);
        const struct job matmul = product(between(1, 50), between(1, 70), between(1, 40));
        judge_on_hard_data(build, "bf16_panels", matmul, 2);
        judge_on_hard_data(build, "bf16_direct", i % 2 ? layer : job_gradient(&layer), 1);
        if (is_amx) {
            judge_on_hard_data(build, "split_panels", matmul, 6);
            judge_on_hard_data(build, "split_direct", layer, 2);
        }
    }
}

TEST_UNITS("dense_simd_wide", stems_are_right_on_tiles)
{
    random_seed(11);
    for (int i = 0; is_amx && i < 40; i++, tensors_release()) {
        struct conv conv = i < 3 ? conv_square(1, 3, 24, 19, 3 + 4 * i) : conv_random(2);
        conv.groups = 1;
        conv.group_in = i < 3 ? 3 : between(1, 4);
        conv.group_out += i % 4 ? 1 : 32;
        conv.axis[1].in += i % 10 == 9 ? 450 : 0;
        struct job job = conv_job(&conv, OPD_F32, layout_random());
        if (i % 3 == 0)
            judge_on_hard_data(build, "bf16_stem", job_clone(&job), 2);
        conv_vary(&job, &conv);
        job = in_bf16(job);
        cr_assert(runs_on(build, "bf16_stem", &job, bf16_name), "%s", job_text(&job));
        assert_matches_reference(build.context, &job, kernel_of(build, "bf16_stem"), 2e-5);
    }
}

/* Each row has one value, so each result is one product. Rows that the tiles cannot take lie among
 * the others. */
TEST_UNITS("dense_simd_wide", a_product_in_parts_holds_operands_of_any_size)
{
    enum { ROWS = 280, DEPTH = 3, COLUMNS = 2 };
    random_seed(8);
    for (int size = -140; is_amx && size <= 120; size += 20, tensors_release()) {
        const struct job job = product(ROWS, DEPTH, COLUMNS);
        struct tensor *x = job_get(&job, "a"), *w = job_get(&job, "b");
        for (int i = 0; i < DEPTH * COLUMNS; i++)
            put(w, i, ldexp(uniform(1, 2), size));
        for (int i = 0; i < ROWS * DEPTH; i++)
            put(x, i, i % DEPTH ? 0 : ldexp(uniform(-2, 2), i / DEPTH * 37 % 276 - 149));
        put(x, 30, INFINITY);
        put(x, 60, NAN);
        job_run(build.context, &job, kernel_of(build, "split_panels"));
        for (int64_t i = 0; i < (int64_t)ROWS * COLUMNS; i++) {
            const double got = get(job_get(&job, "output"), i);
            const double wanted = (float)(get(x, i / COLUMNS * DEPTH) * get(w, i % COLUMNS));
            cr_assert(isnan(wanted) ? isnan(got)
                                    : got == wanted ||
                                          fabs(got - wanted) <= 0x1p-14 * fabs(wanted) + 0x1p-148,
                      "%a by %a gave %a", get(x, i / COLUMNS * DEPTH), get(w, i % COLUMNS), got);
        }
    }
}

static void check_without_tiles(struct build build)
{
    check_int8(build, "int8_panels", int8_layer(product(40, 100, 40), 1), !is_amx);
    const struct job job = in_bf16(product(40, 100, 40));
    cr_assert_eq(runs_on(build, "bf16_panels", &job, bf16_name), !is_amx);
    assert_matches_reference(build.context, &job, kernel_of(build, "bf16_panels"), 2e-5);
}

/* Linux refuses AMX's tiles to a process with a signal stack that could not hold them. */
Test(matrix_units, vectors_run_where_tiles_are_refused_natively)
{
    static char stack[8192];
    cr_assert_eq(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL), 0);
    random_seed(9);
    on_this_processor(check_without_tiles);
}
