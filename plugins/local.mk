# A module links nothing of the core's, and an undefined symbol stops the link, not a later call.
NO_UNDEFINED = -Wl,-z,defs
MODULE_LDFLAGS = -module -avoid-version -shared -Wl,-z,now $(NO_UNDEFINED)

# Each *_vec.c is compiled once for each instruction set that configure.ac lists for its group.
# builds.am is written from that table, and adds the libraries to these four lists.
COMMON_BUILDS =
DENSE_BUILDS =
DEPTHWISE_BUILDS =
TENSOR_BUILDS =
include plugins/builds.am

COMMON_VECTOR_FILES = \
	plugins/common/epilogue/activation_grad_vec.c plugins/common/epilogue/epilogue_vec.c \
	plugins/common/loops/transpose_vec.c plugins/common/quantization/convert_vec.c \
	plugins/common/quantization/requantize_vec.c plugins/common/simd/blocking_vec.c \
	plugins/common/epilogue/bias_grad_vec.c
DENSE_DOT_FILES = plugins/dense_simd/int8/tile_vec.c
DENSE_WORDS_FILES = \
	plugins/dense_simd/int16/across_vec.c plugins/dense_simd/int16/format_vec.c \
	plugins/dense_simd/int16/tile_vec.c plugins/dense_simd/blocks/strips_vec.c
DENSE_VECTOR_FILES = \
	$(DENSE_WORDS_FILES) plugins/dense_simd/product/stored_vec.c \
	plugins/dense_simd/product/halves_vec.c \
	plugins/dense_simd/product/folded_vec.c \
	plugins/dense_simd/stem/sort_vec.c plugins/dense_simd/stem/tile_vec.c \
	plugins/dense_simd/attention/multiply_vec.c plugins/dense_simd/attention/task_vec.c \
	plugins/dense_simd/attention/gradient_vec.c \
	$(DENSE_DOT_FILES) \
	plugins/dense_simd/guard/gradient_vec.c plugins/dense_simd/guard/survey_vec.c \
	plugins/dense_simd/guard/tiles_vec.c plugins/dense_simd/int8/winograd_vec.c \
	plugins/dense_simd/matmul/wide_tile_vec.c plugins/dense_simd/paired/paired_vec.c \
	plugins/dense_simd/product/lanewise_vec.c plugins/dense_simd/product/tile_vec.c \
	plugins/dense_simd/recurrent/cell_vec.c plugins/dense_simd/winograd/transforms_vec.c
DENSE_BF16_FILES = plugins/dense_simd/attention/bf16_vec.c plugins/dense_simd/bf16/tile_vec.c
DENSE_AMX_FILES = \
	plugins/dense_simd/matrix_units/amx_float_vec.c plugins/dense_simd/matrix_units/amx_int8_vec.c
DENSE_MMLA_FILES = \
	plugins/dense_simd/matrix_units/mmla_float_vec.c plugins/dense_simd/matrix_units/mmla_int8_vec.c
DEPTHWISE_DOT_FILES = plugins/depthwise_simd/int8/int8_vec.c
DEPTHWISE_VECTOR_FILES = \
	$(DEPTHWISE_DOT_FILES) plugins/depthwise_simd/expand/ring_vec.c \
	plugins/depthwise_simd/gradients/quads_vec.c plugins/depthwise_simd/gradients/taps_vec.c \
	plugins/depthwise_simd/sweep/stage_vec.c plugins/depthwise_simd/sweep/strip_vec.c
TENSOR_VECTOR_FILES = \
	plugins/tensor_simd/elementwise/arithmetic_vec.c plugins/tensor_simd/elementwise/typed_vec.c \
	plugins/tensor_simd/image/filter_vec.c plugins/tensor_simd/image/windows_vec.c \
	plugins/tensor_simd/int8/bytes_vec.c plugins/tensor_simd/normalize/channels_vec.c \
	plugins/tensor_simd/normalize/lrn_vec.c plugins/tensor_simd/reduce/lines_vec.c \
	plugins/tensor_simd/reduce/ranking_vec.c plugins/tensor_simd/fourier/fft_vec.c \
	plugins/tensor_simd/image/pool_grad_vec.c plugins/tensor_simd/normalize/rows_vec.c

