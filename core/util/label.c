#include "label.h"

#include <stdio.h>
#include <string.h>

struct label label(const char *format, ...)
{
    struct label result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

void append(char *buffer, size_t capacity, const char *format, ...)
{
    const size_t length = strlen(buffer);
    va_list args;
    va_start(args, format);
    vsnprintf(buffer + length, capacity - length, format, args);
    va_end(args);
}

void label_list_add(struct label *list, const char *item)
{
    append(list->text, sizeof list->text, "%s%s", list->text[0] ? ", " : "", item);
}
