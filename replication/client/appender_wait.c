#include "replication/client/appender_wait.h"

#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/partition/partition.h"

int appender_explain_interruption(struct problem *problem)
{
    return problem_set(problem, -EINTR, "the writer was interrupted");
}

/* A lone write that cannot be in any log is withdrawn. Anything else goes on without its caller. */
static void interrupt(struct call *call)
{
    struct appender_wait *wait = call->holder;
    struct appender *appender = wait->appender;
    const struct producer_batch *last = appender_newest_batch(appender);
    bool alone = wait->prev == wait && last == appender->batches && !batch_stays_queued(last);
    if (wait->kind == WAIT_WRITE && alone && !appender_may_be_stored(appender)) {
        struct problem problem;
        appender_explain_interruption(&problem);
        appender_withdraw(appender, &problem);
    } else {
        appender_time_out(appender->producer, wait);
    }
}

struct appender_wait *appender_hold(struct appender_wait **list, struct appender_wait wait)
{
    struct producer *producer = wait.appender->producer;
    wait.deadline_ms = partition_now(producer->partition) +
                       partition_setting(producer->partition, SETTING_DELIVERY_TIMEOUT_MS);
    struct appender_wait *held = memory_copy(&wait, sizeof wait);
    DL_APPEND2(*list, held, timed_prev, timed_next);
    wait.call->holder = held;
    producer->hurry = true;
    producer->partition->host->wake(producer->partition);
    return held;
}

void appender_await(struct appender *appender, struct appender_wait wait)
{
    wait.appender = appender;
    wait.ticket = wait.ticket ? wait.ticket : appender->last_ticket;
    if (appender_wait_over(appender, &wait)) {
        appender_succeed(appender, wait.call);
        return;
    }
    appender_ledger_note(appender);
    struct appender_wait *held = appender_hold(&appender->producer->waits, wait);
    DL_APPEND(appender->waits, held);
    wait.call->interrupt = interrupt;
}

void appender_resume_write(struct appender *appender, uint64_t ticket, struct write_outline outline)
{
    struct appender_wait wait = {
        .appender = appender, .kind = WAIT_WRITE, .ticket = ticket, .outline = outline};
    if (appender_wait_over(appender, &wait))
        return;
    wait.call = call_begin(&appender->last_write.stand_in, NULL);
    appender_await(appender, wait);
}

bool appender_has_write(const struct appender *appender, uint64_t unique)
{
    return unique && appender->last_write.unique == unique && appender->last_write.judged;
}

void appender_repeat_outcome(struct appender *appender, struct call *call)
{
    struct call *stand_in = &appender->last_write.stand_in;
    if (!stand_in->pending) {
        call_finish(call, appender->last_write.rc);
        return;
    }
    struct appender_wait *wait = call->holder = stand_in->holder;
    wait->call = call;
    call->interrupt = interrupt;
    *stand_in = (struct call){0};
}
