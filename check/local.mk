# The conformance suite, for the command and for the tests.
noinst_LTLIBRARIES += check/libconform.la
check_libconform_la_SOURCES = \
	check/check.c check/check.h check/conv.c check/conv.h check/job.c check/job.h check/judge.c \
	check/judge.h check/others.c check/others.h check/problems.c check/problems.h \
	check/problems_reorder.c check/problems_tensors.c check/problems_unknown.c check/problems_windows.c check/random.c \
	check/random.h check/tensor.c check/tensor.h check/values.c check/values.h check/worker.c \
	check/worker.h
