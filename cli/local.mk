bin_PROGRAMS = cli/opdock
cli_opdock_SOURCES = \
	cli/args.c cli/bench.c cli/check.c cli/explain.c cli/json.c cli/list.c cli/loaded_op.c \
	cli/main.c cli/npy_header.c cli/npy_read.c cli/npy_write.c cli/output_file.c \
	cli/quantization.c cli/report.c cli/results.c cli/run.c cli/tensor.c cli/timing.c \
	cli/transfer.c cli/tune.c cli/tuner.c
cli_opdock_CPPFLAGS = $(AM_CPPFLAGS) $(IMAGE_CFLAGS)
cli_opdock_LDFLAGS = $(PROGRAM_RPATH)
cli_opdock_LDADD = conformance/libconformance.la core/libopdock.la -lm

dist_man_MANS = man/opdock.1 man/opdock.ini.5
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = cli/completion/opdock

if GRAPH
cli_opdock_SOURCES += \
	cli/model/bench.c cli/model/classes.c cli/model/compare.c cli/model/decode.c cli/model/exif.c \
	cli/model/image.c cli/model/loaded_model.c cli/model/nodes.c cli/model/run.c \
	cli/model/session_run.c cli/model/tune.c
cli_opdock_LDADD += graph/libopdock-graph.la $(IMAGE_LIBS)
else
cli_opdock_CPPFLAGS += -DWITHOUT_GRAPH
endif
if !IMAGES
cli_opdock_CPPFLAGS += -DWITHOUT_IMAGES
endif
