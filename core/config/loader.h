/* Finds and opens modules, and learns the true cause when one will not open. */
#pragma once

#include "../../util/list.h"

/* Adds the name of each NAME.so in `folder`, in alphabetical order. */
opd_status loader_list(struct arena *arena, const char *folder, struct list *names);
/* `path` is absolute. The module stays loaded for the life of the process. */
opd_status loader_open(const char *path, opd_plugin *plugin);
