/* Vector code for the operators between convolutions. */
#include "kernels.h"
#include "micro.h"

#include <stdio.h>

static opd_status start(opd_backend *self)
{
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(tensor_micro, self->isa)->name);
    return OPD_OK;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .ops = OPD_LIST(opd_schema, &layer_norm_schema),
           .kernels = OPD_LIST(
               opd_kernel, &reorder_kernel, &convert_kernel, &activation_kernel,
               &activation_grad_kernel, &sum_kernel, &binary_kernel, &unary_kernel, &softmax_kernel,
               &normalize_kernel, &pool2d_kernel, &pool3d_kernel, &resize_kernel, &gather_kernel,
               &typed_binary_kernel, &compare_kernel, &where_kernel, &cast_kernel, &reduce_kernel,
               &cumsum_kernel, &top_k_kernel, &scatter_kernel, &nonzero_kernel, &suppress_kernel,
               &grid_sample_kernel, &roi_align_kernel, &random_kernel, &int8_binary_kernel,
               &int8_softmax_kernel, &lookup_kernel, &byte_pool2d_kernel, &byte_pool3d_kernel,
               &byte_resize_kernel, &dynamic_quantize_kernel, &layer_norm_kernel,
               &batch_norm_kernel, &batch_norm_grad_kernel, &lrn_kernel, &filter_kernel,
               &log_softmax_kernel, &typed_reduce_kernel, &typed_cumsum_kernel));
