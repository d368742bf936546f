lib_LTLIBRARIES = core/libopdock.la
core_libopdock_la_SOURCES = \
	core/alloc.c core/alloc.h core/axes.c core/axes.h core/backend.c core/backend.h \
	core/cache.c core/cache.h core/config.c core/config.h core/context.c core/context.h \
	core/desc.c core/desc.h core/encoding.c core/encoding.h core/execute.c core/host.c \
	core/ini.c core/ini.h core/instance.c core/instance.h core/loader.c core/loader.h \
	core/machine.c core/machine.h core/op.c core/op.h core/place.c core/place.h \
	core/plan.c core/plan.h core/priority.c core/priority.h core/problem.c core/problem.h \
	core/registry.c core/registry.h core/select.c core/select.h core/state.c core/state.h \
	core/steps.c core/steps.h core/story.c core/story.h core/text.c core/text.h \
	core/signature.c core/signature.h core/tuning.c core/tuning.h core/tuning_file.c \
	core/tuning_file.h core/threads.c core/threads.h core/pool.c core/pool.h \
	core/cgroup.c core/cgroup.h \
	core/value.c core/value.h core/weights.c core/weights.h \
	core/ops/arithmetic.c core/ops/gather.c core/ops/lines.c core/ops/resize.c \
	core/ops/builtin.h core/ops/checks.c core/ops/conv.c core/ops/conv.h core/ops/conv_grad.c \
	core/ops/conv_int8.c core/ops/conv_lower.c core/ops/conv_shape.c core/ops/conv_split.c \
	core/ops/elementwise.c core/ops/fusion.c core/ops/lrn.c core/ops/matmul.c core/ops/pool.c \
	core/ops/reorder.c core/ops/saved_state.c core/ops/transpose.c core/ops/window.c core/ops/window.h
core_libopdock_la_CPPFLAGS = $(AM_CPPFLAGS) -DOPD_SYSCONFDIR='"$(sysconfdir)"' \
	-DOPD_PLUGINDIR='"$(pkglibdir)"' -DOPD_DEFAULT_BACKENDS='"$(DEFAULT_BACKENDS)"'
core_libopdock_la_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
# nodelete: the pool's threads outlive a dlclose of the library.
core_libopdock_la_LDFLAGS = -version-info 0:0:0 -no-undefined -Wl,-z,nodelete
core_libopdock_la_LIBADD = $(LTDL_LIBS) $(INIPARSER_LIBS) -lm

# These have configure's choices compiled in.
core/libopdock_la-config.lo core/libopdock_la-loader.lo: Makefile

# The library looks for backends in a folder beside itself, in the build tree too.
all-local: core/libopdock.la
	$(AM_V_at)test -L core/.libs/opdock || $(LN_S) ../../plugins/.libs core/.libs/opdock

# Libtool leaves out the run path for folders such as /usr/local/lib, which ld.so knows by its cache.
install-exec-hook:
	-if test -z "$(DESTDIR)" && test "`id -u`" = 0; then PATH="$$PATH:/sbin" ldconfig; fi
