/* The standard operators. They are written on the public headers alone, as a plugin's would be. */
#pragma once

#include <opdock/plugin.h>

/* Each family is an array that ends with a schema of no name, and the list ends with NULL. */
extern const opd_schema *const standard_ops[];