noinst_LTLIBRARIES += plugins/libcommon.la $(COMMON_BUILDS)
COMMON_FILES = \
	plugins/common/room.c plugins/common/epilogue/activation.c \
	plugins/common/epilogue/bias_grad.c plugins/common/epilogue/epilogue_f64.c \
	plugins/common/loops/nest.c plugins/common/quantization/convert.c \
	plugins/common/quantization/finish.c
plugins_libcommon_la_SOURCES = $(COMMON_FILES)
plugins_libcommon_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS)
plugins_libcommon_la_LIBADD = $(COMMON_BUILDS) -lm

DENSE_INT8_FILES = \
	plugins/dense_simd/int8/conv.c plugins/dense_simd/int8/matmul.c \
	plugins/dense_simd/int8/panels.c plugins/dense_simd/int8/product.c \
	plugins/dense_simd/int8/winograd.c
DENSE_GUARD_FILES = plugins/dense_simd/guard/survey.c plugins/dense_simd/guard/tiles.c
DENSE_FILES = \
	$(DENSE_INT8_FILES) $(DENSE_GUARD_FILES) plugins/dense_simd/layer.c \
	plugins/dense_simd/plugin.c plugins/dense_simd/attention/attention.c \
	plugins/dense_simd/attention/gradient.c \
	plugins/dense_simd/direct/staged_filter.c plugins/dense_simd/direct/direct.c \
	plugins/dense_simd/direct/direct_run.c plugins/dense_simd/direct/plan.h \
	plugins/dense_simd/stem/bf16.c plugins/dense_simd/stem/lines.c \
	plugins/dense_simd/stem/plain.c plugins/dense_simd/stem/winograd.c \
	plugins/dense_simd/blocks/blocks.c plugins/dense_simd/blocks/pack.c \
	plugins/dense_simd/direct/deform.c plugins/dense_simd/attention/paired_scores.c \
	plugins/dense_simd/direct/boxed_filter.c plugins/dense_simd/direct/flat_filter.c \
	plugins/dense_simd/direct/rounded_filter.c plugins/dense_simd/direct/guarded_filter.c \
	plugins/dense_simd/direct/direct_filter.c plugins/dense_simd/direct/pointwise_filter.c \
	plugins/dense_simd/direct/regions.c plugins/dense_simd/matmul/matmul.c \
	plugins/dense_simd/matmul/parts.c \
	plugins/dense_simd/matmul/wide.c plugins/dense_simd/paired/paired.c \
	plugins/dense_simd/cost/constants.c \
	plugins/dense_simd/product/formats.c plugins/dense_simd/product/guarded.c \
	plugins/dense_simd/product/multiply.c plugins/dense_simd/product/packed.c \
	plugins/dense_simd/product/matrices.c plugins/dense_simd/product/panels.c \
	plugins/dense_simd/product/partial.c plugins/dense_simd/product/split.c \
	plugins/dense_simd/recurrent/recurrent.c plugins/dense_simd/winograd/tiling.c \
	plugins/dense_simd/winograd/winograd_run.c \
	plugins/dense_simd/winograd/winograd.c plugins/dense_simd/winograd/winograd_filter.c \
	plugins/dense_simd/winograd/winograd_weights.c
if DENSE_SIMD
noinst_LTLIBRARIES += $(DENSE_BUILDS)
pkglib_LTLIBRARIES += plugins/dense_simd.la
endif
plugins_dense_simd_la_SOURCES = $(DENSE_FILES) plugins/dense_simd/matrix_units/pick.c
plugins_dense_simd_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS)
plugins_dense_simd_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_dense_simd_la_LIBADD = $(DENSE_BUILDS) plugins/libcommon.la

