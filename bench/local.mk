# `make bench` builds these and runs bench/run.py, with BENCH_FLAGS as its arguments.
HARNESS = bench/layers/harness.c
BENCHES = bench/cores bench/huge bench/layer_costs bench/layer_device \
	bench/layer_opdock bench/peak bench/runtime
EXTRA_PROGRAMS += $(BENCHES)
CLEANFILES += $(BENCHES)
EXTRA_DIST += bench/bf16.py bench/costs.py bench/models.py bench/networks.py bench/peer.py \
	bench/binding.py bench/guards.py bench/programs.py bench/quantized.py bench/training.py \
	bench/trained_networks.py \
	bench/run.py bench/scale.py bench/sizes.py bench/layers.csv bench/more_layers.csv

bench_layer_opdock_SOURCES = $(HARNESS) bench/layers/op.c bench/layers/opdock.c
bench_layer_opdock_LDADD = core/libopdock.la -lm
bench_layer_opdock_LDFLAGS = -no-install

bench_layer_device_SOURCES = $(HARNESS) bench/layers/device.c bench/layers/op.c
bench_layer_device_LDADD = core/libopdock.la -lm
bench_layer_device_LDFLAGS = -no-install

if GEMM_CPU
BENCHES += bench/layer_im2col
endif
bench_layer_im2col_SOURCES = $(HARNESS) bench/layers/im2col.c
bench_layer_im2col_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS) $(OPENMP_CFLAGS) $(OPENBLAS_CFLAGS)
bench_layer_im2col_LDADD = $(OPENBLAS_LIBS) -lm

if ONEDNN
BENCHES += bench/layer_onednn
endif
bench_layer_onednn_SOURCES = $(HARNESS) bench/layers/onednn.c
bench_layer_onednn_CPPFLAGS = $(AM_CPPFLAGS) $(ONEDNN_CPPFLAGS)
bench_layer_onednn_LDFLAGS = $(ONEDNN_LDFLAGS)
bench_layer_onednn_LDADD = -ldnnl -lm

if HAVE_OTHER_ONEDNN
BENCHES += bench/layer_other_onednn
endif
bench_layer_other_onednn_SOURCES = $(HARNESS) bench/layers/onednn.c
bench_layer_other_onednn_CPPFLAGS = $(AM_CPPFLAGS) -I$(OTHER_ONEDNN)/include
bench_layer_other_onednn_LDFLAGS = -L$(OTHER_ONEDNN)/lib -R$(OTHER_ONEDNN)/lib
bench_layer_other_onednn_LDADD = -ldnnl -lm

bench_cores_SOURCES = bench/cores.c
bench_cores_LDADD = graph/libopdock-graph.la core/libopdock.la -lm
bench_cores_LDFLAGS = -no-install

bench_layer_costs_SOURCES = bench/layers/costs.c bench/layers/op.c
bench_layer_costs_LDADD = core/libopdock.la -lm
bench_layer_costs_LDFLAGS = -no-install

bench_huge_SOURCES = bench/huge.c
bench_huge_LDADD = core/libopdock.la
bench_huge_LDFLAGS = -no-install

bench_peak_SOURCES = bench/peak.c
bench_peak_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) -ffp-contract=fast

bench_runtime_SOURCES = bench/runtime.c
bench_runtime_LDADD = core/libopdock.la
bench_runtime_LDFLAGS = -no-install

EXTRA_LTLIBRARIES = bench/idle.la
CLEANFILES += bench/idle.la
bench_idle_la_SOURCES = bench/idle.c
bench_idle_la_LDFLAGS = $(MODULE_LDFLAGS) -rpath $(abs_builddir)/bench

.PHONY: bench bench-programs
bench-programs: all $(BENCHES) bench/idle.la
bench: bench-programs
	python3 $(srcdir)/bench/run.py --programs bench $(BENCH_FLAGS)
