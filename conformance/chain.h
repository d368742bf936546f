/* Fused operators, which are judged by the chains that their schemas list. */
#pragma once

#include "job.h"

enum { MOST_LINKS = 16 };

bool job_is_chain(const opd_context *context, const struct job *job);

/* Gets a link as a job with no output, and returns the tensor that is to stand for its result, or
 * NULL to end the walk. */
typedef struct tensor *link_visitor(void *arg, struct job *link);
/* Visits each link that is not left out, after those that it reads. Returns what stands for the
 * last one's result. */
struct tensor *chain_visit(opd_context *context, const struct job *job, link_visitor *visit,
                           void *arg);

/* Gives a link an input that the job lacks. It gets the job so far of the link that will read it,
 * and may return NULL. */
typedef struct tensor *input_maker(const void *arg, const struct job *link, const char *slot,
                                   const opd_slot *own);

/* Gives the job its inputs, link by link, until a link refuses them. It computes nothing. */
void chain_make_inputs(opd_context *context, struct job *job, input_maker *make, const void *arg);

/* Writes the true results: by the schema's reference, or else its chain, or else the `reference`
 * backend. If the kernel to be `judged` is the schema's reference, its chain comes first. */
opd_status job_expect(opd_context *context, const struct job *job, const opd_kernel_info *judged);
