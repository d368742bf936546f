lib_LTLIBRARIES = core/libopdock.la
core_libopdock_la_SOURCES = \
	core/axes.c core/context.c core/desc.c core/kernel_type.c core/op_type.c core/order.c \
	core/registry.c core/select.c core/config/backends.c core/config/config.c core/config/host.c \
	core/config/ini.c core/config/loader.c core/config/place.c core/config/prefix.c \
	core/config/priority.c core/ops/arithmetic.c core/ops/batch_norm.c core/ops/builtin.c \
	core/ops/bytes.c core/ops/checks.c core/ops/conv.c core/ops/conv_grad.c core/ops/conv_lower.c \
	core/ops/conv_shape.c core/ops/conv_split.c core/ops/elementwise.c core/ops/find.c \
	core/ops/fusion.c core/ops/gather.c core/ops/int8.c core/ops/lines.c core/ops/logic.c \
	core/ops/lrn.c core/ops/matmul.c core/ops/pool.c core/ops/random.c core/ops/recurrent.c \
	core/ops/reduce.c core/ops/reorder.c core/ops/resize.c core/ops/sample.c \
	core/ops/saved_state.c core/ops/transpose.c core/ops/window.c core/plan/builder.c \
	core/plan/cache.c core/plan/convert.c core/plan/execute.c core/plan/explain.c \
	core/plan/finish.c core/plan/infer.c core/plan/instance.c core/plan/memory.c core/plan/op.c \
	core/plan/op_run.c core/plan/parallel.c core/plan/plan.c core/plan/planner.c core/plan/pool.c \
	core/plan/problem.c core/plan/runtime.c core/plan/scratch.c core/plan/signature.c \
	core/plan/state.c core/plan/steps.c core/plan/weights.c core/tuning/file.c \
	core/tuning/winners.c core/util/affinity.c core/util/arena.c core/util/cgroup.c \
	core/util/cpu.c core/util/encoding.c core/util/error.c core/util/heap.c core/util/label.c \
	core/util/list.c core/util/lock.c core/util/openmp.c core/util/suggestion.c core/util/value.c \
	core/util/words.c
core_libopdock_la_CPPFLAGS = $(AM_CPPFLAGS) -DOPD_SYSCONFDIR='"$(sysconfdir)"' \
	-DOPD_SYSCONFDIR_FROM_LIBDIR='"$(SYSCONFDIR_FROM_LIBDIR)"' \
	-DOPD_PLUGINDIR='"$(pkglibdir)"' -DOPD_DEFAULT_BACKENDS='"$(DEFAULT_BACKENDS)"'
# nodelete: the pool's threads outlive a dlclose of the library.
core_libopdock_la_LDFLAGS = -version-info 0:0:0 -no-undefined -Wl,-z,nodelete
core_libopdock_la_LIBADD = $(LTDL_LIBS) $(INIPARSER_LIBS) -lm

# These have configure's choices compiled in.
core/config/libopdock_la-config.lo core/config/libopdock_la-prefix.lo: Makefile

# The library looks for backends in a folder beside itself, in the build tree too.
all-local: core/libopdock.la
	$(AM_V_at)test -L core/.libs/opdock || $(LN_S) ../../plugins/.libs core/.libs/opdock

# Libtool leaves out the run path for folders such as /usr/local/lib, which ld.so knows by its cache.
install-exec-hook:
	-if test -z "$(DESTDIR)" && test "`id -u`" = 0; then PATH="$$PATH:/sbin" ldconfig; fi
