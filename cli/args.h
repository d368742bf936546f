/* The command line, checked for form. */
#pragma once

#include <opdock/opdock.h>

/* NAME=VALUE. The value of a bare -o is NULL. */
struct pair {
    const char *name, *value;
};

struct pairs {
    int count;
    struct pair items[2 * OPD_MAX_SLOTS];
};

struct args {
    const char *command, *target;
    struct pairs inputs, outputs, attrs;
    const char *backends, *config, *precision;
    int threads;
    bool json, all;

    /* For a model: */
    const char *size, *mean, *deviation, *labels, *trace;
    const char *keep_f32; /* With commas between. */
    int top;
    bool bgr, compare;

    /* For check: */
    const char *op;
    int seed, cases, timeout;
    int one_case; /* -1: all. */
    bool small;
};

static inline bool gives_problem(const struct args *args)
{
    return args->inputs.count || args->outputs.count || args->attrs.count;
}

/* Handles --help and --version, and exits on wrong usage. Cuts up argv's strings. */
void args_parse(struct args *args, int argc, char **argv);
/* `option` is its letter. Unless `is_final`, the name may yet grow, and so may repeat another. */
void pairs_add(struct pairs *pairs, int option, struct pair pair, bool is_final);
/* Moves the cut to the next =, or past the end. False if it is there already. */
bool pair_extend_name(struct pair *pair);
/* NULL if there is none of that name. */
const struct pair *pairs_find(const struct pairs *pairs, const char *name);
