/* The suite stands between opencl_image and the driver, to count calls and to make them fail. */
#pragma once

#include "asserts.h"
#include "shell.h"

extern struct driver {
    int compiles, launches, timed_launches, waits, images;
    int unfinished, timed_too_early; /* Launches since clFinish, and those timed behind them. */
    char last_options[128]; /* The build options of the last convolution that was launched. */

    enum fault {
        NO_FAULT,
        NO_IMAGES,
        SMALL_IMAGES,
        BAD_BUILD,
        TRUNCATED_HALVES,
        NO_MEMORY,
        LATE_NO_MEMORY,
        BAD_LAUNCH,
        BAD_FINISH
    } fault;
} driver;

/* As a test's .init. It enters a sandbox, which holds the backend's cache. */
void start_opencl(void);

#define OPENCL_FIRST \
    "[plugins]\nenable = opencl_image, " DEFAULT_BACKENDS "\n[opencl_image]\ndevice = any\n"
/* `settings` continue the backend's section. The backend must load. */
opd_context *open_opencl(const char *settings);
