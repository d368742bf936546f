# One Criterion program. CHECK_FLAGS are its arguments: make check CHECK_FLAGS='--filter "cli/*"'

SUITE = OMP_WAIT_POLICY=passive tests/suite --timeout 600

.PHONY: test-programs
test-programs: all $(check_PROGRAMS) $(check_LTLIBRARIES)

if TESTS_POSSIBLE
check_PROGRAMS = tests/suite tests/onnx_cases tests/soak
check_LTLIBRARIES = $(FIXTURES)
check-local: $(check_PROGRAMS) $(check_LTLIBRARIES)
	$(SUITE) --filter '!(install/*)' $(CHECK_FLAGS)
## Alone, since installing links the libraries again under the other tests' feet.
	test -n "$(CHECK_FLAGS)" || $(SUITE) --filter 'install/*'
	test -n "$(CHECK_FLAGS)" || $(srcdir)/tests/instruction-sets '$(SUITE)' '' $(OTHER_BACKENDS)
if HAVE_OTHER_ONEDNN
OTHER_BACKENDS = $(abs_builddir)/tests/other/.libs
check_LTLIBRARIES += tests/other/mkldnn.la
endif
else
check-local:
	@echo "tests: $(TESTS_STATUS)" >&2; exit 1
endif

tests_suite_SOURCES = \
	core/machine/cgroup.c tests/host_process.c tests/install.c tests/layers.c tests/cli/check.c \
	tests/cli/commands.c tests/cli/files.c tests/cli/limits.c tests/cli/models.c tests/cli/npy.c \
	tests/cli/pictures.c tests/cli/precision.c tests/cli/tune.c tests/core/affinity.c \
	tests/core/cgroup.c tests/core/config.c tests/core/cpu.c tests/core/loader.c \
	tests/core/precision.c tests/core/select.c tests/graph/chains.c tests/graph/domains.c \
	tests/graph/loading.c tests/graph/networks.c tests/graph/operators.c tests/graph/passes.c \
	tests/graph/quantized.c tests/graph/random.c tests/graph/sessions.c tests/graph/values.c \
	tests/ops/conv.c tests/ops/conv_grad.c tests/ops/refusals.c tests/plugins/any_type.c \
	tests/plugins/batch_norm.c tests/plugins/between_layers.c tests/plugins/bf16.c \
	tests/plugins/contract.c tests/plugins/conv_cases.c tests/plugins/depthwise_simd.c \
	tests/plugins/gemm_cpu.c tests/plugins/gradients.c tests/plugins/int8.c \
	tests/plugins/known_values.c tests/plugins/long_sums.c tests/plugins/matmul.c \
	tests/plugins/tensor_simd.c tests/plugins/dense_simd/conv.c \
	tests/plugins/dense_simd/fewer_products.c tests/plugins/dense_simd/guards.c \
	tests/plugins/dense_simd/plans.c tests/plugins/mkldnn/faults.c tests/plugins/mkldnn/kernels.c \
	tests/plugins/mkldnn/plans.c tests/plugins/mkldnn/values.c \
	tests/plugins/opencl_image/kernels.c tests/plugins/opencl_image/runtime.c \
	tests/plugins/reference/conv.c tests/plugins/reference/elementwise.c tests/runtime/cache.c \
	tests/runtime/misuse.c tests/runtime/place.c tests/runtime/plan.c tests/runtime/starvation.c \
	tests/runtime/threads.c tests/support/asserts.c tests/support/chain.c tests/support/context.c \
	tests/support/net.c tests/support/onnx.c tests/support/opencl.c tests/support/random_graph.c \
	tests/support/shell.c
tests_suite_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE='"$(abs_srcdir)"' -DBUILD='"$(abs_builddir)"' \
	-DFIXTURES='"$(abs_builddir)/tests/fixtures/.libs"' -DDEFAULT_BACKENDS='"$(DEFAULT_BACKENDS)"' \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	-DDOCDIR='"$(docdir)"' -DDATADIR='"$(datadir)"' -DCOMPILER='"$(CC) $(CFLAGS)"'
tests_suite_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) $(CRITERION_CFLAGS) $(OPENCL_CFLAGS) \
	$(IMAGE_CFLAGS)
$(tests_suite_OBJECTS): config.status
tests_suite_LDFLAGS = -no-install -export-dynamic
tests_suite_LDADD = conformance/libconformance.la graph/libopdock-graph.la core/libopdock.la $(CRITERION_LIBS) $(IMAGE_LIBS) -lm

tests_soak_SOURCES = tests/soak.c
tests_soak_LDFLAGS = -no-install
tests_soak_LDADD = graph/libopdock-graph.la core/libopdock.la
EXTRA_DIST += tests/cmake tests/fuzz tests/instruction-sets

tests_onnx_cases_SOURCES = tests/onnx_cases.c
tests_onnx_cases_CPPFLAGS = $(AM_CPPFLAGS) $(GRAPH_CPPFLAGS)
tests_onnx_cases_LDFLAGS = -no-install
tests_onnx_cases_LDADD = graph/libparts.la conformance/libconformance.la core/libopdock.la
$(tests_onnx_cases_OBJECTS): graph/onnx.pb-c.h

clean-local:
	rm -rf tests/pocl-cache

FIXTURES = tests/fixtures/blend.la tests/fixtures/cpu_report.la tests/fixtures/thread_report.la \
	tests/fixtures/broken.la tests/fixtures/frozen.la tests/fixtures/resized.la \
	tests/fixtures/future.la tests/fixtures/gadget.la tests/fixtures/minimal.la \
	tests/fixtures/moody.la tests/fixtures/sloppy.la tests/fixtures/depthwise_simd_wide.la \
	tests/fixtures/tensor_simd_wide.la tests/fixtures/dense_simd_wide.la \
	tests/fixtures/int8_emulated_256.la tests/fixtures/int8_emulated_512.la \
	tests/fixtures/namesake.la tests/fixtures/optional.la tests/fixtures/gated.la tests/fixtures/gated_wrongly.la
