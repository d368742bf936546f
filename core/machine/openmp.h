/* The OpenMP runtimes that the application and the backends have brought. The core links to none,
 * since libgomp binds the thread that loads it if OMP_PROC_BIND is set. */
#pragma once

#include <stdbool.h>

enum { MOST_RUNTIMES = 4 };

/* Notes the runtime, if any, that `library` uses. That is a handle for dlsym, and stays loaded. */
void openmp_notice(void *library);

/* LLVM's and Intel's runtimes set a thread's processors at its first call to them. This makes that
 * call for the calling thread, if it is still to come, and puts the processors back. */
void openmp_introduce_thread(void);

/* Whether the calling thread is in a parallel region. */
bool openmp_in_parallel(void);

struct team_sizes {
    int count, threads[MOST_RUNTIMES];
};

/* Keeps the calling thread's parallel regions on that thread, and returns what it had before. */
struct team_sizes openmp_keep_serial(void);
void openmp_restore(const struct team_sizes *sizes);
