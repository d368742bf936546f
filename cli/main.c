#include "cli.h"
#include "report.h"

#include <errno.h>
#include <string.h>

static const struct command {
    const char *name;
    void (*run)(opd_context *context, const struct args *args);
    enum { NO_TARGET, MAY_NAME_OP, COMPUTES } kind;
} commands[] = {
    {"plugins", command_plugins, NO_TARGET}, {"ops", command_ops, MAY_NAME_OP},
    {"run", command_run, COMPUTES},          {"explain", command_explain, COMPUTES},
    {"bench", command_bench, COMPUTES},      {"tune", command_tune, COMPUTES},
};

static const struct command *find_command(const struct args *args)
{
    const struct command *command = commands, *end = commands + sizeof commands / sizeof *commands;
    while (command < end && strcmp(command->name, args->command) != 0)
        command++;
    if (command == end)
        misuse("unknown command '%s'", args->command);
    if (command->kind == COMPUTES && !args->target)
        misuse("%s needs an operator; 'opdock ops' lists them", command->name);
    if (command->kind == NO_TARGET && args->target)
        misuse("'%s' is one argument too many", args->target);
    if (command->kind != COMPUTES &&
        (args->inputs.count || args->outputs.count || args->attrs.count))
        misuse("%s takes no -i, -o or -a", command->name);
    if (args->all && command->run != command_bench)
        misuse("--all is for bench");
    return command;
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    warning("%s", message);
}

int main(int argc, char **argv)
{
    static struct args args;
    args_parse(&args, argc, argv);
    const struct command *command = find_command(&args);
    char load[1024]; /* Tuning checks its answers against `reference`, enabled or not. */
    snprintf(load, sizeof load, "%s%sreference", args.backends ? args.backends : "",
             args.backends ? "," : "");
    const opd_options options = {.size = sizeof options,
                                 .config_path = args.config,
                                 .load = command->run == command_tune ? load : args.backends,
                                 .threads = args.threads,
                                 .warn = print_warning};
    opd_context *context = NULL;
    must(opd_context_create(&options, &context));
    command->run(context, &args);
    opd_context_destroy(context);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the results: %s", strerror(errno));
    return 0;
}
