/* The three routines. A transposed convolution is a data pass. */
#pragma once

#include "matrices.h"

opd_status forward_prepare(opd_setup *setup, const struct matrices *m);
opd_status forward_execute(const opd_call *call);

opd_status data_prepare(opd_setup *setup, const struct matrices *m);
opd_status data_execute(const opd_call *call);

opd_status filter_prepare(opd_setup *setup, const struct matrices *m);
opd_status filter_execute(const opd_call *call);
