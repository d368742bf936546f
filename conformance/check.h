/* The conformance suite. A backend is loaded and run only in child processes, so the caller
 * survives whatever it does. */
#pragma once

#include "report.h"

/* Gets the report so far: with a kernel that has just finished, and often with NULL. */
typedef void check_watcher(const struct check_report *report, const struct check_result *finished);

/* The report lasts until the process ends. NULL comes with errno. */
const struct check_report *check_backend(const struct check_request *request, check_watcher *watch);
