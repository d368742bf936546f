/* Contexts that ignore the machine's ini files, and assertions on what they say. */
#pragma once

#include <criterion/criterion.h>
#include <opdock/opdock.h>
#include <stdio.h>
#include <string.h>

#define assert_ok(call) cr_assert_eq((call), OPD_OK, "%s", opd_last_error())
#define assert_contains(text, part) \
    cr_assert_not_null(strstr((text), (part)), "'%s' is not in:\n%s", (part), (text))
#define assert_fails(call, status, part)                        \
    do {                                                        \
        cr_assert_eq((call), (status), "%s", opd_last_error()); \
        assert_contains(opd_last_error(), (part));              \
    } while (0)

/* Every warning so far, one to a line. */
extern char warnings[16384];
void collect_warning(void *user, const char *message);

/* What the contexts below have taken from their allocator. */
extern struct heap_use {
    _Atomic long calls, bytes;
    long fails_at; /* The call of this number gets no memory. */
} heap_use;

/* `settings` is ini text. The fixtures are on the path, and there are three threads, which
 * divide few things evenly. */
opd_options test_options(const char *settings);
opd_context *open_context(const char *settings);
const opd_backend_info *backend_info(const opd_context *context, const char *name);

/* A build of one of our vector backends. */
struct build {
    opd_context *context;
    const char *backend;
};
/* Calls `test` for each instruction set that the machine has, and for 16 generic lanes. */
void for_each_build(const char *backend, void (*test)(struct build build));
