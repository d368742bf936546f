/* Writes JSON on one line. `key` is NULL in an array and at the top. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stdio.h>

/* Starts zeroed. */
struct json {
    FILE *stream; /* NULL: stdout. */
    int depth;
    bool needs_comma;
};

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
/* A NULL string, and a number that is not finite, are written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_number(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);

#endif
