/* Elements of any type as doubles, and how far two tensors may differ. All that it knows of a type
 * comes from the table in <opdock/desc.h>. An offset counts elements from a tensor's first. */
#pragma once

#include <opdock/desc.h>

/* OPD_INFER_DTYPE if there is none of that name. */
opd_dtype dtype_from_name(const char *name);
/* Of a float: the bits after its binary point. */
int fraction_bits(opd_dtype dtype);

/* A float of fewer bits than C has a type for. */
static inline bool is_short_float(opd_dtype dtype)
{
    return opd_is_float(dtype) && opd_traits(dtype)->bits < 32;
}

struct interval {
    double low, high;
};

/* The least and the largest finite value. */
struct interval dtype_limits(opd_dtype dtype);

/* Of the element that is number `index` in row-major order. */
int64_t index_to_offset(const opd_desc *desc, int64_t index);
uint64_t load_bits(opd_dtype dtype, const void *data, int64_t offset);
void store_bits(opd_dtype dtype, void *data, int64_t offset, uint64_t bits);
double load_value(opd_dtype dtype, const void *data, int64_t offset);
/* An integer must be in range. A short float is rounded toward 0. */
void store_value(opd_dtype dtype, void *data, int64_t offset, double value);

/* The same by address, for types of whole bytes. */
#define byte_offset(desc, index) (index_to_offset(desc, index) * opd_element_bytes((desc)->dtype))
#define element_value(dtype, element) load_value(dtype, element, 0)

/* `sizes` is what a kernel wrote in an OPD_SLOT_TRUE_SHAPE for the result that `desc` describes.
 * The first gives `desc` those sizes, and the second zeroes the elements that they leave out.
 * Both return false, having changed nothing, if the sizes do not fit in `desc`. */
bool take_true_shape(opd_desc *desc, const int64_t *sizes);
bool clear_past_true_shape(const opd_desc *desc, void *data, const int64_t *sizes);

struct gap {
    double difference; /* The largest. A NaN or infinity on one side alone makes it infinite. */
    int64_t index;     /* Where that is. */
    double largest;    /* Of the expected values that are finite. */
};

struct gap gap_between(const opd_desc *actual_desc, const void *actual,
                       const opd_desc *expected_desc, const void *expected);
/* For floats the difference over the largest value, and for integers the difference. */
double gap_error(struct gap gap, opd_dtype dtype);
/* The most that may be, for the output in that slot. */
double allowed_error(const char *slot, opd_dtype dtype, opd_accuracy accuracy);
