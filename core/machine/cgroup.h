/* The CPU quota of the process's control groups, version 1 or 2. */
#ifndef CORE_UTIL_CGROUP_H
#define CORE_UTIL_CGROUP_H

/* Lowers `threads` to that quota, rounded up. `self` is "/proc/self". */
long cgroup_cap_threads(long threads, const char *self);

#endif
