#include "error.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[MESSAGE_SIZE];

const char *opd_last_error(void)
{
    return last_error;
}

opd_status opd_fail(opd_status status, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}

void clear_error(void)
{
    last_error[0] = '\0';
}

const char *error_or(const char *fallback)
{
    return last_error[0] ? last_error : fallback;
}

void warn_user_v(const opd_options *options, const char *format, va_list args)
{
    if (!options->warn)
        return;
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, args);
    options->warn(options->user, message);
}

void warn_user(const opd_options *options, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    warn_user_v(options, format, args);
    va_end(args);
}
