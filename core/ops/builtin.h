/* The operators that every context has. */
#ifndef OPS_BUILTIN_H
#define OPS_BUILTIN_H

#include <opdock/plugin.h>

opd_status add_builtin_ops(opd_context *context);

#endif