FIXTURE_LDFLAGS = $(MODULE_LDFLAGS) -rpath $(abs_builddir)/tests/fixtures

tests_fixtures_blend_la_SOURCES = tests/fixtures/blend.c
tests_fixtures_blend_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_broken_la_SOURCES = tests/fixtures/broken.c
tests_fixtures_broken_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_cpu_report_la_SOURCES = tests/fixtures/cpu_report.c
tests_fixtures_cpu_report_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_thread_report_la_SOURCES = tests/fixtures/thread_report.c
tests_fixtures_thread_report_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_resized_la_SOURCES = tests/fixtures/resized.c
tests_fixtures_resized_la_LDFLAGS = $(FIXTURE_LDFLAGS)
# `gadget` again, as it was built against the headers of the last release.
tests_fixtures_frozen_la_SOURCES = tests/fixtures/gadget.c
tests_fixtures_frozen_la_CPPFLAGS = -I$(top_srcdir)/tests/abi
tests_fixtures_frozen_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_namesake_la_SOURCES = tests/fixtures/namesake.c
tests_fixtures_namesake_la_CPPFLAGS = -I$(top_srcdir)/tests/abi
tests_fixtures_namesake_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_gated_la_SOURCES = examples/fusion/gated.c
tests_fixtures_gated_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm
tests_fixtures_gated_wrongly_la_SOURCES = tests/fixtures/gated_wrongly.c
tests_fixtures_gated_wrongly_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm
tests_fixtures_future_la_SOURCES = tests/fixtures/future.c
tests_fixtures_future_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_gadget_la_SOURCES = tests/fixtures/gadget.c
tests_fixtures_gadget_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_minimal_la_SOURCES = tests/fixtures/minimal.c
tests_fixtures_minimal_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_optional_la_SOURCES = tests/fixtures/optional.c
tests_fixtures_optional_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_sloppy_la_SOURCES = tests/fixtures/sloppy.c
tests_fixtures_sloppy_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm
tests_fixtures_moody_la_SOURCES = tests/fixtures/moody.c
tests_fixtures_moody_la_LDFLAGS = $(FIXTURE_LDFLAGS)

# The vector backends at AVX-512's width, in code that any processor can run.
FOR_WIDE = $(FOR_BASELINE) -DVEC_GENERIC_LANES=16 -DUNSPECIALIZED -Wno-psabi

tests_fixtures_depthwise_simd_wide_la_SOURCES = \
	$(DEPTHWISE_FILES) $(DEPTHWISE_VECTOR_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_depthwise_simd_wide_la_CFLAGS = $(FOR_WIDE) $(DEPTHWISE_CFLAGS)
tests_fixtures_depthwise_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm

tests_fixtures_dense_simd_wide_la_SOURCES = \
	$(DENSE_FILES) $(DENSE_VECTOR_FILES) $(DENSE_BF16_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_dense_simd_wide_la_CFLAGS = $(FOR_WIDE)
tests_fixtures_dense_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm

tests_fixtures_tensor_simd_wide_la_SOURCES = \
	$(TENSOR_FILES) $(TENSOR_VECTOR_FILES) $(COMMON_FILES) $(COMMON_VECTOR_FILES)
tests_fixtures_tensor_simd_wide_la_CFLAGS = $(FOR_WIDE)
tests_fixtures_tensor_simd_wide_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm

# The int8 kernels as they are with AVX-VNNI and AVX-512 VNNI, but with the dot product in plain C.
EMULATED_FILES = \
	$(DENSE_INT8_FILES) $(DENSE_DOT_FILES) $(DEPTHWISE_DOT_FILES) \
	plugins/common/epilogue/activation.c plugins/common/epilogue/epilogue_vec.c \
	plugins/common/quantization/finish.c plugins/common/simd/blocking_vec.c \
	plugins/dense_simd/int8/winograd_vec.c plugins/dense_simd/product/split.c \
	plugins/depthwise_simd/int8/int8.c tests/fixtures/int8_emulated.c
FOR_EMULATED = $(FOR_BASELINE) -DDOT_BYTES -DUNSPECIALIZED -Wno-psabi
tests_fixtures_int8_emulated_256_la_SOURCES = $(EMULATED_FILES)
tests_fixtures_int8_emulated_256_la_CFLAGS = $(FOR_EMULATED) -DVEC_GENERIC_LANES=8
tests_fixtures_int8_emulated_256_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm
tests_fixtures_int8_emulated_512_la_SOURCES = $(EMULATED_FILES)
tests_fixtures_int8_emulated_512_la_CFLAGS = $(FOR_EMULATED) -DVEC_GENERIC_LANES=16
tests_fixtures_int8_emulated_512_la_LDFLAGS = $(FIXTURE_LDFLAGS) -lm

# The backend again, on the second oneDNN.
tests_other_mkldnn_la_SOURCES = $(MKLDNN_FILES)
tests_other_mkldnn_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) -I$(OTHER_ONEDNN)/include
tests_other_mkldnn_la_CFLAGS = $(plugins_mkldnn_la_CFLAGS)
tests_other_mkldnn_la_LDFLAGS = $(FIXTURE_LDFLAGS) -L$(OTHER_ONEDNN)/lib -R$(OTHER_ONEDNN)/lib
tests_other_mkldnn_la_LIBADD = $(plugins_mkldnn_la_LIBADD)
