/* The backends of a context: finding, starting and stopping them. */
#ifndef CORE_CONFIG_BACKENDS_H
#define CORE_CONFIG_BACKENDS_H

#include "../context.h"
#include "../util/suggestion.h"

struct backend {
    opd_backend public; /* First, so that the host's functions get from one to the other. */
    opd_context *context;
    opd_plugin plugin;
    opd_backend_info info;
    const char *origin; /* Of the line that enabled it. */
    bool starting;
};

extern const opd_host host_table;

/* A backend that does not start is only a warning. A bad value in its section is an error. */
opd_status backends_start(opd_context *context);
void backends_stop(opd_context *context);

/* `name` may be in any case, and end in ".so" or ":KERNEL". */
struct backend *backend_find(const opd_context *context, const char *name);
/* The hint, once every backend has been offered too. */
struct label backend_hint(const opd_context *context, struct suggestion suggestion);

#endif
