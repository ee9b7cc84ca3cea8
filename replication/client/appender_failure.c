#include "replication/client/appender_failure.h"

#include <utlist.h>

#include "replication/client/appender_ledger.h"
#include "replication/client/appender_queue.h"
#include "replication/client/client_partition.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/partition.h"

int appender_explain_removal(struct problem *problem)
{
    problem_set(problem, -ESTALE, "the file was removed");
    return problem_remedy(problem, "open it again by name");
}

int appender_explain_lost_lock(struct problem *problem)
{
    problem_set(problem, -EIO, "this descriptor lost its lock when its node was fenced");
    return problem_remedy(problem, "take the lock again, and see which lines are in the file");
}

void appender_report(const struct appender *appender, const struct problem *problem)
{
    struct producer *producer = appender->producer;
    const struct meta_file *file =
        rotation_chain_live(producer->partition->host->metadata, appender->chain);
    producer->partition->host->report(producer->partition, file ? file->id : 0, problem);
}

int appender_deferred_code(int code)
{
    return code == -EINTR ? -EROFS : code;
}

static int write_code(bool repeated, int code)
{
    bool unstored = code == -EROFS || code == -ENOSPC || code == -EDQUOT || code == -ENOBUFS ||
                    code == -EINTR || code == -EACCES;
    return repeated && unstored ? -ETIMEDOUT : code;
}

void appender_fail_write(struct appender *appender, bool repeated, const struct problem *problem,
                         struct call *call)
{
    struct problem reported = *problem;
    reported.code = appender->last_write.rc = write_code(repeated, problem->code);
    appender->last_write.judged = true;
    appender_ledger_commit(appender);
    call_fail(call, &reported);
}

void appender_fail_flush(struct appender *appender, const struct problem *problem,
                         struct call *call)
{
    struct problem reported = *problem;
    if (appender->batches && (reported.code == -EROFS || reported.code == -ENOSPC))
        reported.code = -ETIMEDOUT;

    /* A flush that is asked for again would find nothing left to fail. So until the writer has
     * heard, a successor takes the error as unreported. */
    int unreported = appender->unreported;
    if (problem->code != -ETIMEDOUT)
        appender->unreported = appender_deferred_code(reported.code);
    appender_ledger_commit(appender);
    appender->unreported = unreported;

    appender->references++;
    call_fail(call, &reported);
    appender_ledger_note(appender);
    appender_unreference(appender);
}

static void fail_waits(struct appender *appender, const struct problem *problem)
{
    if (problem->code != -EINTR)
        appender_report(appender, problem);

    /* Ending a call may start another, which must not fail with these. So the list is detached
     * first. */
    appender->references++;
    for (struct appender_wait *wait = appender->waits; wait; wait = wait->next) {
        wait->call->interrupt = NULL;
        if (wait->kind == WAIT_WRITE)
            appender->last_write.rc = write_code(wait->outline.repeated.size > 0, problem->code);
    }
    appender_ledger_note(appender);
    struct appender_wait *failed = appender->waits;
    appender->waits = NULL;
    while (failed) {
        bool write = failed->kind == WAIT_WRITE;
        bool repeated = failed->outline.repeated.size > 0;
        struct call *call = appender_take_wait(appender->producer, &failed, failed);
        if (write)
            appender_fail_write(appender, repeated, problem, call);
        else
            appender_fail_flush(appender, problem, call);
    }
    appender_unreference(appender);
}

/* Withdrawing */

static struct slice kept_part(const struct producer_batch *batch)
{
    return (struct slice){batch->bytes.data, batch->kept_size};
}

/* Takes back the newest batch if a write still waits for it, as though that had been refused. */
static void undo_last_write(struct appender *appender, int code)
{
    struct producer_batch *batch = appender_newest_batch(appender);
    const struct appender_wait *wait = appender->waits;
    while (wait && (wait->kind != WAIT_WRITE || wait->ticket != batch->ticket))
        wait = wait->next;
    if (!wait || batch->accepted)
        return;

    struct partial_line *partial_line = &appender->partial_line;
    partial_line_clear(partial_line);
    partial_line->headless = wait->outline.began_headless;
    partial_line_fail_write(partial_line, wait->outline, appender_deferred_code(code));
    if (batch->timed_out)
        return; /* The write only repeated it. */
    partial_line_keep(partial_line, kept_part(batch));
    appender_remove_batch(batch);
}

/* Removes the batches that are not accepted, though those that timed out only `for_good`. Returns
 * whether bytes of earlier writes went too. */
static bool remove_unaccepted(struct appender *appender, int code, bool for_good)
{
    if (appender->batches)
        undo_last_write(appender, code);
    struct producer_batch *batch = appender->batches;
    while (batch && (for_good ? batch->accepted : batch_stays_queued(batch)))
        batch = batch->later;
    bool breaks_line = batch && batch_ends_mid_line(appender_newest_batch(appender));

    bool lost = false;
    for (struct producer_batch *later; batch; batch = later) {
        later = batch->later;
        lost |= batch->kept_size > 0;
        partial_line_save_broken(&appender->partial_line, kept_part(batch));
        appender_remove_batch(batch);
    }
    if (breaks_line)
        partial_line_break(&appender->partial_line);
    return lost;
}

