/* A backend's device. */
#pragma once

#include "../registry.h"

/* Registers the place, and gives the backend a `reorder` kernel that calls the place's `copy`. */
opd_status place_add(struct backend *backend, const opd_place *place);
