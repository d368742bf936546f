tests_suite_SOURCES += \
	tests/cli/check.c tests/cli/commands.c tests/cli/files.c tests/cli/limits.c \
	tests/cli/models.c tests/cli/npy.c tests/cli/pictures.c tests/cli/precision.c \
	tests/cli/tune.c

FIXTURES += tests/fixtures/broken.la tests/fixtures/gated_wrongly.la tests/fixtures/novel.la \
	tests/fixtures/novel_guest.la tests/fixtures/sloppy.la
tests_fixtures_broken_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_gated_wrongly_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_novel_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_novel_guest_la_LDFLAGS = $(FIXTURE_LDFLAGS)
tests_fixtures_sloppy_la_LDFLAGS = $(FIXTURE_LDFLAGS)
