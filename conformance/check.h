/* The conformance suite. A backend is loaded and run only in child processes, so the caller
 * survives whatever it does. */
#ifndef CONFORMANCE_CHECK_H
#define CONFORMANCE_CHECK_H

#include "report.h"

/* Calls `done` after each kernel. The report is for free(), and NULL comes with errno. */
struct check_report *check_backend(const struct check_request *request,
                                   void (*done)(const struct check_result *result));

#endif
