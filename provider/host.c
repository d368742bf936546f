#include "host.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef void any_function(void);

struct host_functions ort;

host_status meet_host(const struct host_base *base)
{
    /* Asking for a version that it lacks would have the host print a message of its own. */
    const char *release = base->GetVersionString();
    char *dot = NULL;
    const long major = strtol(release, &dot, 10), minor = strtol(dot + (*dot == '.'), NULL, 10);
    any_function *const *table =
        major > 1 || minor >= HOST_VERSION ? base->GetApi(HOST_VERSION) : NULL;
    if (!table) {
        char message[128];
        snprintf(message, sizeof message, "opdock needs ONNX Runtime 1.%d or later, and this is %s",
                 HOST_VERSION, release);
        table = base->GetApi(1);
        return ((__typeof__(ort.CreateStatus))table[0])(HOST_FAILURE, message);
    }
    if (ort.services) /* Sessions may be running on an earlier registration. */
        return NULL;
#define FETCH(number, result, name, ...) ort.name = (__typeof__(ort.name))table[number];
    HOST_FUNCTIONS(FETCH)
    ort.services = (const struct host_services *)ort.GetEpApi();
    return NULL;
}

/* When a provider fails, ONNX Runtime's Python session goes on without it. That suits what is past
 * one of opdock's limits, and nothing that would fail there too. */
host_status status_for_host(opd_status status)
{
    if (status == OPD_OK)
        return NULL;
    char message[4096];
    snprintf(message, sizeof message, "opdock: %s", opd_last_error());
    return ort.CreateStatus(status == OPD_DECLINED           ? HOST_PROVIDER_FAILURE
                            : status == OPD_INVALID_ARGUMENT ? HOST_INVALID_ARGUMENT
                                                             : HOST_FAILURE,
                            message);
}

struct possession {
    struct possession *next;
    void *object;
    void (*release)(void *object);
};

static void work_until_exit(struct job *job, void (*work)(struct job *job, void *arg), void *arg)
{
    if (!setjmp(job->exit))
        work(job, arg);
}

host_status do_job(void (*work)(struct job *job, void *arg), void *arg)
{
    struct job job = {.failure = NULL};
    work_until_exit(&job, work, arg);
    for (struct possession *p = job.possessions, *next = NULL; p; p = next) {
        next = p->next;
        p->release(p->object);
        free(p);
    }
    return job.failure;
}

static _Noreturn void end_job(struct job *job, host_status failure)
{
    job->failure = failure;
    longjmp(job->exit, 1);
}

void must(struct job *job, host_status status)
{
    if (status)
        end_job(job, status);
}

void lack_memory(struct job *job)
{
    end_job(job, ort.CreateStatus(HOST_FAILURE, "opdock: out of memory"));
}

void job_own(struct job *job, void *object, void (*release)(void *object))
{
    struct possession *added = malloc(sizeof *added);
    if (!added) {
        release(object);
        lack_memory(job);
    }
    *added = (struct possession){job->possessions, object, release};
    job->possessions = added;
}

void *job_array(struct job *job, size_t count, size_t size)
{
    void *array = calloc(count + 1, size);
    if (!array)
        lack_memory(job);
    job_own(job, array, free);
    return array;
}

void say(const host_logger *logger, unsigned level, const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    ort.ReleaseStatus(ort.Logger_LogMessage(logger, level, message, "opdock", 0, ""));
}
