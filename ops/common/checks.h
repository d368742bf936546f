/* Checks and inferences that many schemas share. A check's `name` is for its message. */
#pragma once

#include <opdock/plugin.h>

#define TRY OPD_TRY
/* Fails with a message. The comma lets a static analyser see which status comes back. */
#define invalid(...) (opd_fail(OPD_INVALID_ARGUMENT, __VA_ARGS__), OPD_INVALID_ARGUMENT)

#define SCHEMA(op_name, op_help, ...)                                                 \
    {                                                                                 \
        .size = sizeof(opd_schema), .name = (op_name), .help = (op_help), __VA_ARGS__ \
    }

/* Checks that the shape is within the limit on elements. */
opd_status check_shape(const opd_desc *desc);
/* Checks that an image or filter has this many spatial axes, and no size of 0 from the axis
 * `first_nonempty` on. */
opd_status check_rank(const opd_desc *desc, const char *name, int axes, int first_nonempty);
opd_status check_float(const opd_desc *desc, const char *name);
/* Refuses scales and zero points if the first input is a float, as kernels would ignore them. */
opd_status check_unquantized(const opd_problem *problem);
/* Checks that `desc`, unless it is NULL, has the type and shape of `model`. */
opd_status check_like(const opd_desc *desc, const char *name, const opd_desc *model,
                      const char *model_name);
/* The `infer` of an operator on floats whose output is like its first input. */
opd_status infer_like_input(opd_problem *problem);
/* Widens `shape` to what it and `other` broadcast to, by NumPy's rule. False if they do not. */
bool broadcast_shapes(opd_desc *shape, const opd_desc *other);
/* Does that with each of the inputs, which may have no scales. */
opd_status broadcast_inputs(const opd_problem *problem, opd_desc *shape);
/* As check_like, but the message gives the wanted type and sizes, and names no other tensor. */
opd_status check_is(const opd_desc *desc, const char *name, const opd_desc *wanted);
/* Reads an attribute that names an axis of `desc`, and counts from the end if it is negative. */
opd_status read_axis_of(const opd_desc *desc, int64_t value, int *axis);
/* The name of an OPD_FEATURE_FUNCTION bit, or NULL for another bit. `names` ends with NULL. */
const char *function_feature_name(const char *const *names, int bit);

/* Defines a schema's feature_name for an operator whose only features are the functions `names`. */
#define FUNCTION_FEATURES(function, names)        \
    static const char *function(int bit)          \
    {                                             \
        return function_feature_name(names, bit); \
    }

/* Lists of one slot. `plain_input` may be the output's memory. */
extern const opd_slot *const plain_input[], *const plain_output[];
extern const opd_slot *const image_input[], *const image_output[], *const image_input_grad[];
