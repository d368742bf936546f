/* Files under the user's cache folder, one for each key. Whatever goes wrong is only a miss. */
#ifndef OPENCL_IMAGE_DISK_CACHE_H
#define OPENCL_IMAGE_DISK_CACHE_H

#include <opdock/plugin.h>

/* For host->release; NULL on a miss. */
void *cache_load(const opd_backend *backend, const char *key, size_t *bytes);
void cache_store(const char *key, const void *contents, size_t bytes);

#endif
