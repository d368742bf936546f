/* What the backend's files have of each other. Kernels for several operators lack `op`. */
#pragma once

#include "library/program.h"

extern const opd_kernel conv_kernel, deconv_kernel, conv_grad_kernel, int8_kernel;
extern const opd_kernel bf16_conv_kernel, bf16_conv_grad_kernel, bf16_matmul_kernel;
extern const opd_kernel pool_kernel, lrn_kernel;
extern const opd_kernel activation_kernel, sum_kernel, reorder_kernel;

#define FUSIONS (OPD_FEATURE_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_ACTIVATIONS)

/* ---- conv.c ---- */

/* With the algorithm, the window, and the filter in any layout. */
struct request conv_request(const opd_conv_params *p, enum primitive primitive,
                            const opd_desc *filter);
/* A compact filter with an axis for the groups, and its outputs before its inputs. */
struct shape filter_shape(const opd_conv_params *p, enum primitive primitive,
                          const opd_desc *filter);
/* Has the filter packed for `main`, as `parts` that add up to it, in `bytes`. */
void request_packing(struct program *program, const struct stage *main, int parts, size_t bytes,
                     opd_packer *packer);

/* ---- max_pool.c ---- */

/* Max pooling or its gradient in f32, without oneDNN. */
void max_pool_plainly(const opd_call *call);

/* ---- query.c ---- */

/* Declines NULL, is reluctant about oneDNN's reference code, and destroys `desc`. */
opd_status judge(opd_setup *setup, dnnl_primitive_desc_t desc);
bool is_fast(const_dnnl_primitive_desc_t desc);

struct product_size {
    int64_t rows, depth, columns;
};

/* Like `judge`, and also reluctant where bf16 would not beat f32. */
opd_status judge_bf16(opd_setup *setup, dnnl_primitive_desc_t desc, struct product_size size);

/* `desc` itself if it is native, or else in the plain form that is nearest to it. */
opd_desc native_like(const opd_desc *desc);
/* For the first `count` inputs and the first output. */
void set_forms_like(opd_setup *setup, int count, const opd_desc *model);
/* Gives those one form: that of the first input if oneDNN is fast in it, or else one in which it
 * is. Then it judges. */
opd_status choose_form(opd_setup *setup, int count,
                       dnnl_primitive_desc_t (*describe_main)(const opd_setup *setup));

/* The last `axes` of a convolution's or a pool's. oneDNN counts dilation from 0. */
#define SET_WINDOW(request, p, axes)                                 \
    for (int i = 0, a = OPD_AXES - (axes); a < OPD_AXES; i++, a++) { \
        (request).strides[i] = (p)->stride[a];                       \
        (request).gaps[i] = (p)->dilation[a] - 1;                    \
        (request).kernel[i] = (p)->kernel[a];                        \
        (request).before[i] = (p)->pad_before[a];                    \
        (request).after[i] = (p)->pad_after[a];                      \
    }

/* Whether some output of a convolution or pool reads nothing but padding. */
bool has_empty_window(const struct request *request);

/* oneDNN's kernels count in 32 bits. */
opd_status check_sizes(const opd_setup *setup);
opd_status check_window(const opd_setup *setup, const struct request *request);

/* oneDNN adds a result's terms in one running sum. Each addition may lose 2^-24 of their summed
 * magnitudes, so this many stay within a thousandth. */
enum { LONGEST_SUM = 16384 };
/* Declines a longer sum in f32. */
opd_status check_terms(const opd_setup *setup, int64_t terms);
