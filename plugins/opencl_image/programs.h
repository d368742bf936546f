/* Programs, each built once for the process, and kept on disk for the next. */
#pragma once

#include "device.h"

/* The .cl files. */
extern const char common_source[], conv_source[], pixelwise_source[], reorder_source[];

struct program {
    cl_program handle;
    const char *origin; /* For `explain`: whether it was compiled or loaded. */
    char key[1280];     /* The device, the driver, the source and the options. */
};

/* A failure comes with the start of the build log. */
opd_status program_get(const struct client *client, const char *source, const char *options,
                       const struct program **program);
