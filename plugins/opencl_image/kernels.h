#ifndef OPENCL_IMAGE_KERNELS_H
#define OPENCL_IMAGE_KERNELS_H

#include "launch.h"

/* Takes the op, name, features, query and prepare from `kernel`, and fills in the rest. */
opd_status add_launch_kernel(opd_backend *self, opd_kernel kernel);

opd_status add_conv_kernels(opd_backend *self);
opd_status add_pixelwise_kernels(opd_backend *self);
opd_status add_reorder_kernel(opd_backend *self);

#endif
