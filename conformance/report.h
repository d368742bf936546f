/* What the conformance suite is asked, and what it finds. */
#pragma once

#include <opdock/opdock.h>

/* One problem of the user's own, which has been planned. */
struct given_problem {
    opd_plan *plan;
    char attrs[1000]; /* NAME=VALUE, with spaces between. */
    struct given_tensor {
        const char *slot; /* NULL after the last. */
        const void *data; /* NULL for an output that starts with no values. */
        bool is_output, is_constant;
    } tensors[OPD_MAX_SLOTS + 1];
};

struct check_request {
    opd_options options; /* For the children's contexts. */
    const char *backend; /* A name or a path, and after a colon perhaps one kernel. */
    const char *op;      /* NULL: all. */
    long seed;
    int cases;           /* How many each kernel is to accept. 0: as many as the budget allows. */
    int only_case;       /* -1: all. */
    int timeout_seconds; /* For one step. */
    bool small;          /* Leaves out the sizes of real networks. */
    /* NULL, or gives each child the one problem to check. It may say why it cannot, and exit. */
    void (*pose)(opd_context *context, struct given_problem *problem);
};

enum { CHECK_NAME_SIZE = 128, CHECK_MOST_KERNELS = 512 };

struct check_result {
    char op[CHECK_NAME_SIZE], kernel[CHECK_NAME_SIZE];
    char declares[512]; /* Its layout and features. */
    bool is_reference;  /* Others are judged by it. */
    int accepted, declined;
    int large;           /* Accepted problems that had a real network's sizes. */
    int compared;        /* Those whose values were compared with the true ones. */
    int unjudged;        /* Those whose true values could not be had. */
    int stored;          /* Those in f32 with tensors in its stored_dtypes. */
    int hard;            /* Runs on hard data that were held to the contract on sums. */
    _Atomic int as_step; /* Problems in which it was a step around another of these kernels. */
    int number;          /* Of the latest case. */
    char problem[2048], fault[2048]; /* `fault` is empty if it has none. */
    char refusal[512];               /* Why it declined the latest that it did. */
    char doubt[512];                 /* Why the latest unjudged one was, and the remedy. */
};

struct check_report {
    char backend[CHECK_NAME_SIZE];
    char fault[4200]; /* Why nothing could be checked, or what went wrong outside any kernel. */
    int pose_status;  /* The status with which `pose` exited, or 0. */
    int count, finished;
    struct check_result results[CHECK_MOST_KERNELS];
};
