/* Each algorithm's query, prepare and execute. */
#pragma once

#include <opdock/plugin.h>

/* Forward, transposed, and the data pass. */
opd_status direct_query(opd_setup *setup);
opd_status direct_prepare(opd_setup *setup);
opd_status direct_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status direct_execute(const opd_call *call);

opd_status direct_filter_query(opd_setup *setup);
opd_status direct_filter_prepare(opd_setup *setup);
opd_status direct_filter_execute(const opd_call *call);

/* For the problems that suit it, this prepares and runs in the place of direct_filter. */
bool pointwise_filter_suits(const opd_setup *setup);
opd_status pointwise_filter_prepare(opd_setup *setup);
opd_status pointwise_filter_execute(const opd_call *call);

opd_status staged_filter_query(opd_setup *setup);
opd_status staged_filter_prepare(opd_setup *setup);
opd_status staged_filter_execute(const opd_call *call);

/* Forward, transposed, and the data pass. */
opd_status winograd_query(opd_setup *setup);
opd_status winograd_prepare(opd_setup *setup);
opd_status winograd_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status winograd_execute(const opd_call *call);

opd_status winograd_filter_query(opd_setup *setup);
opd_status winograd_filter_prepare(opd_setup *setup);
opd_status winograd_filter_execute(const opd_call *call);

opd_status matmul_query(opd_setup *setup);
opd_status matmul_prepare(opd_setup *setup);
opd_status matmul_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status matmul_execute(const opd_call *call);

opd_status recurrent_prepare(opd_setup *setup);
opd_status recurrent_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status recurrent_execute(const opd_call *call);

extern const opd_kernel attention_kernel, paired_attention_kernel, bf16_attention_kernel,
    attention_grad_kernel, bf16_attention_grad_kernel, stem_kernel, winograd_stem_kernel,
    bf16_stem_kernel, deform_kernel, block_matmul_kernel, paired_conv2d_kernel,
    paired_conv2d_grad_kernel, paired_matmul_kernel;

#define FUSED (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)

enum { OPTION_WINOGRAD, OPTION_COSTS };
