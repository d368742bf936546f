/* Memory on the host or on a device. */
#pragma once

#include <opdock/plugin.h>

/* Allocates a tensor in its descriptor's place. The descriptor is valid and compact. */
opd_status place_allocate(const opd_options *heap, const opd_desc *desc, void **memory);
void place_release(const opd_options *heap, const opd_place *place, void *memory);
