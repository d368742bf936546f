/* Trials of the process's limits, for libraries that exit or spin for ever when they meet one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* How many of `wanted` more threads could be started now. */
int room_for_threads(int wanted);
/* Whether that much more memory could be mapped now. */
bool room_for_bytes(size_t bytes);