DEPTHWISE_FILES = \
	plugins/depthwise_simd/forward.c plugins/depthwise_simd/plugin.c \
	plugins/depthwise_simd/expand/expand.c plugins/depthwise_simd/gradients/data.c \
	plugins/depthwise_simd/gradients/data_quads.c plugins/depthwise_simd/gradients/filter.c \
	plugins/depthwise_simd/int8/int8.c plugins/depthwise_simd/sweep/schedule.c \
	plugins/depthwise_simd/sweep/sweep.c
if DEPTHWISE_SIMD
noinst_LTLIBRARIES += $(DEPTHWISE_BUILDS)
pkglib_LTLIBRARIES += plugins/depthwise_simd.la
endif
plugins_depthwise_simd_la_SOURCES = $(DEPTHWISE_FILES)
# With a huge stride and dilation, the steps between pixels that are never both read may wrap.
DEPTHWISE_VECTOR_CFLAGS = -fno-strict-overflow -fno-sanitize=pointer-overflow
plugins_depthwise_simd_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS) $(DEPTHWISE_VECTOR_CFLAGS)
plugins_depthwise_simd_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_depthwise_simd_la_LIBADD = $(DEPTHWISE_BUILDS) plugins/libcommon.la

TENSOR_FILES = \
	plugins/tensor_simd/plugin.c plugins/tensor_simd/convert/convert.c \
	plugins/tensor_simd/convert/reorder.c plugins/tensor_simd/elementwise/arithmetic.c \
	plugins/tensor_simd/elementwise/elementwise.c plugins/tensor_simd/elementwise/rotary.c \
	plugins/tensor_simd/elementwise/random.c plugins/tensor_simd/elementwise/typed.c \
	plugins/tensor_simd/image/filter.c plugins/tensor_simd/image/pool.c \
	plugins/tensor_simd/image/resize.c plugins/tensor_simd/image/sample.c \
	plugins/tensor_simd/index/find.c plugins/tensor_simd/index/gather.c \
	plugins/tensor_simd/int8/byte_lines.c plugins/tensor_simd/int8/bytes.c \
	plugins/tensor_simd/normalize/batch_norm.c plugins/tensor_simd/normalize/layer_norm.c \
	plugins/tensor_simd/normalize/lrn.c plugins/tensor_simd/reduce/lines.c \
	plugins/tensor_simd/reduce/ranking_any.c plugins/tensor_simd/reduce/top_k.c \
	plugins/tensor_simd/reduce/typed_lines.c plugins/tensor_simd/convert/bits.c \
	plugins/tensor_simd/fourier/stft.c plugins/tensor_simd/image/pool_grad.c \
	plugins/tensor_simd/normalize/rows.c
if TENSOR_SIMD
noinst_LTLIBRARIES += $(TENSOR_BUILDS)
pkglib_LTLIBRARIES += plugins/tensor_simd.la
endif
plugins_tensor_simd_la_SOURCES = $(TENSOR_FILES)
plugins_tensor_simd_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS)
plugins_tensor_simd_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_tensor_simd_la_LIBADD = $(TENSOR_BUILDS) plugins/libcommon.la

MKLDNN_FILES = \
	plugins/mkldnn/elementwise.c plugins/mkldnn/layouts.c plugins/mkldnn/max_pool.c \
	plugins/mkldnn/plugin.c plugins/mkldnn/pool_lrn.c plugins/mkldnn/query.c \
	plugins/mkldnn/reorder.c plugins/mkldnn/sweeps.c plugins/mkldnn/conv/conv.c \
	plugins/mkldnn/conv/conv_int8.c plugins/mkldnn/conv/matmul.c plugins/mkldnn/conv/pieces.c \
	plugins/mkldnn/conv/plain_sum.c plugins/mkldnn/conv/product.c plugins/mkldnn/library/onednn.c \
	plugins/mkldnn/library/program.c plugins/mkldnn/library/runtime.c \
	plugins/mkldnn/library/team.c
