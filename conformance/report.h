/* What the conformance suite is asked, and what it finds. */
#ifndef CONFORMANCE_REPORT_H
#define CONFORMANCE_REPORT_H

#include <opdock/opdock.h>

struct check_request {
    opd_options options; /* For the children's contexts. */
    const char *backend; /* A name or a path, and after a colon perhaps one kernel. */
    const char *op;      /* NULL: all. */
    long seed;
    int cases;           /* For each kernel: how many it is to accept. */
    int only_case;       /* -1: all. */
    int timeout_seconds; /* For one step. */
    bool small;          /* Leaves out the sizes of real networks. */
};

enum { CHECK_NAME_SIZE = 128, CHECK_MOST_KERNELS = 512 };

struct check_result {
    char op[CHECK_NAME_SIZE], kernel[CHECK_NAME_SIZE];
    char declares[512]; /* Its layout and features. */
    int accepted, declined, compared;
    int hard;    /* Runs on hard data that were held to the contract on sums. */
    int as_step; /* Problems in which it was a step around another of the backend's kernels. */
    bool has_reference;
    int number;                      /* Of the latest case. */
    char problem[2048], fault[2048]; /* `fault` is empty if it has none. */
    char refusal[512];               /* Why it declined the latest that it did. */
};

struct check_report {
    char backend[CHECK_NAME_SIZE];
    char fault[4200]; /* Why nothing could be checked, or what went wrong outside any kernel. */
    int count;
    struct check_result results[CHECK_MOST_KERNELS];
};

#endif
