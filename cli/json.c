#include "json.h"

#include <math.h>
#include <stdio.h>

/* The length of the well-formed UTF-8 sequence at `s`, or 0. */
static int sequence_length(const unsigned char *s)
{
    const int length = s[0] < 0x80   ? 1
                       : s[0] < 0xc2 ? 0
                       : s[0] < 0xe0 ? 2
                       : s[0] < 0xf0 ? 3
                       : s[0] < 0xf5 ? 4
                                     : 0;
    for (int i = 1; i < length; i++)
        if ((s[i] & 0xc0) != 0x80)
            return 0;
    const bool overlong = (s[0] == 0xe0 && s[1] < 0xa0) || (s[0] == 0xf0 && s[1] < 0x90);
    const bool no_character = (s[0] == 0xed && s[1] >= 0xa0) || (s[0] == 0xf4 && s[1] >= 0x90);
    return overlong || no_character ? 0 : length;
}

static void write_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = sequence_length(at);
        if (*at == '"' || *at == '\\')
            fprintf(stream, "\\%c", *at);
        else if (length == 0 || *at < ' ' || *at == 0x7f)
            fprintf(stream, "\\u%04x", length ? *at : 0xfffd);
        else
            fwrite(at, 1, (size_t)length, stream);
        at += length ? length : 1;
    }
    fputc('"', stream);
}

static FILE *stream_of(const struct json *json)
{
    return json->stream ? json->stream : stdout;
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs(", ", stream_of(json));
    json->needs_comma = true;
    if (key) {
        write_string(stream_of(json), key);
        fputs(": ", stream_of(json));
    }
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, stream_of(json));
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    fputc(bracket, stream_of(json));
    json->needs_comma = true;
    if (--json->depth == 0)
        fputc('\n', stream_of(json));
}

void json_string(struct json *json, const char *key, const char *value)
{
    begin_value(json, key);
    if (value)
        write_string(stream_of(json), value);
    else
        fputs("null", stream_of(json));
}

void json_number(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(stream_of(json), "%.15g", value);
    else
        fputs("null", stream_of(json));
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", stream_of(json));
}
