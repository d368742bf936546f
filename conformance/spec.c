#include "spec.h"

#include "random.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct spec spec_of_shape(const opd_desc *desc)
{
    const struct interval range = opd_is_float(desc->dtype)           ? (struct interval){-1, 1}
                                  : opd_traits(desc->dtype)->bits > 8 ? (struct interval){0, 255}
                                                                      : dtype_limits(desc->dtype);
    return (struct spec){*desc, .range = range};
}

/* Returns where the shape ends, or NULL. The rank also counts the axes that have no room. */
static const char *read_shape(const char *text, opd_desc *desc)
{
    if (strncmp(text, "scalar", strlen("scalar")) == 0)
        return text + strlen("scalar");
    for (char *end = NULL; isdigit((unsigned char)*text); text = end + 1) {
        desc->dims[desc->rank++ % OPD_MAX_RANK] = strtoll(text, &end, 10);
        if (*end != 'x')
            return end;
    }
    return NULL;
}

/* Reads the number in the first `length` characters, and widens the range to hold it. */
static bool read_number(const char *text, size_t length, struct spec *spec)
{
    char word[64], *end = NULL;
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    const double x = strtod(word, &end);
    const struct interval limits = dtype_limits(spec->desc.dtype);
    spec->range = (struct interval){fmin(spec->range.low, x), fmax(spec->range.high, x)};
    return length && end == word + length && x >= limits.low && x <= limits.high &&
           (opd_is_float(spec->desc.dtype) || x == trunc(x));
}

static opd_status read_values(const char *text, struct spec *spec)
{
    const char *dots = strstr(text, ".."), *separator = dots ? ".." : ",";
    int64_t count = 0;
    *spec = (struct spec){spec->desc, true, {INFINITY, -INFINITY}, NULL};
    for (const char *at = text, *end = text; end;
         at = end ? end + strlen(separator) : at, count++) {
        end = dots && count ? NULL : strstr(at, separator);
        if (!read_number(at, end ? (size_t)(end - at) : strlen(at), spec))
            return opd_fail(OPD_INVALID_ARGUMENT,
                            "'%s' is not a data type such as f32, nor LOW..HIGH or a list in %s",
                            text, opd_dtype_name(spec->desc.dtype));
    }
    spec->list = !dots && count == opd_element_count(&spec->desc) ? text : NULL;
    if (!dots && count > 1 && !spec->list)
        return opd_fail(OPD_INVALID_ARGUMENT, "%ld values do not fill the shape %s", (long)count,
                        opd_shape_text(&spec->desc).text);
    return OPD_OK;
}

opd_status spec_parse(const char *text, opd_dtype dtype, struct spec *spec)
{
    opd_desc desc = {.size = sizeof desc, .dtype = dtype};
    const char *rest = read_shape(text, &desc);
    if (!rest || (*rest && *rest != ':'))
        return opd_fail(OPD_DECLINED, "'%s' is not a shape such as 2x3", text);
    if (desc.rank > OPD_MAX_RANK)
        return opd_fail(OPD_INVALID_ARGUMENT, "the shape has more than %d axes", OPD_MAX_RANK);
    char type[16] = "";
    if (sscanf(rest, ":%15[^:]", type) == 1 && dtype_from_name(type)) {
        desc.dtype = dtype_from_name(type);
        rest += 1 + strlen(type);
    }
    *spec = spec_of_shape(&desc);
    if (*rest)
        OPD_TRY(opd_desc_bytes(&desc, &(size_t){0}));
    return *rest ? read_values(rest + 1, spec) : OPD_OK;
}

void spec_fill(const struct spec *spec, void *data)
{
    const bool is_whole = !opd_is_float(spec->desc.dtype);
    const char *next = spec->list;
    for (int64_t i = 0, count = opd_element_count(&spec->desc); i < count; i++) {
        char *end = NULL;
        const double x =
            next ? strtod(next, &end) : uniform(spec->range.low, spec->range.high + is_whole);
        store_value(spec->desc.dtype, data, i, is_whole ? floor(x) : x);
        next = next ? end + 1 : NULL;
    }
}
