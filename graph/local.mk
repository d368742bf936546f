if GRAPH
lib_LTLIBRARIES += graph/libopdock-graph.la
noinst_LTLIBRARIES += graph/libparts.la
pkginclude_HEADERS += include/opdock/builder.h include/opdock/graph.h
pkgconfig_DATA += opdock-graph.pc
endif

# The tests link the parts too, to read and write ONNX's messages.
graph_libparts_la_SOURCES = \
	graph/model/bind.c graph/model/build_index.c graph/model/build_math.c \
	graph/model/build_views.c graph/model/constants.c graph/model/fold/evaluate.c \
	graph/model/fold/fold.c graph/model/fold/ramps.c graph/model/fold/recipes.c \
	graph/model/fold/sizes.c graph/model/frozen.c graph/model/ir.c graph/model/model.c \
	graph/model/precision.c graph/model/shape.c graph/model/size.c graph/model/stored.c \
	graph/model/sketch.c graph/model/trial.c graph/network/arena.c graph/network/blueprint.c \
	graph/network/favorites.c graph/network/freeze.c graph/network/hoist.c \
	graph/network/network.c graph/network/plans.c graph/network/ports.c graph/network/run.c \
	graph/network/schedule.c graph/network/steps.c graph/network/workspace.c \
	graph/onnx/attrs.c graph/onnx/builder/builder.c graph/onnx/builder/finish.c \
	graph/onnx/builder/link.c graph/onnx/builder/nodes.c graph/onnx/builder/query.c \
	graph/onnx/builder/weights.c graph/onnx/domains.c graph/onnx/file/changes.c \
	graph/onnx/file/functions.c graph/onnx/file/graphs.c graph/onnx/file/load.c \
	graph/onnx/file/tensors.c \
	graph/onnx/file/wire.c graph/onnx/fixed.c graph/onnx/implied.c graph/onnx/import.c \
	graph/onnx/levels.c graph/onnx/loops.c graph/onnx/ops/control.c graph/onnx/ops/foreign.c \
	graph/onnx/ops/math/einsum.c graph/onnx/ops/math/elementwise.c graph/onnx/ops/math/logic.c \
	graph/onnx/ops/math/random.c graph/onnx/ops/math/reduce.c graph/onnx/ops/nn/attention.c \
	graph/onnx/ops/nn/linear.c graph/onnx/ops/nn/norm.c graph/onnx/ops/nn/recurrent.c \
	graph/onnx/ops/nn/recurrent_steps.c graph/onnx/ops/nn/resize.c graph/onnx/ops/nn/sample.c \
	graph/onnx/ops/nn/windows.c graph/onnx/ops/quantized/integer_products.c \
	graph/onnx/ops/quantized/microsoft.c graph/onnx/ops/quantized/quantize.c \
	graph/onnx/ops/tensor/index.c graph/onnx/ops/tensor/range.c graph/onnx/ops/tensor/search.c \
	graph/onnx/ops/tensor/shapes.c graph/onnx/ops/tensor/slices.c graph/onnx/program.c \
	graph/onnx/site.c graph/onnx/support.c graph/passes/affine.c graph/passes/attention.c \
	graph/passes/attention_inputs.c graph/passes/chains.c graph/passes/fuse.c \
	graph/passes/gates.c graph/passes/halves.c graph/passes/storage.c graph/passes/idioms.c graph/passes/int8_inputs.c \
	graph/passes/int8_outputs.c graph/passes/int8_remarks.c graph/passes/int8_tables.c \
	graph/passes/norms.c graph/passes/padding.c graph/passes/passes.c graph/passes/repeats.c \
	graph/passes/rotary.c graph/session/cache.c graph/session/control.c \
	graph/session/networks.c graph/session/outputs.c graph/session/rehearsal.c \
	graph/session/results.c graph/session/session.c graph/session/stages.c \
	graph/session/tensors.c graph/util/desc.c graph/util/files.c graph/util/key.c \
	graph/util/onnx_names.c graph/util/scope.c graph/util/snapshot.c \
	graph/passes/group_norm.c graph/passes/layouts.c graph/util/cut.c graph/util/cut.h \
	graph/network/bands.c graph/network/branches.c \
	graph/onnx/builder/phases.c \
	graph/onnx/builder/maps.c graph/onnx/builder/sequences.c graph/onnx/ops/tensor/sequences.c graph/session/sequences.c \
	graph/onnx/ops/nn/losses.c graph/onnx/ops/nn/places.c graph/onnx/ops/tensor/moves.c \
	graph/onnx/ops/math/signal.c \
	graph/onnx/ops/microsoft/attention.c graph/onnx/ops/microsoft/fused.c \
	graph/model/build_blocks.c graph/onnx/ops/quantized/blocks.c
nodist_graph_libparts_la_SOURCES = graph/onnx.pb-c.c graph/onnx.pb-c.h
GRAPH_CPPFLAGS = -I$(top_builddir)/graph $(PROTOBUF_C_CFLAGS)
graph_libparts_la_CPPFLAGS = $(AM_CPPFLAGS) $(GRAPH_CPPFLAGS)
graph_libparts_la_LIBADD = util/libutil.la $(PROTOBUF_C_LIBS) -lm
$(graph_libparts_la_OBJECTS): graph/onnx.pb-c.h

graph_libopdock_graph_la_SOURCES =
graph_libopdock_graph_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIBRARY_RPATH)
graph_libopdock_graph_la_LIBADD = graph/libparts.la core/libopdock.la

EXTRA_DIST += graph/onnx/file/newer_fields.sed
CLEANFILES += graph/onnx.proto graph/onnx.pb-c.c graph/onnx.pb-c.h
graph/onnx.pb-c.c: graph/onnx.pb-c.h
graph/onnx.pb-c.h: $(ONNX_PROTO) graph/onnx/file/newer_fields.sed
	$(AM_V_GEN)$(MKDIR_P) graph && \
	$(SED) -f $(srcdir)/graph/onnx/file/newer_fields.sed '$(ONNX_PROTO)' >graph/onnx.proto && \
	$(PROTOC_C) --c_out=graph -Igraph onnx.proto
