/* The three routines. A transposed convolution is a data pass. */
#ifndef GEMM_CPU_PASSES_H
#define GEMM_CPU_PASSES_H

#include "matrices.h"

opd_status forward_prepare(opd_setup *setup, const struct matrices *m);
opd_status forward_execute(const opd_call *call);

opd_status data_prepare(opd_setup *setup, const struct matrices *m);
opd_status data_execute(const opd_call *call);

opd_status filter_prepare(opd_setup *setup, const struct matrices *m);
opd_status filter_execute(const opd_call *call);

#endif
