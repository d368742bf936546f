#include "lock.h"

#include <pthread.h>

static pthread_mutex_t locks[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

void lock(enum lock which)
{
    pthread_mutex_lock(&locks[which]);
}

void unlock(enum lock which)
{
    pthread_mutex_unlock(&locks[which]);
}

static void before_fork(void)
{
    for (int i = 0; i < LOCK_COUNT; i++)
        lock(i);
}

static void after_fork(void)
{
    for (int i = 0; i < LOCK_COUNT; i++)
        unlock(i);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}
