#include "../support/asserts.h"
#include "../support/shell.h"

#include <sys/resource.h>
#include <unistd.h>

TestSuite(config, .init = enter_sandbox, .fini = leave_sandbox);

static opd_status open_file(const char *path, opd_context **context)
{
    warnings[0] = '\0';
    const opd_options options = {sizeof options, .config_path = path, .warn = collect_warning};
    return opd_context_create(&options, context);
}

/* The threads, and then the backends that loaded. */
static const char *outcome(const char *path)
{
    static char text[256];
    opd_context *context = NULL;
    assert_ok(open_file(path, &context));
    const opd_context_info *info = opd_context_describe(context);
    int length = sprintf(text, "%d", info->threads);
    for (const opd_backend_info *const *at = info->backends; *at && (*at)->loaded; at++)
        length += sprintf(text + length, " %s", (*at)->name);
    opd_context_destroy(context);
    return text;
}

Test(config, the_first_file_in_the_search_order_is_used_alone)
{
    assert_exits(0, "mkdir -p xdg/opdock .config/opdock");
    const char *const files[] = {".config/opdock/opdock.ini", "xdg/opdock/opdock.ini", "named.ini",
                                 "given.ini", "opdock.ini"};
    for (int i = 0; i < COUNT(files); i++)
        assert_exits(0, "printf '[runtime]\\nthreads = %d\\n[plugins]\\nenable =' >%s", 11 + i,
                     files[i]);
    unsetenv("OPDOCK_CONFIG");
    cr_assert_str_eq(outcome(NULL), "11");
    setenv("XDG_CONFIG_HOME", in_sandbox("xdg"), 1);
    cr_assert_str_eq(outcome(NULL), "12");
    setenv("OPDOCK_CONFIG", "named.ini", 1);
    cr_assert_str_eq(outcome(NULL), "13");
    cr_assert_str_eq(outcome("given.ini"), "14");

    unsetenv("OPDOCK_CONFIG");
    setenv("XDG_CONFIG_HOME", in_sandbox("nowhere"), 1);
    cr_assert_neq(strtol(outcome(NULL), NULL, 10), 15, "the current folder was searched");
}

Test(config, the_shipped_file_says_what_the_defaults_are)
{
    char defaults[256];
    snprintf(defaults, sizeof defaults, "%s", outcome("/dev/null"));
    cr_assert_str_eq(outcome(BUILD "/conf/opdock.ini"), defaults);
    cr_assert_str_empty(warnings);
}

Test(config, spellings_that_people_use_mean_the_same)
{
    static const char *const texts[] = {
        "[plugins]\nenable = gemm_cpu, reference\n[runtime]\nthreads = 10\n",
        "\xef\xbb\xbf[plugins]\r\nenable = gemm_cpu, reference\r\n[runtime]\r\nthreads = 10",
        "[Plugins]\n\tENABLE\t=\tGemm_CPU\treference\n[RUNTIME]\nThreads=010\n",
        "[plugins] ; which\nenable: \"gemm_cpu\", 'reference' # two\n[ runtime ]\nthreads: "
        "10;ten\n",
        "[plugins]\nenable = gemm_cpu.so,reference.so,\n[runtime]\nthreads = \"10\"\nfallback = "
        "Yes\n",
        "# A\\\n[runtime]\rthreads\xc2\xa0= 10\r[plugins]\renable = \"gemm_cpu, reference\"\r"};
    for (int i = 0; i < COUNT(texts); i++) {
        write_text("a.ini", texts[i]);
        cr_assert_str_eq(outcome("a.ini"), "10 gemm_cpu reference", "%s", texts[i]);
        cr_assert_str_empty(warnings);
    }
    static const char *const encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE"};
    write_text("a.ini", texts[0]);
    for (int i = 0; i < COUNT(encodings); i++) {
        assert_exits(0, "iconv -f UTF-8 -t %s a.ini >wide.ini", encodings[i]);
        cr_assert_str_eq(outcome("wide.ini"), "10 gemm_cpu reference");
    }
}

Test(config, paths_are_relative_to_the_file)
{
    assert_exits(0, "mkdir -p 'etc/my caf\xc3\xa9#1' && cd etc/my* && cp %s/minimal.so mine.so",
                 FIXTURES);
    write_text("etc/a.ini",
               "[plugins]\nenable = mine\npath = my caf\xc3\xa9#1\n[runtime]\ntuning_file = t.txt");
    opd_context *context = NULL;
    assert_ok(open_file("etc/a.ini", &context));
    cr_assert(backend_info(context, "mine")->loaded, "%s", warnings);
    cr_assert_str_eq(opd_context_describe(context)->tuning_path, in_sandbox("etc/t.txt"));
    opd_context_destroy(context);
}

