/* Statuses, the calling thread's last message, and warnings. */
#pragma once

#include <opdock/plugin.h>
#include <stdarg.h>

#define PRINTF_LIKE(format_index) \
    __attribute__((format(printf, (format_index), (format_index) + 1)))

#define TRY OPD_TRY

enum { MESSAGE_SIZE = 4096 };

void clear_error(void);
/* The present message, for a plugin that may have failed without setting one. */
const char *error_or(const char *fallback);

/* Passes a message to the application's `warn`, if it has one. */
void warn_user(const opd_options *options, const char *format, ...) PRINTF_LIKE(2);
void warn_user_v(const opd_options *options, const char *format, va_list args);

/* As opd_fail, in a form that lets a static analyser see the status come back. */
#define fail(status, ...) (opd_fail((status), __VA_ARGS__), (status))
#define invalid(...) fail(OPD_INVALID_ARGUMENT, __VA_ARGS__)
