/* The types, scales and zero points that operators take in int8. */
#pragma once

#include <opdock/plugin.h>

enum { PER_TENSOR = -1 };

/* The slots that end a convolution's or a product's inputs. */
extern const opd_slot dynamic_scale_slot, dynamic_zero_point_slot;

/* Checks that it is u8 or s8, with at most one scale, or one for each index along `axis`. */
opd_status check_bytes(const opd_desc *desc, const char *name, int axis);
/* The same for the first output, whose type is by default the first input's. */
opd_status check_byte_output(opd_problem *problem);

/* For a convolution or product, whose second input may have scales along `axis`. Checks all but the
 * shapes, settles the output's type, and adds the features that only int8 has. */
opd_status check_int8_layer(opd_problem *problem, int axis, opd_activation activation);
/* For such a layer in floats: refuses the two slots of dynamic quantization. */
opd_status check_not_dynamic(const opd_problem *problem);
const char *int8_feature_name(int bit);

/* A get_expected_kernel_type for operators on which u8 and s8 always stand for real numbers. */
void int8_kernel_type(const opd_problem *problem, opd_kernel_type *key);
