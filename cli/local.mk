bin_PROGRAMS = cli/opdock
cli_opdock_SOURCES = \
	cli/args.c cli/check.c cli/json.c cli/list.c cli/main.c cli/report.c cli/timing.c cli/tuner.c \
	cli/op/bench.c cli/op/explain.c cli/op/loaded_op.c cli/op/quantization.c cli/op/run.c \
	cli/op/tune.c cli/tensors/npy_header.c cli/tensors/npy_read.c cli/tensors/npy_write.c \
	cli/tensors/output_file.c cli/tensors/results.c cli/tensors/tensor.c cli/tensors/transfer.c
cli_opdock_CPPFLAGS = $(AM_CPPFLAGS) $(IMAGE_CFLAGS)
cli_opdock_LDFLAGS = $(PROGRAM_RPATH)
cli_opdock_LDADD = conformance/libconformance.la core/libopdock.la $(JANSSON_LIBS) -lm

dist_man_MANS = man/opdock.1 man/opdock.ini.5
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = cli/completion/opdock

if GRAPH
cli_opdock_SOURCES += \
	cli/model/bench.c cli/model/classes.c cli/model/compare.c cli/model/decode.c \
	cli/model/image.c cli/model/loaded_model.c cli/model/nodes.c cli/model/run.c \
	cli/model/session_run.c cli/model/tune.c
cli_opdock_LDADD += graph/libopdock-graph.la $(IMAGE_LIBS)
else
cli_opdock_CPPFLAGS += -DWITHOUT_GRAPH
endif
if !IMAGES
cli_opdock_CPPFLAGS += -DWITHOUT_IMAGES
endif
