/* The products on AMX and on Arm's matrix instructions. Each test runs on both in plain C, and then
 * as NAME_natively on those that the processor has. scripts/check-amx runs the latter on Bochs. */
#include "../common.h"

#include <opdock/plugin.h>

/* What the details of a plan call the instructions under test. */
static const char *int8_name;
static bool is_amx;

static void on_emulated(const char *units, const char *backend, void (*test)(struct build))
{
    is_amx = strcmp(units, "amx") == 0;
    int8_name = is_amx ? "emulated amx" : "emulated i8mm";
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
    opd_plan *plan = NULL;
    assert_ok(job_plan(b.context, job, kernel_of(b, kernel), &plan));
    bool found = false;
    for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
        found |= strncmp((*step)->detail, name, strlen(name)) == 0;
    opd_plan_destroy(plan);
    return found;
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

static void check_int8(struct build b, const char *kernel, struct job job, bool is_on_units)
{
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
    for (int weight = INT8_MIN; weight <= INT8_MAX; weight += UINT8_MAX, tensors_release()) {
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
