/* The operators that every context has. */
#ifndef OPS_BUILTIN_H
#define OPS_BUILTIN_H

#include "../core/registry.h"

#include <opdock/plugin.h>

opd_status add_builtin_ops(struct registry *registry);

#endif
