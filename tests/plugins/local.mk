tests_suite_SOURCES += \
	tests/plugins/any_type.c tests/plugins/attention.c tests/plugins/batch_norm.c \
	tests/plugins/bf16.c tests/plugins/contract.c tests/plugins/conv_cases.c \
	tests/plugins/depthwise_simd.c tests/plugins/gemm_cpu.c tests/plugins/gradients.c \
	tests/plugins/int8.c tests/plugins/known_values.c tests/plugins/long_sums.c \
	tests/plugins/matmul.c tests/plugins/tensor_simd.c tests/plugins/dense_simd/conv.c \
	tests/plugins/dense_simd/fewer_products.c tests/plugins/dense_simd/guards.c \
	tests/plugins/dense_simd/matrix_units.c tests/plugins/dense_simd/stems.c \
	tests/plugins/dense_simd/int16.c tests/plugins/dense_simd/deform.c \
	tests/plugins/blocks.c tests/plugins/fourier.c \
	tests/plugins/dense_simd/plans.c tests/plugins/mkldnn/faults.c \
	tests/plugins/mkldnn/kernels.c tests/plugins/mkldnn/plans.c tests/plugins/mkldnn/values.c \
	tests/plugins/opencl_image/kernels.c tests/plugins/opencl_image/runtime.c \
	tests/plugins/reference.c tests/plugins/reshape.c tests/plugins/shorts.c

FIXTURES += tests/fixtures/dense_simd_wide.la tests/fixtures/depthwise_simd_wide.la \
	tests/fixtures/tensor_simd_wide.la tests/fixtures/int8_emulated_256.la \
	tests/fixtures/int8_emulated_512.la

# The vector backends at AVX-512's width, in code that any processor can run.
FOR_GENERIC = $(AM_CFLAGS) $(VECTOR_CFLAGS) -DVEC_ISA=baseline -DUNSPECIALIZED -Wno-psabi
FOR_WIDE = $(FOR_GENERIC) -DVEC_GENERIC_LANES=16

tests_fixtures_depthwise_simd_wide_la_SOURCES = \
	$(DEPTHWISE_FILES) $(DEPTHWISE_VECTOR_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_depthwise_simd_wide_la_CFLAGS = $(FOR_WIDE) $(DEPTHWISE_VECTOR_CFLAGS)
tests_fixtures_depthwise_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS)

tests_fixtures_dense_simd_wide_la_SOURCES = \
	$(DENSE_FILES) $(DENSE_VECTOR_FILES) $(DENSE_BF16_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_dense_simd_wide_la_SOURCES += \
	$(DENSE_AMX_FILES) $(DENSE_MMLA_FILES) tests/fixtures/emulated_matrices.c
tests_fixtures_dense_simd_wide_la_CFLAGS = $(FOR_WIDE)
tests_fixtures_dense_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS)

tests_fixtures_tensor_simd_wide_la_SOURCES = \
	$(TENSOR_FILES) $(TENSOR_VECTOR_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_tensor_simd_wide_la_CFLAGS = $(FOR_WIDE)
tests_fixtures_tensor_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS)

# The int8 kernels as they are with AVX-VNNI and AVX-512 VNNI, but with the dot product in plain C.
EMULATED_FILES = \
	$(DENSE_INT8_FILES) $(DENSE_DOT_FILES) $(DEPTHWISE_DOT_FILES) \
	plugins/common/epilogue/activation.c plugins/common/epilogue/epilogue_vec.c \
	plugins/common/quantization/finish.c plugins/common/simd/blocking_vec.c \
	plugins/dense_simd/int8/winograd_vec.c plugins/dense_simd/product/split.c \
	plugins/common/loops/transpose_vec.c plugins/dense_simd/product/panels.c \
	plugins/depthwise_simd/int8/int8.c tests/fixtures/int8_emulated.c
tests_fixtures_int8_emulated_256_la_SOURCES = $(EMULATED_FILES) plugins/dense_simd/matrix_units/pick.c
tests_fixtures_int8_emulated_256_la_CFLAGS = $(FOR_GENERIC) -DDOT_BYTES -DVEC_GENERIC_LANES=8
tests_fixtures_int8_emulated_256_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_int8_emulated_512_la_SOURCES = $(EMULATED_FILES) \
	plugins/dense_simd/matrix_units/amx_int8_vec.c plugins/dense_simd/matrix_units/mmla_int8_vec.c \
	tests/fixtures/emulated_matrices.c
tests_fixtures_int8_emulated_512_la_CFLAGS = $(FOR_GENERIC) -DDOT_BYTES -DVEC_GENERIC_LANES=16
tests_fixtures_int8_emulated_512_la_LDFLAGS = $(FIXTURE_LDFLAGS)

# The backend again, on the second oneDNN.
tests_other_mkldnn_la_SOURCES = $(MKLDNN_FILES)
tests_other_mkldnn_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(OTHER_ONEDNN)/include
tests_other_mkldnn_la_CFLAGS = $(plugins_mkldnn_la_CFLAGS)
tests_other_mkldnn_la_LDFLAGS = $(FIXTURE_LDFLAGS) -L$(OTHER_ONEDNN)/lib -R$(OTHER_ONEDNN)/lib
tests_other_mkldnn_la_LIBADD = $(plugins_mkldnn_la_LIBADD)