Test(config, an_unknown_name_is_a_warning_with_its_line_and_the_nearest)
{
    static const char *const table[][2] = {
        {"[runtime]\nthread = 2",
         "a.ini:2: unknown key 'thread' in [runtime]; the nearest is 'threads'"},
        {"\n[runtme]\nthreads = 2", "a.ini:2: unknown section [runtme]; the nearest is 'runtime'"},
        {"[priority]\nconv2 = gemm_cpu",
         "a.ini:2: unknown operator 'conv2'; the nearest is 'conv2d'"},
        {"[priority]\n\nconv2d = gemm",
         "a.ini:3: unknown backend 'gemm'; the nearest is 'gemm_cpu'"},
        {"[priority]\nconv2d = depthwise_simd", "a.ini:2: depthwise_simd has no kernel for conv2d"},
        {"[plugins]\nenable = reference\n[priority]\nconv2d = gemm_cpu",
         "a.ini:4: backend 'gemm_cpu' is not in [plugins] enable"},
        {"[runtime]\nthreads = 1\nthreads = 2",
         "a.ini:2: 'threads' is ignored, because a.ini:3 sets it again"},
        {"threads = 2", "a.ini:1: 'threads' is ignored, because no [section]"},
        {"[plugins]\npath = " FIXTURES "\nenable = moody\n[moody]\nfil = 1",
         "a.ini:5: unknown key 'fil' in [moody]; the nearest is 'fill'"}};
    for (int i = 0; i < COUNT(table); i++) {
        write_text("a.ini", table[i][0]);
        outcome("a.ini");
        assert_contains(warnings, table[i][1]);
    }
}

Test(config, what_cannot_be_read_is_an_error_with_its_line)
{
    static const char *const table[][2] = {
        {"[runtime]\nthreads = 2x", "a.ini:2: threads: cannot read '2x'"},
        {"[runtime]\nthreads = -1", "a.ini:2: threads: -1 is not between 0 and 1024"},
        {"[runtime]\nfallback = maybe", "a.ini:2: fallback: 'maybe' is not one of"},
        {"[runtime]\nisa = sse9", "a.ini:2: isa: 'sse9' is not one of"},
        {"[runtime]\ncache_mb =", "a.ini:2: cache_mb: cannot read ''"},
        {"[runtime\n", "a.ini:1: '[runtime' lacks its ]"},
        {"[runtime]\nthreads 2", "a.ini:2: 'threads 2' is not 'key = value'"},
        {"[plugins]\nenable = \"a, b", "a.ini:2: a quote is not closed"},
        {"[plugins]\npath = " FIXTURES "\nenable = moody\n[moody]\nfill = full",
         "a.ini:5: fill: cannot read 'full'"}};
    opd_context *context = NULL;
    for (int i = 0; i < COUNT(table); i++) {
        write_text("a.ini", table[i][0]);
        assert_fails(open_file("a.ini", &context), OPD_INVALID_ARGUMENT, table[i][1]);
    }
    assert_fails(open_file("absent.ini", &context), OPD_IO_ERROR, "cannot open absent.ini");
    assert_fails(open_file(".", &context), OPD_IO_ERROR, "Is a directory");
    cr_assert_null(context);
}

Test(config, a_lack_of_descriptors_is_named_as_the_cause)
{
    write_text("a.ini", "[plugins]\nenable = reference");
    assert_exits(0, "iconv -f UTF-8 -t UTF-16 a.ini >wide.ini");
    const int lowest_free = dup(0);
    close(lowest_free);
    struct rlimit before;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
    for (int i = 0; i < 4; i++) {
        opd_context *context = NULL;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(lowest_free + i % 2), before.rlim_max});
        const opd_status status = open_file(i < 2 ? "a.ini" : "wide.ini", &context);
        setrlimit(RLIMIT_NOFILE, &before);
        assert_fails(status, OPD_IO_ERROR, "Too many open files");
    }
}

Test(config, no_threads_setting_follows_the_environment)
{
    setenv("OMP_NUM_THREADS", "1", 1);
    cr_assert_eq(strtol(outcome(NULL), NULL, 10), 1);
}
