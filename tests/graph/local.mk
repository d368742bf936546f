tests_suite_SOURCES += \
	tests/graph/chains.c tests/graph/domains.c tests/graph/loading.c tests/graph/networks.c \
	tests/graph/operators.c tests/graph/passes.c tests/graph/quantized.c tests/graph/random.c \
	tests/graph/sessions.c tests/graph/groups.c \
	tests/graph/sequences.c tests/graph/sizes.c tests/graph/values.c
tests_suite_SOURCES += tests/graph/builder.c tests/graph/decoders.c tests/graph/storage.c
tests_suite_SOURCES += tests/graph/layouts.c graph/util/cut.c graph/util/scope.c

FIXTURES += tests/fixtures/gated.la
tests_fixtures_gated_la_SOURCES = examples/fusion/gated.c
tests_fixtures_gated_la_LDFLAGS = $(FIXTURE_LDFLAGS)
