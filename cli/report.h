/* Messages, and the ways in which the command ends. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <opdock/opdock.h>
#include <stdio.h>

#define PRINTF_LIKE(format_index) \
    __attribute__((format(printf, (format_index), (format_index) + 1)))

/* As printf, but text from a file or a plugin cannot send control codes to the terminal. */
void say(const char *format, ...) PRINTF_LIKE(1);
/* A name from a file, for a place where a line break in it would pass for one of ours. */
struct name {
    char text[1024];
};
struct name on_one_line(const char *name);
void progress(const char *format, ...) PRINTF_LIKE(1); /* A line on stderr. */
void warning(const char *format, ...) PRINTF_LIKE(1);
/* These exit with 1 and with 2. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void misuse(const char *format, ...) PRINTF_LIKE(1);

/* These die rather than fail. */
void must(opd_status status);
void *allocate(size_t bytes); /* Zeroed, aligned to 64, and for free(). */

#endif
