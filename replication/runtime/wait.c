#include "replication/runtime/wait.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

static struct wait **list_of(const struct wait *wait)
{
    return wait->over ? &wait->runtime->waits.polled : &wait->runtime->waits.others;
}

static void end(struct wait *wait, int rc)
{
    wait->runtime->again = true; /* Its owner may end the condition of another. */
    timer_cancel(&wait->runtime->timers, &wait->timer);
    DL_DELETE(*list_of(wait), wait);
    wait->done(wait, rc);
}

static void on_timer(struct timer *timer)
{
    struct wait *wait = CONTAINER_OF(timer, struct wait, timer);
    end(wait, wait->finished || (wait->over && wait->over(wait)) ? 0 : -ETIMEDOUT);
}

void wait_set_deadline(struct wait *wait, uint64_t deadline_ms)
{
    wait->deadline_ms = deadline_ms;
    timer_set(&wait->runtime->timers, &wait->timer, wait->finished ? 0 : deadline_ms, on_timer);
    wait->runtime->again = true;
}

void wait_start(struct runtime *runtime, struct wait *wait)
{
    wait->runtime = runtime;
    wait->finished = false;
    DL_APPEND(*list_of(wait), wait);
    wait_set_deadline(wait, wait->deadline_ms);
}

void wait_finish(struct wait *wait)
{
    wait->finished = true;
    wait_set_deadline(wait, wait->deadline_ms);
}

void waits_step(struct runtime *runtime)
{
    struct wait *wait;
    struct wait *next;
    DL_FOREACH_SAFE(runtime->waits.polled, wait, next) {
        if (wait->over(wait))
            end(wait, 0);
    }
}

bool waits_end(struct runtime *runtime)
{
    struct waits *waits = &runtime->waits;
    bool any = waits->polled || waits->others;
    while (waits->polled || waits->others)
        end(waits->polled ? waits->polled : waits->others, -ENOTCONN);
    return any;
}
