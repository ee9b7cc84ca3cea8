/* Work on a mount, done on a thread of its own. A call into a mount whose node is frozen returns
 * for no signal that has a handler, so a command that must stay alert leaves such calls to an
 * errand.
 */
#pragma once

#include <pthread.h>

#include "replication/base/base.h"

struct errand {
    void (*run)(void *context);
    void *context; /* The errand's alone, from errand_start() until errand_wait() succeeds. */

    bool running;
    int done_fd; /* While it runs: becomes readable at its end. */
    pthread_t thread;
};

/* Without a thread to be had, it does the work before it returns. */
void errand_start(struct errand *errand);

/* Returns whether it has ended. */
bool errand_wait(struct errand *errand, uint64_t timeout_ms);

/* Returns `status` if the errand has ended. If not, it flushes the output and exits the process,
 * which alone can end such a thread. */
int errand_leave(struct errand *errand, int status);
