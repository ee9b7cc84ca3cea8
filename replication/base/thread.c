#include "replication/base/thread.h"

#include <signal.h>
#include <string.h>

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
