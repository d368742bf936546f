/* The OpenCL device, which contexts share, and each context's queue on it. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>

#include "../common/util.h"

/* It lasts as long as the process, so that its programs do. */
struct device {
    cl_device_id id;
    cl_context context;
    char name[OPD_DETAIL_SIZE];
    char identity[1024]; /* Names all that a compiled program depends on. */
    size_t image_width, image_height, most_items[3];
    cl_ulong most_bytes;
    cl_uint compute_units;
};

enum { DEVICE_OPTION, PRECISION_OPTION, TUNE_OPTION };

/* A backend's state. The one queue keeps its operators in order. */
struct client {
    const opd_backend *backend;
    const struct device *device;
    cl_command_queue queue;
    opd_place place;
    _Atomic unsigned launches;
};

static inline const struct client *client_of(const opd_setup *setup)
{
    return setup->backend->state;
}

/* An argument of a kernel, other than memory. */
struct value {
    size_t bytes; /* 0 ends a list. */
    union {
        cl_int ints[4];
        cl_float floats[4];
    };
};
#define INT(x) ((struct value){sizeof(cl_int), .ints = {(cl_int)(x)}})
#define INT2(x, y) ((struct value){sizeof(cl_int2), .ints = {(cl_int)(x), (cl_int)(y)}})
#define INT4(x, y, z, w) \
    ((struct value){sizeof(cl_int4), .ints = {(cl_int)(x), (cl_int)(y), (cl_int)(z), (cl_int)(w)}})
#define FLOAT2(x, y) ((struct value){sizeof(cl_float2), .floats = {(float)(x), (float)(y)}})

/* `wanted` is gpu, cpu, any, or part of a name. */
opd_status device_find(const opd_backend *backend, const char *wanted,
                       const struct device **device);

/* A driver's threads do not survive a fork, so a child must make no OpenCL call at all. */
bool is_forked(void);
opd_status check_process(const opd_backend *backend);

/* OPD_OK for CL_SUCCESS. Even a lack of memory is a device failure, so the next backend runs. */
opd_status checked(const opd_backend *backend, cl_int error, const char *doing);

/* One lock guards what all contexts share: the devices and their programs. */
extern pthread_mutex_t device_mutex;
