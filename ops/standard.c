#include "standard.h"

extern const opd_schema conv_ops[], conv_grad_ops[], matmul_ops[], pool_ops[], lrn_ops[],
    elementwise_ops[], arithmetic_ops[], line_ops[], resize_ops[], gather_ops[], logic_ops[],
    reduce_ops[], find_ops[], sample_ops[], recurrent_ops[], random_ops[], byte_ops[],
    reorder_ops[], transpose_ops[], batch_norm_ops[], attention_ops[], deform_ops[], stft_ops[],
    block_matmul_ops[], bit_ops[];

const opd_schema *const standard_ops[] = {conv_ops,         conv_grad_ops,
                                          matmul_ops,       pool_ops,
                                          lrn_ops,          elementwise_ops,
                                          arithmetic_ops,   line_ops,
                                          resize_ops,       gather_ops,
                                          logic_ops,        reduce_ops,
                                          find_ops,         sample_ops,
                                          recurrent_ops,    random_ops,
                                          byte_ops,         reorder_ops,
                                          transpose_ops,    batch_norm_ops,
                                          attention_ops,    bit_ops,
                                          block_matmul_ops, stft_ops,
                                          deform_ops,       NULL};
