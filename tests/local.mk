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
	core/machine/affinity.c core/machine/cgroup.c \
	tests/host_process.c tests/install.c tests/layers.c \
	tests/core/affinity.c tests/core/cgroup.c tests/core/config.c tests/core/cpu.c \
	tests/core/loader.c tests/core/precision.c tests/core/select.c tests/ops/conv.c \
	tests/ops/conv_grad.c tests/ops/refusals.c tests/ops/schemas.c tests/runtime/cache.c tests/runtime/misuse.c \
	tests/runtime/place.c tests/runtime/plan.c tests/runtime/reshape.c tests/runtime/starvation.c \
	tests/runtime/stored.c tests/runtime/threads.c tests/support/asserts.c tests/support/chain.c \
	tests/support/context.c tests/support/net.c tests/support/onnx.c tests/support/opencl.c \
	tests/support/random_graph.c tests/support/shell.c
tests_suite_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE='"$(abs_srcdir)"' -DBUILD='"$(abs_builddir)"' \
	-DFIXTURES='"$(abs_builddir)/tests/fixtures/.libs"' -DDEFAULT_BACKENDS='"$(DEFAULT_BACKENDS)"' \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	-DDOCDIR='"$(docdir)"' -DDATADIR='"$(datadir)"' -DCOMPILER='"$(CC) $(CFLAGS)"'
tests_suite_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) $(CRITERION_CFLAGS) $(OPENCL_CFLAGS) \
	$(IMAGE_CFLAGS)
$(tests_suite_OBJECTS): config.status
tests_suite_LDFLAGS = -no-install -export-dynamic
tests_suite_LDADD = util/libutil.la conformance/libconformance.la graph/libopdock-graph.la core/libopdock.la $(CRITERION_LIBS) $(IMAGE_LIBS) -lm

tests_soak_SOURCES = tests/soak.c
tests_soak_LDFLAGS = -no-install
tests_soak_LDADD = graph/libopdock-graph.la core/libopdock.la
EXTRA_DIST += tests/cmake tests/fuzz tests/instruction-sets tests/provider

tests_onnx_cases_SOURCES = tests/onnx_cases.c
tests_onnx_cases_CPPFLAGS = $(AM_CPPFLAGS) $(GRAPH_CPPFLAGS)
tests_onnx_cases_LDFLAGS = -no-install
tests_onnx_cases_LDADD = graph/libparts.la conformance/libconformance.la core/libopdock.la
$(tests_onnx_cases_OBJECTS): graph/onnx.pb-c.h

clean-local:
	rm -rf tests/pocl-cache

# Plugins for the tests. Automake builds NAME.la from NAME.c, unless it has a list of sources.
FIXTURE_LDFLAGS = $(MODULE_LDFLAGS) -rpath $(abs_builddir)/tests/fixtures -lm
FIXTURES = tests/fixtures/blend.la tests/fixtures/cpu_report.la tests/fixtures/future.la \
	tests/fixtures/gadget.la tests/fixtures/minimal.la tests/fixtures/moody.la \
	tests/fixtures/halves.la tests/fixtures/sizing.la tests/fixtures/smear.la \
	tests/fixtures/namesake.la tests/fixtures/optional.la tests/fixtures/resized.la \
	tests/fixtures/thread_report.la
tests_fixtures_blend_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_cpu_report_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_future_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_gadget_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_minimal_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_sizing_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_smear_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_halves_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_moody_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_namesake_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_optional_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_resized_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_thread_report_la_LDFLAGS = $(FIXTURE_LDFLAGS)

FIXTURES += tests/fixtures/author.la tests/fixtures/standard_again.la
tests_fixtures_author_la_LDFLAGS = $(FIXTURE_LDFLAGS)
# The standard operators as a stranger's plugin, which can link only what libopdock exports.
tests_fixtures_standard_again_la_SOURCES = tests/fixtures/standard_again.c $(OPS_FILES)
tests_fixtures_standard_again_la_CFLAGS = $(AM_CFLAGS)
tests_fixtures_standard_again_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_standard_again_la_LIBADD = core/libopdock.la

include tests/cli/local.mk
include tests/graph/local.mk
include tests/plugins/local.mk
