#ifndef GEMM_CPU_FORWARD_H
#define GEMM_CPU_FORWARD_H

#include <opdock/plugin.h>

opd_status forward_query(opd_setup *setup);
opd_status forward_prepare(opd_setup *setup);
opd_status forward_execute(const opd_call *call);

#endif
