/* The process's locks, which survive fork(). */
#pragma once

enum lock {
    LOCK_LIBRARIES, /* Around libltdl and iniparser, which are not thread-safe. */
    LOCK_TABLES,    /* Around the plan cache, packings and idle states: a few pointer moves. */
    LOCK_COUNT
};

void lock(enum lock which);
void unlock(enum lock which);
