/* Strings of bounded length, for messages. */
#pragma once

#include "error.h"

/* A short string that travels by value, as in printf("%s", opd_shape_text(desc).text). */
struct label {
    char text[512];
};

struct label label(const char *format, ...) PRINTF_LIKE(1);

/* These cut what does not fit. */
void append(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
void label_add(struct label *label, const char *text);
void label_list_add(struct label *list, const char *item);
