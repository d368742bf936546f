#include "worker.h"

#include "contract/contract.h"
#include "judge.h"
#include "problems/problems.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct progress *progress;
static const struct job *running;

#define COPY(to, ...) snprintf((to), sizeof(to), __VA_ARGS__)

static void tick(void)
{
    progress->ticks++;
}

/* Returning repeats the access, which then ends the process. */
static void note_crash(int signal, siginfo_t *info, void *unused)
{
    (void)signal, (void)unused;
    const struct tensor *tensor = tensor_guarded_by(info->si_addr);
    const char *name = tensor                         ? "a tensor or its scratch"
                       : info->si_code == SEGV_ACCERR ? "memory from the host, such as a packing"
                                                      : "";
    for (const struct operand *o = running ? running->operands : NULL; o && o->slot; o++)
        name = o->tensor == tensor ? o->slot : name;
    strncpy(progress->touched, name, sizeof progress->touched - 1);
    if (info->si_code <= 0)
        raise(signal);
}

/* Each block ends at a guard page, and starts full of NaN, so that nothing can count on zeros. The
 * size of its mapping is at the start of the page before its own. */
static void *allocate(void *user, size_t bytes)
{
    (void)user;
    const size_t page = (size_t)getpagesize(), length = ((bytes + page - 1) / page + 2) * page;
    char *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    *(size_t *)start = length;
    mprotect(start + length - page, page, PROT_NONE);
    return memset(start + length - page - bytes, 0xff, bytes);
}

static void release(void *user, void *memory)
{
    (void)user;
    const size_t page = (size_t)getpagesize();
    char *start = (char *)memory - (uintptr_t)memory % page - page;
    munmap(start, *(size_t *)start);
}

/* A kernel that the core has dropped would otherwise go unchecked, and unnoticed. How fast the
 * kernels around it are does not matter. */
static void watch_warning(void *user, const char *message)
{
    const opd_options *options = user;
    if (strstr(message, ": kernel '") && strstr(message, "' is ignored: "))
        COPY(progress->report.fault, "%s", message);
    else if (options->warn && !strstr(message, "' is skipped: ") &&
             !strstr(message, ", which will be slow"))
        options->warn(options->user, message);
}

struct subject {
    const opd_op_info *op;
    const opd_kernel_info *kernel;
};

struct session {
    const struct check_request *request;
    opd_context *context;
    struct subject subjects[CHECK_MOST_KERNELS];
};

/* The NAME in [FOLDER/]NAME[.so][:KERNEL], as the context spells it. */
static const opd_backend_info *find_backend(const opd_context *context, const char *spelling)
{
    const char *name = strrchr(spelling, '/') ? strrchr(spelling, '/') + 1 : spelling;
    for (const opd_backend_info *const *at = opd_context_describe(context)->backends; *at; at++) {
        const size_t length = strlen((*at)->name);
        if (strncasecmp(name, (*at)->name, length) == 0 && strchr(".:", name[length]))
            return *at;
    }
    return NULL;
}

static void list_subjects(struct session *s, const char *backend)
{
    static const char *const layouts[] = {"NCHW", "NHWC", "any strides", "", "any layout"};
    const char *last = strrchr(s->request->backend, '/');
    const char *only = strchr(last ? last : s->request->backend, ':');
    struct check_report *report = &progress->report;
    report->count = 0;
    for (const opd_op_info *const *op = opd_context_describe(s->context)->ops; *op; op++)
        for (const opd_kernel_info *const *at = (*op)->kernels; *at; at++) {
            const opd_kernel_info *kernel = *at;
            if (strcmp(kernel->backend, backend) != 0 || strcmp(kernel->op, (*op)->name) != 0 ||
                (only && strcmp(kernel->name, only + 1) != 0) ||
                (s->request->op && strcmp(kernel->op, s->request->op) != 0) ||
                report->count == CHECK_MOST_KERNELS)
                continue;
            COPY(report->results[report->count].op, "%s", kernel->op);
            COPY(report->results[report->count].kernel, "%s", kernel->name);
            COPY(report->results[report->count].declares, "%s; %s", layouts[kernel->layout],
                 *kernel->features ? kernel->features : "no features");
            s->subjects[report->count++] = (struct subject){*op, kernel};
        }
}

static bool open_session(struct session *s)
{
    char load[4096], settings[4096];
    opd_options options = s->request->options;
    COPY(load, "%s,reference", s->request->backend);
    COPY(settings, "%s\n[runtime]\nfallback = true",
         options.config_text ? options.config_text : "");
    options.load = load;
    options.precision = OPD_F32;
    options.config_text = settings;
    options.allocate = allocate;
    options.release = release;
    options.warn = watch_warning;
    options.user = (void *)&s->request->options;
    if (opd_context_create(&options, &s->context) != OPD_OK) {
        COPY(progress->report.fault, "%s", opd_last_error());
        return false;
    }
    const opd_backend_info *backend = find_backend(s->context, s->request->backend);
    if (!backend || !backend->loaded) {
        COPY(progress->report.fault, "it does not load: %s",
             backend ? backend->detail : "it is no name");
        return false;
    }
    COPY(progress->report.backend, "%s", backend->name);
    list_subjects(s, backend->name);
    return true;
}

