lib_LTLIBRARIES = core/libopdock.la
core_libopdock_la_SOURCES = \
	core/axes.c core/axes.h core/context.c core/desc.c core/desc.h core/kernel_type.c \
	core/kernel_type.h core/op_type.c core/op_type.h core/order.c core/order.h \
	core/registry.c core/registry.h core/select.c core/select.h \
	core/config/backends.c core/config/backends.h core/config/config.c core/config/config.h \
	core/config/host.c core/config/host.h core/config/ini.c core/config/ini.h \
	core/config/loader.c core/config/loader.h core/config/place.c core/config/place.h \
	core/config/prefix.c core/config/prefix.h core/config/priority.c core/config/priority.h \
	core/ops/arithmetic.c core/ops/builtin.c core/ops/builtin.h core/ops/checks.c \
	core/ops/checks.h core/ops/conv.c core/ops/conv.h core/ops/conv_grad.c \
	core/ops/int8.c core/ops/int8.h core/ops/bytes.c core/ops/conv_lower.c core/ops/conv_shape.c core/ops/conv_split.c \
	core/ops/elementwise.c core/ops/elementwise.h core/ops/families.h core/ops/fusion.c \
	core/ops/fusion.h core/ops/gather.c core/ops/lines.c core/ops/lrn.c core/ops/matmul.c \
	core/ops/pool.c core/ops/reorder.c core/ops/reorder.h core/ops/resize.c \
	core/ops/saved_state.c core/ops/saved_state.h core/ops/transpose.c core/ops/window.c \
	core/ops/window.h core/ops/find.c core/ops/logic.c core/ops/random.c \
	core/ops/recurrent.c core/ops/reduce.c core/ops/sample.c core/ops/batch_norm.c \
	core/plan/builder.c core/plan/builder.h core/plan/cache.c core/plan/cache.h \
	core/plan/convert.c core/plan/convert.h core/plan/execute.c core/plan/explain.c \
	core/plan/explain.h core/plan/finish.c core/plan/finish.h core/plan/infer.c \
	core/plan/infer.h core/plan/instance.c core/plan/instance.h core/plan/memory.c \
	core/plan/memory.h core/plan/op.c core/plan/op.h core/plan/op_run.c core/plan/parallel.c \
	core/plan/parallel.h core/plan/plan.c core/plan/plan.h core/plan/planner.c \
	core/plan/planner.h core/plan/pool.c core/plan/pool.h core/plan/problem.c \
	core/plan/problem.h core/plan/runtime.c core/plan/runtime.h core/plan/scratch.c \
	core/plan/scratch.h core/plan/signature.c core/plan/signature.h core/plan/state.c \
	core/plan/state.h core/plan/steps.c core/plan/steps.h core/plan/weights.c \
	core/plan/weights.h \
	core/tuning/file.c core/tuning/file.h core/tuning/winners.c core/tuning/winners.h \
	core/util/abi.h core/util/affinity.c core/util/affinity.h core/util/arena.c \
	core/util/arena.h core/util/cgroup.c core/util/cgroup.h core/util/cpu.c core/util/cpu.h \
	core/util/encoding.c core/util/encoding.h core/util/error.c core/util/error.h \
	core/util/fp_mode.h core/util/heap.c core/util/heap.h core/util/label.c core/util/label.h \
	core/util/list.c core/util/list.h core/util/lock.c core/util/lock.h \
	core/util/openmp.c core/util/openmp.h \
	core/util/suggestion.c core/util/suggestion.h core/util/value.c core/util/value.h \
	core/util/words.c core/util/words.h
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
