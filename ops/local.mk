OPS_FILES = \
	ops/common/activation.c ops/common/checks.c ops/common/fusion.c ops/common/int8.c \
	ops/common/steps.c ops/common/window.c ops/conv/conv.c ops/conv/grad.c ops/conv/lower.c \
	ops/conv/shape.c ops/conv/split.c ops/conv/deform.c ops/layers/attention.c \
	ops/layers/batch_norm.c ops/layers/lines.c \
	ops/layers/lrn.c ops/layers/matmul.c ops/layers/pool.c ops/layers/recurrent.c \
	ops/layers/saved_state.c ops/standard.c ops/tensor/arithmetic.c ops/tensor/bytes.c \
	ops/tensor/elementwise.c ops/tensor/find.c ops/tensor/gather.c ops/tensor/logic.c \
	ops/tensor/random.c ops/tensor/reduce.c ops/tensor/reorder.c ops/tensor/resize.c \
	ops/tensor/sample.c ops/tensor/transpose.c \
	ops/tensor/stft.c \
	ops/layers/block_matmul.c \
	ops/tensor/bits.c
