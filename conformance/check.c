/* The parent's side of a check. A first child lists the kernels, and then each has a child of its
 * own, so that what one finds does not depend on how many run at once. */
#include "check.h"

#include "text.h"
#include "worker.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CHILDREN = 8, POLL_MS = 5 };

struct child {
    struct progress progress;
    pid_t pid; /* 0 if none is running. */
    int kernel;
    long ticks, still_ms; /* As last seen, and for how long they have been that. */
};

/* It is in memory that the children share. */
struct check {
    const struct check_request *request;
    struct check_report report;
    struct child children[MOST_CHILDREN];
};

static bool start(struct check *check, struct child *child, int kernel)
{
    *child = (struct child){.kernel = kernel};
    fflush(NULL);
    const pid_t pid = fork();
    if (pid != 0)
        return (child->pid = pid) > 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(STDERR_FILENO, STDOUT_FILENO); /* What a plugin prints must not get into the report. */
    work(check->request, kernel, &check->report, &child->progress);
    fflush(stdout);
    _exit(0);
}

static void record_death(struct check *check, const struct child *child, bool hung, int status)
{
    static const char *const phases[] = {[LOADING] = "while it loads",
                                         [POSING] = "while the problem is planned",
                                         [INFERRING] =
                                             "in its operator's infer, or a forward kernel",
                                         [PLANNING] = "in infer, query, prepare or a packer",
                                         [EXPECTING] = "in the reference that judges it",
                                         [EXECUTING] = "in an execution",
                                         [STOPPING] = "while its backend stops"};
    struct check_report *report = &check->report;
    const struct progress *progress = &child->progress;
    char how[512];
    if (hung)
        COPY(how, "it hangs: one step took over %d s", check->request->timeout_seconds);
    else if (*progress->touched)
        COPY(how, "it reads or writes outside %s, and crashes", progress->touched);
    else if (WIFSIGNALED(status))
        COPY(how, "it crashes: %s", strsignal(WTERMSIG(status)));
    else
        COPY(how, "it ends the process, with status %d", WEXITSTATUS(status));
    if (child->kernel != LIST_KERNELS) {
        struct check_result *result = &report->results[child->kernel];
        COPY(result->fault, "%s, %s", how, phases[progress->phase]);
        return;
    }
    COPY(report->fault, "%s, %s", phases[progress->phase], how);
    report->pose_status = progress->phase == POSING && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    report->count = 0;
}

/* It kills a child that has hung. */
static bool has_ended(struct check *check, struct child *child)
{
    child->still_ms = child->ticks == child->progress.ticks ? child->still_ms + POLL_MS : 0;
    child->ticks = child->progress.ticks;
    const bool hung = child->still_ms > 1000L * check->request->timeout_seconds;
    int status = 0;
    if (hung)
        kill(child->pid, SIGKILL);
    if (waitpid(child->pid, &status, hung ? 0 : WNOHANG) == 0)
        return false;
    if (child->progress.phase != FINISHED)
        record_death(check, child, hung, status);
    child->pid = 0;
    return true;
}

/* Runs a child for each number from `next` up to `end`, as many at once as there are processors. */
static bool run_children(struct check *check, int next, int end, check_watcher *watch)
{
    cpu_set_t processors;
    const int width =
        sched_getaffinity(0, sizeof processors, &processors) ? 1 : CPU_COUNT(&processors);
    for (int running = 0; running || next < end; usleep(1000 * POLL_MS)) {
        for (int i = 0; i < width && i < MOST_CHILDREN; i++) {
            struct child *child = &check->children[i];
            const bool ended = child->pid && has_ended(check, child);
            if (ended && child->kernel != LIST_KERNELS) {
                check->report.finished++;
                watch(&check->report, &check->report.results[child->kernel]);
            }
            const bool starts = !child->pid && next < end;
            if (starts && !start(check, child, next++))
                return false;
            running += starts - ended;
        }
        if (end > 0)
            watch(&check->report, NULL);
    }
    return true;
}

const struct check_report *check_backend(const struct check_request *request, check_watcher *watch)
{
    struct check *check =
        mmap(NULL, sizeof *check, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (check == MAP_FAILED)
        return NULL;
    check->request = request;
    return run_children(check, LIST_KERNELS, 0, watch) &&
                   run_children(check, 0, check->report.count, watch)
               ? &check->report
               : NULL;
}
