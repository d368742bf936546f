/* Devices, and memory on them or on the host. */
#ifndef CORE_CONFIG_PLACE_H
#define CORE_CONFIG_PLACE_H

#include "backends.h"

/* Also gives the backend a `reorder` kernel that calls the place's `copy`. */
opd_status place_add(struct backend *backend, const opd_place *place);
/* Fails if the descriptor is in a place that is not this context's. */
opd_status place_check(const opd_context *context, const opd_desc *desc);

/* For a valid, compact descriptor. */
opd_status place_allocate(const opd_context *context, const opd_desc *desc, void **memory);
void place_release(const opd_context *context, const opd_place *place, void *memory);

#endif
