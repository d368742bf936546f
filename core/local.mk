# libopdock is the core, the runtime and the standard operators.
lib_LTLIBRARIES = core/libopdock.la
core_libopdock_la_SOURCES = \
	util/error.c $(OPS_FILES) $(RUNTIME_FILES) core/axes.c core/desc.c core/kernel_type.c \
	core/machine/lock.c core/op_type.c core/order.c core/registry.c core/select.c core/suggestion.c \
	core/value.c core/config/backends.c core/config/config.c core/config/encoding.c \
	core/config/ini.c core/config/loader.c core/config/place.c core/config/prefix.c \
	core/config/priority.c core/words.c core/machine/affinity.c core/machine/cgroup.c \
	core/machine/cpu.c core/machine/openmp.c
core_libopdock_la_CPPFLAGS = $(AM_CPPFLAGS) -DOPD_SYSCONFDIR='"$(sysconfdir)"' \
	-DOPD_SYSCONFDIR_FROM_LIBDIR='"$(SYSCONFDIR_FROM_LIBDIR)"' \
	-DOPD_PLUGINDIR='"$(pkglibdir)"' -DOPD_DEFAULT_BACKENDS='"$(DEFAULT_BACKENDS)"'
# nodelete: the pool's threads outlive a dlclose of the library.
core_libopdock_la_LDFLAGS = -version-info 0:0:0 -no-undefined -Wl,-z,nodelete
core_libopdock_la_LIBADD = util/libutil.la $(LTDL_LIBS) $(INIPARSER_LIBS) -lm

# These have configure's choices compiled in.
core/config/libopdock_la-config.lo core/config/libopdock_la-prefix.lo: Makefile

# The library looks for backends in a folder beside itself, in the build tree too.
all-local: core/libopdock.la
	$(AM_V_at)test -L core/.libs/opdock || $(LN_S) ../../plugins/.libs core/.libs/opdock

# Libtool leaves out the run path for folders such as /usr/local/lib, which ld.so knows by its cache.
install-exec-hook:
	-if test -z "$(DESTDIR)" && test "`id -u`" = 0; then PATH="$$PATH:/sbin" ldconfig; fi