static void count_steps(const struct session *s, const opd_plan *plan)
{
    for (int i = 0; i < progress->report.count; i++) {
        const opd_kernel_info *kernel = s->subjects[i].kernel;
        bool used = false;
        for (const opd_step_info *const *at = opd_plan_describe(plan)->steps; *at; at++)
            used |= strcmp((*at)->backend, kernel->backend) == 0 &&
                    strcmp((*at)->kernel, kernel->name) == 0 && strcmp((*at)->op, kernel->op) == 0;
        progress->report.results[i].as_step += used && i != progress->current;
    }
}

/* The kernel's own line in the list of reasons. */
static void note_refusal(struct check_result *result, const char *name)
{
    const char *reasons = opd_last_error(), *line = strchr(reasons, '\n');
    line = line ? strstr(line, name) : NULL;
    line = line ? line + strlen(name) + 2 : reasons;
    COPY(result->refusal, "%.*s", (int)strcspn(line, "\n"), line);
}

/* `reference` sets the pace, so larger problems get fewer runs, and the largest none. */
static int hard_runs_for(const struct plan_test *test, int number)
{
    const double FLOPS_PER_ELEMENT = 20; /* What making and judging one is worth. */
    double work = opd_plan_describe(test->plan)->flops;
    EACH_OPERAND (o, test->job)
        work += FLOPS_PER_ELEMENT * (double)o->tensor->count;
    return work <= 2e5 ? 3 : work <= 2e6 ? 1 : work <= 4e7 && number % 2;
}

static const char *try_hard_data(const struct plan_test *test, const opd_kernel_info *kernel,
                                 const char *name, struct check_result *result)
{
    const char *fault = NULL;
    const int runs = has_bounds(test->context, test->job) ? hard_runs_for(test, result->number) : 0;
    for (int i = 0; i < runs && !fault; i++) {
        tick();
        fault = judge_hard_data(test->context, test->job, name, kernel, &result->hard);
    }
    return fault;
}

static void try_case(const struct session *s, const struct subject *subject,
                     struct check_result *result)
{
    char name[2 * CHECK_NAME_SIZE];
    COPY(name, "%s:%s", subject->kernel->backend, subject->kernel->name);
    tick();
    result->problem[0] = '\0';
    progress->phase = INFERRING;
    struct job job =
        problem_draw(s->context, subject->op, subject->kernel, s->request->seed, result->number);
    if (subject->kernel->accuracy == OPD_ACCURACY_BF16)
        job_attr(&job, "precision=bf16");
    COPY(result->problem, "%s", job_text(&job));
    running = &job;
    progress->phase = PLANNING;
    opd_plan *plan = NULL;
    const opd_status status = job_plan(s->context, &job, name, &plan);
    if (status == OPD_OK && *opd_plan_describe(plan)->steps) {
        struct plan_test plan_test = {s->context, &job, plan, tick, problem_is_real(result->number),
                                      false};
        result->accepted++;
        progress->phase = EXECUTING;
        count_steps(s, plan);
        const char *fault = judge_plan(&plan_test);
        fault = fault ? fault : try_hard_data(&plan_test, subject->kernel, name, result);
        COPY(result->fault, "%s", fault ? fault : "");
        result->compared += plan_test.compared;
    } else if (status != OPD_OK && (status == OPD_DECLINED || !result->declined)) {
        result->declined += status == OPD_DECLINED;
        note_refusal(result, name);
    }
    opd_plan_destroy(plan);
    running = NULL;
    tensors_release();
}

static void check_kernel(const struct session *s, const struct subject *subject,
                         struct check_result *result)
{
    enum { DRAWS_PER_CASE = 20 };
    const struct check_request *request = s->request;
    result->has_reference = subject->op->chain;
    for (const opd_kernel_info *const *at = subject->op->kernels; *at; at++)
        result->has_reference |= strcmp((*at)->backend, "reference") == 0;
    const int first = request->only_case < 0 ? 0 : request->only_case;
    const int end = request->only_case < 0 ? DRAWS_PER_CASE * request->cases : first + 1;
    for (int n = first; n < end && result->accepted < request->cases && !*result->fault; n++) {
        result->number = n;
        if (!request->small || !problem_is_real(n))
            try_case(s, subject, result);
    }
}

void work(const struct check_request *request, struct progress *shared)
{
    static struct session session;
    session.request = request;
    progress = shared;
    progress->loaded = open_session(&session);
    const struct sigaction action = {.sa_sigaction = note_crash,
                                     .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    for (; progress->loaded && progress->current < progress->report.count; progress->current++)
        check_kernel(&session, &session.subjects[progress->current],
                     &progress->report.results[progress->current]);
    tick();
    opd_context_destroy(session.context);
    progress->finished = true;
}
