/* The ini file's [priority] section. */
#ifndef CONFIG_PRIORITY_H
#define CONFIG_PRIORITY_H

#include "../registry.h"
#include "config.h"

/* Gives every operator its order, and warns of lines that can have no effect. */
opd_status priority_assign(struct registry *registry, const struct config *config);

#endif
