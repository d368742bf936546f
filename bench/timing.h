#pragma once

#include <stdlib.h>
#include <time.h>

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct timing {
    double min, median; /* Seconds. */
};

/* Warms up for a third of `seconds`, and then times single calls for `seconds`. */
static inline struct timing time_calls(void (*run)(void *), void *arg, double seconds)
{
    enum { FEWEST = 5, MOST = 20000 };
    static double samples[MOST];
    for (const double end = seconds_on(CLOCK_MONOTONIC) + seconds / 3;
         seconds_on(CLOCK_MONOTONIC) < end;)
        run(arg);
    size_t count = 0;
    double before = seconds_on(CLOCK_MONOTONIC);
    for (const double end = before + seconds; count < FEWEST || (count < MOST && before < end);) {
        run(arg);
        const double after = seconds_on(CLOCK_MONOTONIC);
        samples[count++] = after - before;
        before = after;
    }
    qsort(samples, count, sizeof *samples, compare_doubles);
    return (struct timing){samples[0], samples[count / 2]};
}
