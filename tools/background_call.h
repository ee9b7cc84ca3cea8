/* Work on a mount, done on a thread of its own. A call into a mount whose node is frozen returns
 * for no signal that has a handler, so a command that must stay alert leaves such calls to an
 * errand.
 */
#pragma once

#include <pthread.h>

#include "replication/base/base.h"

struct background_call {
    void (*run)(void *context);
    void *context; /* The errand's alone, from background_call_start() until background_call_wait()
                      succeeds. */

    bool running;
    int done_fd; /* While it runs: becomes readable at its end. */
    pthread_t thread;
};

/* Without a thread to be had, it does the work before it returns. */
void background_call_start(struct background_call *call);

/* Returns whether it has ended. */
bool background_call_wait(struct background_call *call, uint64_t timeout_ms);

/* Returns `status` if the errand has ended. If not, it flushes the output and exits the process,
 * which alone can end such a thread. */
int background_call_leave(struct background_call *call, int status);
