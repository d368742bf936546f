/* The table through which a plugin reaches the core. */
#ifndef CONFIG_HOST_H
#define CONFIG_HOST_H

#include <opdock/plugin.h>

extern const opd_host host_table;

#endif
