/* The parent's side of a check: it starts a child, and another after each one that dies. */
#include "check.h"

#include "worker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct watch {
    const struct check_request *request;
    struct progress *progress;
    void (*done)(const struct check_result *result);
    int reported;
};

/* What a plugin prints must not get into the report. */
static _Noreturn void be_child(const struct watch *w)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(STDERR_FILENO, STDOUT_FILENO);
    work(w->request, w->progress);
    fflush(stdout);
    _exit(0);
}

static void report_finished(struct watch *w)
{
    while (w->reported < w->progress->current && w->reported < CHECK_MOST_KERNELS)
        w->done(&w->progress->report.results[w->reported++]);
}

/* False if it had to be killed. */
static bool wait_for(struct watch *w, pid_t child, int *status)
{
    enum { POLL_MS = 5 };
    for (long ticks = -1, still_ms = 0; waitpid(child, status, WNOHANG) == 0;
         usleep(1000 * POLL_MS)) {
        still_ms = ticks == w->progress->ticks ? still_ms + POLL_MS : 0;
        ticks = w->progress->ticks;
        report_finished(w);
        if (still_ms > 1000L * w->request->timeout_seconds) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
    }
    return true;
}

static void describe_end(const struct watch *w, bool hung, int status, char *text, size_t room)
{
    if (hung)
        snprintf(text, room, "it hangs: one step took over %d s", w->request->timeout_seconds);
    else if (*w->progress->touched)
        snprintf(text, room, "it reads or writes outside %s, and crashes", w->progress->touched);
    else if (WIFSIGNALED(status))
        snprintf(text, room, "it crashes: %s", strsignal(WTERMSIG(status)));
    else
        snprintf(text, room, "it ends the process, with status %d", WEXITSTATUS(status));
}

/* Whether another child has anything left to do. */
static bool record_end(struct watch *w, bool hung, int status)
{
    struct progress *progress = w->progress;
    struct check_report *report = &progress->report;
    char how[512];
    describe_end(w, hung, status, how, sizeof how);
    if (progress->finished)
        return false;
    if (!progress->loaded || progress->current >= report->count) {
        snprintf(report->fault, sizeof report->fault, "while it %s, %s",
                 progress->loaded ? "stops" : "loads", how);
        return false;
    }
    struct check_result *result = &report->results[progress->current++];
    snprintf(result->fault, sizeof result->fault, "%s, in %s", how,
             progress->phase == INFERRING  ? "its operator's infer, or query or prepare"
             : progress->phase == PLANNING ? "infer, query, prepare or a packer"
                                           : "an execution");
    progress->loaded = false;
    progress->touched[0] = '\0';
    return progress->current < report->count;
}

struct check_report *check_backend(const struct check_request *request,
                                   void (*done)(const struct check_result *result))
{
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        return NULL;
    struct watch watch = {request, progress, done, 0};
    pid_t child = 0;
    for (bool more = true; more && fflush(NULL) <= 0 && (child = fork()) >= 0;) {
        if (child == 0)
            be_child(&watch);
        int status = 0;
        const bool hung = !wait_for(&watch, child, &status);
        more = record_end(&watch, hung, status);
        report_finished(&watch);
    }
    struct check_report *report = child < 0 ? NULL : malloc(sizeof *report);
    if (report)
        *report = progress->report;
    munmap(progress, sizeof *progress);
    return report;
}
