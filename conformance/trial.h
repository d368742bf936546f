/* One kernel's part of a check: the problems that it is offered, within a budget. */
#ifndef CONFORMANCE_TRIAL_H
#define CONFORMANCE_TRIAL_H

#include "job.h"
#include "report.h"

#define COPY(to, ...) snprintf((to), sizeof(to), __VA_ARGS__)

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

#endif
