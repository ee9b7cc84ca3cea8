#include "replication/client/appender_queue.h"

#include <utlist.h>

#include "replication/client/appender_ledger.h"

bool batch_stays_queued(const struct producer_batch *batch)
{
    return batch->accepted || batch->timed_out;
}

bool batch_ends_mid_line(const struct producer_batch *batch)
{
    return !batch->one_record && batch->bytes.data[batch->bytes.size - 1] != '\n';
}

struct producer_batch *appender_newest_batch(const struct appender *appender)
{
    assert(appender->batches && appender->batches->earlier);
    return appender->batches->earlier; /* The head links back to the tail. */
}

bool appender_may_be_stored(const struct appender *appender)
{
    for (const struct producer_batch *batch = appender->batches; batch; batch = batch->later) {
        if (!batch_stays_queued(batch) && (batch->in_flight || batch->unanswered_sends))
            return true;
    }
    return false;
}

void appender_remove_batch(struct producer_batch *batch)
{
    struct appender *appender = batch->appender;
    DL_DELETE2(appender->batches, batch, earlier, later);
    assert(appender->queued_bytes >= batch->bytes.size);
    appender->queued_bytes -= batch->bytes.size;
    producer_remove(appender->producer, batch);
}

bool appender_wait_over(const struct appender *appender, const struct appender_wait *wait)
{
    return !appender->batches || appender->batches->ticket > wait->ticket;
}

struct call *appender_take_wait(struct producer *producer, struct appender_wait **list,
                                struct appender_wait *wait)
{
    struct call *call = wait->call;
    assert(wait != *list || wait->next || wait->prev == wait);
    DL_DELETE(*list, wait);
    DL_DELETE2(producer->waits, wait, timed_prev, timed_next);
    free(wait);
    return call;
}

void appender_succeed(struct appender *appender, struct call *call)
{
    appender_ledger_commit(appender);
    call_finish(call, 0);
}

void appender_unreference(struct appender *appender)
{
    assert(appender->references > 0);
    if (--appender->references == 0 && !appender->batches) {
        assert(!appender->waits);

        /* A write that failed after the close may have put a partial line back. */
        partial_line_break(&appender->partial_line);
        appender_ledger_remove(appender);
        free(appender);
    }
}

void appender_on_delivery(struct producer_batch *batch, struct log_point point, bool earlier_lost)
{
    struct appender *appender = batch->appender;

    /* After a change of `acks`, a batch that waited for HW is answered after later ones. */
    if (batch->ticket > appender->point_ticket) {
        appender->point = point;
        appender->point_ticket = batch->ticket;
    }
    appender->lost |= earlier_lost;
    appender_remove_batch(batch);
    appender_ledger_note(appender);

    appender->references++;
    while (appender->waits && appender_wait_over(appender, appender->waits))
        appender_succeed(appender,
                         appender_take_wait(appender->producer, &appender->waits, appender->waits));
    appender_unreference(appender);
}
