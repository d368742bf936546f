/* Compact tensors as lines: [outer][length][inner] in memory. */
#pragma once

#include "../kernels.h"
#include "../micro.h"

struct line_job {
    enum line_work work;
    int64_t outer, length, inner;
    float epsilon;
    const float *factors, *offsets;
    int64_t block; /* The most lines in one task. */
};

/* A task's lines lie end to end if `inner` is 1, and otherwise side by side in one outer slice. */
struct line_task {
    int64_t slice;
    struct range lines;
};

static inline int64_t line_tasks(const struct line_job *job)
{
    return job->inner > 1 ? job->outer * ceil_div(job->inner, job->block)
                          : ceil_div(job->outer, job->block);
}

static inline struct line_task line_task(const struct line_job *job, int64_t task)
{
    const struct range lines =
        take_block(&task, job->inner > 1 ? job->inner : job->outer, job->block);
    return (struct line_task){task, lines};
}

/* Where a line of a slice starts, in a tensor whose lines have `length` elements. */
static inline int64_t line_start(const struct line_job *job, int64_t slice, int64_t line,
                                 int64_t length)
{
    return job->inner > 1 ? slice * length * job->inner + line : line * length;
}

/* For `query`: one compact layout for the first input and all the outputs. */
void lines_settle_layouts(opd_setup *setup, const opd_line_params *p);
/* A `query` that does only that, for an operator whose parameters are an opd_line_params. */
opd_status lines_query(opd_setup *setup);
/* Where the lines lie in those layouts. The result has no work or block yet. */
struct line_job lines_in_memory(const opd_setup *setup, const opd_line_params *p);
/* For `prepare`: tells the core how many tasks lines_run will have. */
void lines_declare(opd_setup *setup, struct line_job job);
/* Does the job's work in f32, from the call's first input to its first output. */
opd_status lines_run(const opd_call *call, struct line_job job);
