# The execution provider for ONNX Runtime. It lies beside the libraries, and is opened by its path.
if GRAPH
lib_LTLIBRARIES += provider/libopdock-ort.la
endif
provider_libopdock_ort_la_SOURCES = \
	provider/claim.c provider/compile.c provider/factory.c provider/graph.c provider/host.c \
	provider/judge.c provider/part.c
provider_libopdock_ort_la_LDFLAGS = $(MODULE_LDFLAGS) $(LIBRARY_RPATH)
provider_libopdock_ort_la_LIBADD = graph/libopdock-graph.la core/libopdock.la
