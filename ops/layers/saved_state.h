/* The `state` slot of pooling and LRN. */
#ifndef OPS_SAVED_STATE_H
#define OPS_SAVED_STATE_H

#include "../../core/registry.h"

#include <opdock/plugin.h>

/* Gives the schema its size and slots, which are a gradient's if it has `gradient_of`. */
opd_status add_stateful_op(struct registry *registry, opd_schema schema);
/* Infers or checks it, if it is there. It has `bytes` for each element of `image`. */
opd_status infer_state(opd_problem *problem, const opd_desc *image, int64_t bytes);

#endif
