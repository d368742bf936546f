/* Messages, and the ways in which the command ends. */
#pragma once

#include "../conformance/text.h"

#include <opdock/opdock.h>
#include <stdlib.h>

/* As printf, but text from a file or a plugin cannot send control codes to the terminal. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, for a line on stderr. */
void progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define warning(...) progress("opdock: warning: " __VA_ARGS__)
#define die(...) (progress("opdock: " __VA_ARGS__), exit(1))
#define misuse(...) (progress("opdock: " __VA_ARGS__), progress("Try 'opdock --help'."), exit(2))

/* A name from a file, for a place where a line break in it would pass for one of ours. */
struct name {
    char text[1024];
};
struct name on_one_line(const char *name);

/* These die rather than fail. */
void must(opd_status status);
void *allocate(size_t bytes); /* Zeroed, aligned to 64, and for free(). */
