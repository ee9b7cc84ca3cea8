#include "tools/lib/background_call.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "replication/base/thread.h"

static void *run(void *context)
{
    struct background_call *call = context;
    call->run(call->context);
    eventfd_write(call->done_fd, 1);
    return NULL;
}

void background_call_start(struct background_call *call)
{
    assert(!call->running);
    call->done_fd = eventfd(0, EFD_CLOEXEC);
    call->running = call->done_fd >= 0 && thread_start(&call->thread, "errand", run, call) == 0;
    if (call->running)
        return;
    if (call->done_fd >= 0)
        close(call->done_fd);
    call->run(call->context);
}

bool background_call_wait(struct background_call *call, uint64_t timeout_ms)
{
    if (!call->running)
        return true;
    struct pollfd done = {.fd = call->done_fd, .events = POLLIN};
    if (poll(&done, 1, (int)MIN(timeout_ms, INT_MAX)) <= 0)
        return false;
    pthread_join(call->thread, NULL);
    close(call->done_fd);
    call->running = false;
    return true;
}

int background_call_leave(struct background_call *call, int status)
{
    if (background_call_wait(call, 0))
        return status;
    fflush(stdout);
    _exit(status);
}
