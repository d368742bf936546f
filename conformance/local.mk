# The conformance suite, for the command and for the tests.
noinst_LTLIBRARIES += conformance/libconformance.la
conformance_libconformance_la_SOURCES = \
	conformance/chain.c conformance/check.c conformance/job.c conformance/judge.c \
	conformance/names.c conformance/random.c conformance/spec.c conformance/tensor.c \
	conformance/trial.c conformance/values.c conformance/worker.c \
	conformance/contract/bounds.c conformance/contract/bounds_attention.c \
	conformance/contract/bounds_functions.c conformance/contract/bounds_sum.c \
	conformance/contract/contract.c conformance/contract/hard_job.c \
	conformance/contract/hard_values.c conformance/problems/conv.c conformance/problems/examples.c \
	conformance/problems/general.c conformance/problems/int8.c conformance/problems/others.c \
	conformance/problems/problems.c conformance/problems/reorder.c conformance/problems/tensors.c \
	conformance/problems/attention.c conformance/problems/unknown.c conformance/problems/windows.c
