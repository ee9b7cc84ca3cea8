#include "replication/runtime/wait.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

void wait_start(struct runtime *runtime, struct wait *wait)
{
    DL_APPEND(runtime->waits, wait);
    runtime->again = true;
}

void wait_cancel(struct runtime *runtime, struct wait *wait)
{
    DL_DELETE(runtime->waits, wait);
}

uint64_t waits_step(struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    for (struct wait *wait = runtime->waits; wait;) {
        int rc = runtime->closing ? -ENOTCONN : wait->over(wait) ? 0 : -ETIMEDOUT;
        if (rc == -ETIMEDOUT && runtime_now(runtime) < wait->deadline_ms) {
            deadline = MIN(deadline, wait->deadline_ms);
            wait = wait->next;
            continue;
        }
        wait_cancel(runtime, wait);
        wait->done(wait, rc);
        wait = runtime->waits; /* Its owner may have changed the list. */
    }
    return deadline;
}
