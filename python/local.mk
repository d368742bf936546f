# The Python package is python/opdock, with an installation in its folder `prefix`.

EXTRA_DIST += pyproject.toml python/build_hook.py $(NATIVE_FILES) python/opdock tests/python

EXTRA_LTLIBRARIES += python/team.la
CLEANFILES += python/team.la
python_team_la_SOURCES = python/team.c
python_team_la_LDFLAGS = $(MODULE_LDFLAGS) -rpath $(libdir)

# Nothing else needs Python, so configure does not look for it.
PYTHON = python3
NATIVE = python/_native.abi3.so
NATIVE_FILES = python/blocks.c python/blocks.h python/native.c
CLEANFILES += $(NATIVE)
$(NATIVE): $(NATIVE_FILES) $(pkginclude_HEADERS) graph/libopdock-graph.la
	$(AM_V_CC)$(MKDIR_P) python && $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -fPIC -shared -o $@ \
	    -isystem "`'$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path(\"include\"))'`" \
	    $(srcdir)/python/blocks.c $(srcdir)/python/native.c \
	    graph/.libs/libopdock-graph.so core/.libs/libopdock.so \
	    -Wl,-rpath,'$$ORIGIN/prefix/lib'

.PHONY: python-parts python-site
python-parts: all python/team.la $(NATIVE)

# For PYTHONPATH=python/site: the package as links to the sources and to this build.
LINKED = python/site/opdock
python-site: python-parts
	$(AM_V_GEN)rm -rf python/site && $(MKDIR_P) python/site && \
	cp -Rs $(abs_srcdir)/python/opdock python/site && rm -rf $(LINKED)/prefix && \
	cp --remove-destination $(NATIVE) $(LINKED) && \
	$(MKDIR_P) $(LINKED)/prefix/bin $(LINKED)/prefix/lib && cd $(LINKED)/prefix && \
	$(LN_S) $(abs_srcdir)/include . && $(LN_S) $(abs_builddir)/cli/opdock bin && \
	$(LN_S) $(abs_builddir)/core/.libs/libopdock.so.0 $(abs_builddir)/core/.libs/opdock \
	    $(abs_builddir)/graph/.libs/libopdock-graph.so.0 $(abs_builddir)/python/.libs/team.so \
	    $(abs_builddir)/provider/.libs/libopdock-ort.so lib
