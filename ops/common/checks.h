/* Checks and inferences that many schemas share. Each check fails with a message that uses `name`,
 * unless the tensor is as its comment says. */
#ifndef OPS_CHECKS_H
#define OPS_CHECKS_H

#include <opdock/plugin.h>

#define TRY OPD_TRY
/* In this form, a static analyser sees the status come back. */
#define invalid(...) (opd_fail(OPD_INVALID_ARGUMENT, __VA_ARGS__), OPD_INVALID_ARGUMENT)

#define SCHEMA(op_name, op_help, ...)                                                 \
    {                                                                                 \
        .size = sizeof(opd_schema), .name = (op_name), .help = (op_help), __VA_ARGS__ \
    }

/* That the shape is within the limit on elements. */
opd_status check_shape(const opd_desc *desc);
/* An image or filter with this many spatial axes, and no size 0 from `first_nonempty` on. */
opd_status check_rank(const opd_desc *desc, const char *name, int axes, int first_nonempty);
opd_status check_float(const opd_desc *desc, const char *name);
/* For operators on floats, which would ignore a scale or zero point. */
opd_status check_unquantized(const opd_problem *problem);
/* That `desc`, unless it is NULL, has the type and shape of `model`. */
opd_status check_like(const opd_desc *desc, const char *name, const opd_desc *model,
                      const char *model_name);
/* For an operator on floats whose output is like its first input. */
opd_status infer_like_input(opd_problem *problem);
/* Widens `shape` to what it and `other` broadcast to, by NumPy's rule. False if they do not. */
bool broadcast_shapes(opd_desc *shape, const opd_desc *other);
/* Does that with each of the inputs, which may have no scales. */
opd_status broadcast_inputs(const opd_problem *problem, opd_desc *shape);
/* That `desc`, unless it is NULL, has this type and these sizes. */
opd_status check_is(const opd_desc *desc, const char *name, const opd_desc *wanted);
/* An attribute that counts from the end if it is negative. */
opd_status read_axis_of(const opd_desc *desc, int64_t value, int *axis);
/* For OPD_FEATURE_FUNCTION bits. `names` ends with NULL. */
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

#endif
