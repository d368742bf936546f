#include "worker.h"

#include "text.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static struct trial trial;
static bool is_listing;

/* Returning repeats the access, which then ends the process. */
static void note_crash(int signal, siginfo_t *info, void *unused)
{
    (void)signal, (void)unused;
    const struct tensor *tensor = tensor_guarded_by(info->si_addr);
    const char *name = tensor                         ? "a tensor or its scratch"
                       : info->si_code == SEGV_ACCERR ? "memory from the host, such as a packing"
                                                      : "";
    for (const struct operand *o = trial.running ? trial.running->operands : NULL; o && o->slot;
         o++)
        name = o->tensor == tensor ? o->slot : name;
    strncpy(trial.progress->touched, name, sizeof trial.progress->touched - 1);
    if (info->si_code <= 0)
        raise(signal);
}

/* Each block ends at a guard page, and starts full of NaN, so that nothing can count on zeros. The
 * size of its mapping is at the start of the page before its own. */
static void *allocate(void *user, size_t bytes)
{
    (void)user;
    const size_t page = (size_t)getpagesize(), length = ((bytes + page - 1) / page + 2) * page;
    char *start = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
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

/* A kernel that the core has dropped is a fault, or it would go unchecked and unnoticed. Warnings
 * of other backends and of slow steps do not matter here, and those from loading are shown only
 * once. */
static void watch_warning(void *user, const char *message)
{
    const opd_options *options = &trial.request->options;
    (void)user;
    if (!is_listing && trial.progress->phase <= POSING)
        return;
    if (strstr(message, ": kernel '") && strstr(message, "' is ignored: "))
        COPY(trial.report->fault, "%s", message);
    else if (options->warn && !strstr(message, "' is skipped: ") &&
             !strstr(message, ", which will be slow"))
        options->warn(options->user, message);
}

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

/* Returns the new count. It leaves out a kernel that the request does not name. */
static int add_subject(int count, struct subject subject)
{
    static const char *const layouts[] = {"NCHW", "NHWC", "any strides", "", "any layout"};
    const char *last = strrchr(trial.request->backend, '/');
    const char *only = strchr(last ? last : trial.request->backend, ':');
    const opd_kernel_info *kernel = subject.kernel;
    if (only && strcmp(kernel->name, only + 1) != 0)
        return count;
    if (count == CHECK_MOST_KERNELS) {
        COPY(trial.report->fault, "it has over %d kernels; check them with --op", count);
        return count;
    }
    trial.subjects[count] = subject;
    if (is_listing) {
        struct check_result *result = &trial.report->results[trial.report->count++];
        COPY(result->op, "%s", subject.op->name);
        COPY(result->kernel, "%s", kernel->name);
        COPY(result->declares, "%s; %s", layouts[kernel->layout],
             *kernel->features ? kernel->features : "no features");
        result->is_reference = !subject.op->chain && (kernel == subject.op->reference ||
                                                      strcmp(kernel->backend, "reference") == 0);
    }
    return count + 1;
}

/* A given problem may run on the kernels that its operator inherits from a more general one. */
static void list_subjects(const char *backend)
{
    static opd_kernel_info lowerings[CHECK_MOST_KERNELS + 1];
    const opd_plan *given = trial.given.plan;
    const char *only = given ? opd_plan_describe(given)->op : trial.request->op;
    int count = 0;
    for (const opd_op_info *const *op = opd_context_describe(trial.context)->ops; *op; op++) {
        if (only && *op != op_named(trial.context, only))
            continue;
        for (const opd_kernel_info *const *at = (*op)->kernels; *at; at++)
            if (strcmp((*at)->backend, backend) == 0 &&
                (given || strcmp((*at)->op, (*op)->name) == 0))
                count = add_subject(count, (struct subject){*op, *at, false});
        if (!(*op)->is_lowered || strcmp((*op)->backend, backend) != 0)
            continue;
        lowerings[count] =
            (opd_kernel_info){sizeof *lowerings, backend,
                              "lowering",        (*op)->reference ? (*op)->reference->dtypes : 0,
                              .features = "",    .op = (*op)->name};
        count = add_subject(count, (struct subject){*op, &lowerings[count], true});
    }
}

/* Returns the backend's name, or NULL with a fault in the report. */
static const char *load_backend(void)
{
    char load[4096], settings[4096];
    opd_options options = trial.request->options;
    COPY(load, "%s,reference", trial.request->backend);
    COPY(settings, "%s\n[runtime]\nfallback = true",
         options.config_text ? options.config_text : "");
    options.load = load;
    options.precision = OPD_F32;
    options.config_text = settings;
    options.allocate = allocate;
    options.release = release;
    options.warn = watch_warning;
    if (opd_context_create(&options, &trial.context) != OPD_OK) {
        COPY(trial.report->fault, "%s", opd_last_error());
        return NULL;
    }
    const opd_backend_info *backend = find_backend(trial.context, trial.request->backend);
    if (backend && backend->loaded)
        return backend->name;
    COPY(trial.report->fault, "it does not load: %s", backend ? backend->detail : "it is no name");
    return NULL;
}

void work(const struct check_request *request, int kernel, struct check_report *shared_report,
          struct progress *shared_progress)
{
    trial = (struct trial){request, .report = shared_report, .progress = shared_progress};
    is_listing = kernel == LIST_KERNELS;
    /* The heap keeps its pages from one problem to the next, as fresh ones are slow to get. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    jobs_prefer_standard_ops();
    const char *backend = load_backend();
    const struct sigaction action = {.sa_sigaction = note_crash,
                                     .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    if (backend && request->pose) {
        enter_phase(trial.progress, POSING);
        random_seed(request->seed);
        request->pose(trial.context, &trial.given);
    }
    if (backend)
        list_subjects(backend);
    if (backend && is_listing)
        COPY(trial.report->backend, "%s", backend);
    else if (backend && trial.subjects[kernel].op)
        try_subject(&trial, kernel);
    enter_phase(trial.progress, STOPPING);
    opd_plan_destroy(trial.given.plan);
    opd_context_destroy(trial.context);
    enter_phase(trial.progress, FINISHED);
}
