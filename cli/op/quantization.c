#include "../report.h"
#include "loaded_op.h"

#include <math.h>

static const char *const suffixes[] = {"_scale", "_zero_point"};

size_t quantization_slot_length(const char *attr)
{
    for (size_t i = 0, length = strlen(attr); i < 2; i++)
        if (length > strlen(suffixes[i]) &&
            strcmp(attr + length - strlen(suffixes[i]), suffixes[i]) == 0)
            return length - strlen(suffixes[i]);
    return 0;
}

static int64_t count_values(const struct pair *attr)
{
    int64_t count = attr != NULL;
    for (const char *at = attr ? attr->value : ""; *at; at++)
        count += *at == ',';
    return count;
}

/* Into `floats` or `ints`. A single value stands for all `count`. */
static void read_values(const struct pair *attr, int64_t count, float *floats, int32_t *ints)
{
    if (count_values(attr) != 1 && count_values(attr) != count)
        misuse("%s has %ld values, but needs 1 or %ld", attr->name, (long)count_values(attr),
               (long)count);
    const char *at = attr->value;
    for (int64_t i = 0; i < count; i++) {
        char *end = NULL;
        const double value = strtod(at, &end);
        if (end == at || (*end && *end != ',') ||
            (ints && (value != trunc(value) || fabs(value) > INT32_MAX)))
            misuse("%s: cannot read '%s' as %s", attr->name, attr->value,
                   ints ? "whole numbers" : "numbers");
        if (ints)
            ints[i] = (int32_t)value;
        else
            floats[i] = (float)value;
        at = *end ? end + 1 : attr->value;
    }
}

static int channel_axis(const opd_desc *desc, uint32_t flags, const struct pairs *attrs)
{
    const struct pair *format =
        pairs_find(attrs, flags & OPD_SLOT_FILTER ? "filter_format" : "data_format");
    const char *name = format ? format->value : "";
    if (flags & OPD_SLOT_FILTER)
        return strcasestr(name, "HWIO") || strcasestr(name, "HWCM") ? desc->rank - 1 : 0;
    const bool is_matrix = flags & OPD_SLOT_WEIGHTS && !(flags & OPD_SLOT_IMAGE);
    return desc->rank < 2 ? 0 : is_matrix || strcasestr(name, "HWC") ? desc->rank - 1 : 1;
}

void quantization_read(opd_desc *desc, const char *slot, uint32_t flags, const struct pairs *attrs)
{
    const struct pair *lists[2];
    for (int i = 0; i < 2; i++) {
        char name[256];
        COPY(name, "%s%s", slot, suffixes[i]);
        lists[i] = pairs_find(attrs, name);
    }
    const int64_t count = count_values(lists[count_values(lists[0]) < count_values(lists[1])]);
    float *scales = lists[0] ? allocate((size_t)count * sizeof *scales) : NULL;
    int32_t *zero_points = lists[1] ? allocate((size_t)count * sizeof *zero_points) : NULL;
    if (scales)
        read_values(lists[0], count, scales, NULL);
    if (zero_points)
        read_values(lists[1], count, NULL, zero_points);
    desc->quant_count = count;
    desc->quant_axis = channel_axis(desc, flags, attrs);
    desc->scales = scales;
    desc->zero_points = zero_points;
}

void quantization_free(opd_desc *desc)
{
    free((void *)desc->scales);
    free((void *)desc->zero_points);
}
