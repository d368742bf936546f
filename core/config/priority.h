/* The ini file's [priority] section. */
#pragma once

#include "../registry.h"
#include "config.h"

/* Gives every operator its order, and warns of lines that can have no effect. */
opd_status priority_assign(struct registry *registry, const struct config *config);
