/* Inputs that a kernel has asked to get in a form of its own. */
#pragma once

#include "builder.h"

/* Packs input `slot` now if all that it is made from is constant, and otherwise adds a step that
 * does. `packed` says where the kernel finds the result. `like` is as for instance_prepare. */
opd_status pack_input(struct builder *builder, struct instance *instance,
                      const struct instance *like, struct problem *problem, int slot,
                      struct operand *packed);
