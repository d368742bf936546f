# The conformance suite, for the command and for the tests.
noinst_LTLIBRARIES += conformance/libconformance.la
conformance_libconformance_la_SOURCES = \
	conformance/allowance.c conformance/bounds.c conformance/bounds_functions.c \
	conformance/bounds_sum.c conformance/chain.c conformance/check.c conformance/contract.c \
	conformance/conv.c conformance/hard_job.c conformance/hard_values.c conformance/job.c \
	conformance/judge.c conformance/others.c conformance/problems.c \
	conformance/problems_general.c conformance/problems_int8.c conformance/problems_reorder.c \
	conformance/problems_tensors.c conformance/problems_unknown.c conformance/problems_windows.c \
	conformance/random.c conformance/tensor.c conformance/values.c conformance/worker.c
