/* Runs a function on a thread of its own, for `isrfs health` and `isrfs top`. If a mount's node is
 * frozen, a call into it does not return, even for a handled signal. So a command that must time
 * out, or answer keys, makes such calls through this. */
#pragma once

#include <pthread.h>

#include "replication/base/base.h"

struct background_call {
    void (*run)(void *context);
    void *context; /* The thread owns it from the start until background_call_wait() succeeds. */

    bool running;
    int done_fd; /* While it runs: becomes readable at its end. */
    pthread_t thread;
};

/* If no thread can be started, it runs the function before it returns. */
void background_call_start(struct background_call *call);

/* Returns whether it has ended. */
bool background_call_wait(struct background_call *call, uint64_t timeout_ms);

/* Returns `status` if the call has ended. If not, it flushes the output and exits with `status`,
 * since only that can end a thread which is stuck in a mount. */
int background_call_leave(struct background_call *call, int status);
