#ifndef DEPTHWISE_SIMD_PASSES_H
#define DEPTHWISE_SIMD_PASSES_H

#include <opdock/plugin.h>

opd_status forward_prepare(opd_setup *setup);
opd_status forward_execute(const opd_call *call);

opd_status data_prepare(opd_setup *setup);
opd_status data_execute(const opd_call *call);

opd_status filter_prepare(opd_setup *setup);
opd_status filter_execute(const opd_call *call);

#endif
