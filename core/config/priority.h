/* Orders of preference, from the ini file's [priority] lines or from the caller. */
#ifndef CORE_CONFIG_PRIORITY_H
#define CORE_CONFIG_PRIORITY_H

#include "../registry.h"

/* Fills in type->order and type->priority_line. */
opd_status priority_assign(opd_context *context, struct op_type *type);
/* Warns of lines for operators that do not exist. */
void priority_check_operators(const opd_context *context);
/* Reads the caller's "A,B:KERNEL" into a list of struct preference. */
opd_status priority_parse(const opd_context *context, struct arena *arena, const char *backends,
                          struct list *order);

bool preference_covers(const struct preference *preference, const struct kernel *kernel);

#endif
