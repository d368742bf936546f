# Both libraries have their own hidden copy. error.c is not in it: a process has one last error.
noinst_LTLIBRARIES += util/libutil.la
util_libutil_la_SOURCES = util/arena.c util/heap.c util/label.c util/list.c util/lru.c
