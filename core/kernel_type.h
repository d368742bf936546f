/* The kernel type. */
#ifndef KERNEL_TYPE_H
#define KERNEL_TYPE_H

#include "plan/problem.h"

opd_kernel_type default_key(const struct problem *problem);

#endif
