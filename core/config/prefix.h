/* The installed files. They are sought from where this library lies, so that a staged or moved
 * prefix finds its own, and then where `configure` was told to put them. */
#pragma once

#include "../../util/arena.h"

const char *installed_plugin_folder(struct arena *arena);
/* NULL if there is none. */
const char *installed_ini_file(struct arena *arena);
