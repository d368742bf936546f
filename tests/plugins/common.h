/* What the backends' tests share. */
#pragma once

#include "../support/asserts.h"

#include <math.h>

#define FLOATS(...) OPD_DESC(OPD_F32, OPD_ROW_MAJOR, __VA_ARGS__)

/* Starts a test whose body has a `struct build build`, and runs for each that `for_each` gives. */
#define TEST_WITH(for_each, backend, suite, name) \
    static void name(struct build build);         \
    Test(suite, name)                             \
    {                                             \
        for_each(backend, name);                  \
    }                                             \
    static void name(struct build build)
#define TEST_BUILDS(...) TEST_WITH(for_each_build, __VA_ARGS__)

/* Gives every test of a suite, which must lie in one file, a `context` with default settings. */
#define SUITE_WITH_CONTEXT(suite)     \
    static opd_context *context;      \
    static void open_default(void)    \
    {                                 \
        context = open_context("");   \
    }                                 \
    static void close_default(void)   \
    {                                 \
        opd_context_destroy(context); \
    }                                 \
    TestSuite(suite, .init = open_default, .fini = close_default)

/* Runs `test` on a backend, in a context that has those settings and has loaded it. */
static inline void on_build(const char *settings, const char *backend, void (*test)(struct build))
{
    char text[256];
    const bool is_bundled = strstr(DEFAULT_BACKENDS, backend);
    snprintf(text, sizeof text, "%s\n[plugins]\nenable = %s%s" DEFAULT_BACKENDS, settings,
             is_bundled ? "" : backend, is_bundled ? "" : ", ");
    opd_context *context = open_context(text);
    test((struct build){context, backend});
    opd_context_destroy(context);
}

/* "BACKEND:KERNEL", until the next call. */
static inline const char *kernel_of(struct build build, const char *kernel)
{
    static char name[128];
    snprintf(name, sizeof name, "%s:%s", build.backend, kernel);
    return name;
}

/* attention_grad on two heads that share their keys. */
static inline struct job attention_gradient(int64_t queries, int64_t keys, int64_t depth,
                                            int64_t width)
{
    return (struct job){"attention_grad",
                        "",
                        {{"query", tensor_random(FLOATS(1, 2, queries, depth)), INPUT},
                         {"key", tensor_random(FLOATS(1, 1, keys, depth)), INPUT},
                         {"value", tensor_random(FLOATS(1, 1, keys, width)), INPUT},
                         {"output_grad", tensor_random(FLOATS(1, 2, queries, width)), INPUT},
                         {"query_grad", tensor_new(FLOATS(1, 2, queries, depth)), OUTPUT},
                         {"key_grad", tensor_new(FLOATS(1, 1, keys, depth)), OUTPUT},
                         {"value_grad", tensor_new(FLOATS(1, 1, keys, width)), OUTPUT}}};
}

/* A job with one input and one output. */
static inline struct job one_to_one(const char *op, const char *attrs, struct tensor *input,
                                    struct tensor *output)
{
    struct job job = {op, "", {{"input", input, INPUT}, {"output", output, OUTPUT}}};
    job_attr(&job, "%s", attrs);
    return job;
}

/* That kernel's own words on how it would run the job. The next call overwrites them. */
static inline const char *detail_of(struct build build, const char *kernel, const struct job *job)
{
    static char detail[256];
    opd_plan *plan = NULL;
    assert_ok(job_plan(build.context, job, kernel_of(build, kernel), &plan));
    detail[0] = '\0';
    for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
        if (!(*step)->once && strcmp((*step)->kernel, kernel) == 0)
            snprintf(detail, sizeof detail, "%s", (*step)->detail);
    opd_plan_destroy(plan);
    return detail;
}
