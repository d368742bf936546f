/* A tensor in words, as the command's -i and a schema's examples give it: SHAPE[:TYPE][:VALUES].
 *
 *     1x3x8x8      scalar:f64      5:s64:0..7      2:s64:3,4 */
#pragma once

#include "values.h"

struct spec {
    opd_desc desc; /* Row-major. */
    bool has_values;
    struct interval range; /* That of its values, or if it has none, a usual one for its type. */
    const char *list;      /* A value for each element, in the parsed text; or NULL. */
};

struct spec spec_of_shape(const opd_desc *desc);
/* `dtype` is for a text that names no type. OPD_DECLINED if the text starts with no shape. */
opd_status spec_parse(const char *text, opd_dtype dtype, struct spec *spec);
/* Writes its list, or else draws from its range. */
void spec_fill(const struct spec *spec, void *data);
