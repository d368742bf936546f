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

void label_add(struct label *label, const char *text)
{
    strncat(label->text, text, sizeof label->text - 1 - strlen(label->text));
}

void label_list_add(struct label *list, const char *item)
{
    label_add(list, list->text[0] ? ", " : "");
    label_add(list, item);
}
