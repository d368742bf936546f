/* The child's side of a check. */
#ifndef CONFORMANCE_WORKER_H
#define CONFORMANCE_WORKER_H

#include "report.h"

enum { LIST_KERNELS = -1 };

/* Loads the backend. Then it lists the kernels in the report, or checks the one of that number. */
void work(const struct check_request *request, int kernel, struct check_report *shared_report,
          struct progress *shared_progress);

#endif
