bin_PROGRAMS = cli/opdock
cli_opdock_SOURCES = \
	cli/args.c cli/args.h cli/bench.c cli/cli.h cli/explain.c cli/job.c cli/job.h cli/json.c \
	cli/json.h cli/list.c cli/main.c cli/npy.h cli/npy_header.c cli/npy_read.c cli/npy_write.c \
	cli/output_file.c cli/output_file.h cli/quantization.c cli/quantization.h cli/report.c \
	cli/report.h cli/run.c cli/tensor.c cli/tensor.h cli/timing.c cli/timing.h cli/transfer.c \
	cli/transfer.h cli/tune.c cli/tuner.c cli/tuner.h
cli_opdock_LDADD = core/libopdock.la -lm
