#include "report.h"

#include <stdarg.h>

static void write_safely(FILE *stream, const char *format, va_list args)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, args);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        const bool c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        at += c1_control;
        if (c1_control || *at == 0x7f || (*at < ' ' && *at != '\n'))
            fprintf(stream, "\\x%02x", *at);
        else
            fputc(*at, stream);
    }
}

void say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_safely(stdout, format, args);
    va_end(args);
}

struct name on_one_line(const char *name)
{
    struct name line = {""};
    for (char *to = line.text; *name && to < line.text + sizeof line.text - sizeof "\\x0a"; name++)
        to += snprintf(to, sizeof "\\x0a", *name == '\n' ? "\\x%02x" : "%c", *name);
    return line;
}

void progress(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_safely(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}

void must(opd_status status)
{
    if (status != OPD_OK)
        die("%s", opd_last_error());
}

void *allocate(size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 64, bytes ? bytes : 1) != 0)
        die("out of memory: cannot allocate %zu bytes", bytes);
    return memset(memory, 0, bytes);
}
