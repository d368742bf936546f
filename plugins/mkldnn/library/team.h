/* oneDNN cuts its work for a number of OpenMP threads, and counts on getting every one. */
#pragma once

#include <opdock/plugin.h>
#include <sched.h>

/* How many of `wanted` threads OpenMP and the system allow a team. */
int team_size(int wanted);

/* Calls work(arg) where a parallel region gets exactly `threads`, in the caller's floating-point
 * mode. The caller's OpenMP settings stay as they were. New threads may run on `processors`. */
opd_status team_run(const opd_backend *backend, const cpu_set_t *processors, int threads,
                    void (*work)(void *arg), void *arg);
