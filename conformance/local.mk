# The conformance suite, for the command and for the tests.
noinst_LTLIBRARIES += conformance/libconformance.la
conformance_libconformance_la_SOURCES = \
	conformance/allowance.c conformance/allowance.h \
	conformance/bounds.c conformance/bounds.h conformance/bounds_functions.c \
	conformance/bounds_steps.h conformance/bounds_sum.c \
	conformance/contract.c conformance/contract.h \
	conformance/hard_job.c conformance/hard_job.h \
	conformance/hard_values.c conformance/hard_values.h \
	conformance/chain.c conformance/chain.h \
	conformance/check.c conformance/check.h conformance/conv.c conformance/conv.h \
	conformance/job.c conformance/job.h conformance/judge.c conformance/judge.h \
	conformance/others.c conformance/others.h conformance/problems.c conformance/problems.h \
	conformance/problems_general.c conformance/problems_int8.c \
	conformance/problems_reorder.c conformance/problems_tensors.c \
	conformance/problems_unknown.c conformance/problems_windows.c conformance/random.c \
	conformance/random.h conformance/report.h conformance/tensor.c conformance/tensor.h \
	conformance/values.c conformance/values.h conformance/worker.c conformance/worker.h
