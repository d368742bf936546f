/* The built-in operators: what the context, the planner and the families need of each other. */
#ifndef CORE_OPS_BUILTIN_H
#define CORE_OPS_BUILTIN_H

#include "../select.h"
#include "../value.h"

/* A declaration, in a table at file scope. */
#define SLOT(slot_name, slot_flags) (&(const opd_slot){sizeof(opd_slot), (slot_name), (slot_flags)})

opd_status add_conv_ops(opd_context *context);
opd_status add_elementwise_ops(opd_context *context);
opd_status add_reorder_op(opd_context *context);

/* ---- elementwise.c ---- */

/* An operator that fuses an activation lists these three attributes together, in this order. */
extern const opd_attr activation_attr, alpha_attr, beta_attr;
opd_activation_params activation_read(const opd_value *const *attrs);
uint64_t activation_feature(opd_activation kind);
const char *activation_feature_name(int bit);

/* These add a step to a plan, and settle `output`. Parameters must last as long as the plan. */
opd_status add_activation_step(struct builder *builder, const opd_activation_params *params,
                               const struct tensor *input, struct tensor *output,
                               const char *purpose);
/* `tensors` has room for the output after its `count` inputs. */
opd_status add_sum_step(struct builder *builder, const double *scales, struct tensor *tensors,
                        int count, struct tensor *output, const char *purpose);

/* ---- reorder.c ---- */

/* From ends[0] to ends[1]. */
struct problem reorder_problem(const opd_context *context, struct tensor *ends);

/* ---- conv_split.c: the op_rules of convolutions ---- */

opd_status conv_narrow(struct arena *arena, struct problem *part, uint64_t missing);
opd_status conv_surround(struct builder *builder, struct problem *whole, struct offer *offer);

#endif
