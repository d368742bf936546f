#include "cli.h"

#include <errno.h>
#include <signal.h>

#ifdef WITHOUT_GRAPH
static void lacks_models(opd_context *context, const struct args *args)
{
    (void)context;
    die("%s is no operator, and this opdock was built without libopdock-graph", args->target);
}
#define FOR_MODELS(function) lacks_models
#else
#define FOR_MODELS(function) function
#endif

static const struct command {
    const char *name;
    enum { NO_TARGET, MAY_NAME_OP, NAMES_BACKEND, COMPUTES } kind;
    subcommand *run, *run_model;
} commands[] = {
    {"plugins", NO_TARGET, command_plugins, NULL},
    {"ops", MAY_NAME_OP, command_ops, NULL},
    {"check", NAMES_BACKEND, NULL, NULL},
    {"run", COMPUTES, command_run, FOR_MODELS(model_run)},
    {"explain", COMPUTES, command_explain, FOR_MODELS(model_explain)},
    {"bench", COMPUTES, command_bench, FOR_MODELS(model_bench)},
    {"tune", COMPUTES, command_tune, FOR_MODELS(model_tune)},
};

static bool names_model(const struct command *command, const struct args *args)
{
    return command->kind == COMPUTES && strpbrk(args->target, "./");
}

static void check_model_options(const struct command *command, const struct args *args)
{
    const bool model = names_model(command, args);
    if (!model && (args->size || args->mean || args->deviation))
        misuse("--size, --mean and --deviation are for a model's pictures");
    if ((args->top || args->labels) && !(model && command->run == command_run))
        misuse("--top and --labels are for run, with a model");
    if (args->compare && !(model && command->run == command_run))
        misuse("--compare is for run, with a model");
    if (args->keep_f32 && !model)
        misuse("--keep-f32 is for a model's nodes");
    if (args->bgr && !model)
        misuse("--bgr is for a model's pictures");
    if (args->seed && !model && command->kind != NAMES_BACKEND)
        misuse("--seed is for check, or for a model");
    if (args->trace && !(model && command->run == command_bench))
        misuse("--trace is for bench, with a model");
}

static const struct command *find_command(const struct args *args)
{
    const struct command *command = commands, *end = commands + sizeof commands / sizeof *commands;
    while (command < end && strcmp(command->name, args->command) != 0)
        command++;
    if (command == end)
        misuse("unknown command '%s'", args->command);
    if (command->kind == COMPUTES && !args->target)
        misuse("%s needs an operator or a model; 'opdock ops' lists them", command->name);
    if (command->kind == NAMES_BACKEND && (!args->target || args->backends))
        misuse("check takes one backend's name or file: opdock check BACKEND");
    if (command->kind != NAMES_BACKEND &&
        (args->op || args->cases || args->one_case >= 0 || args->timeout || args->small))
        misuse("--op, --cases, --case, --small and --timeout are for check");
    if (command->kind == NO_TARGET && args->target)
        misuse("'%s' is one argument too many", args->target);
    if (command->kind != COMPUTES && command->kind != NAMES_BACKEND && gives_problem(args))
        misuse("%s takes no -i, -o or -a", command->name);
    if (args->all && command->run != command_bench)
        misuse("--all is for bench");
    check_model_options(command, args);
    return command;
}

static opd_dtype precision_of(const struct args *args)
{
    const opd_dtype precision = args->precision ? dtype_from_name(args->precision) : 0;
    if (args->precision && precision != OPD_F32 && precision != OPD_BF16)
        misuse("--precision takes f32 or bf16, not '%s'", args->precision);
    return precision;
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    warning("%s", message);
}

int main(int argc, char **argv)
{
    static struct args args;
    signal(SIGXFSZ, SIG_IGN);             /* A file size limit then shows as a failed write. */
    json_set_alloc_funcs(allocate, free); /* So building JSON never fails, but dies. */
    args_parse(&args, argc, argv);
    const struct command *command = find_command(&args);
    char load[1024]; /* Tuning checks its answers against `reference`, enabled or not. */
    COPY(load, "%s%sreference", args.backends ? args.backends : "", args.backends ? "," : "");
    const opd_options options = {.size = sizeof options,
                                 .config_path = args.config,
                                 .load = command->run == command_tune ? load : args.backends,
                                 .threads = args.threads,
                                 .warn = print_warning,
                                 .precision = precision_of(&args)};
    opd_context *context = NULL;
    if (command->kind == NAMES_BACKEND) {
        command_check(&options, &args);
    } else {
        must(opd_context_create(&options, &context));
        (names_model(command, &args) ? command->run_model : command->run)(context, &args);
    }
    opd_context_destroy(context);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the results: %s", strerror(errno));
    return 0;
}
