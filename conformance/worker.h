/* The child's side of a check. */
#pragma once

#include "job.h"
#include "report.h"

#include <stdatomic.h>

/* ---- How a parent watches its child ---- */

enum phase { LOADING, POSING, INFERRING, PLANNING, EXPECTING, EXECUTING, STOPPING, FINISHED };

struct progress {
    atomic_long ticks; /* It goes up before each step that should not take long. */
    enum phase phase;
    char touched[256]; /* What a crash was near, if that is known. */
};

static inline void enter_phase(struct progress *progress, enum phase phase)
{
    progress->phase = phase;
    progress->ticks++;
}

/* ---- worker.c: the child's process ---- */

enum { LIST_KERNELS = -1 };

/* Loads the backend. Then it lists the kernels in the report, or checks the one of that number. */
void work(const struct check_request *request, int kernel, struct check_report *shared_report,
          struct progress *shared_progress);

/* ---- trial.c: the problems that one kernel is offered, within a budget ---- */

/* A kernel, or the lowering of a plugin's operator, for which `kernel` is made up. */
struct subject {
    const opd_op_info *op;
    const opd_kernel_info *kernel;
    bool is_lowering;
};

struct trial {
    const struct check_request *request;
    opd_context *context;
    struct check_report *report;
    struct progress *progress;
    struct subject subjects[CHECK_MOST_KERNELS]; /* In the order of the report's results. */
    struct given_problem given;                  /* If the request poses one. */
    const struct job *running;                   /* For naming the slot that a crash was near. */
};

/* Fills in that subject's result. */
void try_subject(struct trial *own, int number);
