/* Files and commands, in a folder that goes when the test ends. */
#pragma once

#include "context.h"

/* As a suite's .init and .fini. Inside, no ini file of the user's is found. */
void enter_sandbox(void);
void leave_sandbox(void);
/* The absolute path of `name`, until the fourth call after this one. */
const char *in_sandbox(const char *name);

void write_bytes(const char *path, const void *bytes, size_t length);
void write_text(const char *path, const char *text);
/* For free(), with a zero after the last byte. */
char *read_bytes(const char *path, size_t *length);

/* Makes the commands use test_options(settings). */
void configure_commands(const char *settings);

/* What the last command printed. */
extern char out[1 << 20], err[1 << 20];
/* Returns the exit status. `opdock` is the one that was just built. */
int shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define assert_exits(status, ...) cr_assert_eq(shell(__VA_ARGS__), (status), "%s%s", out, err)
/* The command succeeds with those words on stdout, or has that status with them on stderr. */
#define assert_prints(words, ...) assert_said(shell(__VA_ARGS__), 0, out, words)
#define assert_complains(status, words, ...) assert_said(shell(__VA_ARGS__), status, err, words)
#define assert_said(got, status, stream, words)                                               \
    cr_assert((got) == (status) && strstr(stream, words), "wanted status %d and '%s':\n%s%s", \
              status, words, out, err)
/* A Python expression in j, the JSON that the last command printed. */
void assert_json(const char *condition);
