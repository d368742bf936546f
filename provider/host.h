/* Calling the host, and serving one of its calls: errors, memory that lasts as long, and the log.
 */
#pragma once

#include "abi.h"

#include <opdock/builder.h>
#include <setjmp.h>

#define DECLARE(number, result, name, ...) result (*name)(__VA_ARGS__);
extern struct host_functions {
    HOST_FUNCTIONS(DECLARE)
    const struct host_services *services;
} ort;
#undef DECLARE

/* Fills in `ort`, or says why it cannot. */
host_status meet_host(const struct host_base *base);

/* The host's form of one of opdock's failures, with opd_last_error(). NULL for OPD_OK. */
host_status status_for_host(opd_status status);

/* ---- Jobs. A function that takes one may end it with a failure, and not return. ---- */

struct job {
    jmp_buf exit;
    host_status failure;
    struct possession *possessions;
};

/* Calls `work`, frees all that the job has, and returns its failure. */
host_status do_job(void (*work)(struct job *job, void *arg), void *arg);
/* Each ends the job unless the status is success. */
void must(struct job *job, host_status status);
#define must_be_ok(job, status) must((job), status_for_host(status))
_Noreturn void lack_memory(struct job *job);

/* Zeroed room for `count` things, and for one more to end a list. */
void *job_array(struct job *job, size_t count, size_t size);
#define NEW(job, type, count) ((type *)job_array((job), (count), sizeof(type)))
/* Calls `release(object)` when the job ends, or at once if that cannot be arranged. */
void job_own(struct job *job, void *object, void (*release)(void *object));

__attribute__((format(printf, 3, 4))) void say(const host_logger *logger, unsigned level,
                                               const char *format, ...);
