#include "context.h"

#include "../../conformance/random.h"

#include <malloc.h>
#include <stdio.h>

char warnings[16384];
struct heap_use heap_use;

void collect_warning(void *user, const char *message)
{
    (void)user;
    const size_t length = strlen(warnings);
    snprintf(warnings + length, sizeof warnings - length, "%s\n", message);
}

/* Memory starts as NaN, so that nothing can count on zeros. */
static void *allocate(void *user, size_t bytes)
{
    (void)user;
    void *memory = ++heap_use.calls == heap_use.fails_at ? NULL : aligned_alloc(64, bytes);
    heap_use.bytes += (long)malloc_usable_size(memory);
    return memory ? memset(memory, 0xff, bytes) : NULL;
}

static void release(void *user, void *memory)
{
    (void)user;
    heap_use.bytes -= (long)malloc_usable_size(memory);
    free(memory);
}

opd_options test_options(const char *settings)
{
    static char text[4096];
    const char *first = getenv("OPDOCK_TEST_FIRST"); /* A folder with other builds of backends. */
    snprintf(text, sizeof text, "[plugins]\npath = \"%s\", \"%s\"\n[runtime]\nthreads = 3\n%s",
             first ? first : "", FIXTURES, settings);
    return (opd_options){.size = sizeof(opd_options),
                         .config_path = "/dev/null",
                         .config_text = text,
                         .warn = collect_warning,
                         .allocate = allocate,
                         .release = release};
}

opd_context *open_context(const char *settings)
{
    const opd_options options = test_options(settings);
    opd_context *context = NULL;
    assert_ok(opd_context_create(&options, &context));
    return context;
}

const opd_backend_info *backend_info(const opd_context *context, const char *name)
{
    const opd_backend_info *const *info = opd_context_describe(context)->backends;
    while (*info && strcmp((*info)->name, name) != 0)
        info++;
    cr_assert_not_null(*info, "there is no backend %s", name);
    return *info;
}

void for_each_build(const char *backend, void (*test)(struct build build))
{
    static const char *const caps[] = {"baseline", "avx2", "avx512"};
    char settings[256], previous[128] = "", wide[64];
    for (int i = 0; i < COUNT(caps); i++) {
        snprintf(settings, sizeof settings, "isa = %s", caps[i]);
        opd_context *context = open_context(settings);
        const opd_backend_info *info = backend_info(context, backend);
        cr_assert(info->loaded, "%s", info->detail);
        if (strcmp(info->detail, previous) != 0)
            test((struct build){context, backend});
        snprintf(previous, sizeof previous, "%s", info->detail);
        opd_context_destroy(context);
    }
    if (getenv("OPDOCK_TEST_NO_WIDE")) /* For a run in which that build has no sanitizer. */
        return;
    snprintf(wide, sizeof wide, "%s_wide", backend);
    snprintf(settings, sizeof settings, "[plugins]\nenable = %s, " DEFAULT_BACKENDS, wide);
    opd_context *context = open_context(settings);
    cr_assert_str_eq(backend_info(context, wide)->detail, "generic");
    test((struct build){context, wide});
    opd_context_destroy(context);
}
