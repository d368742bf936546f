/* Files under the user's cache folder, one for each key. Whatever goes wrong is only a miss. */
#pragma once

#include <opdock/plugin.h>

/* Returns NULL on a miss. The caller frees the contents with host->release. */
void *cache_load(const opd_backend *backend, const char *key, size_t *bytes);
void cache_store(const char *key, const void *contents, size_t bytes);
