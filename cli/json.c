#include "json.h"

#include "report.h"

#include <math.h>

/* The length of the UTF-8 character that `text` starts with, or 0 if it starts with none. */
static size_t character_length(const char *text)
{
    for (size_t length = 1; length <= strnlen(text, 4); length++) {
        json_auto_t *character = json_stringn(text, length);
        if (character)
            return length;
    }
    return 0;
}

json_t *json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string || !text)
        return string;
    char *mended = allocate(3 * strlen(text) + 1), *end = mended;
    for (size_t length = 0; *text; text += length ? length : 1) {
        length = character_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, "\xef\xbf\xbd");
    }
    string = json_string(mended);
    free(mended);
    return string;
}

json_t *json_double(double value)
{
    if (fabs(value) < 1e15 && value == trunc(value))
        return json_integer((json_int_t)value);
    return isfinite(value) ? json_real(value) : json_null();
}

void json_print(json_t *value, FILE *stream)
{
    json_dumpf(value, stream, JSON_REAL_PRECISION(15));
    fputc('\n', stream);
    json_decref(value);
}