if MKLDNN
pkglib_LTLIBRARIES += plugins/mkldnn.la
endif
plugins_mkldnn_la_SOURCES = $(MKLDNN_FILES)
plugins_mkldnn_la_CPPFLAGS = $(AM_CPPFLAGS) $(ONEDNN_CPPFLAGS)
plugins_mkldnn_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS) $(OPENMP_CFLAGS)
plugins_mkldnn_la_LDFLAGS = $(MODULE_LDFLAGS) $(ONEDNN_LDFLAGS)
plugins_mkldnn_la_LIBADD = plugins/libcommon.la -ldnnl

if GEMM_CPU
pkglib_LTLIBRARIES += plugins/gemm_cpu.la
endif
plugins_gemm_cpu_la_SOURCES = \
	plugins/gemm_cpu/blas.c plugins/gemm_cpu/data.c plugins/gemm_cpu/filter.c \
	plugins/gemm_cpu/forward.c plugins/gemm_cpu/im2col.c plugins/gemm_cpu/matrices.c \
	plugins/gemm_cpu/padding.c plugins/gemm_cpu/plugin.c plugins/gemm_cpu/tiling.c
plugins_gemm_cpu_la_CPPFLAGS = $(AM_CPPFLAGS) -DOPENBLAS_SONAME='"$(OPENBLAS_SONAME)"'
plugins_gemm_cpu_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS) $(OPENMP_CFLAGS) $(OPENBLAS_CFLAGS)
plugins_gemm_cpu_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_gemm_cpu_la_LIBADD = plugins/libcommon.la

if OPENCL_IMAGE
pkglib_LTLIBRARIES += plugins/opencl_image.la
endif
CL_FILES = \
	plugins/opencl_image/common.cl plugins/opencl_image/conv.cl \
	plugins/opencl_image/pixelwise.cl plugins/opencl_image/reorder.cl
EXTRA_DIST += $(CL_FILES)
$(plugins_opencl_image_la_OBJECTS): $(CL_FILES)
plugins_opencl_image_la_SOURCES = \
	plugins/opencl_image/conv.c plugins/opencl_image/device.c plugins/opencl_image/disk_cache.c \
	plugins/opencl_image/images.c plugins/opencl_image/launch.c plugins/opencl_image/pixelwise.c \
	plugins/opencl_image/plugin.c plugins/opencl_image/programs.c plugins/opencl_image/reorder.c \
	plugins/opencl_image/work_group.c
plugins_opencl_image_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS) \
	-DSOURCE_FOLDER='"$(srcdir)/plugins/opencl_image"'
plugins_opencl_image_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_opencl_image_la_LIBADD = $(OPENCL_LIBS)

if REFERENCE
pkglib_LTLIBRARIES += plugins/reference.la
endif
plugins_reference_la_SOURCES = \
	plugins/reference/activation.c plugins/reference/arithmetic.c plugins/reference/batch_norm.c \
	plugins/reference/cells.c plugins/reference/conv.c plugins/reference/element.c \
	plugins/reference/elementwise.c plugins/reference/filter.c plugins/reference/find.c \
	plugins/reference/int8.c plugins/reference/lines.c plugins/reference/lookup.c \
	plugins/reference/lrn.c plugins/reference/matmul.c plugins/reference/plugin.c \
	plugins/reference/pool.c plugins/reference/queue.c plugins/reference/random.c \
	plugins/reference/recurrent.c plugins/reference/sample.c \
	plugins/reference/stft.c plugins/reference/attention.c
plugins_reference_la_LDFLAGS = $(MODULE_LDFLAGS)
plugins_reference_la_LIBADD = -lm
