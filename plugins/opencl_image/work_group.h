/* The size of a launch's work groups. */
#ifndef OPENCL_IMAGE_WORK_GROUP_H
#define OPENCL_IMAGE_WORK_GROUP_H

#include "enqueue.h"
#include "images.h"

/* Sets launch->group, by timing on `memory` if the ini file asks. Returns how it was chosen. */
const char *choose_group(const opd_setup *setup, struct launch *launch, cl_kernel kernel,
                         void *const *memory);

#endif
