#include "../support/asserts.h"
#include "../support/shell.h"

TestSuite(loader, .init = enter_sandbox, .fini = leave_sandbox);

/* Enables `name` first, and asserts that it is skipped for this cause while the rest work. */
static void assert_skipped(const char *name, const char *more_settings, const char *cause)
{
    char settings[1024];
    snprintf(settings, sizeof settings, "[plugins]\nenable = %s, gemm_cpu\n%s", name,
             more_settings);
    warnings[0] = '\0';
    opd_context *context = open_context(settings);
    const opd_backend_info *info = opd_context_describe(context)->backends[0];
    cr_assert(info->enabled && !info->loaded);
    assert_contains(info->detail, cause);
    assert_contains(warnings, info->detail);
    const struct conv conv = conv_square(1, 2, 2, 4, 3);
    const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    assert_selects(context, &job, "gemm_cpu");
    opd_context_destroy(context);
}

/* A copy of a real module, with the last letter of one of the names in it changed. */
static const char *misspell(const char *name)
{
    size_t length = 0;
    char *module = read_bytes(BUILD "/plugins/.libs/reference.so", &length);
    char *found = memmem(module, length, name, strlen(name) + 1);
    cr_assert_not_null(found);
    found[strlen(name) - 1] = 'Q';
    write_bytes("broken.so", module, length);
    free(module);
    return in_sandbox("broken.so");
}

Test(loader, a_module_that_cannot_be_loaded_is_skipped_with_the_cause)
{
    assert_skipped("referense", "", "there is no referense.so in");
    assert_contains(warnings, "the nearest is 'reference'");
    write_text("junk.so",
               "This is a text file, and longer than the header of any ELF file would be.");
    assert_skipped(in_sandbox("junk.so"), "", "is not a shared library");
    assert_exits(0, "head -c 5000 '%s/plugins/.libs/reference.so' >cut.so", BUILD);
    assert_skipped(in_sandbox("cut.so"), "", "is truncated");
    assert_skipped(misspell("libm.so.6"), "", "libm.so.Q: cannot open shared object");
    assert_skipped(misspell("erfc"), "", "undefined symbol: erfQ");
    assert_exits(0, "cp '%s/core/.libs/libopdock.so' plain.so", BUILD);
    assert_skipped(in_sandbox("plain.so"), "", "does not export opd_plugin_entry");
    assert_skipped("future", "", "ABI version 2, and this opdock has version 1");
}

Test(loader, structs_that_are_shorter_or_longer_than_ours_work)
{
    opd_context *context = open_context("[plugins]\nenable = resized");
    for (int i = 0; i < 2; i++) {
        const opd_desc *desc = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2);
        const struct job job = {i ? "longer" : "shorter",
                                "by=10",
                                {{"input", tensor_of(desc, VALUES(1, 2)), INPUT},
                                 {"output", tensor_new(desc), OUTPUT}}};
        job_run(context, &job, NULL);
        assert_values(job_get(&job, "output"), VALUES(11, 12), 0);
    }
    opd_context_destroy(context);
    cr_assert_str_empty(warnings);
}

Test(loader, a_failed_start_is_rolled_back_and_not_stopped)
{
    assert_skipped("moody", "[moody]\nmood = fails_to_start",
                   "it failed to start: no device answers");
    cr_assert_null(strstr(warnings, "stopped"));
}

Test(loader, the_current_folder_is_not_searched)
{
    assert_exits(0, "cp %s/minimal.so here.so", FIXTURES);
    assert_skipped("here", "", "there is no here.so");
}

Test(loader, two_contexts_keep_their_own_options_and_stop_last)
{
    opd_context *contexts[] = {open_context("[plugins]\nenable = moody\n[moody]\nfill = 1.5"),
                               open_context("[plugins]\nenable = moody")};
    const struct conv conv = conv_square(1, 1, 1, 1, 1);
    const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    for (int i = 0; i < 2; i++) {
        opd_plan *plan = NULL;
        const struct job_memory memory = job_memory(contexts[i], &job);
        assert_ok(job_plan(contexts[i], &job, NULL, &plan));
        opd_context_destroy(contexts[i]);
        assert_ok(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
        cr_assert_eq(get(job_get(&job, "output"), 0), i ? 7 : 1.5);
        cr_assert_str_empty(warnings);
        opd_plan_destroy(plan);
        cr_assert_str_eq(warnings, "moody: stopped\n");
        warnings[0] = '\0';
    }
}

Test(loader, the_bundled_backends_load_and_link_nothing_of_ours)
{
    opd_context *context = open_context("");
    cr_assert_str_empty(warnings);
    for (const opd_backend_info *const *at = opd_context_describe(context)->backends; *at; at++) {
        cr_assert_eq((*at)->loaded, strstr(DEFAULT_BACKENDS, (*at)->name) != NULL, "%s",
                     (*at)->name);
        if (strcmp((*at)->name, "standard_again") == 0) /* That fixture calls opd_fail. */
            continue;
        assert_exits(1, "readelf -d '%s' | grep 'NEEDED.*libopdock'", (*at)->path);
        assert_exits(0, "nm -D --defined-only '%s' | grep ' [A-Z] [^_]' | cut -d ' ' -f 3",
                     (*at)->path);
        cr_assert_str_eq(out, "opd_plugin_entry\n");
    }
    opd_context_destroy(context);
}