static bool writer_waits(const struct appender *appender)
{
    const struct appender_wait *wait = appender->waits;
    while (wait && wait->kind == WAIT_COMMIT)
        wait = wait->next;
    return wait;
}

void appender_withdraw(struct appender *appender, const struct problem *problem)
{
    if (remove_unaccepted(appender, problem->code, false) && !writer_waits(appender))
        appender->unreported = appender_deferred_code(problem->code);
    fail_waits(appender, problem);
}

/* Timing out */

static void time_out_batches(struct appender *appender, uint64_t last_ticket)
{
    struct producer_batch *batch = appender->batches;
    for (; batch && batch->ticket <= last_ticket; batch = batch->later) {
        if (!batch->accepted)
            producer_time_out(appender->producer, batch);
    }
}

static void time_out_write(struct appender *appender, const struct appender_wait *wait)
{
    time_out_batches(appender, wait->ticket);
    partial_line_time_out(&appender->partial_line, wait->outline);
    appender->failed_ticket = wait->ticket;
    appender->last_write.rc = -ETIMEDOUT;
}

void appender_time_out(struct producer *producer, struct appender_wait *wait)
{
    struct appender *appender = wait->appender;
    if (wait->kind == WAIT_WRITE)
        time_out_write(appender, wait);
    struct problem problem;
    bool over_quota = wait->kind != WAIT_WRITE && producer_over_quota(producer);
    producer_explain_outage(producer, over_quota ? -EDQUOT : -ETIMEDOUT, &problem);
    appender_report(appender, &problem);
    struct call *call = appender_take_wait(producer, &appender->waits, wait);
    appender_ledger_commit(appender);
    call_fail(call, &problem);
}

void appender_time_out_all(struct appender *appender, const struct problem *problem)
{
    for (const struct appender_wait *wait = appender->waits; wait; wait = wait->next) {
        if (wait->kind == WAIT_WRITE)
            time_out_write(appender, wait);
    }
    time_out_batches(appender, appender->last_ticket);
    fail_waits(appender, problem);
}

/* Failing for good */

void appender_drop_line(struct appender *appender, const char *reason)
{
    if (appender->flushed && !appender->partial_line.failed_code)
        partial_line_abandon(&appender->partial_line, reason);
    else
        partial_line_drop(&appender->partial_line, reason);
}

static void save_accepted(struct appender *appender, const char *reason)
{
    struct unsent unsent = {
        .chain = appender->chain,
        .user = appender->partial_line.user,
        .whole_lines = true,
        .reason = reason,
    };
    struct buffer lines = {0};
    while (appender->batches) {
        struct producer_batch *batch = appender->batches;
        buffer_append(&lines, batch->bytes.data, batch->bytes.size);
        if (batch->in_flight || batch->unanswered_sends)
            unsent.doubtful_size = lines.size;
        appender_remove_batch(batch);
    }
    unsent.bytes = buffer_slice(&lines);
    if (lines.size > 0)
        appender->producer->shared->save(appender->producer->partition, &unsent);
    buffer_free(&lines);
}

static const char *reason_of(int code)
{
    if (code == -ESTALE)
        return "the file is gone from this mount";
    if (code == -EACCES)
        return "this client lost the right to append";
    return code == -EIO ? LOST_LOCK_REASON : "the mount ended";
}

void appender_fail(struct appender *appender, const struct problem *problem)
{
    const char *reason = reason_of(problem->code);
    bool lost = remove_unaccepted(appender, problem->code, true);
    if (lost || appender->batches || appender->partial_line.kept.size)
        appender->failure = problem->code;
    save_accepted(appender, reason);
    appender_drop_line(appender, reason);
    fail_waits(appender, problem);
}

void appenders_fail(struct client_partition *partition, const struct problem *problem)
{
    producer_close(&partition->producer, problem);
    struct handle *handle;
    DL_FOREACH(partition->handles, handle) {
        if (handle->appender && handle->appender->partial_line.kept.size)
            appender_fail(handle->appender, problem);
    }
}

void appender_give_up(struct producer_batch *batch)
{
    struct appender *appender = batch->appender;
    struct unsent unsent = {
        .chain = batch->chain,
        .user = batch->user,
        .whole_lines = true,
        .reason = UNKNOWN_OUTCOME_REASON,
        .bytes = buffer_slice(&batch->bytes),
        .doubtful_size = batch->bytes.size,
    };
    appender->producer->shared->save(appender->producer->partition, &unsent);
    if (batch->accepted && !writer_waits(appender))
        appender->unreported = -ETIMEDOUT;

    struct problem problem;
    problem_set(&problem, -ETIMEDOUT, "the leader no longer knows whether it has some lines");
    problem_remedy(&problem, "see which lines are in the file, and write the others again");
    appender->references++;
    appender_remove_batch(batch);
    appender_time_out_all(appender, &problem);
    appender_unreference(appender);
}
