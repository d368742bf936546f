RUNTIME_FILES = \
	runtime/context.c runtime/execute/execute.c runtime/execute/memory.c \
	runtime/execute/parallel.c runtime/execute/pool.c runtime/execute/scratch.c \
	runtime/execute/state.c runtime/host.c runtime/op/cache.c runtime/op/infer.c \
	runtime/op/op.c runtime/op/op_plan.c runtime/op/op_run.c runtime/plan/builder.c \
	runtime/plan/convert.c runtime/plan/describe/explain.c runtime/plan/finish.c \
	runtime/plan/instance.c runtime/plan/lowering.c runtime/plan/packing.c runtime/plan/plan.c \
	runtime/plan/planner.c runtime/plan/pose.c runtime/plan/problem.c runtime/plan/schema.c \
	runtime/plan/describe/rows.c runtime/op/band.c \
	runtime/plan/steps.c runtime/runtime.c runtime/tuning/file.c runtime/tuning/signature.c \
	runtime/tuning/winners.c runtime/weights.c
