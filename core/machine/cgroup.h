/* The CPU quota of the process's control groups, version 1 or 2. */
#pragma once

/* Lowers `threads` to that quota, rounded up. `self` is "/proc/self". */
long cgroup_cap_threads(long threads, const char *self);
