#include "replication/base/thread.h"

#include <signal.h>
#include <string.h>

#include "replication/base/clock.h"
#include "replication/base/memory.h"

enum { STACK_BYTES = 512 * KIB };

struct launch {
    const char *name;
    void *(*run)(void *);
    void *context;
};

static void *launch_thread(void *context)
{
    struct launch launch = *(struct launch *)context;
    free(context);
    pthread_setname_np(pthread_self(), launch.name);
    return launch.run(launch.context);
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    struct launch *launch = memory_copy(&(struct launch){name, run, context}, sizeof *launch);

    /* A thread inherits its creator's mask, so it is never open to a signal. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int rc = -pthread_create(thread, &attributes, launch_thread, launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    pthread_attr_destroy(&attributes);
    if (rc < 0)
        free(launch);
    return rc;
}

void thread_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms)
{
    struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                (long)(deadline_ms % 1000) * NS_PER_MS};
    if (deadline_ms == NEVER)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_timedwait(condition, lock, &deadline);
}
