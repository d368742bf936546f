/* The table through which a plugin reaches the core. */
#pragma once

#include <opdock/plugin.h>

extern const opd_host host_table;
