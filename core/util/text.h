/* Messages: the calling thread's last error, bounded strings, and names near a mistyped one. */
#ifndef CORE_UTIL_TEXT_H
#define CORE_UTIL_TEXT_H

#include <opdock/plugin.h>
#include <stdarg.h>

#define PRINTF_LIKE(format_index) \
    __attribute__((format(printf, (format_index), (format_index) + 1)))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                        \
    do {                                 \
        const opd_status tried = (call); \
        if (tried != OPD_OK)             \
            return tried;                \
    } while (0)

enum { MESSAGE_SIZE = 4096 };

void clear_error(void);
/* The present message, for a plugin that may have failed without setting one. */
const char *error_or(const char *fallback);

/* As opd_fail, in a form that lets a static analyser see the status come back. */
#define fail(status, ...) (opd_fail((status), __VA_ARGS__), (status))
#define invalid(...) fail(OPD_INVALID_ARGUMENT, __VA_ARGS__)

/* A short string that travels by value, as in printf("%s", shape_label(desc).text). */
struct label {
    char text[512];
};

struct label label(const char *format, ...) PRINTF_LIKE(1);

/* These cut what does not fit. */
void append(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
void label_list_add(struct label *list, const char *item);

/* Cuts the white space at its end, and returns where the rest starts. */
char *trim(char *text);

/* Offer every valid name, then ask for the hint. */
struct suggestion {
    const char *typed, *nearest;
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
/* "; the nearest is 'NAME'", or nothing if none was offered. */
struct label suggestion_hint(const struct suggestion *suggestion);

#endif
