/* Finds the backends that the configuration names, and starts them. */
#pragma once

#include "../registry.h"
#include "config.h"

/* A backend that does not start is only a warning. A bad value in its section is an error. */
opd_status backends_start(struct registry *registry, const struct config *config);
