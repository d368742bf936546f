/* The process's worker threads. */
#pragma once

#include <opdock/plugin.h>

/* As opd_options.run_workers. The caller is worker 0, and stands in for any that is not there. */
void pool_run(int parts, void (*work)(void *job, int worker), void *job);
/* As opd_host.lend_pool. */
void pool_borrow(opd_pool *pool);
