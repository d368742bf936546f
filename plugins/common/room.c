#include "room.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

struct trial {
    pthread_t thread;
    pid_t id;
    pthread_mutex_t *gate;
};

static void *wait_at_gate(void *arg)
{
    struct trial *trial = arg;
    trial->id = gettid();
    pthread_mutex_lock(trial->gate);
    pthread_mutex_unlock(trial->gate);
    return NULL;
}

int room_for_threads(int wanted)
{
    enum { MOST_POLLS = 1000, POLL_MICROSECONDS = 20 };
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    struct trial trials[wanted + 1];
    int started = 0;
    pthread_mutex_lock(&gate);
    for (; started < wanted; started++) {
        trials[started].gate = &gate;
        if (pthread_create(&trials[started].thread, NULL, wait_at_gate, &trials[started]) != 0)
            break;
    }
    pthread_mutex_unlock(&gate);
    /* A joined thread counts against the limit until the kernel has forgotten its number. */
    for (int i = 0; i < started; i++) {
        pthread_join(trials[i].thread, NULL);
        for (int poll = 0; poll < MOST_POLLS && tgkill(getpid(), trials[i].id, 0) == 0; poll++)
            usleep(POLL_MICROSECONDS);
    }
    return started;
}

bool room_for_bytes(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}
