/* What the command adds to Jansson, which refuses invalid UTF-8 and numbers that are not finite. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* A string from any bytes: those that are not UTF-8 become U+FFFD. NULL gives null. Use it for all
 * text that comes from a file, a plugin or the command line. */
json_t *json_text(const char *text);
/* An integer if the value is whole, and null if it is not finite. */
json_t *json_double(double value);
/* Writes the value on one line, and releases it. Errors show in ferror(). */
void json_print(json_t *value, FILE *stream);
