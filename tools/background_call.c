#include "tools/background_call.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "replication/base/thread.h"

static void *run(void *context)
{
    struct errand *errand = context;
    errand->run(errand->context);
    eventfd_write(errand->done_fd, 1);
    return NULL;
}

void errand_start(struct errand *errand)
{
    assert(!errand->running);
    errand->done_fd = eventfd(0, EFD_CLOEXEC);
    errand->running =
        errand->done_fd >= 0 && thread_start(&errand->thread, "errand", run, errand) == 0;
    if (errand->running)
        return;
    if (errand->done_fd >= 0)
        close(errand->done_fd);
    errand->run(errand->context);
}

bool errand_wait(struct errand *errand, uint64_t timeout_ms)
{
    if (!errand->running)
        return true;
    struct pollfd done = {.fd = errand->done_fd, .events = POLLIN};
    if (poll(&done, 1, (int)MIN(timeout_ms, INT_MAX)) <= 0)
        return false;
    pthread_join(errand->thread, NULL);
    close(errand->done_fd);
    errand->running = false;
    return true;
}

int errand_leave(struct errand *errand, int status)
{
    if (errand_wait(errand, 0))
        return status;
    fflush(stdout);
    _exit(status);
}
