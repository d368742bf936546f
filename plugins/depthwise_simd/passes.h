#pragma once

#include <opdock/plugin.h>

opd_status forward_prepare(opd_setup *setup);
opd_status forward_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status forward_execute(const opd_call *call);

opd_status data_prepare(opd_setup *setup);
opd_status data_execute(const opd_call *call);

/* The data pass again, for the problems that suit it. */
bool quads_suit(const opd_setup *setup);
opd_status quads_prepare(opd_setup *setup);
opd_status quads_execute(const opd_call *call);

opd_status filter_prepare(opd_setup *setup);
opd_status filter_execute(const opd_call *call);

extern const opd_schema expand_schema;
extern const opd_kernel expand_kernel, bf16_expand_kernel;

/* Whether a data pass does more than store its sums. */
bool data_merges(const opd_setup *setup);
