if GRAPH
lib_LTLIBRARIES += graph/libopdock-graph.la
noinst_LTLIBRARIES += graph/libparts.la
pkginclude_HEADERS += include/opdock/graph.h
pkgconfig_DATA += opdock-graph.pc
endif

# The tests link the parts too, to read and write ONNX's messages.
graph_libparts_la_SOURCES = \
	graph/arena.c graph/bind.c graph/build.h graph/build_math.c graph/build_views.c \
	graph/constants.c graph/constants.h graph/files.c graph/files.h graph/fold.c graph/ir.c graph/ir.h graph/model.c \
	graph/model.h graph/network.c graph/network.h graph/run.c graph/schedule.c graph/scope.c \
	graph/scope.h graph/shape.c graph/shape.h graph/steps.c graph/steps.h \
	graph/onnx/domains.c graph/onnx/elementwise.c graph/onnx/foreign.c \
	graph/onnx/functions.c graph/onnx/import.c \
	graph/onnx/importer.h graph/onnx/linear.c graph/onnx/link.c graph/onnx/load.c \
	graph/onnx/norm.c graph/onnx/quantize.c graph/onnx/resize.c graph/onnx/shapes.c \
	graph/onnx/site.c graph/onnx/slices.c graph/onnx/source.h graph/onnx/support.c \
	graph/onnx/tensors.c graph/onnx/windows.c graph/onnx/wire.c \
	graph/passes/affine.c graph/passes/fuse.c graph/passes/idioms.c graph/passes/padding.c \
	graph/passes/gates.c graph/passes/passes.c graph/passes/passes.h
nodist_graph_libparts_la_SOURCES = graph/onnx.pb-c.c graph/onnx.pb-c.h
GRAPH_CPPFLAGS = -I$(top_builddir)/graph $(PROTOBUF_C_CFLAGS)
graph_libparts_la_CPPFLAGS = $(AM_CPPFLAGS) $(GRAPH_CPPFLAGS)
graph_libparts_la_LIBADD = $(PROTOBUF_C_LIBS) -lm
$(graph_libparts_la_OBJECTS): graph/onnx.pb-c.h

graph_libopdock_graph_la_SOURCES =
graph_libopdock_graph_la_LDFLAGS = -version-info 0:0:0 -no-undefined
graph_libopdock_graph_la_LIBADD = graph/libparts.la core/libopdock.la

EXTRA_DIST += graph/onnx/newer_fields.sed
CLEANFILES += graph/onnx.proto graph/onnx.pb-c.c graph/onnx.pb-c.h
graph/onnx.pb-c.c: graph/onnx.pb-c.h
graph/onnx.pb-c.h: $(ONNX_PROTO) graph/onnx/newer_fields.sed
	$(AM_V_GEN)$(MKDIR_P) graph && \
	$(SED) -f $(srcdir)/graph/onnx/newer_fields.sed '$(ONNX_PROTO)' >graph/onnx.proto && \
	$(PROTOC_C) --c_out=graph -Igraph onnx.proto
