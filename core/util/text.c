#include "text.h"

#include <ctype.h>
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

/* Levenshtein's, ignoring case, on the first 63 characters. */
static int edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 63 };
    const int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    int row[LONGEST + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        row[j] = j;
    for (int i = 0; i < a_length; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < b_length; j++) {
            const bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            const int replace = diagonal + differ;
            const int skip = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = replace < skip ? replace : skip;
        }
    }
    return row[b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    /* An abbreviation is as good a clue as one wrong letter. */
    const size_t typed = strlen(suggestion->typed);
    const bool abbreviates =
        typed >= 3 && strncmp(suggestion->typed, name, typed) == 0 && name[typed];
    const int distance = abbreviates ? 1 : edit_distance(suggestion->typed, name);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}

struct label suggestion_hint(const struct suggestion *suggestion)
{
    return suggestion->nearest ? label("; the nearest is '%s'", suggestion->nearest)
                               : (struct label){""};
}

char *trim(char *text)
{
    text += strspn(text, " \t\v\f\r\n");
    char *end = text + strlen(text);
    while (end > text && strchr(" \t\v\f\r\n", end[-1]))
        *--end = '\0';
    return text;
}
